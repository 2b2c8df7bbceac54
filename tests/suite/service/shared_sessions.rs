//! Questions and legacy sessions, where each request may reach another instance.

use std::sync::atomic::Ordering::SeqCst;

use http::Method;
use mcp_tower::backend::Backend;
use mcp_tower::{Change, LogLevel, McpService, NoArgs, Notifier, Resource, Server, Sessions, Tool};
use serde_json::{Value, json};
use tests::{Client, legacy, modern};

use crate::fixtures::access::{Trail, bearing, keys, skip};
use crate::fixtures::backend::{Remote, stored_job};
use crate::fixtures::handlers::{accept, cancel_first, complaint, text};
use crate::fixtures::peer::{asks_anything, initialize, soon};

/// Format 1 of a session's id, of its news, and of the records of its state, of a question and of a used request state.
/// They were written with a clock ten years ahead, so that they have not expired. Never change this file.
const SAMPLE: &str = include_str!("session-format-1.json");

fn server(name: &str, backend: impl Backend, trail: &Trail) -> Server {
    let notifier = Notifier::new();
    let server = Server::builder(name, "1.0")
        .state_keys(["0123456789abcdef0123456789abcdef"])
        .backend(backend)
        .client_logs()
        .notifier(notifier.clone())
        .state(trail.clone())
        .resource(Resource::new("app://news", "news"), async |_| Ok(""))
        .tool(Tool::new("pay", "Pay.").confirm("Pay?"), async |_: NoArgs, cx| {
            cx.state().add("paid");
            Ok("paid")
        })
        .tool(Tool::new("hang", "Never end."), async |_: NoArgs, cx| {
            cx.log(LogLevel::Info, "hanging");
            cx.progress(mcp_tower::Progress::new(1.0));
            std::future::pending::<Result<(), _>>().await
        })
        .tool(Tool::new("publish", "Change the news."), async move |_: NoArgs, _| {
            Ok(notifier.announce(Change::Resource("app://news".into())).await?)
        });
    server.build().unwrap()
}

/// `ada`'s client of a new instance.
async fn instance(server: Server, sessions: Option<Sessions>) -> Client {
    let service = sessions.into_iter().fold(McpService::new(server), McpService::sessions);
    bearing(&tests::serve(service.authenticator(keys())).await, "ada-key")
}

/// Clients of three instances, in a session that the first has opened.
async fn fleet(backend: &Remote, trail: &Trail, sessions: Option<Sessions>) -> [Client; 3] {
    let start = || instance(server("shop", backend.clone(), trail), sessions.clone());
    let clients = [start().await, start().await, start().await];
    let id = session_id(&clients[0], &asks_anything()).await;
    clients.map(|client| client.with("mcp-session-id", &id))
}

async fn session_id(client: &Client, capabilities: &Value) -> String {
    let reply = client.post(&initialize("2025-11-25", capabilities)).await;
    reply.header("mcp-session-id").to_owned()
}

fn call(tool: &str) -> Value {
    legacy("tools/call", json!({ "name": tool, "_meta": { "progressToken": 1 } }))
}

fn yes(question: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": question["id"], "result": accept(json!({ "confirm": true })) })
}

async fn status(client: &Client, method: &str, params: Value) -> u16 {
    client.post(&legacy(method, params)).await.status.as_u16()
}

async fn ping(client: &Client) -> u16 {
    status(client, "ping", json!({})).await
}

/// A modern call of `pay`, which says yes if it has a state.
fn pay(state: Option<&Value>) -> Value {
    let mut params =
        json!({ "name": "pay", "_meta": { "io.modelcontextprotocol/clientCapabilities": asks_anything() } });
    if let Some(state) = state {
        params["requestState"] = state.clone();
        params["inputResponses"] = json!({ "mcp.confirm": accept(json!({ "confirm": true })) });
    }
    modern("tools/call", params)
}

#[tokio::test]
async fn with_no_option_an_answer_reaches_its_call_through_any_instance_and_counts_once() {
    let (backend, trail) = (Remote::new(), Trail::default());
    backend.network.repeats_writes.store(true, SeqCst);
    let clients = fleet(&backend, &trail, None).await;
    for (asker, receiver) in [(0, 1), (1, 2), (2, 2)] {
        let mut paying = clients[asker].post(&call("pay")).await;
        let answer = yes(&paying.event().await.unwrap());
        for _ in 0..2 {
            assert_eq!(clients[receiver].post(&answer).await.status, 202);
        }
        assert_eq!(text(&paying.event().await.unwrap()), "paid");
        assert_eq!(trail.take(), ["paid"]);
    }
}

