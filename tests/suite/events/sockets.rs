//! The service and its own HTTP client, on loopback.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::post;
use mcp_lambda::testing::TestFunction;
use mcp_tower::auth::ApiKeys;
use mcp_tower::backend::Memory;
use mcp_tower::events::{Event, Events};
use mcp_tower::{Config, McpService, NoArgs, Server};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tests::{Client, modern, serve};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use super::receiver::hook;
use super::*;
use crate::fixtures::access::bearing;

const API_KEY: &str = "the-key-of-the-event-tests-0123456789";

fn signed_in(service: McpService) -> McpService {
    service.authenticator(ApiKeys::new().key(API_KEY, user("ada", "acme")))
}

/// The origin of an endpoint, and the bodies that `/hook` gets. `/moved` redirects there.
async fn endpoint() -> (String, mpsc::UnboundedReceiver<Value>) {
    let (sender, bodies) = mpsc::unbounded_channel();
    let take = move |body: axum::Json<Value>| {
        sender.send(body.0.clone()).unwrap();
        let padding = if body["challenge"].is_null() { 100_000 } else { 0 };
        std::future::ready(json!({ "challenge": body["challenge"], "padding": " ".repeat(padding) }).to_string())
    };
    let router = Router::new()
        .route("/hook", post(take))
        .route(
            "/moved",
            post(async || (StatusCode::TEMPORARY_REDIRECT, [("location", "/hook")])),
        )
        .route("/wrong", post(async || r#"{"challenge":"another"}"#));
    (format!("http://{}", Client::of(router).await.address()), bodies)
}

#[tokio::test]
async fn an_origin_on_loopback_is_refused_unless_it_is_allowed() {
    let (origin, mut bodies) = endpoint().await;
    let client = signed_in(McpService::new(plain().1)).test_client().bearer(API_KEY);
    let by_name = origin.replace("http://127.0.0.1", "https://localhost");
    for (url, code) in [
        (origin.clone(), -32602),
        (origin.replace("http:", "https:"), -32602),
        (by_name, -32027),
    ] {
        let error = ask(&client, "subscribe", hook(&format!("{url}/hook")))
            .await
            .unwrap_err();
        assert_eq!(error.code(), Some(code), "{url}");
    }
    assert!(bodies.is_empty());

    let (events, config) = (
        Events::new(),
        Config::from_vars([("MCP_OUTBOUND_ALLOW", &*origin)]).unwrap(),
    );
    let client = signed_in(config.service(billing(&events, event())).unwrap())
        .test_client()
        .bearer(API_KEY);
    for path in ["moved", "wrong"] {
        let error = ask(&client, "subscribe", hook(&format!("{origin}/{path}")))
            .await
            .unwrap_err();
        assert_eq!(error.data(), Some(&json!({ "reason": "challenge_failed" })));
    }
    assert!(bodies.is_empty());
    ask(&client, "subscribe", hook(&format!("{origin}/hook")))
        .await
        .unwrap();
    assert_eq!(bodies.recv().await.unwrap()["type"], "verification");
    // A long answer is still an acknowledgement, or the second's cursor would be before the first.
    emit(&events, [1, 2]).await;
    let (first, second) = (bodies.recv().await.unwrap(), bodies.recv().await.unwrap());
    assert_eq!(
        (invoices([&first, &second]), drain(&client, &second).await.0),
        (vec![1, 2], vec![])
    );
}

#[tokio::test]
async fn an_endpoint_that_cannot_be_reached_is_described_by_a_category() {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(mcp_tower::crypto_provider().unwrap());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config
        .with_single_cert(vec![certified.cert.der().clone()], key)
        .unwrap();
    let untrusted = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let origins = [untrusted.local_addr(), closed.local_addr()].map(|address| format!("https://{}", address.unwrap()));
    tokio::spawn(async move {
        tokio_rustls::TlsAcceptor::from(Arc::new(config))
            .accept(untrusted.accept().await?.0)
            .await
    });

    let client = signed_in(McpService::new(plain().1))
        .allow_outbound(&origins)
        .test_client()
        .bearer(API_KEY);
    for (origin, reason) in origins.iter().zip(["tls_error", "connection_refused"]) {
        let error = ask(&client, "subscribe", hook(origin)).await.unwrap_err();
        assert_eq!(error.data(), Some(&json!({ "reason": reason })));
    }
}

#[tokio::test]
async fn the_name_and_marked_arguments_must_match_their_headers() {
    #[derive(Deserialize, JsonSchema)]
    struct Region {
        #[schemars(extend("x-mcp-header" = "Region"))]
        region: String,
    }

    let server = Server::builder("billing", "1.0").event(event(), |at: &Region, paid: &Paid, _| paid.note == at.region);
    let service = signed_in(McpService::new(server.build().unwrap()));
    service
        .test_client()
        .bearer(API_KEY)
        .subscribe(PAID, json!({ "region": "eu" }))
        .await
        .unwrap();
    let client = bearing(&serve(service).await, API_KEY);
    for method in ["poll", "stream", "subscribe", "unsubscribe"] {
        let mut params = hook("https://localhost/hook");
        (params["name"], params["arguments"]) = (PAID.into(), json!({ "region": "eu" }));
        let request = modern(&format!("events/{method}"), params);
        let wrong_name = client.with("mcp-param-region", "eu").with("mcp-name", "other");
        for client in [client.clone(), client.with("mcp-param-region", "us"), wrong_name] {
            let reply = client.post(&request).await;
            assert_eq!(
                (reply.status.as_u16(), reply.json().await["error"]["code"].take()),
                (400, json!(-32020))
            );
        }
    }
}

#[tokio::test]
async fn a_function_needs_a_backend_and_offers_only_the_modes_that_work() {
    let list = async |server: mcp_tower::Builder| {
        let server = server.event(Event::new("other", "Other."), |_: &NoArgs, _: &Paid, _| true);
        let event = json!({
            "version": "2.0", "rawPath": "/", "requestContext": { "http": { "method": "POST" } },
            "headers": { "authorization": format!("Bearer {API_KEY}"), "content-type": "application/json" },
            "body": tests::legacy("events/list", json!({})).to_string(),
        });
        let function = TestFunction::new(signed_in(McpService::new(server.build().unwrap())));
        function.invoke(&event).await.unwrap()["body"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let server = || billing(&Events::new(), event());
    assert!(list(server()).await.contains("give the server a backend"));
    assert!(
        list(server().backend(Memory::new()))
            .await
            .contains(r#""delivery":["poll"]"#)
    );
    let woken = mcp_tower::Tasks::default().wake_with(async |_| Ok(()));
    assert!(
        list(server().backend(Memory::new()).tasks(woken))
            .await
            .contains(r#""delivery":["poll","webhook"]"#)
    );
}
