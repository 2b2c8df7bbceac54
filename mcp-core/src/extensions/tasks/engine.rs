//! What requests and the application can do with tasks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::timeout;

use super::options::Tasks;
use super::records::{Records, Stored};
use super::slots;
use super::task::{Call, DELEGATING, Delivered, Status, Task, raw};
use super::view::has_extension;
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::{CallError, Error};
use crate::handler::guard;
use crate::handler::item::ItemKind;
use crate::handler::origin::{Origin, Progress};
use crate::handler::questions::{KeyRing, random};
use crate::items::compile::SourceLocation;
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::protocol::RpcError;
use crate::run::Target;
use crate::support::time::{millis, now_millis};

/// 144 bits, which base64 writes with no padding.
const ID_BYTES: usize = 18;

/// How often a task is read by someone who waits for it to change on another instance.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Ten years. Longer lifetimes would overflow the clocks of stores.
const MAX_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub(crate) struct Engine {
    pub(super) options: Tasks,
    pub(super) records: Records,
    pub(super) max_rounds: u32,
    pub(super) max_result_size: usize,
    /// Where the server was given its tasks.
    pub(super) location: SourceLocation,
    pub(super) has_per_process_key: bool,
    /// Each pool of workers in this process holds a receiver while it takes from the queue.
    pub(super) pools: watch::Sender<()>,
}

/// Someone else's task, an expired one and an unknown one all get this.
fn no_such_task() -> Error {
    RpcError::invalid_params("there is no such task, or it has expired").into()
}

/// Nothing else is looked up, so a client cannot name another of the store's keys.
pub(super) fn is_id(text: &str) -> bool {
    text.len() == ID_BYTES / 3 * 4 && URL_SAFE_NO_PAD.decode_slice(text, &mut [0; ID_BYTES]).is_ok()
}

impl Engine {
    pub(crate) fn new(
        options: Tasks,
        location: SourceLocation,
        keys: &Arc<KeyRing>,
        max_rounds: u32,
        max_result_size: usize,
    ) -> Self {
        Self {
            records: Records::new(options.store.clone(), options.has_shared_store.then(|| keys.clone())),
            options,
            max_rounds,
            max_result_size,
            location,
            has_per_process_key: keys.is_per_process(),
            pools: watch::Sender::default(),
        }
    }

    pub(super) fn has_local_workers(&self) -> bool {
        !self.pools.is_closed()
    }

    /// Stores and queues a task. Once this returns, any instance finds it.
    pub(super) async fn create(
        &self,
        origin: &Origin,
        entry: &Entry,
        arguments: &str,
    ) -> Result<(String, Task), Error> {
        let call = Call {
            tool: entry.item.name().to_owned(),
            arguments: RawValue::from_string(arguments.to_owned())?,
            caller: origin.caller().map(StoredCaller::of),
            revision: origin.revision.as_str().to_owned(),
            capabilities: raw(&origin.client_capabilities())?,
            takes_questions: has_extension(origin),
            traceparent: origin.traceparent().map(str::to_owned),
            path: origin.uri.as_ref().map(|uri| uri.path().to_owned()),
            is_repeatable: entry.is_repeatable(),
            runs_to_completion: entry.policy.run_to_completion,
        };
        let lifetime = millis(self.options.lifetime.min(MAX_LIFETIME));
        let conversation = &origin.conversation;
        let steps = conversation.with_journal(|journal| journal.records().clone());
        let task = Task::new(call, &conversation.transcript(), steps, now_millis(), lifetime)?;
        task.check_size(self.options.max_size)?;

        let id = URL_SAFE_NO_PAD.encode(random::<ID_BYTES>()?);
        if let Some(caller) = origin.caller() {
            let owner = caller.key().map_or("anonymous", |key| key);
            slots::take(&self.records, owner, self.options.max_per_caller, &id, task.expires).await?;
        }
        // No other task has this id, so a refusal can only mean that the store ran this write twice.
        if !self.records.write(&id, &task, 0).await? && self.records.read(&id).await?.is_none() {
            return Err("the task store refused a new record".into());
        }
        self.enqueue(&id).await;
        Ok((id, task))
    }

    /// Returns whether the queue took the message. If it did not, the task is queued again when its client polls.
    pub(super) async fn enqueue(&self, id: &str) -> bool {
        self.records.call("queue", self.options.queue.send(id)).await.is_ok()
    }

    /// The task, if it is this caller's and the caller may still use its tool.
    async fn open(&self, id: &str, origin: &Arc<Origin>, inventory: &Arc<Inventory>) -> Result<Stored, Error> {
        let stored = if is_id(id) { self.records.read(id).await? } else { None };
        let mut stored = stored.ok_or_else(no_such_task)?;
        let owner = stored.task.call.caller.as_ref().map(StoredCaller::restore);
        if owner.as_ref().map(Caller::who) != origin.caller().map(Caller::who) {
            return Err(no_such_task());
        }
        let target = Target::named(inventory, ItemKind::Tool, &stored.task.call.tool);
        // If the tool has gone, its owner may learn how the task ended.
        let guards = match target.in_time(target.permit(origin)).await {
            _ if target.entry.is_none() => None,
            Ok(entry) => Some(&entry.policy.output_guards),
            Err(error) if matches!(error.inner(), CallError::Internal | CallError::MissingScopes(_)) => {
                return Err(error);
            }
            Err(_) => return Err(no_such_task()),
        };
        // What another system reports is stored by an instance that need not know the tool, or its guards.
        if stored.task.steps.contains_key(DELEGATING) {
            stored.task.message = stored
                .task
                .message
                .take()
                .and_then(|message| guard::reviewed(guards?, message));
        }
        Ok(stored)
    }

