//! What makes a client sign in, and sign in again for more scopes.

use std::time::Duration;

use http::request::Parts;
use mcp_tower::auth::{Authenticator, Decision, Denial, OAuth, bearer_token};
use mcp_tower::{Caller, McpService, NoArgs, Progress, RateLimit, Resource, Tool};
use serde_json::{Value, json};
use tests::{legacy, modern, serve, tool_call};
use tower::ServiceExt;

use super::config::configured;
use super::issuer::{Issuer, RESOURCE};
use crate::fixtures::access::{answer, bearing, behind, builder, challenge, keys, read, request_from, respond, server};

const AT: &str = r#"resource_metadata="https://mcp.example/.well-known/oauth-protected-resource/prod/mcp""#;

fn step_up(scopes: &str) -> String {
    format!(r#"Bearer error="insufficient_scope", {AT}, scope="{scopes}""#)
}

#[tokio::test]
async fn an_anonymous_client_can_be_challenged_in_spite_of_a_public_item() {
    let issuer = Issuer::start().await;
    for (value, status) in [("true", 401), ("false", 200)] {
        let client = configured(&issuer, &[("MCP_REQUIRE_SIGN_IN", value)]).await;
        for message in [
            legacy("ping", json!({})),
            modern("tools/list", json!({})),
            tool_call("public", json!({})),
        ] {
            let reply = client.post(&message).await;
            assert_eq!(reply.status, status, "{message}");
            assert_eq!(
                reply.header("www-authenticate") == format!("Bearer {AT}"),
                status == 401
            );
        }
        assert_eq!(
            answer(&bearing(&client, &issuer.token(json!({}))), "public").await,
            "ada"
        );
    }
}

#[tokio::test]
async fn oauth_has_clients_sign_in_unless_the_server_says_otherwise() {
    let issuer = Issuer::start().await;
    let service = || McpService::new(server());
    for (service, expected) in [
        (service().authenticator(issuer.oauth()), "401"),
        (service().authenticator(keys()).authenticator(issuer.oauth()), "401"),
        (
            service().authenticator(issuer.oauth()).require_sign_in(false),
            "anonymous",
        ),
        (
            service().require_sign_in(false).authenticator(issuer.oauth()),
            "anonymous",
        ),
        (service().authenticator(keys()), "anonymous"),
        (service().authenticator(keys()).require_sign_in(true), "401"),
    ] {
        assert_eq!(answer(&serve(service).await, "public").await, expected);
    }
}

#[tokio::test]
async fn a_stranger_cannot_use_up_the_challenges() {
    let issuer = Issuer::start().await;
    for (is_required, peer) in [
        (true, None),
        (false, None),
        (true, Some("192.0.2.1")),
        (false, Some("192.0.2.1")),
    ] {
        let service = McpService::new(server())
            .authenticator(issuer.oauth())
            .require_sign_in(is_required)
            .rate_limit(RateLimit::new(1, Duration::from_secs(600)));
        for _ in 0..200 {
            respond(&service, request_from(peer)).await;
        }
        let response = service.clone().oneshot(request_from(peer)).await.unwrap();
        assert_eq!(response.status(), 401);
        assert_eq!(response.headers()["www-authenticate"], format!("Bearer {AT}"));
    }
}

#[tokio::test]
async fn a_challenge_names_the_tokens_own_scopes_and_none_that_the_application_granted() {
    let issuer = Issuer::start().await;
    let service = McpService::new(server())
        .authenticator(issuer.oauth())
        .resolve_caller(async |_| Ok(Caller::new("7").with_scopes(["admin", "write"])));
    let client = bearing(
        &serve(service).await,
        &issuer.token(json!({ "scope": "openid write list list" })),
    );
    assert_eq!(challenge(&client, "scoped").await, step_up("read write openid list"));
}

#[tokio::test]
async fn a_client_is_not_sent_back_for_a_scope_that_a_hook_takes_away() {
    let issuer = Issuer::start().await;
    let service = McpService::new(server())
        .authenticator(issuer.oauth().scope_prefix("api://app/"))
        .resolve_caller(async |caller| Ok(caller.limit_scopes(["read"])));
    let (plain, in_results) = (
        serve(service.clone()).await,
        serve(service.challenge_in_results()).await,
    );

    let before = issuer.token(json!({ "scope": "api://app/read" }));
    let expected = step_up("api://app/read api://app/write");
    assert_eq!(challenge(&bearing(&plain, &before), "scoped").await, expected);

    let after = issuer.token(json!({ "scope": "api://app/read api://app/write" }));
    for client in [bearing(&plain, &after), bearing(&in_results, &after)] {
        assert_eq!(answer(&client, "private").await, "ada read");
        assert_eq!(answer(&client, "scoped").await, "403");
        assert_eq!(challenge(&client, "scoped").await, "");
    }
}

#[tokio::test]
async fn clients_are_never_told_to_ask_for_offline_access() {
    let issuer = Issuer::start().await;
    for (scopes, supported) in [
        ("read offline_access", json!(["read"])),
        ("offline_access", Value::Null),
    ] {
        let oauth = issuer.oauth().initial_scopes([scopes]);
        let metadata = mcp_tower::auth::Authenticator::well_known(&oauth, "oauth-protected-resource").unwrap();
        assert_eq!(metadata["scopes_supported"], supported);
        let client = behind(oauth).await;
        assert!(!challenge(&client, "private").await.contains("offline_access"));
        let client = bearing(&client, &issuer.token(json!({ "scope": "read offline_access" })));
        assert_eq!(challenge(&client, "scoped").await, step_up("read write"));
    }
}

#[tokio::test]
async fn clients_are_told_of_scopes_in_full_and_items_see_them_short() {
    let issuer = Issuer::start().await;
    for prefix in ["api://app/", " api://app"] {
        let oauth = issuer.oauth().initial_scopes(["read offline_access api://app/list"]);
        let client = behind(oauth.scope_prefix(prefix)).await;
        let first = format!(r#"Bearer {AT}, scope="api://app/read api://app/list""#);
        assert_eq!(challenge(&client, "private").await, first);
        for scope in ["list openid", "api://app/list openid"] {
            let client = bearing(&client, &issuer.token(json!({ "scope": scope })));
            assert_eq!(answer(&client, "private").await, "ada list openid");
            let expected = step_up("api://app/read api://app/write api://app/list openid");
            assert_eq!(challenge(&client, "scoped").await, expected);
        }
        let with_anothers = issuer.token(json!({ "scope": "api://app/list photos/read" }));
        assert_eq!(
            challenge(&bearing(&client, &with_anothers), "scoped").await,
            step_up("api://app/read api://app/write api://app/list photos/read")
        );
        let foreign = issuer.token(json!({ "scope": "api://other/read api://other/write" }));
        assert_eq!(answer(&bearing(&client, &foreign), "scoped").await, "403");
    }
}

/// The challenge in a tool's result, which must have failed.
fn in_result(reply: &Value) -> &Value {
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    &reply["result"]["_meta"]["mcp/www_authenticate"]
}

#[tokio::test]
async fn a_scope_challenge_can_be_put_in_the_tools_result() {
    let issuer = Issuer::start().await;
    let outer = async |_: NoArgs, cx: mcp_tower::Context| {
        cx.progress(Progress::new(1));
        tokio::task::yield_now().await;
        cx.call_tool("scoped", json!({})).await
    };
    let server = builder()
        .tool(Tool::new("outer", "Calls another."), outer)
        .resource(Resource::new("app://a", "a").scope("write"), read);
    let service = McpService::new(server.build().unwrap())
        .challenge_in_results()
        .authenticator(keys());
    let token = issuer.token(json!({ "scope": "list" }));
    let anonymous = serve(service.clone().authenticator(issuer.oauth())).await;
    let client = bearing(&anonymous, &token);
    let described = r#"error_description="This tool needs more access than was granted""#;
    let expected = json!([format!("{}, {described}", step_up("read write list"))]);

    let from_settings = configured(&issuer, &[("MCP_CHALLENGE_IN_RESULTS", "true")]).await;
    for client in [&client, &bearing(&from_settings, &token)] {
        for call in [
            tool_call("scoped", json!({})),
            legacy("tools/call", json!({ "name": "scoped" })),
        ] {
            let reply = client.post(&call).await;
            assert_eq!(reply.status, 200);
            assert_eq!(in_result(&reply.json().await), &expected);
        }
    }
    let streamed = modern(
        "tools/call",
        json!({ "name": "outer", "_meta": { "progressToken": 1 } }),
    );
    assert_eq!(in_result(&client.post(&streamed).await.events().await[1]), &expected);

    // What has no tool result, or no challenge that a client could follow, is refused as usual.
    assert_eq!(
        client
            .post(&modern("resources/read", json!({ "uri": "app://a" })))
            .await
            .status,
        403
    );
    assert_eq!(answer(&anonymous, "scoped").await, "401");
    assert_eq!(
        answer(&bearing(&serve(service).await, "ada-key"), "scoped").await,
        "403"
    );
}

/// Judges tokens by itself, and leaves the telling of clients to `OAuth`.
struct Own(OAuth);

impl Authenticator for Own {
    async fn authenticate(&self, request: &Parts) -> Decision {
        match bearer_token(&request.headers) {
            Some("good") => Decision::Admit(Caller::new("ada").with_scopes(["list"])),
            Some(_) => Decision::Invalid,
            None => Decision::Absent,
        }
    }

    fn challenge(&self, denial: &Denial) -> Option<String> {
        self.0.challenge(denial)
    }

    fn well_known(&self, name: &str) -> Option<Value> {
        self.0.well_known(name)
    }
}

#[tokio::test]
async fn an_authenticator_of_ones_own_reuses_the_parsing_the_challenge_and_the_metadata() {
    let issuer = Issuer::start().await;
    let client = behind(Own(issuer.oauth())).await;
    assert_eq!(
        answer(&client.with("authorization", "BEARER  good "), "private").await,
        "ada list"
    );
    assert_eq!(
        challenge(&bearing(&client, "good"), "scoped").await,
        step_up("read write list")
    );
    let refused = format!(r#"Bearer error="invalid_token", {AT}"#);
    assert_eq!(challenge(&bearing(&client, "bad"), "public").await, refused);
    let metadata = client.at("/.well-known/oauth-protected-resource");
    assert_eq!(
        metadata.send(http::Method::GET, "").await.json().await["resource"],
        RESOURCE
    );
    assert!(issuer.site.requests.take().is_empty());
}
