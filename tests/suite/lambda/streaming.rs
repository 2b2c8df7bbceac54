use std::sync::OnceLock;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use mcp_lambda::testing::TestFunction;
use mcp_tower::{BoxError, Broadcast, Change, Listeners, McpService, NoArgs, Notifier, Tool};
use serde_json::{Value, json};
use tests::lambda::{Door, messages, reply, text, with_progress};
use tests::{legacy, modern, tool_call};
use tokio::time::{Instant, sleep};

use super::server;
use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::accept;
use crate::fixtures::peer::{asks_anything, initialize};

fn function(notifier: &Notifier) -> TestFunction {
    let service = McpService::new(server().notifier(notifier.clone()).build().unwrap());
    TestFunction::new(Router::new().route_service("/mcp", service).route("/empty", get("")))
        .timeout(Duration::from_secs(10))
}

/// Stands for what carries changes between instances.
#[derive(Default)]
struct Channel(OnceLock<Listeners>);

impl Broadcast for Channel {
    fn attach(&self, listeners: Listeners) {
        self.0.get_or_init(|| listeners);
    }

    async fn publish(&self, change: Change) -> Result<(), BoxError> {
        self.0.get().ok_or("not attached")?.deliver(&change);
        Ok(())
    }
}

fn listen() -> Value {
    Door::Url.post(&modern(
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    ))
}

#[tokio::test(start_paused = true)]
async fn progress_and_subscriptions_exist_only_where_they_can_be_streamed() {
    let buffered = function(&Notifier::new());
    for door in Door::ALL {
        let can_stream = matches!(door, Door::Url | Door::Rest);
        for (function, streams) in [(buffered.clone(), false), (buffered.clone().streaming(), can_stream)] {
            let answer = function
                .invoke(&door.post(&with_progress("wait", json!({ "seconds": 2 }))))
                .await
                .unwrap();
            let expected = if streams {
                ("text/event-stream", 3)
            } else {
                ("application/json", 1)
            };
            assert_eq!(
                (
                    answer["headers"]["content-type"].as_str().unwrap(),
                    messages(&answer).len()
                ),
                expected
            );
            assert_eq!(text(&answer), Ok("waited".into()));

            let answer = function
                .invoke(&door.post(&modern("server/discover", json!({}))))
                .await
                .unwrap();
            let expected = if streams {
                json!({ "listChanged": true })
            } else {
                json!({})
            };
            assert_eq!(reply(&answer)["result"]["capabilities"]["tools"], expected, "{door:?}");
        }
    }
}

/// An edge-optimized REST API cuts a stream that is silent for 30 seconds.
#[tokio::test(start_paused = true)]
async fn a_silent_call_is_kept_alive_every_fifteen_seconds() {
    let function = function(&Notifier::new()).streaming().timeout(Duration::from_secs(60));
    let call = Door::Rest.post(&tool_call("wait", json!({ "seconds": 50 })));
    let answer = function.invoke(&call).await.unwrap();
    let body = answer["body"].as_str().unwrap();
    assert!(
        body.starts_with(":\n\n:\n\n:\n\ndata: ") && body.contains("waited"),
        "{body}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_buffered_listen_is_not_held_open() {
    let start = Instant::now();
    let answer = function(&Notifier::new()).invoke(&listen()).await.unwrap();
    assert_eq!(
        (&reply(&answer)["result"]["resultType"], start.elapsed()),
        (&json!("complete"), Duration::ZERO)
    );
}

#[tokio::test(start_paused = true)]
async fn a_streamed_listen_hears_changes_and_ends_cleanly_with_the_invocation() {
    let (notifier, start) = (Notifier::with_broadcast(Channel::default()), Instant::now());
    let listening = tokio::spawn(function(&notifier).streaming().invoke(&listen()));
    sleep(Duration::from_secs(5)).await;
    notifier.announce(Change::Tools).await.unwrap();

    let [acknowledged, changed, end] = messages(&listening.await.unwrap().unwrap()).try_into().unwrap();
    assert_eq!(acknowledged["method"], "notifications/subscriptions/acknowledged");
    assert_eq!(changed["method"], "notifications/tools/list_changed");
    assert_eq!(end["result"]["resultType"], "complete");
    assert_eq!(start.elapsed().as_secs(), 9);
}

#[tokio::test]
async fn a_listener_to_a_notifier_in_memory_is_told_the_fix() {
    let (log, _guard) = crate::exchange::logs::Log::start();
    let answer = function(&Notifier::new()).streaming().invoke(&listen()).await.unwrap();
    let [refusal] = messages(&answer).try_into().unwrap();
    let fix = "`Notifier::with_broadcast`";
    assert!(refusal["error"]["message"].as_str().unwrap().contains(fix), "{refusal}");
    assert!(log.take("ERROR").await.contains(fix));
}

#[tokio::test]
async fn an_empty_response_is_streamed_as_one_byte() {
    let notification = Door::Url.post(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
    for (event, status) in [(notification, 202), (Door::Url.get("/empty"), 200)] {
        let answer = function(&Notifier::new()).streaming().invoke(&event).await.unwrap();
        assert_eq!((&answer["statusCode"], &answer["body"]), (&json!(status), &json!("\n")));
        assert_eq!(answer["headers"]["content-length"], Value::Null);

        assert_eq!(function(&Notifier::new()).invoke(&event).await.unwrap()["body"], "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_legacy_client_is_asked_through_the_backend_where_the_door_streams() {
    let backend = Remote::new();
    let function = || {
        let server = server()
            .state_keys(["0123456789abcdef0123456789abcdef"])
            .backend(backend.clone());
        let server = server.tool(Tool::new("pay", "Pay.").confirm("Pay?"), async |_: NoArgs, _| {
            Ok("paid")
        });
        TestFunction::new(McpService::new(server.build().unwrap())).timeout(Duration::from_secs(10))
    };
    let opened = function()
        .invoke(&Door::Url.post(&initialize("2025-11-25", &asks_anything())))
        .await
        .unwrap();
    let event = |message: &Value| {
        let mut event = Door::Url.post(message);
        event["headers"]["mcp-session-id"] = opened["headers"]["mcp-session-id"].clone();
        event
    };
    let pay = event(&legacy("tools/call", json!({ "name": "pay" })));
    let refused = function().invoke(&pay).await.unwrap();
    assert!(
        text(&refused).unwrap_err().contains("let responses stream"),
        "{refused}"
    );

    // A test function gives its stream only once that has ended, so this shows each instance doing its half.
    let asked = function().streaming().invoke(&pay).await.unwrap();
    let question = &messages(&asked)[0];
    assert_eq!(question["method"], "elicitation/create");
    backend.take_traffic();
    let yes = json!({ "jsonrpc": "2.0", "id": question["id"], "result": accept(json!({ "confirm": true })) });
    assert_eq!(function().invoke(&event(&yes)).await.unwrap()["statusCode"], 202);
    assert_eq!(backend.take_traffic().writes, 1);
}
