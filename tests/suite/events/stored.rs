//! What a release stored, and gave to its clients.

use std::time::Duration;

use mcp_tower::events::{Audience, Events};
use mcp_tower::transport::RecordStore;
use serde_json::Value;

use super::receiver::{KEY, Receiver, URL, hook, subscribe};
use super::*;
use crate::fixtures::backend::{Remote, stored_job};

/// Format 1 of a cursor, of a log's segment with two events, of a subscription that has had the first, and of its
/// endpoint's consent. They were written with a clock ten years ahead. Never change this file.
const SAMPLE: &str = include_str!("format-1.json");

#[tokio::test(start_paused = true)]
async fn a_cursor_a_log_and_a_subscription_of_format_1_still_work() {
    let sample: Value = serde_json::from_str(SAMPLE).unwrap();
    tokio::time::advance(Duration::from_millis(
        sample["time"].as_u64().unwrap() - RecordStore::now(),
    ))
    .await;
    let backend = Remote::restoring(sample["jobs"].as_array().unwrap().iter().map(stored_job).collect());
    let (events, receiver) = (Events::new(), Receiver::default());
    let server = billing(&events, event()).backend(backend).build().unwrap();
    events.emit(PAID, Audience::tenant("zenith"), paid(0)).await.unwrap();
    let (heard, truncated, _) = drain(&ada(&server), &sample).await;
    assert_eq!((heard, truncated), (vec![1, 2], false));

    let _workers = receiver.serve(&server);
    wait(1).await;
    let [message] = &receiver.take()[..] else {
        panic!("not one message")
    };
    assert!(message.is_signed_with(&KEY) && invoices([&message.body]) == [2]);
    ask(&ada(&server), "unsubscribe", hook(URL)).await.unwrap();
    assert_eq!(subscribe(&ada(&server)).await.unwrap()["id"], sample["id"]);
    assert_eq!(receiver.take().len(), 0);
}
