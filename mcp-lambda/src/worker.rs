//! Runs the tasks that an SQS event names, within the invocation's time.
//!
//! Lambda wants a queue's visibility timeout to be no shorter than the function's, which is too long to wait for a dead
//! worker. So a run shortens its own message's, and renews it for as long as it lives.

use std::convert::Infallible;
use std::fmt::Debug;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, join_all, select};
use mcp_tower::{BoxError, McpService, Server};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::{Instant, sleep_until, timeout_at};

/// How long a running task's message stays hidden. Less one renewal, it outlasts a dead worker's 12-second lease, so
/// the message comes back to a lease that has lapsed.
const VISIBILITY: Duration = Duration::from_secs(16);
const RENEWAL: Duration = Duration::from_secs(3);

/// A message that is put off waits twice as long each time, up to this. Each delivery counts towards the dead-letter
/// queue.
const MAX_DELAY: Duration = Duration::from_secs(300);

/// The time kept back for storing how a run ended. It is at most one part in `MARGIN_SHARE` of the invocation.
const MARGIN: Duration = Duration::from_secs(2);
const MARGIN_SHARE: u32 = 5;

/// The last part of the margin, one in this many, is for answering Lambda.
const ANSWER_SHARE: u32 = 4;

/// The queue that invokes the function.
pub(crate) trait Source: Debug + Send + Sync {
    fn has_arn(&self, arn: &str) -> bool;

    /// Has the message delivered again this long from now, unless it is removed first.
    fn hide(&self, receipt: &str, time: Duration) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// Takes a queue's events. Behind this trait, a function with no queue links none of the code for one.
pub(crate) trait Consumer: Debug + Send + Sync {
    /// The answer for Lambda, or `None` if this is another kind of event.
    fn take(&self, event: &RawValue, time_left: Duration) -> Option<BoxFuture<'_, Result<Box<RawValue>, BoxError>>>;
}

/// The event that a schedule sends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sweep {
    sweep_tasks: bool,
}

/// An event from SQS.
#[derive(Deserialize)]
struct Batch {
    #[serde(rename = "Records")]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    message_id: String,
    receipt_handle: String,
    #[serde(rename = "body")]
    task_id: String,
    #[serde(default, rename = "eventSourceARN")]
    queue_arn: String,
    #[serde(default)]
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
struct Attributes {
    #[serde(default, rename = "ApproximateReceiveCount")]
    deliveries: String,
}

impl Message {
    fn delay(&self) -> Duration {
        let deliveries = self.attributes.deliveries.parse().unwrap_or(1);
        Duration::from_secs(2_u64.saturating_pow(deliveries)).min(MAX_DELAY)
    }
}

/// Runs the service's tasks as `source` delivers them. `None` if it has no tasks.
pub(crate) fn consumer(service: &McpService, source: impl Source + 'static) -> Option<Arc<dyn Consumer>> {
    let server = service.server().clone();
    server.has_tasks().then(|| Arc::new(Worker { server, source }) as _)
}

#[derive(Debug)]
struct Worker<S> {
    server: Server,
    source: S,
}

impl<S: Source> Consumer for Worker<S> {
    fn take(&self, event: &RawValue, time_left: Duration) -> Option<BoxFuture<'_, Result<Box<RawValue>, BoxError>>> {
        if let Ok(Sweep { sweep_tasks: true }) = serde_json::from_str(event.get()) {
            return Some(Box::pin(self.sweep(time_left)));
        }
        let batch = serde_json::from_str(event.get()).ok()?;
        Some(Box::pin(self.answer(batch, time_left)))
    }
}

impl<S: Source> Worker<S> {
    async fn sweep(&self, time_left: Duration) -> Result<Box<RawValue>, BoxError> {
        let answer_by = Instant::now() + time_left - MARGIN.min(time_left / MARGIN_SHARE);
        let swept = timeout_at(answer_by, self.server.sweep_tasks()).await;
        swept.map_err(|_| "the sweep of the tasks did not end within the invocation")??;
        Ok(to_raw_value(&json!({}))?)
    }

    /// Runs the batch's tasks side by side, and names the messages that Lambda must leave in the queue.
    async fn answer(&self, batch: Batch, time_left: Duration) -> Result<Box<RawValue>, BoxError> {
        let messages = &batch.messages;
        // Another queue's messages would be taken for tasks that no longer exist, and removed.
        if let Some(stray) = messages.iter().find(|message| !self.source.has_arn(&message.queue_arn)) {
            return Err(format!("the event is from {:?}, which is not the tasks' queue", stray.queue_arn).into());
        }
        let deadline = Instant::now() + time_left;
        let margin = MARGIN.min(time_left / MARGIN_SHARE);
        let abandon_at = deadline - margin;
        let answer_by = deadline - margin / ANSWER_SHARE;

        // Once a run has begun, it waits for the backend for longer than an invocation may last.
        let handle = |message| timeout_at(answer_by, self.handle(message, abandon_at));
        let results = join_all(messages.iter().map(handle)).await;
        let failures: Vec<_> = messages
            .iter()
            .zip(results)
            .filter(|(_, is_done)| *is_done != Ok(true))
            .map(|(message, _)| json!({ "itemIdentifier": message.message_id }))
            .collect();
        Ok(to_raw_value(&json!({ "batchItemFailures": failures }))?)
    }

    /// Returns whether the message can be removed.
    async fn handle(&self, message: &Message, abandon_at: Instant) -> bool {
        let running = pin!(self.server.run_task(&message.task_id, abandon_at.into_std()));
        let is_done = match select(running, pin!(self.keep_hidden(message))).await {
            Either::Left((is_done, _)) => is_done,
            Either::Right((never, _)) => match never {},
        };
        if !is_done {
            self.hide(message, message.delay()).await;
        }
        is_done
    }

    async fn keep_hidden(&self, message: &Message) -> Infallible {
        loop {
            let next = Instant::now() + RENEWAL;
            self.hide(message, VISIBILITY).await;
            sleep_until(next).await;
        }
    }

    /// A failure only makes the message come back early or late. The lease is what keeps two runs apart.
    async fn hide(&self, message: &Message, time: Duration) {
        let hidden = self.source.hide(&message.receipt_handle, time);
        let cause = match timeout_at(Instant::now() + RENEWAL, hidden).await {
            Ok(Ok(())) => return,
            Ok(Err(error)) => mcp_tower::Error::from(error).to_string(),
            Err(_elapsed) => format!("no answer within {RENEWAL:?}"),
        };
        // A stray message may have any body.
        let task_id: String = message.task_id.chars().take(64).collect();
        tracing::warn!(target: "mcp_tower::lambda", task_id, cause, "a message's visibility timeout could not be set");
    }
}
