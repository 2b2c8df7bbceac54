//! Legacy sessions over HTTP.

use std::collections::HashSet;
use std::time::Duration;

use http::Method;
use mcp_tower::{Change, McpService, Notifier, Sessions};
use serde_json::{Value, json};
use tests::{Client, legacy, modern, serve};
use tokio::time::sleep;

use crate::changes::server;
use crate::fixtures::handlers::{ask_name, builder, cancel_first, named, serve_to_callers, text};
use crate::fixtures::peer::{asks_anything, initialize, open_session, soon};
use crate::questions::asking::asking;

fn service() -> (Notifier, McpService) {
    let notifier = Notifier::new();
    (
        notifier.clone(),
        McpService::new(server(builder().client_logs().notifier(notifier))),
    )
}

async fn with(sessions: Sessions) -> Client {
    serve(service().1.sessions(sessions)).await
}

fn handshake() -> Value {
    initialize("2025-11-25", &asks_anything())
}

async fn ping(client: &Client) -> u16 {
    client.post(&legacy("ping", json!({}))).await.status.as_u16()
}

/// The statuses of a POST, a GET and a DELETE.
async fn statuses(client: &Client) -> [u16; 3] {
    let bodiless = async |method| client.send(method, "").await.status.as_u16();
    [
        ping(client).await,
        bodiless(Method::GET).await,
        bodiless(Method::DELETE).await,
    ]
}

#[tokio::test]
async fn without_the_option_nothing_is_kept_or_promised() {
    let client = serve(service().1).await;
    let reply = client.post(&handshake()).await;
    assert_eq!(reply.header("mcp-session-id"), "");
    assert_eq!(
        reply.json().await["result"]["capabilities"],
        json!({ "tools": {}, "prompts": {}, "resources": {} })
    );
    assert_eq!(statuses(&client.with("mcp-session-id", "any")).await, [200, 405, 405]);
    for method in ["logging/setLevel", "resources/subscribe"] {
        let reply = client
            .post(&legacy(method, json!({ "level": "info", "uri": "app://news" })))
            .await;
        assert_eq!(reply.json().await["error"]["code"], -32601);
    }
}

#[tokio::test]
async fn ids_are_long_distinct_and_never_the_clients_choice() {
    let (client, mut ids) = (
        with(Sessions::new()).await.with("mcp-session-id", "mine"),
        HashSet::new(),
    );
    for _ in 0..20 {
        let id = client.post(&handshake()).await.header("mcp-session-id").to_owned();
        assert!(id.len() == 32 && id.bytes().all(|byte| byte.is_ascii_graphic()), "{id}");
        assert!(ids.insert(id[..8].to_owned()));
    }
    assert_eq!(statuses(&client).await, [404; 3]);
}

#[tokio::test]
async fn delete_ends_a_session_and_its_stream() {
    let session = open_session(&with(Sessions::new()).await, &handshake()).await;
    let stream = session.send(Method::GET, "").await;
    assert_eq!(
        (stream.header("content-type"), stream.header("x-accel-buffering")),
        ("text/event-stream", "no")
    );
    assert_eq!(session.send(Method::DELETE, "").await.status, 204);
    assert!(stream.events().await.is_empty());
    assert_eq!(statuses(&session).await, [404; 3]);
}

#[tokio::test]
async fn requests_outside_a_session_are_still_served() {
    let client = with(Sessions::new()).await;
    assert_eq!(statuses(&client).await, [200, 405, 405]);
    let reply = client
        .with("mcp-session-id", "stale")
        .post(&modern("tools/list", json!({})))
        .await;
    assert_eq!((reply.status.as_u16(), reply.header("mcp-session-id")), (200, ""));
}

#[tokio::test]
async fn a_session_works_only_for_the_caller_that_opened_it() {
    let [ada, bob, nobody] = serve_to_callers(service().1.sessions(Sessions::new())).await;
    let id = ada.post(&handshake()).await.header("mcp-session-id").to_owned();
    let forged = nobody.with("authorization", "Bearer forged");
    for (client, expected) in [
        (bob, [404; 3]),
        (nobody, [401; 3]),
        (forged, [401; 3]),
        (ada, [200, 200, 204]),
    ] {
        assert_eq!(statuses(&client.with("mcp-session-id", &id)).await, expected);
    }
}

