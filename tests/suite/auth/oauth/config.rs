//! The `MCP_OAUTH_*` variables that decide which tokens are good.

use jsonwebtoken::get_current_timestamp;
use mcp_tower::{Config, ConfigError, Server};
use serde_json::{Value, json};
use tests::{Client, legacy, serve};

use super::issuer::{INTROSPECTION, Issuer, METADATA, RESOURCE};
use crate::fixtures::access::{answer, bearing, builder, skip};

#[tokio::test]
async fn each_variable_admits_a_token_that_is_otherwise_refused() {
    let issuer = Issuer::start().await;
    let required = [
        ("MCP_OAUTH_ISSUER", issuer.url.as_str()),
        ("MCP_OAUTH_RESOURCE", RESOURCE),
    ];
    let plain = Config::from_vars(required).unwrap();
    let table = [
        ("MCP_OAUTH_AUDIENCE", "shop,orders", json!({ "aud": "orders" })),
        (
            "MCP_OAUTH_CLIENT_IDS",
            "web,cli",
            json!({ "aud": null, "client_id": "cli" }),
        ),
        ("MCP_OAUTH_LEEWAY", "5m", json!({ "exp": get_current_timestamp() - 30 })),
    ];
    for (name, value, claims) in table {
        let bearer = format!("Bearer {}", issuer.token(claims));
        for (config, status) in [(&plain, 401), (&plain.clone().with_vars([(name, value)]).unwrap(), 200)] {
            let client = serve(config.service(Server::builder("test", "1.0")).unwrap()).await;
            let reply = client
                .with("authorization", &bearer)
                .post(&legacy("ping", json!({})))
                .await;
            assert_eq!(reply.status, status, "{name}");
        }
    }
}

fn config(issuer: &Issuer, vars: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let required = [("MCP_OAUTH_ISSUER", &*issuer.url), ("MCP_OAUTH_RESOURCE", RESOURCE)];
    Config::from_vars(required.iter().chain(vars).copied())
}

pub(super) async fn configured(issuer: &Issuer, vars: &[(&str, &str)]) -> Client {
    serve(config(issuer, vars).unwrap().service(builder()).unwrap()).await
}

#[tokio::test]
async fn an_issuer_without_discovery_is_reached_by_its_urls() {
    let issuer = Issuer::start().await;
    issuer.put(METADATA, Value::Null);
    issuer.grant("at_1", json!({}));
    issuer.grant("other", json!({}));
    let (keys, introspection) = (format!("{}/keys", issuer.url), format!("{}{INTROSPECTION}", issuer.url));
    let vars = [
        ("MCP_OAUTH_INTROSPECTION_CLIENT_ID", "server"),
        ("MCP_OAUTH_INTROSPECTION_CLIENT_SECRET", "s3cret"),
        ("MCP_OAUTH_INTROSPECTION_PREFIX", "at_"),
        ("MCP_OAUTH_INTROSPECTION_CACHE_FOR", "5m"),
        ("MCP_OAUTH_INTROSPECTION_URL", &introspection),
        ("MCP_OAUTH_JWKS_URL", &keys),
    ];
    let (lost, guided) = (configured(&issuer, &vars[..4]).await, configured(&issuer, &vars).await);
    for token in [&*issuer.token(json!({})), "at_1"] {
        assert_eq!(answer(&bearing(&lost, token), "private").await, "503");
        assert_eq!(answer(&bearing(&guided, token), "private").await, "ada");
    }
    skip(200).await;
    assert_eq!(answer(&bearing(&guided, "at_1"), "private").await, "ada");
    assert_eq!(answer(&bearing(&guided, "other"), "private").await, "401");
    assert_eq!(issuer.site.asked.take(), ["at_1"]);
}

#[tokio::test]
async fn each_other_issuer_has_settings_of_its_own() {
    let [first, second, third] = [Issuer::start().await, Issuer::start().await, Issuer::start().await];
    let others = json!([
        second.url,
        { "oauth_issuer": third.url, "oauth_audience": "client", "oauth_allow_id_tokens": true },
    ]);
    let vars = [
        ("MCP_OAUTH_OTHER_ISSUERS", &*others.to_string()),
        ("MCP_OAUTH_AUDIENCE", "shop"),
        ("MCP_OAUTH_KEEP_SUBJECTS_OF", &first.url),
    ];
    let client = configured(&first, &vars).await;
    let id_token = json!({ "aud": "client", "token_use": "id" });
    for (token, expected) in [
        (first.token(json!({ "aud": "shop" })), "ada".to_owned()),
        (second.token(json!({})), format!("{}#ada", second.url)),
        (third.token(id_token.clone()), format!("{}#ada", third.url)),
        (second.token(json!({ "aud": "shop" })), "401".into()),
        (first.token(id_token), "401".into()),
    ] {
        assert_eq!(answer(&bearing(&client, &token), "private").await, expected);
    }
}

