//! `events/stream`, as a transport polls it.

use std::time::Duration;

use mcp_tower::backend::Memory;
use mcp_tower::events::{Audience, Events};
use mcp_tower::transport::{Call, Request};
use mcp_tower::{Change, Notifier, Server};
use serde_json::{Value, json};
use tests::modern;
use tokio::time::{Instant, timeout};

use super::sources::over_table;
use super::*;

pub(super) struct Stream(Call);

impl Stream {
    pub(super) fn open(server: &Server, mut params: Value) -> Self {
        params["name"] = PAID.into();
        Self::of(server, &modern("events/stream", params))
    }

    fn of(server: &Server, message: &Value) -> Self {
        Self(server.call(Request::parse(message.to_string()).caller(user("ada", "acme"))))
    }

    async fn message(&mut self) -> Value {
        let message = timeout(Duration::from_secs(100), self.0.next()).await.unwrap().unwrap();
        serde_json::from_slice(&message.into_bytes()).unwrap()
    }

    /// The params of the next message, which must be of this kind.
    pub(super) async fn next(&mut self, kind: &str) -> Value {
        let mut message = self.message().await;
        assert_eq!(message["method"], format!("notifications/events/{kind}"), "{message}");
        assert_eq!(message["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], 1);
        message["params"].take()
    }

    pub(super) async fn assert_ends(&mut self) {
        assert_eq!(self.message().await["result"]["resultType"], "complete");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_hears_another_instance_at_once_and_goes_on_from_any_cursor_that_it_gave() {
    let (backend, events) = (Memory::new(), Events::new());
    let build = |events: &Events| billing(events, event()).backend(backend.clone()).build().unwrap();
    let (_emitter, server) = (build(&events), build(&Events::new()));
    let mut stream = Stream::open(&server, json!({ "arguments": { "from": 2 }, "heartbeatMs": 10 }));
    let active = stream.next("active").await;
    assert_eq!(
        (&active["truncated"], &active["heartbeatMs"]),
        (&json!(false), &json!(1000))
    );
    assert_eq!(stream.next("heartbeat").await["cursor"], active["cursor"]);

    emit(&events, [2, 3, 1]).await;
    let (first, second) = (stream.next("event").await, stream.next("event").await);
    assert_eq!(invoices([&first, &second]), [2, 3]);
    // The event that its filter passed over is behind the heartbeat's cursor.
    assert_eq!(drain(&ada(&server), &stream.next("heartbeat").await).await.0, [0; 0]);
    assert_eq!(drain(&ada(&server), &second).await.0, [1]);

    let mut resumed = Stream::open(&server, json!({ "cursor": first["cursor"] }));
    assert_eq!(resumed.next("active").await["heartbeatMs"], 30_000);
    assert_eq!(resumed.next("event").await["eventId"], second["eventId"]);
    server.shutdown();
    stream.assert_ends().await;
}

#[tokio::test(start_paused = true)]
async fn a_stream_passes_over_what_is_too_old_before_it_is_active() {
    let (events, server) = plain();
    let start = poll(&ada(&server), &Value::Null).await;
    emit(&events, 0..250).await;
    wait(600).await;
    emit(&events, [250]).await;
    let mut stream = Stream::open(&server, json!({ "cursor": start["cursor"], "maxAgeMs": 300_000 }));
    assert_eq!(stream.next("active").await["truncated"], true);
    assert_eq!(stream.next("event").await["data"]["invoice"], 250);
}

#[tokio::test(start_paused = true)]
async fn a_stream_reports_a_failed_read_and_a_gap_and_goes_on() {
    let (table, events, server) = over_table();
    let mut stream = Stream::open(&server, json!({}));
    stream.next("active").await;
    *table.lock().unwrap() = vec![5, u32::MAX];
    events.announce(PAID, Audience::everyone()).await.unwrap();
    let error = stream.next("error").await["error"].take();
    assert!(
        error["code"] == -32603 && !error.to_string().contains("locked"),
        "{error}"
    );
    table.lock().unwrap().pop();
    assert_eq!(stream.next("active").await["truncated"], true);
    assert_eq!(stream.next("event").await["data"]["invoice"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_stream_has_no_timeout_and_takes_no_place_of_a_call() {
    let server = billing(&Events::new(), event())
        .max_calls_per_caller(1)
        .build()
        .unwrap();
    let (mut stream, began) = (Stream::open(&server, json!({})), Instant::now());
    stream.next("active").await;
    for _ in 0..10 {
        stream.next("heartbeat").await;
    }
    assert_eq!(began.elapsed().as_secs(), 300);
    assert_eq!(poll(&ada(&server), &Value::Null).await["hasMore"], false);
}

#[tokio::test]
async fn a_stream_that_cannot_begin_is_an_error_and_no_stream() {
    let (_, server) = plain();
    let error = Stream::of(&server, &modern("events/stream", json!({ "name": "nothing" })))
        .message()
        .await;
    assert_eq!(
        (&error["error"]["code"], &error["error"]["data"]),
        (&json!(-32023), &json!({ "kind": "event" }))
    );
    let request = Request::parse(modern("events/stream", json!({ "name": PAID })).to_string()).reply_only();
    let error = Stream(server.call(request)).message().await;
    assert_eq!(
        error["error"]["data"],
        json!({ "feature": "deliveryMode", "value": "push" })
    );
}

#[tokio::test(start_paused = true)]
async fn a_listener_hears_that_the_types_have_changed() {
    let notifier = Notifier::new();
    let server = billing(&Events::new(), event())
        .notifier(notifier.clone())
        .build()
        .unwrap();
    let filter = json!({ "notifications": { "eventsListChanged": true } });
    let mut listener = Stream::of(&server, &modern("subscriptions/listen", filter.clone()));
    assert_eq!(
        listener.message().await["params"]["notifications"],
        filter["notifications"]
    );
    notifier.announce(Change::Events.for_tenant("acme")).await.unwrap();
    listener.next("list_changed").await;
}