#[tokio::test]
async fn one_session_can_neither_answer_nor_cancel_for_another() {
    let (_, server) = asking(async |cx| ask_name(&cx, "name").await);
    let client = serve(McpService::new(server).sessions(Sessions::new())).await;
    let (mine, other) = (
        open_session(&client, &handshake()).await,
        open_session(&client, &handshake()).await,
    );
    let mut call = mine.post(&legacy("tools/call", json!({ "name": "ask" }))).await;
    let question = call.event().await.unwrap();
    let answer = |name| json!({ "jsonrpc": "2.0", "id": question["id"], "result": named(name) });
    for (client, message) in [
        (&other, cancel_first()),
        (&other, answer("other")),
        (&client, answer("none")),
        (&mine, answer("Ada")),
    ] {
        assert_eq!(client.post(&message).await.status, 202);
    }
    assert_eq!(text(&call.event().await.unwrap()), "Ada");
}

#[tokio::test]
async fn sessions_are_capped_and_a_failed_handshake_takes_no_place() {
    let client = with(Sessions::new().max(1)).await;
    let failed = client
        .post(&initialize("2025-11-25", &json!({ "padding": " ".repeat(16 * 1024) })))
        .await;
    assert_eq!(failed.header("mcp-session-id"), "");
    assert_eq!(failed.json().await["error"]["code"], -32602);

    let first = open_session(&client, &handshake()).await;
    let refused = client.post(&handshake()).await;
    assert_eq!((refused.status.as_u16(), refused.header("retry-after")), (503, "1"));
    assert_eq!(statuses(&first).await, [200, 200, 204]);
    assert_eq!(ping(&open_session(&client, &handshake()).await).await, 200);
}

#[tokio::test]
async fn anonymous_sessions_give_way_to_a_caller_who_signed_in() {
    let public = mcp_tower::Resource::new("test://public", "public").public();
    let server = builder().resource(public, |_cx| async { Ok("") }).build().unwrap();
    let [ada, bob, nobody] = serve_to_callers(McpService::new(server).sessions(Sessions::new().max(3))).await;
    let displaced = open_session(&nobody, &handshake()).await;
    let _second = open_session(&nobody, &handshake()).await;
    assert_eq!(nobody.post(&handshake()).await.status, 503);
    let kept = open_session(&ada, &handshake()).await;
    let _displacing = open_session(&bob, &handshake()).await;
    assert_eq!((ping(&displaced).await, ping(&kept).await), (404, 200));
}

#[tokio::test]
async fn an_idle_session_expires_and_makes_room() {
    let client = with(Sessions::new().max(1).idle_timeout(Duration::from_millis(10))).await;
    let session = open_session(&client, &handshake()).await;
    sleep(Duration::from_millis(30)).await;
    assert_eq!(statuses(&session).await, [404; 3]);
    assert_eq!(client.post(&handshake()).await.status, 200);
}

#[tokio::test]
async fn a_session_is_not_idle_while_it_is_used_or_has_a_stream() {
    let session = open_session(
        &with(Sessions::new().idle_timeout(Duration::from_secs(100))).await,
        &handshake(),
    )
    .await;
    let pass = async |seconds| {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(seconds)).await;
        tokio::time::resume();
    };
    for _ in 0..3 {
        pass(50).await;
        assert_eq!(ping(&session).await, 200);
    }
    let _stream = session.send(Method::GET, "").await;
    pass(1000).await;
    assert_eq!(ping(&session).await, 200);
}

#[tokio::test]
async fn a_new_stream_replaces_the_one_before() {
    let (notifier, service) = service();
    let session = open_session(&serve(service.sessions(Sessions::new())).await, &handshake()).await;
    let (old, mut new) = (session.send(Method::GET, "").await, session.send(Method::GET, "").await);
    notifier.announce(Change::Tools).await.unwrap();
    assert!(old.events().await.is_empty());
    assert_eq!(new.event().await.unwrap()["method"], "notifications/tools/list_changed");
}

#[tokio::test]
async fn there_is_a_stream_only_with_a_notifier_and_for_a_client_that_accepts_it() {
    let silent = serve(McpService::new(server(builder())).sessions(Sessions::new())).await;
    assert_eq!(
        statuses(&open_session(&silent, &handshake()).await).await,
        [200, 405, 204]
    );
    let json_only = open_session(&with(Sessions::new()).await, &handshake())
        .await
        .with("accept", "application/json");
    assert_eq!(statuses(&json_only).await, [200, 406, 204]);
}

#[tokio::test]
async fn shutdown_ends_every_session() {
    let service = service().1.sessions(Sessions::new());
    let session = open_session(&serve(service.clone()).await, &handshake()).await;
    let stream = session.send(Method::GET, "").await;
    soon(service.shutdown()).await;
    assert!(stream.events().await.is_empty());
    assert_eq!(ping(&session).await, 404);
}
