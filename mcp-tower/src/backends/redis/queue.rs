//! The messages "run this task", in a stream with one consumer group.
//!
//! A message is taken over for its age alone, whoever has it. So every worker reads under the same consumer's name,
//! and a worker that dies leaves no consumer behind.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use mcp_core::BoxError;
use mcp_core::tasks::{Delivery, TaskQueue};
use tokio::time::Instant;

use super::store::{Store, script};
use crate::support::util::lock;

const GROUP: &str = "workers";
const CONSUMER: &str = "worker";

/// The one field of a message, which holds the task's id.
const FIELD: &str = "task";

/// How long a message may go unfinished before it is delivered again.
const REDELIVER_AFTER_MS: u64 = 10_000;

/// The pause between two sweeps for such messages, and so the longest that a read waits for a new one.
const SWEEP_PAUSE: Duration = Duration::from_secs(1);

/// The most messages that one command takes, which bounds Redis's time for it.
const MAX_BATCH: usize = 100;

/// The cursor at which a sweep starts, and the one that says it has ended.
const START: &str = "0-0";

/// Takes over the next overdue messages after a cursor, and makes the group if it is missing.
///
/// `XAUTOCLAIM` looks at only ten messages for each that is asked for, so it is repeated until it has looked at
/// about a thousand. A new group starts at 0, since messages may have been sent before it was made.
const SWEEP: &str = "\
local found = {ARGV[4], {}}
for _ = 1, math.ceil(100 / ARGV[5]) do
  found = redis.pcall('XAUTOCLAIM', KEYS[1], ARGV[1], ARGV[2], ARGV[3], found[1], 'COUNT', ARGV[5])
  if found.err then
    if not string.find(found.err, 'NOGROUP', 1, true) then return found end
    redis.call('XGROUP', 'CREATE', KEYS[1], ARGV[1], 0, 'MKSTREAM')
    return {'0-0', {}}
  end
  if found[1] == '0-0' or found[2][1] then break end
end
return {found[1], found[2]}";

/// Acknowledging alone would leave the message in the stream.
const FINISH: &str = "\
redis.call('XACK', KEYS[1], ARGV[1], ARGV[2])
redis.call('XDEL', KEYS[1], ARGV[2])";

/// A message's id and its fields.
type Message = (String, HashMap<String, String>);

pub(super) struct Queue {
    store: Store,
    stream: String,
    /// Readers that are not waiting for a message at present.
    readers: Mutex<Vec<Reader>>,
}

/// Has a connection of its own, since a read that waits holds up every command behind it.
struct Reader {
    store: Store,
    cursor: String,
    next_sweep: Instant,
}

impl Queue {
    pub(super) fn new(store: Store) -> Self {
        Self {
            stream: store.name(format_args!("tasks")),
            store,
            readers: Mutex::default(),
        }
    }
}

impl TaskQueue for Queue {
    async fn send(&self, task_id: &str) -> Result<(), BoxError> {
        let mut command = redis::cmd("XADD");
        command.arg(&self.stream).arg("*").arg(FIELD).arg(task_id);
        self.store.run(&command).await
    }

    async fn receive(&self, max: usize) -> Result<Vec<Delivery>, BoxError> {
        // The future owns the reader. Dropping it closes the connection, so Redis gives that read no message.
        let idle = lock(&self.readers).pop();
        let mut reader = idle.unwrap_or_else(|| Reader::new(&self.store));
        let messages = reader.next(&self.stream, max.clamp(1, MAX_BATCH)).await?;
        lock(&self.readers).push(reader);
        Ok(messages.into_iter().map(delivery).collect())
    }

    async fn finish(&self, delivery: Delivery) -> Result<(), BoxError> {
        let mut command = script(FINISH, &self.stream);
        command.arg(GROUP).arg(delivery.receipt());
        self.store.run(&command).await
    }
}

/// A message without the field names no task, and is finished like one whose task has expired.
fn delivery((receipt, mut fields): Message) -> Delivery {
    Delivery::new(fields.remove(FIELD).unwrap_or_default(), receipt)
}

impl Reader {
    fn new(shared: &Store) -> Self {
        let mut target = shared.target.clone();
        target.timeout = target.timeout.saturating_add(SWEEP_PAUSE);
        Self {
            store: Store::new(target, shared.prefix.clone()),
            cursor: START.to_owned(),
            next_sweep: Instant::now(),
        }
    }

    /// Overdue messages come first, so a dead worker's task does not wait behind a long queue.
    async fn next(&mut self, stream: &str, max: usize) -> Result<Vec<Message>, BoxError> {
        loop {
            let until_sweep = self.next_sweep.saturating_duration_since(Instant::now());
            let messages = if until_sweep.is_zero() {
                self.sweep(stream, max).await?
            } else {
                self.read(stream, max, until_sweep).await?
            };
            if !messages.is_empty() {
                return Ok(messages);
            }
        }
    }

    async fn sweep(&mut self, stream: &str, max: usize) -> Result<Vec<Message>, BoxError> {
        let mut command = script(SWEEP, stream);
        command
            .arg(GROUP)
            .arg(CONSUMER)
            .arg(REDELIVER_AFTER_MS)
            .arg(&self.cursor)
            .arg(max);
        let (cursor, messages): (String, Vec<Message>) = self.store.run(&command).await?;
        if cursor == START {
            self.next_sweep = Instant::now() + SWEEP_PAUSE;
        }
        self.cursor = cursor;
        Ok(messages)
    }

    async fn read(&self, stream: &str, max: usize, wait: Duration) -> Result<Vec<Message>, BoxError> {
        // To Redis, 0 means for ever.
        let wait_ms = wait.as_millis() as u64 + 1;
        let mut command = redis::cmd("XREADGROUP");
        command.arg(&["GROUP", GROUP, CONSUMER]).arg("COUNT").arg(max);
        command.arg("BLOCK").arg(wait_ms).arg(&["STREAMS", stream, ">"]);
        let streams: Option<HashMap<String, Vec<Message>>> = self.store.run(&command).await?;
        Ok(streams.unwrap_or_default().into_values().flatten().collect())
    }
}
