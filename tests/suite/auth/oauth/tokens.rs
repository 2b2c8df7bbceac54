//! Which access tokens are accepted, and the caller that each becomes.

use std::time::Duration;

use jsonwebtoken::{Algorithm, get_current_timestamp};
use mcp_tower::auth::{Claims, OAuth};
use mcp_tower::{McpService, NoArgs, Server, Tool};
use serde_json::{Value, json};
use tests::serve;

use super::issuer::{Issuer, Key, RESOURCE, changed};
use crate::fixtures::access::{answer, bearing, behind, challenge, keys, server};

/// Each row has the changes to a valid token's claims, and the answer that a public tool then gives.
async fn expect(issuer: &Issuer, oauth: OAuth, table: &[(Value, &str)]) {
    let client = behind(oauth).await;
    for (changes, expected) in table {
        assert_eq!(
            answer(&bearing(&client, &issuer.token(changes.clone())), "public").await,
            *expected,
            "{changes}"
        );
    }
}

#[tokio::test]
async fn the_issuer_and_the_times_must_be_right() {
    let (issuer, now) = (Issuer::start().await, get_current_timestamp());
    let table = [
        (json!({}), "ada"),
        (json!({ "exp": now as f64 + 600.5, "nbf": now + 2 }), "ada"),
        (json!({ "exp": now - 10 }), "401"),
        (json!({ "exp": null }), "401"),
        (json!({ "exp": "never" }), "401"),
        (json!({ "exp": -1 }), "401"),
        (json!({ "nbf": now + 200 }), "401"),
        (json!({ "iss": "https://other.example" }), "401"),
        (json!({ "iss": format!("{}/", issuer.url) }), "401"),
        (json!({ "iss": [issuer.url] }), "401"),
        (json!({ "iss": null }), "401"),
        (json!({ "cnf": { "jkt": "thumbprint" } }), "401"),
    ];
    expect(&issuer, issuer.oauth(), &table).await;
    let table = [
        (json!({ "exp": now - 10 }), "ada"),
        (json!({ "nbf": now + 200 }), "ada"),
        (json!({ "exp": now - 310 }), "401"),
    ];
    expect(&issuer, issuer.oauth().leeway(Duration::MAX), &table).await;
}

#[tokio::test]
async fn the_audience_must_be_this_server() {
    let issuer = Issuer::start().await;
    let table = [
        (json!(["https://other.example", RESOURCE]), "ada"),
        (json!("HTTPS://MCP.Example/prod/mcp"), "ada"),
        (json!("https://mcp.example/prod/mcp/"), "ada"),
        (json!("api://orders"), "ada"),
        (json!("API://orders"), "401"),
        (json!("https://mcp.example/PROD/mcp"), "401"),
        (json!("https://mcp.example"), "401"),
        (json!("https://mcp.example/prod/mcp/more"), "401"),
        (json!("https://mcp.example/other/prod/mcp"), "401"),
        (json!("https://mcp.example:8443/prod/mcp"), "401"),
        (json!("http://mcp.example/prod/mcp"), "401"),
        (json!(""), "401"),
        (json!([]), "401"),
        (json!(null), "401"),
    ];
    let oauth = issuer.oauth().audience("api://orders").audience("");
    expect(
        &issuer,
        oauth,
        &table.map(|(audience, expected)| (json!({ "aud": audience }), expected)),
    )
    .await;
}

#[tokio::test]
async fn a_client_id_stands_in_for_the_audience_only_when_asked_to() {
    let issuer = Issuer::start().await;
    let ours = json!({ "aud": null, "client_id": "ours" });
    let table = [
        (ours.clone(), "ada"),
        (json!({ "client_id": "ours" }), "ada"),
        (json!({ "aud": null, "client_id": "theirs" }), "401"),
        (json!({ "client_id": "theirs" }), "401"),
        (json!({ "aud": "https://other.example", "client_id": "ours" }), "401"),
        (json!({ "aud": null }), "401"),
        // Cognito's ID token.
        (json!({ "aud": "ours", "token_use": "id" }), "401"),
    ];
    expect(&issuer, issuer.oauth().client_ids(["ours"]), &table).await;
    expect(&issuer, issuer.oauth(), &[(ours.clone(), "401")]).await;
    expect(
        &issuer,
        issuer.oauth().client_ids([""; 0]),
        &[(ours, "401"), (json!({}), "401")],
    )
    .await;
}