#[tokio::test]
async fn a_client_that_is_never_asked_costs_no_stored_state() {
    for sessions in [None, Some(Sessions::new())] {
        let backend = Remote::new();
        let [first, second, _] = fleet(&backend, &Trail::default(), sessions.clone()).await;
        assert_eq!(status(&second, "tools/list", json!({})).await, 200);
        assert_eq!(second.post(&yes(&json!({ "id": 7 }))).await.status, 202);
        assert_eq!(session_id(&first, &json!({})).await.is_empty(), sessions.is_none());
        assert_eq!(backend.take_traffic().writes, 0);
    }
}

#[tokio::test]
async fn a_session_that_is_only_for_questions_promises_nothing_else() {
    let [client, ..] = fleet(&Remote::new(), &Trail::default(), None).await;
    let reply = client
        .post(&initialize("2025-11-25", &asks_anything()))
        .await
        .json()
        .await;
    assert_eq!(reply["result"]["capabilities"], json!({ "tools": {}, "resources": {} }));
    for method in [Method::GET, Method::DELETE] {
        assert_eq!(client.send(method, "").await.status, 405);
    }
}

#[tokio::test]
async fn an_id_works_only_whole_for_its_caller_and_its_server() {
    let (backend, trail) = (Remote::new(), Trail::default());
    let shop = instance(server("shop", backend.clone(), &trail), None).await;
    let bank = instance(server("bank", backend, &trail), None).await;
    let id = session_id(&shop, &asks_anything()).await;
    for (client, id, expected) in [
        (&shop, &*id, 200),
        (&shop, &id[..id.len() - 4], 404),
        (&bank, &id, 404),
        (&bearing(&shop, "bob-key"), &id, 404),
        (&shop.without("authorization"), &id, 401),
    ] {
        assert_eq!(ping(&client.with("mcp-session-id", id)).await, expected);
    }
}

#[tokio::test]
async fn long_capabilities_make_no_long_id() {
    let client = instance(server("shop", Remote::new(), &Trail::default()), None).await;
    let id = session_id(
        &client,
        &json!({ "elicitation": {}, "experimental": { "a": "x".repeat(15_000) } }),
    )
    .await;
    assert!(id.len() < 400, "{id}");
    let mut paying = client.with("mcp-session-id", &id).post(&call("pay")).await;
    assert_eq!(paying.event().await.unwrap()["method"], "elicitation/create");
}

#[tokio::test]
async fn another_session_can_neither_answer_nor_cancel() {
    let [first, second, third] = fleet(&Remote::new(), &Trail::default(), None).await;
    let other = second.with("mcp-session-id", &session_id(&second, &asks_anything()).await);
    let mut paying = first.post(&call("pay")).await;
    let question = paying.event().await.unwrap();
    let no = json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "decline" } });
    for (client, message) in [(&other, cancel_first()), (&other, no), (&third, yes(&question))] {
        assert_eq!(client.post(&message).await.status, 202);
    }
    assert_eq!(text(&paying.event().await.unwrap()), "paid");
}

#[tokio::test]
async fn a_call_is_cancelled_through_another_instance() {
    let [first, second, _] = fleet(&Remote::new(), &Trail::default(), None).await;
    let mut hanging = first.post(&call("hang")).await;
    hanging.event().await.unwrap();
    second.post(&cancel_first()).await;
    assert!(hanging.events().await.is_empty());
}

#[tokio::test]
async fn an_answer_that_cannot_be_passed_on_is_refused_and_can_be_sent_again() {
    let backend = Remote::new();
    let [first, second, _] = fleet(&backend, &Trail::default(), None).await;
    let mut paying = first.post(&call("pay")).await;
    let answer = yes(&paying.event().await.unwrap());
    backend.set_down(true);
    assert_eq!(
        (second.post(&answer).await.status.as_u16(), ping(&second).await),
        (503, 200)
    );
    backend.set_down(false);
    assert_eq!(second.post(&answer).await.status, 202);
    assert_eq!(text(&paying.event().await.unwrap()), "paid");
}

