use http::Method;
use mcp_tower::McpService;
use mcp_tower::auth::ApiKeys;
use serde_json::json;
use tests::{legacy, serve};

use crate::fixtures::transport::server;

#[tokio::test]
async fn an_origin_must_be_listed_or_be_the_loopback_host_being_addressed() {
    let client = serve(McpService::new(server()).allow_origins(["https://App.example.com:443/"])).await;
    for (host, origin, status, cors) in [
        ("mcp.example.com", "https://app.example.com", 200, true),
        ("localhost:8080", "http://localhost:8080", 200, false),
        ("127.0.0.1:8080", "http://127.0.0.1:8080", 200, false),
        ("[::1]:8080", "http://[::1]:8080", 200, false),
        ("localhost:8080", "http://localhost:3000", 403, false),
        ("localhost:8080", "http://localhost.example.net:8080", 403, false),
        ("localhost:8080", "null", 403, false),
        ("mcp.example.com", "http://localhost", 403, false),
        ("mcp.example.com", "http://app.example.com", 403, false),
        ("mcp.example.com", "https://app.example.com.example.net", 403, false),
        (
            "rebound.example.net:8080",
            "http://rebound.example.net:8080",
            403,
            false,
        ),
    ] {
        let reply = client
            .with("host", host)
            .with("origin", origin)
            .post(&legacy("ping", json!({})))
            .await;
        assert_eq!(
            (
                reply.status.as_u16(),
                reply.header("access-control-allow-origin") == origin
            ),
            (status, cors),
            "{origin}"
        );
    }
}

#[tokio::test]
async fn preflight_comes_before_authentication_and_a_refusal_is_readable() {
    let service = McpService::new(server())
        .allow_origins(["https://app.example.com"])
        .authenticator(ApiKeys::new());
    let client = serve(service).await.with("origin", "https://app.example.com");
    let wanted = "authorization, mcp-param-region";
    let preflight = client
        .with("access-control-request-headers", wanted)
        .send(Method::OPTIONS, "")
        .await;
    assert_eq!(
        (
            preflight.status.as_u16(),
            preflight.header("access-control-allow-headers")
        ),
        (204, wanted)
    );
    assert_eq!(preflight.header("access-control-allow-methods"), "POST");

    let refusal = client.post(&legacy("ping", json!({}))).await;
    assert_eq!((refusal.status.as_u16(), refusal.header("vary")), (401, "origin"));
    assert!(
        refusal
            .header("access-control-expose-headers")
            .contains("www-authenticate")
    );
    assert_eq!(
        client
            .with("origin", "https://example.net")
            .send(Method::OPTIONS, "")
            .await
            .status,
        403
    );
}

#[tokio::test]
async fn any_host_is_answered_unless_there_is_a_list() {
    let open = serve(McpService::new(server())).await;
    let listed = serve(McpService::new(server()).allow_hosts(["a.example.com", "b.example.com:8443"])).await;
    for (host, status) in [
        ("A.example.com:1", 200),
        ("b.example.com:8443", 200),
        ("b.example.com", 403),
        ("c.example.com", 403),
    ] {
        assert_eq!(
            open.with("host", host).post(&legacy("ping", json!({}))).await.status,
            200
        );
        assert_eq!(
            listed.with("host", host).post(&legacy("ping", json!({}))).await.status,
            status,
            "{host}"
        );
    }
}

#[tokio::test]
async fn an_empty_list_of_hosts_answers_none() {
    for hosts in [&[][..], &[""], &[" "]] {
        let client = serve(McpService::new(server()).allow_hosts(hosts)).await;
        assert_eq!(client.post(&legacy("ping", json!({}))).await.status, 403);
    }
}