#[tokio::test]
async fn a_token_that_shows_another_kind_is_refused() {
    let issuer = Issuer::start().await;
    let oauth = issuer.oauth().audience("client");
    let (strict, lenient) = (behind(oauth.clone()).await, behind(oauth.allow_id_tokens()).await);
    let (access, id, other) = (["ada", "ada"], ["401", "ada"], ["401", "401"]);
    for (media_type, claims, expected) in [
        ("JWT", json!({}), access),
        ("JWT", json!({ "token_use": "access" }), access),
        ("JWT", json!({ "typ": "Bearer", "nonce": "n" }), access),
        ("application/at+jwt", json!({ "nonce": "n" }), access),
        ("JWT", json!({ "scope": "", "nonce": "n" }), access),
        ("JWT", json!({ "aud": RESOURCE, "nonce": "n" }), access),
        ("JWT", json!({ "tid": "t", "ver": "2.0", "azp": "robot" }), access),
        ("JWT", json!({ "tid": "t", "ver": "1.0", "appid": "robot" }), access),
        ("JWT", json!({ "token_use": "id" }), id),
        ("JWT", json!({ "typ": "ID", "scope": "" }), id),
        ("at+jwt", json!({ "token_use": "id" }), id),
        ("id_token+jwt", json!({}), id),
        ("JWT", json!({ "nonce": "n" }), id),
        ("JWT", json!({ "at_hash": "h" }), id),
        ("JWT", json!({ "c_hash": "h" }), id),
        ("JWT", json!({ "tid": "t", "ver": "2.0", "roles": ["admin"] }), id),
        ("JWT", json!({ "typ": "Refresh" }), other),
        ("JWT", json!({ "typ": "Offline" }), other),
        ("logout+jwt", json!({}), other),
    ] {
        let claims = issuer.claims(changed(json!({ "aud": "client" }), claims));
        let token = issuer.key.sign_with(json!({ "typ": media_type }), &claims);
        for (client, expected) in [&strict, &lenient].into_iter().zip(expected) {
            assert_eq!(
                answer(&bearing(client, &token), "private").await,
                expected,
                "{media_type} {claims}"
            );
        }
    }
}

#[tokio::test]
async fn only_a_listed_tenants_own_keys_sign_for_it() {
    let (issuer, rogue) = (Issuer::start().await, Key::new("first"));
    let name = |tenant: &str| format!("{}/{tenant}", issuer.url);
    for tenant in ["acme", "globex", "initech"] {
        let keys = if tenant == "globex" { "/globex/keys" } else { "/keys" };
        let metadata = json!({ "issuer": name(tenant), "jwks_uri": format!("{}{keys}", issuer.url) });
        issuer.put(&format!("/{tenant}/.well-known/openid-configuration"), metadata);
    }
    issuer.put("/globex/keys", json!({ "keys": [rogue.jwk] }));
    let oauth = issuer
        .oauth()
        .tenants([name("{tenantid}")], ["acme", "globex"])
        .unwrap();
    let service = McpService::new(server())
        .authenticator(oauth)
        .resolve_caller(async |caller| Ok(caller.clone().with_scopes(caller.tenant())));
    let client = serve(service).await;
    for (key, changes, expected) in [
        (&issuer.key, json!({ "iss": name("acme"), "tid": "acme" }), "ada acme"),
        (&rogue, json!({ "iss": name("globex") }), "ada globex"),
        (&rogue, json!({ "iss": name("acme") }), "401"),
        (&rogue, json!({ "iss": name("globex"), "tid": "acme" }), "401"),
        (&issuer.key, json!({ "iss": name("initech") }), "401"),
        (&issuer.key, json!({ "iss": name("{tenantid}") }), "401"),
        (&issuer.key, json!({}), "401"),
    ] {
        let token = key.sign(&issuer.claims(changes.clone()));
        assert_eq!(
            answer(&bearing(&client, &token), "private").await,
            expected,
            "{changes}"
        );
    }
    assert!(issuer.site.requests.take().iter().all(|path| !path.contains("initech")));

    let nobody = issuer.oauth().tenants([name("{tenantid}")], [""; 0]).unwrap();
    expect(
        &issuer,
        nobody,
        &[(json!({}), "401"), (json!({ "iss": name("acme") }), "401")],
    )
    .await;
}

#[tokio::test]
async fn the_subject_and_scopes_are_read_as_issuers_write_them() {
    let issuer = Issuer::start().await;
    let table = [
        (json!({ "scope": "read  write" }), "ada read write"),
        (json!({ "scope": ["read", "write"] }), "ada read write"),
        (json!({ "scp": "read write" }), "ada read write"),
        (json!({ "scp": ["read", "write"] }), "ada read write"),
        (json!({ "scope": { "read": true }, "roles": ["write"] }), "ada"),
        (json!({ "client_id": "robot" }), "ada"),
        (json!({ "sub": null, "client_id": "robot" }), "robot"),
        (json!({ "sub": null }), "401"),
        (json!({ "sub": "" }), "401"),
    ];
    expect(&issuer, issuer.oauth(), &table).await;
}

