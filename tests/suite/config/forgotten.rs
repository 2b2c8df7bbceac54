//! A service whose authenticator was forgotten.

use mcp_tower::{Config, McpService};
use serde_json::json;
use tests::{Client, tool_call};

use crate::fixtures::access::{builder, keys, request_from, respond, server};

fn configured(vars: &[(&str, &str)]) -> McpService {
    let config = Config::from_vars(vars.iter().copied()).unwrap();
    config.service(builder()).unwrap()
}

#[tokio::test]
async fn only_a_peer_known_to_be_on_loopback_is_served_unless_anyone_may_be() {
    let (local, open) = (["anonymous", "403", "403"], ["anonymous"; 3]);
    let anyone = ("MCP_ALLOW_UNAUTHENTICATED", "true");
    let table = [
        (configured(&[]), local),
        (configured(&[("MCP_ALLOW_UNAUTHENTICATED", "false")]), local),
        (configured(&[("MCP_LOOPBACK_ONLY", "false")]), local),
        (configured(&[("MCP_REQUIRE_SIGN_IN", "false")]), local),
        (configured(&[anyone]), open),
        (configured(&[]).allow_unauthenticated(), open),
        (configured(&[anyone, ("MCP_LOOPBACK_ONLY", "true")]), local),
        (configured(&[anyone, ("MCP_REQUIRE_SIGN_IN", "true")]), ["500"; 3]),
        (configured(&[]).authenticator(keys()), open),
        (
            configured(&[anyone]).authenticator(keys()).require_sign_in(true),
            ["401"; 3],
        ),
        (McpService::new(server()), open),
        (
            McpService::new(server()).resolve_caller(async |caller| Ok(caller)),
            local,
        ),
    ];
    for (row, (service, expected)) in table.into_iter().enumerate() {
        for (peer, expected) in [Some("127.0.0.1"), Some("192.0.2.1"), None].into_iter().zip(expected) {
            assert_eq!(
                respond(&service, request_from(peer)).await,
                expected,
                "row {row}, {peer:?}"
            );
        }
    }
}

#[tokio::test]
async fn the_refusal_names_each_fix() {
    let client = Client::of(axum::Router::new().route_service("/mcp", configured(&[]))).await;
    let reply = client.post(&tool_call("private", json!({}))).await.json().await;
    for fix in [
        "MCP_API_KEYS",
        "McpService::peer_address",
        "MCP_ALLOW_UNAUTHENTICATED=true",
    ] {
        assert!(reply["error"]["message"].as_str().unwrap().contains(fix), "{reply}");
    }
}