#[tokio::test]
async fn settings_that_are_incomplete_or_unclear_are_refused_and_no_secret_is_shown() {
    let issuer = Issuer::start().await;
    let (id, secret) = (
        ("MCP_OAUTH_INTROSPECTION_CLIENT_ID", "a"),
        ("MCP_OAUTH_INTROSPECTION_CLIENT_SECRET", "hunter2"),
    );
    let form = ("MCP_OAUTH_TENANT_ISSUERS", "http://127.0.0.1:9/{tenantid}");
    let others = |list| ("MCP_OAUTH_OTHER_ISSUERS", list);
    let introspecting = r#"[{
        "oauth_issuer": "http://127.0.0.1:9",
        "oauth_introspection_client_id": "b",
        "oauth_introspection_client_secret": "hunter2"
    }]"#;
    let prefixed = introspecting.replace("}]", r#", "oauth_introspection_prefix": "at_b_"}]"#);
    let prefix = |prefix| ("MCP_OAUTH_INTROSPECTION_PREFIX", prefix);
    let table: &[(&[(&str, &str)], &str)] = &[
        (&[secret], "needs both `MCP_OAUTH_INTROSPECTION_CLIENT_ID` and"),
        (&[("MCP_OAUTH_INTROSPECTION_PREFIX", "at_")], "introspection needs both"),
        (
            &[id, secret, ("MCP_OAUTH_INTROSPECTION_URL", "http://a.example")],
            "must be `https`",
        ),
        (
            &[("MCP_OAUTH_JWKS_URL", "http://a.example/keys")],
            "`MCP_OAUTH_JWKS_URL` is wrong",
        ),
        (&[("MCP_OAUTH_ROOT_CERTIFICATES", "ca.pem")], "PEM"),
        (&[form], "need both `MCP_OAUTH_TENANT_ISSUERS` and `MCP_OAUTH_TENANTS`"),
        (&[form, ("MCP_OAUTH_TENANTS", "*")], "one tenant's id"),
        (
            &[("MCP_OAUTH_TENANT_ISSUERS", &issuer.url), ("MCP_OAUTH_TENANTS", "a")],
            "`{tenantid}`",
        ),
        (&[others("login.example")], "(number 1) in which `oauth_issuer`"),
        (&[others(r#"[{"oauth_audience": "a"}]"#)], "has no `oauth_issuer`"),
        (
            &[others(r#"[{"issuer": "hunter2"}]"#)],
            "`issuer`, which is not a setting of one issuer",
        ),
        (&[others(r#"[{"oauth_resource": "a"}]"#)], "not a setting of one issuer"),
        (
            &[
                others("http://127.0.0.1:9"),
                ("MCP_OAUTH_KEEP_SUBJECTS_OF", "http://127.0.0.1:9/"),
            ],
            "must be one of the issuers",
        ),
        (&[id, secret, others(introspecting)], "`oauth_introspection_prefix`"),
        (&[id, secret, others(&prefixed), prefix("at_")], "begins with another"),
        (&[id, secret, others(&prefixed), prefix("at_b_")], "begins with another"),
    ];
    for (vars, expected) in table {
        let error = config(&issuer, vars).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
    assert!(config(&issuer, &[id, secret, others(&prefixed), prefix("at_a_")]).is_ok());
    let vars = [
        id,
        secret,
        others(introspecting),
        ("MCP_OAUTH_INTROSPECTION_PREFIX", "at_"),
    ];
    let config = config(&issuer, &vars).unwrap();
    assert!(!format!("{config:?} {:?}", config.oauth()).contains("hunter2"));
}

#[test]
fn keys_beside_opaque_tokens_need_a_prefix_that_tells_them_apart() {
    let both = [
        ("MCP_OAUTH_ISSUER", "http://127.0.0.1:9"),
        ("MCP_OAUTH_RESOURCE", RESOURCE),
        ("MCP_OAUTH_INTROSPECTION_CLIENT_ID", "server"),
        ("MCP_OAUTH_INTROSPECTION_CLIENT_SECRET", "s3cret"),
        ("MCP_API_KEYS", "sk_1,sk_2"),
    ];
    for (prefix, mistake) in [
        (None, Some("set `MCP_API_KEY_PREFIX`")),
        (Some(("MCP_API_KEY_PREFIX", "sk_")), None),
        (
            Some(("MCP_API_KEY_PREFIX", "sk_1")),
            Some("has a key that does not begin with"),
        ),
        (Some(("MCP_OAUTH_INTROSPECTION_PREFIX", "at_")), None),
        (
            Some(("MCP_OAUTH_INTROSPECTION_PREFIX", "sk")),
            Some("that no key begins with"),
        ),
    ] {
        match (Config::from_vars(both.into_iter().chain(prefix)), mistake) {
            (Err(error), Some(mistake)) => assert!(error.to_string().contains(mistake), "{error}"),
            (read, mistake) => assert!(read.is_ok() && mistake.is_none(), "{prefix:?}: {read:?}"),
        }
    }
}

#[tokio::test]
async fn the_prefix_of_keys_is_a_setting() {
    let issuer = Issuer::start().await;
    issuer.grant("opaque", json!({}));
    let vars = [
        ("MCP_OAUTH_INTROSPECTION_CLIENT_ID", "server"),
        ("MCP_OAUTH_INTROSPECTION_CLIENT_SECRET", "s3cret"),
        ("MCP_API_KEYS", "sk_1"),
        ("MCP_API_KEY_PREFIX", "sk_"),
    ];
    let client = configured(&issuer, &vars).await;
    assert_eq!(answer(&bearing(&client, "opaque"), "private").await, "ada");
    assert_eq!(answer(&bearing(&client, "sk_l"), "private").await, "401");
    assert_eq!(issuer.site.asked.take(), ["opaque"]);
}
