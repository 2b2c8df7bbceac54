//! One run of a task, as its handler and its worker share it. This is the run's origin, in place of a request.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::task::{Poll, Waker};
use std::time::Duration;

use http::{Extensions, HeaderMap};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::task::{Call, Delivered, MAX_STEPS, Raw, Task};
use super::watch::Signal;
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::context::{Control, Durable, Origin, Progress};
use crate::handler::error::Error;
use crate::handler::questions::Conversation;
use crate::protocol::{LogLevel, Revision};
use crate::support::clock::Clock;
use crate::support::json;
use crate::support::util::{BoxFuture, lock};

/// Says, given the longest step so far, whether the worker should hand the task over instead of starting another.
pub(super) type ShouldHandOver = Box<dyn Fn(Duration) -> bool + Send + Sync>;

pub(super) struct Attempt {
    pub(super) id: String,
    pub(super) call: Call,
    stored_caller: Option<Caller>,
    /// What the application's hook made of the stored caller.
    pub(super) restored_caller: OnceLock<Caller>,
    delivered: Option<Delivered>,
    pub(super) control: Control,
    pub(super) conversation: Conversation,
    clock: &'static Clock,
    should_hand_over: ShouldHandOver,
    /// Raised when there is something to store.
    pub(super) signal: Arc<Signal>,
    journal: Mutex<Journal>,
    no_headers: HeaderMap,
    no_extensions: Extensions,
}

/// What the handler has done, and how much of that the store has.
#[derive(Default)]
pub(super) struct Journal {
    stored: BTreeSet<String>,
    pub(super) unstored: BTreeMap<String, Raw>,
    pub(super) message: Option<String>,
    /// How many steps this run has stored.
    pub(super) new_steps: usize,
    running_steps: usize,
    longest_step: Duration,
    /// Whether nothing more will be stored.
    is_closed: bool,
    savers: Vec<Waker>,
}

impl Attempt {
    pub(super) fn new(id: &str, task: &Task, clock: &'static Clock, should_hand_over: ShouldHandOver) -> Self {
        Self {
            id: id.to_owned(),
            call: task.call.clone(),
            stored_caller: task.call.caller.as_ref().map(StoredCaller::restore),
            restored_caller: OnceLock::new(),
            delivered: task.delivered.clone(),
            control: Control::new(clock, None),
            conversation: Conversation::default(),
            clock,
            should_hand_over,
            signal: Arc::default(),
            journal: Mutex::new(Journal {
                stored: task.steps.keys().cloned().collect(),
                ..Journal::default()
            }),
            no_headers: HeaderMap::new(),
            no_extensions: Extensions::new(),
        }
    }

    pub(super) fn journal(&self) -> MutexGuard<'_, Journal> {
        lock(&self.journal)
    }

    /// Lets the handler go on past these steps, which the store now has.
    pub(super) fn confirm(&self, steps: BTreeMap<String, Raw>) {
        self.wake_savers(|journal| {
            journal.unstored.retain(|key, _| !steps.contains_key(key));
            journal.new_steps += steps.len();
            journal.stored.extend(steps.into_keys());
        });
    }

    /// Fails every step from now on.
    pub(super) fn close(&self) {
        self.wake_savers(|journal| journal.is_closed = true);
    }

    fn wake_savers(&self, change: impl FnOnce(&mut Journal)) {
        let mut journal = self.journal();
        change(&mut journal);
        let savers = std::mem::take(&mut journal.savers);
        drop(journal);
        savers.into_iter().for_each(Waker::wake);
    }
}

impl Durable for Attempt {
    fn id(&self) -> &str {
        &self.id
    }

    fn begin_step(&self) -> bool {
        let can_run_again = self.conversation.with_journal(|journal| journal.is_complete());
        let mut journal = self.journal();
        // Each run stores a step before it hands over, or a task could be passed around for ever.
        let is_between_steps = journal.running_steps == 0 && journal.new_steps > 0;
        if is_between_steps && can_run_again && (self.should_hand_over)(journal.longest_step) {
            return false;
        }
        journal.running_steps += 1;
        true
    }

    fn end_step(&self, took: Duration) {
        let mut journal = self.journal();
        journal.running_steps -= 1;
        journal.longest_step = journal.longest_step.max(took);
    }

    fn store_step<'a>(&'a self, key: &'a str, json: Raw) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            if self.journal().stored.contains(key) {
                return Ok(());
            }
            self.journal().unstored.insert(key.to_owned(), json);
            self.signal.raise();
            poll_fn(|cx| {
                let mut journal = self.journal();
                if journal.stored.contains(key) {
                    return Poll::Ready(Ok(()));
                }
                if journal.is_closed {
                    return Poll::Ready(Err(Error::tool("the task is no longer this worker's")));
                }
                journal.savers.push(cx.waker().clone());
                Poll::Pending
            })
            .await
        })
    }

    fn delivered(&self) -> Option<Result<&str, &str>> {
        self.delivered.as_ref().map(|delivered| match delivered {
            Delivered::Value(json) => Ok(json.get()),
            Delivered::Failure(message) => Err(message.as_str()),
        })
    }
}

impl Origin for Attempt {
    fn caller(&self) -> Option<&Caller> {
        self.restored_caller.get().or(self.stored_caller.as_ref())
    }

    fn method(&self) -> &str {
        "tools/call"
    }

    fn request_id(&self) -> Value {
        self.id.as_str().into()
    }

    fn meta(&self) -> Map<String, Value> {
        Map::new()
    }

    fn traceparent(&self) -> Option<&str> {
        self.call.traceparent.as_deref()
    }

    fn path(&self) -> Option<&str> {
        self.call.path.as_deref()
    }

    fn headers(&self) -> &HeaderMap {
        &self.no_headers
    }

    fn extensions(&self) -> &Extensions {
        &self.no_extensions
    }

    /// One that a later version added is written as the newest that this one knows.
    fn revision(&self) -> Revision {
        Revision::parse(&self.call.revision).unwrap_or(Revision::ALL[0])
    }

    fn client_capabilities(&self) -> Value {
        json::parse(self.call.capabilities.get()).unwrap_or(Value::Null)
    }

    fn takes_answers(&self) -> bool {
        true
    }

    fn reaches_client(&self) -> bool {
        self.call.takes_questions
    }

    fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    fn progress(&self, progress: Progress) {
        self.journal().message = Some(progress.describe());
    }

    /// The extension has no logs.
    fn log(&self, _: LogLevel, _: &mut dyn FnMut() -> Option<Value>) {}

    fn control(&self) -> &Control {
        &self.control
    }

    fn clock(&self) -> &'static Clock {
        self.clock
    }

    fn reserve(&self, _: &RawValue) -> bool {
        self.conversation.with_journal(|journal| journal.len() < MAX_STEPS)
    }

    fn task(&self) -> Option<&dyn Durable> {
        Some(self)
    }
}
