//! The hook that turns whomever an authenticator admits into the application's own caller.

use std::time::Duration;

use mcp_tower::{Caller, Config, Error, McpService, RateLimit};
use serde_json::json;
use tests::serve;

use super::oauth::issuer::Issuer;
use crate::fixtures::access::{Trail, answer, bearing, builder, keys, request_from, respond, server};

#[tokio::test]
async fn hooks_run_in_order_for_every_authenticator_and_for_nobody_else() {
    let (issuer, trail) = (Issuer::start().await, Trail::default());
    let seen = trail.clone();
    let service = Config::from_vars([("MCP_API_KEYS", r#"[{"key": "k", "subject": "ci"}]"#)])
        .unwrap()
        .service(builder())
        .unwrap()
        .resolve_caller(async move |caller| {
            seen.add(caller.subject().unwrap());
            tokio::task::yield_now().await;
            Ok(caller.with_scopes(["read"]))
        })
        .authenticator(issuer.oauth())
        .require_sign_in(false)
        .resolve_caller(async |caller| Ok(caller.with_scopes(["write"])));
    let client = serve(service).await;
    for (client, expected) in [
        (bearing(&client, "k"), "ci read write"),
        (bearing(&client, &issuer.token(json!({}))), "ada read write"),
        (bearing(&client, "wrong"), "401"),
        (client.clone(), "anonymous"),
    ] {
        assert_eq!(answer(&client, "public").await, expected);
    }
    assert_eq!(trail.take(), ["ci", "ada"]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_denies_is_a_401_and_one_that_fails_is_a_503() {
    for (behaviour, expected) in [("deny", "401"), ("fail", "503"), ("hang", "503"), ("panic", "503")] {
        let hook = async move |_| match behaviour {
            "deny" => Err(Error::denied("closed")),
            "fail" => Err("the database is down".into()),
            "hang" => std::future::pending().await,
            _ => panic!("a broken hook"),
        };
        let service = McpService::new(server()).authenticator(keys()).resolve_caller(hook);
        let mut request = request_from(None);
        request.headers_mut().insert("x-api-key", "ada-key".parse().unwrap());
        assert_eq!(respond(&service, request).await, expected, "{behaviour}");
    }
}

#[tokio::test]
async fn the_rate_limit_counts_the_resolved_caller() {
    let service = McpService::new(server())
        .authenticator(keys())
        .rate_limit(RateLimit::new(1, Duration::from_secs(600)))
        .resolve_caller(async |_| Ok(Caller::new("team").with_tenant("acme")));
    let client = serve(service).await;
    assert_eq!(answer(&bearing(&client, "ada-key"), "private").await, "team");
    assert_eq!(answer(&bearing(&client, "bob-key"), "private").await, "429");
}

#[tokio::test]
async fn a_blank_tenant_is_refused() {
    let service = McpService::new(server())
        .authenticator(keys())
        .resolve_caller(async |caller| Ok(caller.with_tenant("")));
    assert_eq!(
        answer(&bearing(&serve(service).await, "ada-key"), "private").await,
        "401"
    );
}
