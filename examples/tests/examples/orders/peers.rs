//! A test's sockets are all loopback, so this takes the example's own guards and tells them of other peers.

#[expect(dead_code, reason = "the rest is tested from outside")]
#[path = "../../../src/bin/orders/access.rs"]
mod access;

use std::net::SocketAddr;

use axum::extract::ConnectInfo;
use axum::routing::post;
use axum::{Extension, Router};
use mcp_tower::{Config, Server};
use serde_json::json;
use tests::{Client, legacy};

async fn from_peer(peer: &str, settings: &[(&str, &str)]) -> Client {
    let config = Config::from_vars(settings.iter().copied())
        .unwrap()
        .with_default_key_scopes(["orders:write"]);
    let access = access::Access::new(&config);
    let app = Router::new()
        .route_service(
            "/mcp",
            access::with_addresses(config.service(Server::builder("shop", "1")).unwrap()),
        )
        .merge(access.api(Router::new().route("/api", post(()))))
        .merge(access.metrics(Router::new().route("/metrics", post(()))))
        .layer(Extension(ConnectInfo(peer.parse::<SocketAddr>().unwrap())));
    Client::of(app).await
}

#[tokio::test]
async fn another_machine_needs_a_key() {
    let (open, closed) = (&[][..], &[("MCP_API_KEYS", "k")][..]);
    for (settings, peer, key, expected) in [
        (open, "127.0.0.1:1", None, [200, 200, 200]),
        (open, "[::ffff:127.0.0.1]:1", None, [200, 200, 200]),
        (open, "203.0.113.1:1", None, [403, 403, 403]),
        (open, "[2001:db8::1]:1", Some("k"), [403, 403, 403]),
        (closed, "127.0.0.1:1", None, [401, 401, 200]),
        (closed, "203.0.113.1:1", None, [401, 401, 401]),
        (closed, "203.0.113.1:1", Some("k"), [200, 200, 200]),
    ] {
        let client = from_peer(peer, settings).await.with("x-forwarded-for", "127.0.0.1");
        let client = key.map_or(client.clone(), |key| client.with("x-api-key", key));
        for (path, status) in ["/mcp", "/api", "/metrics"].into_iter().zip(expected) {
            let reply = client.at(path).post(&legacy("tools/list", json!({}))).await;
            assert_eq!(reply.status, status, "{path} from {peer} with {key:?} and {settings:?}");
        }
    }
}

#[tokio::test]
async fn a_proxy_on_this_machine_does_not_make_its_clients_local() {
    for (settings, status) in [(&[][..], 403), (&[("MCP_API_KEYS", "k")][..], 401)] {
        let proxy = from_peer("127.0.0.1:1", settings).await;
        for (name, value) in [
            ("x-forwarded-for", "203.0.113.1"),
            ("x-forwarded-for", "127.0.0.1, 203.0.113.1"),
            ("x-forwarded-for", "unknown"),
            ("forwarded", "for=203.0.113.1"),
        ] {
            for path in ["/mcp", "/api", "/metrics"] {
                let reply = proxy
                    .with(name, value)
                    .at(path)
                    .post(&legacy("tools/list", json!({})))
                    .await;
                assert_eq!(reply.status, status, "{path} with {name}: {value}");
            }
        }
    }
}
