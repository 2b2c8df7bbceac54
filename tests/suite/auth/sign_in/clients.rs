//! Clients that have a metadata document, register themselves, or are listed.

use std::io::ErrorKind;
use std::net::TcpListener;

use axum::Router;
use axum::response::{IntoResponse, Redirect};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use tests::Client;

use super::fixture::{App, Browser, REDIRECT, alone, instance, login, service};
use crate::fixtures::access::{Trail, skip};
use crate::fixtures::backend::Remote;

/// Metadata in the shape of each host's, and a redirect that the host uses.
fn hosts() -> [(Value, &'static str); 5] {
    let claude = "https://claude.ai/api/mcp/auth_callback";
    let chatgpt = "https://chatgpt.com/connector_platform_oauth_redirect";
    let cursor = "http://localhost:8787/callback";
    [
        (
            json!({
                "client_name": "Claude", "redirect_uris": [claude], "token_endpoint_auth_method": "none",
                "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:jwt-bearer"],
            }),
            claude,
        ),
        (
            json!({
                "client_name": "Claude Code", "token_endpoint_auth_method": "none",
                "redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"],
            }),
            "http://localhost:51234/callback",
        ),
        (
            json!({
                "client_name": "ChatGPT", "redirect_uris": [chatgpt], "token_endpoint_auth_method": "private_key_jwt",
                "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
            }),
            chatgpt,
        ),
        (
            json!({
                "client_name": "Visual Studio Code", "application_type": "native", "token_endpoint_auth_method": "none",
                "redirect_uris": ["http://127.0.0.1:33418/", "https://vscode.dev/redirect"],
                "grant_types": ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
            }),
            "http://127.0.0.1:40001/",
        ),
        (
            json!({
                "client_name": "Cursor",
                "redirect_uris": ["cursor://mcp/callback", cursor, "https://www.cursor.com/agents/mcp/oauth/callback"],
            }),
            cursor,
        ),
    ]
}

/// The origin of a site that has each host's document under its number, and faulty ones. It notes each path.
async fn publisher(fetched: &Trail) -> String {
    let fetched = fetched.clone();
    let serve = async move |uri: Uri, headers: HeaderMap| {
        let name = &uri.path()[1..];
        fetched.add(name);
        let usual = json!({ "redirect_uris": [REDIRECT] });
        let mut document = name.parse().map_or(usual, |number: usize| hosts()[number].0.clone());
        document["client_id"] = format!("http://{}/{name}", headers["host"].to_str().unwrap()).into();
        match name {
            "moved" => return Redirect::temporary("/good").into_response(),
            "missing" => return StatusCode::NOT_FOUND.into_response(),
            "html" => return "<html>".into_response(),
            "large" => document["padding"] = "x".repeat(17 * 1024).into(),
            "impostor" => document["client_id"] = "https://app.test/client".into(),
            "secretive" => document["token_endpoint_auth_method"] = "client_secret_basic".into(),
            _ => {}
        }
        document.to_string().into_response()
    };
    format!("http://{}", Client::of(Router::new().fallback(serve)).await.address())
}

/// A server that may fetch metadata from `origin`.
async fn trusting(origin: &str) -> App {
    App::of(tests::serve(service(&Remote::new(), login()).allow_outbound([origin])).await)
}

#[tokio::test]
async fn each_host_signs_in_by_its_document_and_by_registering() {
    let origin = publisher(&Trail::default()).await;
    let app = trusting(&origin).await;
    for (number, (metadata, redirect)) in hosts().into_iter().enumerate() {
        let registered = app.register(&metadata).await;
        assert_eq!((registered.status, &*registered.get("client_secret")), (201, ""));
        for (id, vouching) in [
            (format!("{origin}/{number}"), "published by <b>127.0.0.1</b>"),
            (registered.get("client_id"), "Nobody has checked it"),
        ] {
            let app = app.named(&id, redirect);
            let page = Browser::of("bob").authorize(&app, &[]).await.text;
            assert!(
                page.contains(metadata["client_name"].as_str().unwrap()) && page.contains(vouching),
                "{page}"
            );
            assert_eq!(
                page.contains("a program on this computer"),
                redirect.starts_with("http:")
            );
            let tokens = app.refresh(&app.connect("bob", &[]).await, &[]).await;
            assert_eq!(app.whoami(&tokens).await, "bob read");
        }
    }
}

