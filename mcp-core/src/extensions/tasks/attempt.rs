//! One run of a task, as its handler and its worker share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::task::{Call, Delivered, Raw, Task};
use crate::handler::error::Error;
use crate::handler::origin::Durable;
use crate::support::util::BoxFuture;

/// Says, given the longest step so far, whether the worker should hand the task over instead of starting another.
pub(super) type ShouldHandOver = Box<dyn Fn(Duration) -> bool + Send + Sync>;

pub(super) struct Attempt {
    pub(super) id: String,
    pub(super) call: Call,
    delivered: Option<Delivered>,
    should_hand_over: ShouldHandOver,
    /// Notified when there is something to store.
    pub(super) signal: Arc<Notify>,
    pub(super) steps: watch::Sender<Steps>,
}

/// What the handler has done, and how much of that the store has.
#[derive(Default)]
pub(super) struct Steps {
    stored: BTreeSet<String>,
    pub(super) unstored: BTreeMap<String, Raw>,
    pub(super) message: Option<String>,
    /// How many this run has stored.
    pub(super) new: usize,
    running: usize,
    longest: Duration,
    /// Whether nothing more will be stored.
    is_closed: bool,
}

impl Attempt {
    pub(super) fn new(id: &str, task: &Task, should_hand_over: ShouldHandOver) -> Self {
        let stored = task.steps.keys().cloned().collect();
        Self {
            id: id.to_owned(),
            call: task.call.clone(),
            delivered: task.delivered.clone(),
            should_hand_over,
            signal: Arc::default(),
            steps: watch::Sender::new(Steps {
                stored,
                ..Steps::default()
            }),
        }
    }

    /// Lets the handler go on past these steps, which the store now has.
    pub(super) fn confirm(&self, stored: BTreeMap<String, Raw>) {
        self.steps.send_modify(|steps| {
            steps.unstored.retain(|key, _| !stored.contains_key(key));
            steps.new += stored.len();
            steps.stored.extend(stored.into_keys());
        });
    }

    /// Fails every step from now on.
    pub(super) fn close(&self) {
        self.steps.send_modify(|steps| steps.is_closed = true);
    }
}

impl Durable for Attempt {
    fn id(&self) -> &str {
        &self.id
    }

    fn traceparent(&self) -> Option<&str> {
        self.call.traceparent.as_deref()
    }

    fn set_status(&self, message: String) {
        self.steps.send_modify(|steps| steps.message = Some(message));
    }

    fn begin_step(&self, may_hand_over: bool) -> bool {
        self.steps.send_if_modified(|steps| {
            // Each run stores a step before it hands over, or a task could be passed around for ever.
            let is_between_steps = steps.running == 0 && steps.new > 0;
            let goes_on = !(is_between_steps && may_hand_over && (self.should_hand_over)(steps.longest));
            steps.running += usize::from(goes_on);
            goes_on
        })
    }

    fn end_step(&self, took: Duration) {
        self.steps.send_modify(|steps| {
            steps.running -= 1;
            steps.longest = steps.longest.max(took);
        });
    }

    fn store_step<'a>(&'a self, key: &'a str, json: Raw) -> BoxFuture<'a, Result<(), Error>> {
        let is_new =
            |steps: &mut Steps| !steps.stored.contains(key) && steps.unstored.insert(key.to_owned(), json).is_none();
        if self.steps.send_if_modified(is_new) {
            self.signal.notify_one();
        }
        Box::pin(async move {
            let mut steps = self.steps.subscribe();
            match steps
                .wait_for(|steps| steps.stored.contains(key) || steps.is_closed)
                .await
            {
                Ok(steps) if steps.stored.contains(key) => Ok(()),
                _ => Err(Error::tool("the task is no longer this worker's")),
            }
        })
    }

    fn delivered(&self) -> Option<Result<&str, &str>> {
        self.delivered.as_ref().map(|delivered| match delivered {
            Delivered::Value(json) => Ok(json.get()),
            Delivered::Failure(message) => Err(message.as_str()),
        })
    }
}
