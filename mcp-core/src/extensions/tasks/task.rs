//! A task's record and its state machine, the same for every store. Nothing here does I/O or reads a clock.
//!
//! ```text
//!            claim            finish
//!  Queued ---------> Running --------> Completed, Failed
//!    ^                | | |
//!    +--- release ----+ | +-- ask -------> Asking ----- last answer --> Queued
//!                       +---- delegate --> Delegated -- deliver ------> Queued
//! ```
//!
//! Any unfinished task can become `Cancelled`. The JSON of [`Task`] is format 1 of the stored record. Times are
//! milliseconds since the Unix epoch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::handler::caller::StoredCaller;
use crate::handler::error::{CallError, Error};
use crate::handler::questions::{INCOMPLETE, Question, Records, Transcript, is_call_key};
use crate::support::json;

/// How long a worker holds a task without renewing.
pub(super) const LEASE: u64 = 15_000;

/// How long a task must have waited before its message is taken for lost.
const PATIENCE: u64 = 10_000;

/// The whole record is written for each step, so their number is bounded.
pub(super) const MAX_STEPS: usize = 1000;

/// The step that marks a task as open to another system's report.
pub(super) const DELEGATING: &str = "mcp.delegating";

/// What JSON adds to a key and its value.
const PUNCTUATION: usize = 8;

pub(super) type Raw = Box<RawValue>;

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Task {
    pub(super) call: Call,
    pub(super) created: u64,
    pub(super) updated: u64,
    pub(super) expires: u64,
    pub(super) state: Status,
    pub(super) message: Option<String>,
    pub(super) steps: BTreeMap<String, Raw>,
    pub(super) delivered: Option<Delivered>,
    /// The questions and answers so far, as a [`Transcript`].
    transcript: Raw,
    /// Every key under which the client has been asked something, as none may be used twice.
    issued_keys: BTreeSet<String>,
    /// How many workers have died with the task since it last stored a step.
    lost_runs: u32,
    /// When the task was last queued again on a suspicion that its message was lost.
    nudged: u64,
    /// Whether anything here differs from the store.
    #[serde(skip)]
    pub(super) is_changed: bool,
}

/// The call that a task carries out. It holds no token and no header.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Call {
    pub(super) tool: String,
    pub(super) arguments: Raw,
    /// `None` where nobody is authenticated.
    pub(super) caller: Option<StoredCaller>,
    pub(super) revision: String,
    pub(super) capabilities: Raw,
    /// Whether the client can answer through `tasks/update`.
    pub(super) takes_questions: bool,
    pub(super) traceparent: Option<String>,
    pub(super) path: Option<String>,
    /// Whether the tool is read-only or idempotent.
    pub(super) is_repeatable: bool,
    pub(super) runs_to_completion: bool,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Queued {
        since: u64,
    },
    Running {
        worker: u64,
        until: u64,
    },
    /// The unanswered questions, by the key that the client knows each under.
    Asking(BTreeMap<String, Asked>),
    /// Another system has the work.
    Delegated,
    /// A tool's result.
    Completed(Raw),
    /// A JSON-RPC error.
    Failed(Raw),
    Cancelled,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Asked {
    /// The handler's own key.
    key: String,
    pub(super) request: Raw,
}

/// What another system reported.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Delivered {
    Value(Raw),
    Failure(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    Granted,
    /// Another worker has a lease.
    Held,
    /// The task has ended, or waits for something else.
    NothingToDo,
}