#[tokio::test]
async fn a_faulty_document_is_refused_and_a_redirect_to_another_is_not_followed() {
    let fetched = Trail::default();
    let origin = publisher(&fetched).await;
    let app = trusting(&origin).await;
    for name in ["moved", "missing", "html", "large", "impostor", "secretive"] {
        let app = app.named(&format!("{origin}/{name}"), REDIRECT);
        Browser::of("ada").authorize(&app, &[]).await.assert_is_dead_end(400);
        assert_eq!(fetched.take(), [name]);
    }
    let unlisted = app.named(&format!("{origin}/good"), "https://evil.test/callback");
    Browser::of("ada")
        .authorize(&unlisted, &[])
        .await
        .assert_is_dead_end(400);
}

#[tokio::test]
async fn a_document_is_kept_for_five_minutes() {
    let fetched = Trail::default();
    let origin = publisher(&fetched).await;
    let app = trusting(&origin).await;
    let app = app.named(&format!("{origin}/good"), REDIRECT);
    for (seconds, fetches) in [(0, 1), (200, 0), (101, 1)] {
        skip(seconds).await;
        app.connect("ada", &[]).await;
        assert_eq!(fetched.take().len(), fetches);
    }
}

#[tokio::test]
async fn a_document_on_loopback_gets_no_connection_unless_its_origin_is_exempt() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let app = trusting(&publisher(&Trail::default()).await).await;
    for site in [
        "https://localhost",
        "https://127.0.0.1",
        "http://localhost",
        "http://127.0.0.1",
    ] {
        let app = app.named(&format!("{site}:{port}/client"), REDIRECT);
        Browser::of("ada").authorize(&app, &[]).await.assert_is_dead_end(400);
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "{site}");
    }
}

#[tokio::test]
async fn a_redirect_that_is_not_https_or_loopback_cannot_be_registered_or_used() {
    let app = alone(login()).await;
    for redirect in [
        "javascript:alert(1)",
        "javascript://localhost/%0aalert(1)",
        "data:text/html,hello",
        "cursor://mcp/callback",
        "http://app.test/callback",
        "http://localhost.evil.test/callback",
        "http://localhost@evil.test/callback",
        "https://app.test/callback#part",
    ] {
        let refused = app.register(&json!({ "redirect_uris": [redirect] })).await;
        assert_eq!(refused.outcome(), "invalid_redirect_uri", "{redirect}");
        let registered = app.register(&json!({ "redirect_uris": [redirect, REDIRECT] })).await;
        assert_eq!(registered.status, 201);
        let app = app.named(&registered.get("client_id"), redirect);
        Browser::of("ada").authorize(&app, &[]).await.assert_is_dead_end(400);
    }
}

#[tokio::test]
async fn a_flood_of_registrations_and_pending_sign_ins_stores_nothing() {
    let backend = Remote::new();
    let app = instance(&backend, login()).await;
    for number in 0..100 {
        let metadata = json!({ "client_name": number.to_string(), "redirect_uris": [REDIRECT] });
        let app = app.named(&app.register(&metadata).await.get("client_id"), REDIRECT);
        assert_eq!(Browser::default().authorize(&app, &[]).await.status, 303);
        assert_eq!(Browser::of("ada").authorize(&app, &[]).await.status, 200);
    }
    assert_eq!(backend.take_traffic().writes, 0);
}

#[tokio::test]
async fn with_only_listed_clients_no_other_registers_or_is_fetched_or_keeps_its_tokens() {
    let (backend, fetched) = (Remote::new(), Trail::default());
    let (origin, metadata) = (publisher(&fetched).await, json!({ "redirect_uris": [REDIRECT] }));
    let open = instance(&backend, login()).await;
    let earlier = open.register(&metadata).await.get("client_id");
    let tokens = open.named(&earlier, REDIRECT).connect("ada", &[]).await;

    let listed_only = service(&backend, login().only_listed_clients()).allow_outbound([&origin]);
    let app = App::of(tests::serve(listed_only).await);
    assert_eq!(app.register(&metadata).await.status, 403);
    for id in [earlier, format!("{origin}/good")] {
        let app = app.named(&id, REDIRECT);
        Browser::of("ada").authorize(&app, &[]).await.assert_is_dead_end(400);
        assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_client");
    }
    assert!(fetched.take().is_empty());
    let issuer = Browser::default()
        .visit(&app, "/.well-known/oauth-authorization-server/mcp")
        .await;
    assert_eq!(issuer.get("registration_endpoint"), "");
    app.connect("ada", &[]).await;
}
