use mcp_tower::McpService;
use mcp_tower::auth::OAuth;
use tests::{Client, serve};

use crate::fixtures::access::{answer, request_from, respond, server};

#[tokio::test]
async fn only_a_known_loopback_peer_is_served() {
    let service = McpService::new(server()).loopback_only();
    for (peer, expected) in [
        (Some("127.0.0.1"), "anonymous"),
        (Some("127.8.9.10"), "anonymous"),
        (Some("::1"), "anonymous"),
        (Some("::ffff:127.0.0.1"), "anonymous"),
        (Some("192.0.2.1"), "403"),
        (Some("::ffff:192.0.2.1"), "403"),
        (Some("2001:db8::1"), "403"),
        (Some("0.0.0.0"), "403"),
        (None, "403"),
    ] {
        let mut request = request_from(peer);
        for (name, value) in [
            ("host", "localhost"),
            ("x-forwarded-for", "127.0.0.1"),
            ("forwarded", "for=127.0.0.1"),
        ] {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        assert_eq!(respond(&service, request).await, expected, "{peer:?}");
    }
}

#[tokio::test]
async fn a_stack_that_does_not_tell_the_address_is_refused() {
    let service = McpService::new(server()).loopback_only();
    assert_eq!(answer(&serve(service.clone()).await, "private").await, "anonymous");
    let untold = Client::of(axum::Router::new().route_service("/mcp", service)).await;
    assert_eq!(answer(&untold, "private").await, "403");
}

#[tokio::test]
async fn a_page_that_rebinds_its_name_to_loopback_is_refused() {
    let client = serve(McpService::new(server()).loopback_only()).await;
    let rebound = client
        .with("host", "page.example:8080")
        .with("origin", "http://page.example:8080");
    assert_eq!(answer(&rebound, "private").await, "403");
}

#[tokio::test]
async fn well_known_documents_are_no_exception() {
    let oauth = OAuth::new("http://127.0.0.1:1", "http://localhost/mcp").unwrap();
    let service = McpService::new(server()).authenticator(oauth).loopback_only();
    let mut request = request_from(Some("192.0.2.1"));
    (*request.method_mut(), *request.uri_mut()) = (
        http::Method::GET,
        "/.well-known/oauth-protected-resource".parse().unwrap(),
    );
    assert_eq!(respond(&service, request).await, "403");
}

#[tokio::test]
async fn a_proxy_on_the_same_machine_does_not_make_its_clients_local() {
    let client = serve(McpService::new(server()).loopback_only()).await;
    for (name, value, expected) in [
        ("x-forwarded-for", "192.0.2.1", "403"),
        ("x-forwarded-for", "127.0.0.1, 192.0.2.1", "403"),
        ("x-forwarded-for", "::1, 127.0.0.1:4711", "anonymous"),
        ("forwarded", "proto=https;For=192.0.2.1", "403"),
        ("forwarded", "for=_hidden", "403"),
        ("forwarded", r#"for="[::1]:4711";by=192.0.2.1"#, "anonymous"),
    ] {
        assert_eq!(answer(&client.with(name, value), "private").await, expected, "{value}");
    }
}