    /// Opens the task, and queues it again if it seems lost.
    pub(super) async fn get(
        &self,
        id: &str,
        origin: &Arc<Origin>,
        inventory: &Arc<Inventory>,
    ) -> Result<Stored, Error> {
        let stored = self.open(id, origin, inventory).await?;
        let nudged = self
            .records
            .update(id, Some(stored), |task, now| Ok(task.nudge(now)))
            .await?;
        let (seems_lost, stored) = nudged.ok_or_else(no_such_task)?;
        if seems_lost {
            self.enqueue(id).await;
        }
        Ok(stored)
    }

    pub(super) async fn answer_questions(
        &self,
        id: &str,
        answers: &BTreeMap<String, &RawValue>,
        origin: &Arc<Origin>,
        inventory: &Arc<Inventory>,
    ) -> Result<(), Error> {
        let stored = self.open(id, origin, inventory).await?;
        let change = |task: &mut Task, now| {
            task.answer(answers, now)?;
            task.check_size(self.options.max_size)?;
            Ok(())
        };
        self.change_and_queue(id, Some(stored), change)
            .await?
            .ok_or_else(no_such_task)
    }

    pub(super) async fn cancel(
        &self,
        id: &str,
        origin: &Arc<Origin>,
        inventory: &Arc<Inventory>,
    ) -> Result<Task, Error> {
        let stored = self.open(id, origin, inventory).await?;
        let cancel = |task: &mut Task, now| {
            task.cancel(now);
            Ok(())
        };
        let ((), stored) = self
            .records
            .update(id, Some(stored), cancel)
            .await?
            .ok_or_else(no_such_task)?;
        Ok(stored.task)
    }

    /// Shows `look` the task now, whenever it has changed and whenever `must_look` says so, until it returns something.
    pub(super) async fn follow<T>(
        &self,
        id: &str,
        origin: &Arc<Origin>,
        inventory: &Arc<Inventory>,
        must_look: impl Fn() -> bool,
        mut look: impl FnMut(&Task) -> Result<Option<T>, Error>,
    ) -> Result<T, Error> {
        let signal = Arc::default();
        let _watch = self.records.watchers.watch(id, &signal);
        loop {
            let Stored { task, version } = self.get(id, origin, inventory).await?;
            if let Some(value) = look(&task)? {
                return Ok(value);
            }
            let due = task.nudge_due().unwrap_or(u64::MAX).min(task.expires);
            drop(task);
            // Opening a large record is costly, so only its version is polled.
            loop {
                let _ = timeout(POLL_INTERVAL, signal.notified()).await;
                let latest = self.records.read_record(id).await?.map(|record| record.version());
                if latest != Some(version) || now_millis() >= due || must_look() {
                    break;
                }
            }
        }
    }

    /// Whether the task is queued or running, and so will change with no help from its client or another system.
    pub(crate) async fn is_under_way(&self, id: &str) -> Result<bool, Error> {
        let stored = self.records.read(id).await?;
        Ok(stored.is_some_and(|stored| matches!(stored.task.state, Status::Queued { .. } | Status::Running { .. })))
    }

    /// Returns whether the task was waiting for another system to report.
    pub(crate) async fn deliver(&self, id: &str, delivered: Delivered) -> Result<bool, Error> {
        self.change_delegated(id, |task, now| {
            task.deliver(delivered.clone(), now);
            task.check_size(self.options.max_size)
        })
        .await
    }

    pub(crate) async fn report(&self, id: &str, progress: &Progress) -> Result<bool, Error> {
        self.change_delegated(id, |task, now| {
            task.report(&progress.describe(), now);
            Ok(())
        })
        .await
    }

    async fn change_delegated(
        &self,
        id: &str,
        change: impl Fn(&mut Task, u64) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        if !is_id(id) {
            return Ok(false);
        }
        let change = |task: &mut Task, now| {
            if task.awaits_delivery() {
                change(task, now).map(|()| true)
            } else {
                Ok(false)
            }
        };
        Ok(self.change_and_queue(id, None, change).await? == Some(true))
    }

    /// Changes a task, and sends its message if that leaves it ready to run.
    async fn change_and_queue<T>(
        &self,
        id: &str,
        known: Option<Stored>,
        change: impl FnMut(&mut Task, u64) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let Some((value, stored)) = self.records.update(id, known, change).await? else {
            return Ok(None);
        };
        if stored.task.is_queued() {
            self.enqueue(id).await;
        }
        Ok(Some(value))
    }
}