#[tokio::test]
async fn a_handler_reads_the_claims_and_debug_shows_only_their_names() {
    let issuer = Issuer::start().await;
    let server = Server::builder("s", "1.0").tool(Tool::new("email", "A tool."), |_: NoArgs, cx| async move {
        let claims = cx.caller().extra::<Claims>().ok_or("no claims")?;
        assert!(format!("{claims:?}").contains("email") && !format!("{claims:?}").contains('@'));
        Ok(claims.get("email").ok_or("no email")?.to_string())
    });
    let client = serve(McpService::new(server.build().unwrap()).authenticator(issuer.oauth())).await;
    let token = issuer.token(json!({ "email": "ada@example.com" }));
    assert_eq!(answer(&bearing(&client, &token), "email").await, r#""ada@example.com""#);
}

#[tokio::test]
async fn only_a_signature_by_one_of_the_issuers_signing_keys_counts() {
    let issuer = Issuer::start().await;
    let (key, claims) = (&issuer.key, issuer.claims(json!({})));
    let [p384, ed, hmac] = [
        (Algorithm::ES384, "p384"),
        (Algorithm::EdDSA, "ed"),
        (Algorithm::HS256, "hmac"),
    ]
    .map(|(algorithm, id)| Key::of(algorithm, id));
    let [second, encrypts, wraps, mislabelled, outsider] = ["second", "enc", "wrap", "label", "first"].map(Key::new);
    issuer.publish(&[
        &json!({ "kty": "future" }),
        &json!(7),
        &json!({ "kty": "OKP", "crv": "Ed25519", "kid": "short", "x": "AAAA" }),
        &key.jwk,
        &changed(second.jwk.clone(), json!({ "alg": null })),
        &p384.jwk,
        &ed.jwk,
        &hmac.jwk,
        &changed(encrypts.jwk.clone(), json!({ "use": "enc" })),
        &changed(wraps.jwk.clone(), json!({ "key_ops": ["wrapKey"] })),
        &changed(mislabelled.jwk.clone(), json!({ "alg": "ES384" })),
    ]);
    let part = |token: String, index| token.split('.').nth(index).unwrap().to_owned();
    let (valid, richer) = (key.sign(&claims), issuer.token(json!({ "scope": "write" })));
    let unsigned = key.sign_with(json!({ "alg": "none" }), &claims);
    let client = behind(issuer.oauth()).await;
    for (what, token, expected) in [
        ("ES384", p384.sign(&claims), "ada"),
        ("EdDSA", ed.sign(&claims), "ada"),
        ("no key id", second.sign_with(json!({ "kid": null }), &claims), "ada"),
        (
            "another key's id",
            second.sign_with(json!({ "kid": "first" }), &claims),
            "401",
        ),
        ("an outsider's key", outsider.sign(&claims), "401"),
        (
            "a key in the header",
            outsider.sign_with(json!({ "kid": null, "jwk": outsider.jwk }), &claims),
            "401",
        ),
        ("a published secret", hmac.sign(&claims), "401"),
        (
            "HMAC under a public key's id",
            hmac.sign_with(json!({ "kid": "first" }), &claims),
            "401",
        ),
        ("a key for encryption", encrypts.sign(&claims), "401"),
        ("a key for wrapping", wraps.sign(&claims), "401"),
        ("a key for another algorithm", mislabelled.sign(&claims), "401"),
        (
            "a truncated key",
            ed.sign_with(json!({ "kid": "short" }), &claims),
            "401",
        ),
        (
            "a critical extension",
            key.sign_with(json!({ "crit": ["x"], "x": 1 }), &claims),
            "401",
        ),
        ("unsigned", unsigned.replace(&part(unsigned.clone(), 2), ""), "401"),
        ("no signature", valid.replace(&part(valid.clone(), 2), ""), "401"),
        (
            "other claims",
            valid.replace(&part(valid.clone(), 1), &part(richer, 1)),
            "401",
        ),
        ("not a JWT", "a.b.c".into(), "401"),
    ] {
        assert_eq!(answer(&bearing(&client, &token), "public").await, expected, "{what}");
    }
}

#[tokio::test]
async fn a_token_counts_only_as_a_bearer_in_the_header() {
    let issuer = Issuer::start().await;
    let (client, token) = (behind(issuer.oauth()).await, issuer.token(json!({})));
    for client in [
        client.at(&format!("/mcp?access_token={token}")),
        client.with("x-api-key", &token),
        client.with("authorization", &format!("DPoP {token}")),
    ] {
        assert_eq!(answer(&client, "private").await, "401");
    }
}

#[tokio::test]
async fn keys_and_several_issuers_live_side_by_side() {
    let (one, other) = (Issuer::start().await, Issuer::start().await);
    let service = McpService::new(server())
        .authenticator(keys())
        .authenticator(one.oauth())
        .authenticator(other.oauth());
    let client = serve(service).await;
    one.put("/keys", Value::Null);
    let others_ada = format!("{}#ada", other.url);
    for (token, expected) in [
        ("bob-key".into(), "bob"),
        (other.token(json!({})), &*others_ada),
        (one.token(json!({})), "503"),
        (one.key.sign(&other.claims(json!({}))), "401"),
        ("wrong".into(), "401"),
    ] {
        assert_eq!(answer(&bearing(&client, &token), "private").await, expected);
    }
    let challenge = challenge(&client, "private").await;
    assert!(challenge.starts_with("Bearer resource_metadata=") && challenge.ends_with(r#", ApiKey realm="mcp""#));
}