#[tokio::test]
async fn the_log_level_the_subscriptions_the_stream_and_the_end_hold_on_every_instance() {
    let [first, second, third] = fleet(&Remote::new(), &Trail::default(), Some(Sessions::new())).await;
    assert_eq!(
        status(&first, "logging/setLevel", json!({ "level": "info" })).await,
        200
    );
    let logged = second.post(&call("hang")).await.event().await.unwrap();
    assert_eq!(logged["params"]["data"], "hanging");

    let replaced = first.send(Method::GET, "").await;
    let mut stream = third.send(Method::GET, "").await;
    assert!(replaced.events().await.is_empty());
    assert_eq!(
        status(&first, "resources/subscribe", json!({ "uri": "app://news" })).await,
        200
    );
    second.post(&call("publish")).await;
    assert_eq!(stream.event().await.unwrap()["params"]["uri"], "app://news");

    assert_eq!(
        status(&second, "resources/unsubscribe", json!({ "uri": "app://news" })).await,
        200
    );
    first.post(&call("publish")).await;
    assert_eq!(first.send(Method::DELETE, "").await.status, 204);
    assert!(stream.events().await.is_empty());
    assert_eq!([ping(&first).await, ping(&second).await, ping(&third).await], [404; 3]);
}

#[tokio::test]
async fn a_session_with_a_state_lasts_seven_days() {
    let [client, ..] = fleet(&Remote::new(), &Trail::default(), Some(Sessions::new())).await;
    for (hours, expected) in [(7 * 24 - 1, 200), (2, 404)] {
        skip(hours * 3600).await;
        assert_eq!(ping(&client).await, expected);
    }
}

#[tokio::test]
async fn one_yes_of_a_modern_client_permits_one_run_in_the_whole_fleet() {
    let trail = Trail::default();
    let [first, second, third] = fleet(&Remote::new(), &trail, None).await;
    let retry = pay(Some(
        &first.post(&pay(None)).await.json().await["result"]["requestState"],
    ));
    let send = async |client: &Client| client.post(&retry).await.json().await;
    let replies = <[Value; 3]>::from(tokio::join!(send(&first), send(&second), send(&third)));
    let refusals = replies
        .iter()
        .filter(|reply| reply["error"].to_string().contains("used already"));
    assert_eq!((refusals.count(), trail.take().len()), (2, 1));
}

#[tokio::test]
async fn where_a_question_cannot_be_asked_the_model_reads_why_and_what_to_do() {
    let trail = Trail::default();
    let client = instance(server("shop", Remote::new(), &trail), None).await;
    let asking = client.with("mcp-session-id", &session_id(&client, &asks_anything()).await);
    let old = client.post(&initialize("2025-03-26", &asks_anything())).await;
    let old = client.with("mcp-session-id", old.header("mcp-session-id"));
    let alone =
        Server::builder("shop", "1.0").tool(Tool::new("pay", "Pay.").confirm("Pay?"), async |_: NoArgs, _| Ok(()));
    for (client, why, what) in [
        (client, "did not declare", "from a client that has it"),
        (old, "revision lacks", "update the client"),
        (
            asking.with("accept", "application/json"),
            "carries only the reply",
            "let responses stream",
        ),
        (
            instance(alone.build().unwrap(), None).await,
            "only in a session",
            "give it a backend",
        ),
    ] {
        let reply = client.post(&call("pay")).await.json().await;
        assert!(
            complaint(&reply).contains(why) && text(&reply).contains(what),
            "{reply}"
        );
    }
    assert!(trail.take().is_empty());
}

#[tokio::test]
async fn what_was_stored_in_format_1_is_read() {
    let sample: Value = serde_json::from_str(SAMPLE).unwrap();
    let backend = Remote::restoring(sample["records"].as_array().unwrap().iter().map(stored_job).collect());
    let client = instance(
        server("shop", backend.clone(), &Trail::default()),
        Some(Sessions::new()),
    )
    .await;
    let other = client.with("mcp-session-id", &session_id(&client, &json!({})).await);
    assert_eq!(other.send(Method::DELETE, "").await.status, 204);

    let reply = client.post(&pay(Some(&sample["requestState"]))).await.json().await;
    assert!(complaint(&reply).contains("used already"), "{reply}");

    let client = client.with("mcp-session-id", sample["id"].as_str().unwrap());
    backend.take_traffic();
    assert_eq!(
        client.post(&yes(&json!({ "id": sample["question"] }))).await.status,
        202
    );
    assert_eq!(backend.take_traffic().writes, 1);

    let mut stream = client.send(Method::GET, "").await;
    client.post(&call("publish")).await;
    assert_eq!(stream.event().await.unwrap()["params"]["uri"], "app://news");
    backend.publish(sample["newsOfItsEnd"].as_str().unwrap()).await.unwrap();
    assert!(soon(stream.events()).await.is_empty());
}