/// The moment that one of a task's times stands for.
pub(super) fn instant(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

pub(super) fn raw(value: &impl Serialize) -> Result<Raw, Error> {
    // Parsing it proves that the record can be read back with this inside it.
    Ok(RawValue::from_string(serde_json::to_string(value)?)?)
}

impl Task {
    pub(super) fn new(
        call: Call,
        transcript: &Transcript,
        steps: Records,
        now: u64,
        lifetime: u64,
    ) -> Result<Self, Error> {
        transcript.check_answers()?;
        Ok(Self {
            call,
            created: now,
            updated: now,
            expires: now.saturating_add(lifetime),
            state: Status::Queued { since: now },
            message: None,
            steps,
            delivered: None,
            transcript: raw(transcript)?,
            issued_keys: BTreeSet::new(),
            lost_runs: 0,
            nudged: 0,
            is_changed: true,
        })
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, Status::Completed(_) | Status::Failed(_) | Status::Cancelled)
    }

    pub(super) fn is_queued(&self) -> bool {
        matches!(self.state, Status::Queued { .. })
    }

    pub(super) fn is_held_by(&self, holder: u64) -> bool {
        matches!(self.state, Status::Running { worker, .. } if worker == holder)
    }

    pub(super) fn transcript(&self) -> Result<Transcript, Error> {
        Ok(serde_json::from_str(self.transcript.get())?)
    }

    pub(super) fn check_size(&self, limit: usize) -> Result<(), Error> {
        let member = |key: &String, value: &Raw| key.len() + value.get().len() + PUNCTUATION;
        let call = self.call.arguments.get().len() + self.call.capabilities.get().len();
        let steps: usize = self.steps.iter().map(|(key, value)| member(key, value)).sum();
        let delivered = match &self.delivered {
            Some(Delivered::Value(value)) => value.get().len(),
            Some(Delivered::Failure(message)) => message.len(),
            None => 0,
        };
        let state = match &self.state {
            Status::Asking(questions) => questions.iter().map(|(key, asked)| member(key, &asked.request)).sum(),
            Status::Completed(json) | Status::Failed(json) => json.get().len(),
            _ => 0,
        };
        let size = call + self.transcript.get().len() + steps + delivered + state;
        if size > limit {
            return Err(Error::tool(format_args!(
                "the task's arguments, answers, steps and result take {size} bytes, but the limit is {limit}"
            )));
        }
        Ok(())
    }

    fn enter(&mut self, state: Status, now: u64) {
        self.state = state;
        self.updated = now;
        self.is_changed = true;
    }

    /// Gives `worker` a lease, unless another holds one. Asking twice is harmless.
    pub(super) fn claim(&mut self, worker: u64, now: u64, max_attempts: u32) -> Claim {
        match self.state {
            Status::Running { worker: holder, .. } if holder == worker => {}
            Status::Running { until, .. } if now < until => return Claim::Held,
            Status::Running { .. } => {
                self.lose_run(now, max_attempts);
                if self.has_ended() {
                    return Claim::NothingToDo;
                }
            }
            Status::Queued { .. } => {}
            _ => return Claim::NothingToDo,
        }
        self.renew(worker, now);
        Claim::Granted
    }

    pub(super) fn renew(&mut self, worker: u64, now: u64) {
        self.state = Status::Running {
            worker,
            until: now + LEASE,
        };
        self.is_changed = true;
    }

    /// The handler was cut short at an unknown point. It runs again only if that is safe.
    pub(super) fn lose_run(&mut self, now: u64, max_attempts: u32) {
        self.lost_runs += 1;
        if !self.call.is_repeatable || self.steps.contains_key(INCOMPLETE) {
            self.fail(
                "the task's worker stopped, so its outcome is unknown; check its effect before retrying",
                now,
            );
        } else if self.lost_runs >= max_attempts {
            self.fail(
                &format!("the task's worker stopped {max_attempts} times in a row, so it was given up"),
                now,
            );
        } else {
            self.release(now);
        }
    }

    /// Hands the task back, for another run.
    pub(super) fn release(&mut self, now: u64) {
        self.enter(Status::Queued { since: now }, now);
    }

    pub(super) fn store_step(&mut self, key: &str, value: &Raw) -> Result<(), Error> {
        if self.steps.insert(key.to_owned(), value.clone()).is_none() {
            self.lost_runs = 0;
            self.is_changed = true;
        }
        let is_step = |key: &&String| !is_call_key(key) && *key != INCOMPLETE;
        if self.steps.keys().filter(is_step).count() > MAX_STEPS {
            return Err(Error::tool(format_args!("a task may have at most {MAX_STEPS} steps")));
        }
        Ok(())
    }

    pub(super) fn report(&mut self, message: &str, now: u64) {
        if self.message.as_deref() != Some(message) {
            self.message = Some(message.to_owned());
            self.updated = now;
            self.is_changed = true;
        }
    }

    pub(super) fn ask(
        &mut self,
        round: &BTreeMap<String, Question>,
        transcript: &Transcript,
        now: u64,
    ) -> Result<(), Error> {
        let mut questions = BTreeMap::new();
        for (key, question) in round {
            let mut issued = key.clone();
            while !self.issued_keys.insert(issued.clone()) {
                issued = format!("{}/{key}", self.issued_keys.len() + issued.len());
            }
            questions.insert(
                issued,
                Asked {
                    key: key.clone(),
                    request: raw(&question.to_request())?,
                },
            );
        }
        self.transcript = raw(transcript)?;
        self.enter(Status::Asking(questions), now);
        Ok(())
    }

    /// Takes the answers to questions that are open, and ignores the rest unread. The last queues the next run.
    pub(super) fn answer(&mut self, answers: &BTreeMap<String, &RawValue>, now: u64) -> Result<(), Error> {
        let mut transcript = self.transcript()?;
        let Status::Asking(open) = &mut self.state else {
            return Ok(());
        };
        for (key, answer) in answers {
            if let Some(asked) = open.remove(key) {
                let unreadable =
                    |error| CallError::InvalidAnswer(format!("the answer to `{}` cannot be read: {error}", asked.key));
                transcript.answer(&asked.key, json::parse(answer.get()).map_err(unreadable)?);
                self.is_changed = true;
                self.updated = now;
            }
        }
        let is_answered = open.is_empty();
        transcript.check_answers()?;
        self.transcript = raw(&transcript)?;
        if is_answered {
            self.release(now);
        }
        Ok(())
    }

    /// Waits for the other system, unless it has already reported.
    pub(super) fn delegate(&mut self, now: u64) {
        if self.delivered.is_some() {
            self.release(now);
        } else {
            self.enter(Status::Delegated, now);
        }
    }

    /// Whether another system has been given the work, and is yet to report its end.
    pub(super) fn awaits_delivery(&self) -> bool {
        self.steps.contains_key(DELEGATING) && self.delivered.is_none()
    }

    pub(super) fn deliver(&mut self, delivered: Delivered, now: u64) {
        self.delivered = Some(delivered);
        self.is_changed = true;
        // A run that is still going finds it when it ends.
        if matches!(self.state, Status::Delegated) {
            self.release(now);
        }
    }

    pub(super) fn cancel(&mut self, now: u64) {
        let must_go_on = self.call.runs_to_completion && matches!(self.state, Status::Running { .. });
        if !self.has_ended() && !must_go_on {
            self.finish(Status::Cancelled, now);
        }
    }

    fn fail(&mut self, message: &str, now: u64) {
        let error = to_raw_value(&json!({ "code": -32603, "message": message })).unwrap_or_default();
        self.finish(Status::Failed(error), now);
    }

    /// Ends the task, and forgets all that only another run would need.
    pub(super) fn finish(&mut self, end: Status, now: u64) {
        self.call.arguments = Raw::default();
        self.call.capabilities = Raw::default();
        self.transcript = to_raw_value(&Transcript::default()).unwrap_or_default();
        self.steps.clear();
        self.issued_keys.clear();
        self.delivered = None;
        self.message = None;
        self.enter(end, now);
    }

    /// When the task's message or its worker will seem lost, unless it changes before.
    pub(super) fn nudge_due(&self) -> Option<u64> {
        match self.state {
            // The queue may only be long, so each wait is twice the one before.
            Status::Queued { since } => Some(since.max(self.nudged) + PATIENCE.max(self.nudged.saturating_sub(since))),
            Status::Running { until, .. } => Some(until.max(self.nudged + PATIENCE)),
            _ => None,
        }
    }

    /// Whether the task should be queued again, as its message or its worker seems lost. This notes that it will be.
    pub(super) fn nudge(&mut self, now: u64) -> bool {
        if self.nudge_due().is_none_or(|due| now < due) {
            return false;
        }
        self.nudged = now;
        self.is_changed = true;
        true
    }
}
