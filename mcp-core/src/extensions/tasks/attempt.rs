//! One run of a task, as its handler and its worker share it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::part::{Call, Raw, Report};
use crate::backend::Job;
use crate::handler::error::Error;
use crate::handler::origin::Durable;
use crate::handler::questions::{INCOMPLETE, Records, is_call_key};
use crate::support::time::now_millis;
use crate::support::util::BoxFuture;

pub(super) const MAX_STEPS: usize = 10_000;

/// Steps that finish together are stored together, up to this many bytes.
const MAX_BATCH: usize = 128 << 10;

/// Says, given the longest step so far, whether the worker should hand the task over instead of starting another.
pub(super) type ShouldHandOver = Box<dyn Fn(Duration) -> bool + Send + Sync>;

pub(super) struct Attempt {
    /// The head when the run began.
    pub(super) job: Job,
    pub(super) call: Box<Call>,
    /// When the task was due, which a test may not have waited for.
    pub(super) was_due: u64,
    pub(super) issued_keys: BTreeSet<String>,
    pub(super) reports: BTreeMap<u32, Report>,
    pub(super) should_hand_over: ShouldHandOver,
    /// Notified when there is something to store.
    pub(super) signal: Notify,
    pub(super) steps: watch::Sender<Steps>,
}

/// What the handler has done, and how much of that the backend has.
#[derive(Default)]
pub(super) struct Steps {
    stored: BTreeSet<String>,
    unstored: Records,
    /// How many of both are steps, and not nested calls.
    count: usize,
    pub(super) message: Option<String>,
    /// How many this run has stored.
    pub(super) new: usize,
    running: usize,
    longest: Duration,
    /// Whether nothing more will be stored.
    pub(super) is_closed: bool,
    /// How many delegations this run has passed.
    delegations: u32,
    /// While a delegation is open, how many steps this run had stored when it began.
    delegating_since: Option<usize>,
}

fn is_step(key: &str) -> bool {
    !is_call_key(key) && key != INCOMPLETE
}

impl Steps {
    pub(super) fn of(stored: &Records) -> Self {
        Self {
            stored: stored.keys().cloned().collect(),
            count: stored.keys().filter(|key| is_step(key)).count(),
            ..Self::default()
        }
    }

    /// What to store next.
    pub(super) fn batch(&self) -> Result<Records, Error> {
        if self.count > MAX_STEPS {
            return Err(Error::tool(format_args!("a task may have at most {MAX_STEPS} steps")));
        }
        let (mut batch, mut bytes) = (Records::new(), 0);
        for (key, json) in &self.unstored {
            bytes += key.len() + json.get().len();
            if bytes > MAX_BATCH && !batch.is_empty() {
                break;
            }
            batch.insert(key.clone(), json.clone());
        }
        Ok(batch)
    }

    pub(super) fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }
}

impl Attempt {
    /// Lets the handler go on past these steps, which the backend now has. It also has a paused handler looked at again.
    pub(super) fn confirm(&self, stored: Records) {
        self.steps.send_modify(|steps| {
            stored.keys().for_each(|key| drop(steps.unstored.remove(key)));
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
        &self.job.id
    }

    fn traceparent(&self) -> Option<&str> {
        self.call.traceparent.as_deref()
    }

    fn now(&self) -> u64 {
        now_millis().max(self.was_due)
    }

    fn expires(&self) -> u64 {
        self.job.expires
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
        let is_new = |steps: &mut Steps| {
            let is_new = !steps.stored.contains(key) && steps.unstored.insert(key.to_owned(), json).is_none();
            steps.count += usize::from(is_new && is_step(key));
            is_new
        };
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

    fn begin_delegation(&self) -> Result<Option<u32>, Error> {
        let mut number = Ok(None);
        self.steps.send_modify(|steps| match steps.delegating_since {
            None => {
                steps.delegating_since = Some(steps.new);
                number = Ok(Some(steps.delegations + 1));
            }
            Some(since) if since == steps.new => {}
            // In the next run that step takes no time, so the two could change places and get each other's report.
            Some(_) => number = Err("a task cannot delegate in two branches that also have steps".into()),
        });
        number
    }

    fn end_delegation(&self, has_started: bool) {
        self.steps.send_modify(|steps| {
            steps.delegating_since = None;
            steps.delegations += u32::from(has_started);
        });
    }

    fn report(&self, number: u32) -> Option<Result<&str, &str>> {
        self.reports.get(&number).map(|report| match report {
            Report::Value(json) => Ok(json.get()),
            Report::Failure(message) => Err(message.as_str()),
        })
    }
}
