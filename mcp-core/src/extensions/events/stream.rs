//! `events/stream`: one subscription's events, for as long as its client stays.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tokio::select;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::audience::Audience;
use super::budget::{OverBudget, fit};
use super::dialect::Dialect;
use super::engine::Engine;
use super::error::{EventError, for_request};
use super::page::Batch;
use super::params::{Params, suggested};
use super::read::{PAGE, is_hidden};
use super::store::LOG_TARGET;
use crate::extensions::Incoming;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::origin::{Origin, Post};
use crate::protocol::{Message, RpcError};
use crate::run::encode::ErrorReply;
use crate::support::limits::Hold;

/// The milliseconds between heartbeats: the least, the default and the most.
const HEARTBEATS: [u64; 3] = [1000, 30_000, 60_000];

/// How often a stream with no news reads its source and checks access.
const RECHECK: Duration = Duration::from_secs(30);

/// How long it waits after a read has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// How often it looks for room in the memory budget. Nothing announces that there is some.
const BUDGET_INTERVAL: Duration = Duration::from_millis(250);

struct Stream<'a> {
    origin: &'a Origin,
    name: &'a str,
    heartbeat: u64,
    cursor: String,
    last_sent: Instant,
    /// Covers the page that is being sent.
    hold: Hold,
}

pub(super) async fn stream(engine: &Engine, request: Incoming<'_>) -> Result<(), Error> {
    let (origin, params) = (request.origin, Params::of(request)?);
    let dialect = Dialect::of(origin, None);
    if origin.is_reply_only {
        return Err(EventError::UnsupportedMode("push".into()).in_dialect(dialect).into());
    }
    // Followed before the first read, so that nothing falls between the two.
    let audiences = Audience::all_of(Caller::or_anonymous(origin.caller()));
    let mut follower = engine.news.follow(audiences.map(|to| to.topic(&params.name))).await;
    let mut reader = params.reader(engine, request);
    let start = reader.start(params.cursor(), params.floor()).await;
    let start = start.map_err(|error| for_request(error, dialect))?;

    let [least, usual, most] = HEARTBEATS;
    let mut stream = Stream {
        origin,
        name: &params.name,
        heartbeat: suggested(params.heartbeat_ms.as_ref()).map_or(usual, |asked| asked.clamp(least, most)),
        cursor: start.cursor,
        last_sent: Instant::now(),
        hold: Hold::default(),
    };
    stream.announce(start.truncated).await;
    let reason = loop {
        let cursor = stream.cursor.clone();
        let error = match stream.while_beating(reader.read(Some(&cursor), PAGE)).await {
            Ok(batch) => {
                let has_more = stream.relay(batch).await;
                if !has_more {
                    let _ = stream.while_beating(timeout(RECHECK, follower.news())).await;
                }
                continue;
            }
            Err(error) => error,
        };
        stream.hold = Hold::default();
        if is_hidden(&error, request.catalogs, &params.name) {
            break EventError::Forbidden;
        }
        if let Some(reason) = EventError::ending(&error) {
            break reason;
        }
        stream.report(&error).await;
        stream.while_beating(sleep(RETRY_PAUSE)).await;
    };
    let notice = json!({ "error": reason.in_dialect(dialect) });
    stream.send("terminated", &notice).await;
    Ok(())
}

impl Stream<'_> {
    /// Waits until the client has taken the message before, so a slow one holds only its own page.
    async fn send(&mut self, kind: &str, params: &impl Serialize) {
        let origin = self.origin;
        let mut message = Message::on_stream(origin.id(), &format!("notifications/events/{kind}"), params);
        origin.control.until(|| origin.mailbox.waiting() == 0).await;
        while !origin.memory.cover(&mut message) {
            // Streams that each waited with a page in hand could wait for one another.
            if kind == "event" && !self.hold.is_empty() {
                message.hold = std::mem::take(&mut self.hold);
                break;
            }
            sleep(BUDGET_INTERVAL).await;
        }
        origin.post(Post::Essential, message);
        self.last_sent = Instant::now();
    }

    async fn announce(&mut self, truncated: bool) {
        let params = json!({ "cursor": self.cursor, "truncated": truncated, "heartbeatMs": self.heartbeat });
        self.send("active", &params).await;
    }

    /// Sends as much of a page as the memory budget has room for. Returns whether to read again at once.
    async fn relay(&mut self, batch: Batch) -> bool {
        let memory = &self.origin.memory;
        let batch = match fit(batch, memory, &mut self.hold) {
            Ok(batch) => batch,
            Err(OverBudget(bytes)) => {
                while !memory.resize(&mut self.hold, bytes) {
                    self.while_beating(sleep(BUDGET_INTERVAL)).await;
                }
                return true;
            }
        };
        let (is_held, mut rows) = (!self.hold.is_empty(), batch.rows.into_iter().peekable());
        while let Some(row) = rows.next() {
            self.cursor.clone_from(&row.cursor);
            match &row.event {
                Some(event) => self.send("event", &event.view(self.name, Some(&row.cursor))).await,
                None if rows.peek().is_some_and(|next| next.event.is_none()) => {}
                None => self.announce(true).await,
            }
            if is_held && self.hold.is_empty() {
                return true;
            }
        }
        (self.cursor, self.hold) = (batch.end, Hold::default());
        batch.has_more
    }

    async fn report(&mut self, error: &Error) {
        let (text, reference) = ErrorReply::words(error);
        let (event, cause) = (self.name, error.reason());
        tracing::warn!(target: LOG_TARGET, event, reference, %cause, "a stream's events could not be read");
        self.send("error", &json!({ "error": RpcError::internal(text) })).await;
    }

    async fn while_beating<T>(&mut self, waiting: impl Future<Output = T>) -> T {
        let mut waiting = std::pin::pin!(waiting);
        loop {
            select! {
                biased;
                () = sleep_until(self.last_sent + Duration::from_millis(self.heartbeat)) => {}
                value = &mut waiting => return value,
            }
            // Waiting for the client here would leave a read halfway, with its turn.
            if self.origin.mailbox.waiting() == 0 {
                self.send("heartbeat", &json!({ "cursor": self.cursor })).await;
            }
            self.last_sent = Instant::now();
        }
    }
}
