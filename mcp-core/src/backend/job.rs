//! A job's head and its state machine, the same for every backend. Nothing here does I/O or reads a clock.
//!
//! ```text
//!                    claim            end
//!  Queued, Sleeping -------> Running -----> Completed, Failed --- retry --> Queued
//!    ^                        | | |
//!    +-- release, back off ---+ | +-- wait --> Asking ----- last answer --> Queued
//!        or sleep               +---- wait --> Delegated -- report -------> Queued
//! ```
//!
//! Any job that has not ended can become `Cancelled`. One time, `due`, is the queue, the lease, a retry's delay and a
//! sleep. The JSON of [`Job`] is format 1 of the head.

use std::ops::{Not, Range};

use serde::{Deserialize, Serialize};

const FORMAT: u8 = 1;

/// How many milliseconds a worker holds a job without renewing.
pub(crate) const LEASE: u64 = 12_000;

/// How long a worker whose lease has lapsed has to show that it lives. After an outage every lease has lapsed.
const GRACE: u64 = 10_000;

/// A grace whose end is noticed later than this proves little, since the backend may have been away again.
const PROMPTLY: u64 = 3000;
const MAX_GRACES: u8 = 3;

/// How long a job must be overdue before its wake-up is taken for lost.
const PATIENCE: u64 = 10_000;

const FIRST_BACKOFF: u64 = 2000;
const MAX_BACKOFF: u64 = 600_000;

/// A job that cannot start waits no longer than this between tries.
const MAX_POSTPONEMENT: u64 = 30_000;

/// A job is charged for this many bytes at a time, so that most steps change no account.
const CHARGE_UNIT: u64 = 2048;

/// About what a head and its index entries take.
const HEAD_SIZE: u64 = 1024;

/// Jobs share about this many ends of their charge in one lifetime, which bounds what an account has to remember.
const CHARGE_PERIODS: u64 = 32;

/// The lane of all running jobs, where a lapsed lease waits behind no queued work. No other is as great as these two.
const RUNNING_LANE: &str = "~";
pub(crate) const BEFORE_RUNNING_LANE: &str = "}";

/// Where a task or another job stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It waits for a worker, or for its next attempt.
    Queued,
    /// A worker has it.
    Running,
    /// It waits for a time.
    Sleeping,
    /// It waits for its client's answers.
    Asking,
    /// It waits for another system's report.
    Delegated,
    /// It has its result.
    Completed,
    /// It ended with an error of any kind, and can be retried.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl Status {
    /// Every status, in the order in which jobs mostly pass through them.
    pub const ALL: &[Self] = &[
        Self::Queued,
        Self::Running,
        Self::Sleeping,
        Self::Asking,
        Self::Delegated,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
    ];

    /// The name in lower case, as it is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Sleeping => "sleeping",
            Self::Asking => "asking",
            Self::Delegated => "delegated",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether it is completed, failed or cancelled.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

/// Why a job failed, where no part says so.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum JobError {
    #[error("the task's worker stopped, so its outcome is unknown; check its effect before retrying")]
    OutcomeUnknown,
    #[error("the task's worker stopped too many times in a row, so it was given up")]
    GivenUp,
    #[error("what is stored of the task cannot be read; check its effect before retrying")]
    Unreadable,
    #[error("the task's end could not be stored; check its effect before retrying")]
    Unstorable,
    #[error("the task's tool no longer exists")]
    ToolGone,
}

/// The head of a job. Its names are ASCII, and only its status, `due`, `version` and `parts` ever change.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct Job {
    format: u8,
    /// Names the server and the kind of job. Nothing of one queue is seen in another.
    pub queue: String,
    /// Tells it from the queue's other jobs.
    pub id: String,
    /// A digest of the tenant, or empty.
    pub tenant: String,
    /// A digest of the tenant and the caller. It is empty where nobody is authenticated.
    pub caller: String,
    /// What a worker must have to run it.
    pub tool: String,
    /// Where it stands.
    pub status: Status,
    /// When a worker should next look at it. Only a queued, running, sleeping or delegated job can have one.
    pub due: Option<u64>,
    /// When it ceases to exist.
    pub expires: u64,
    /// Counts its writes, from 1.
    pub version: u64,
    /// The numbers of its parts.
    pub parts: Range<u32>,

    pub(crate) created: u64,
    pub(crate) updated: u64,
    /// The bytes of its parts.
    pub(crate) size: u64,
    /// Random numbers that name its latest writes, by which one whose answer was lost is recognized.
    pub(crate) writes: Vec<u32>,
    pub(crate) error: Option<JobError>,
    /// Whether its caller is the only one that the server can have, and so need leave nothing to others.
    pub(crate) is_sole: bool,
    /// Whether its tool is from a catalog, so that a worker cannot tell beforehand if it has it.
    pub(crate) is_from_catalog: bool,
    /// Whether unfinished work may be done again.
    pub(crate) is_repeatable: bool,
    pub(crate) runs_to_completion: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) has_labels: bool,
    pub(crate) has_started: bool,
    worker: u32,
    graces: u8,
    /// How often a worker has taken it.
    pub(crate) attempts: u32,
    /// How many attempts have failed since it last stored a step.
    pub(crate) failures: u32,
    /// How many attempts in a row could not start.
    pub(crate) postponements: u32,
    /// When a wake-up that seemed lost was last sent again.
    pub(crate) woken: u64,
    /// The number of the report that it waits for, if any.
    pub(crate) awaited_report: Option<u32>,
    /// The number of the part that has its open questions or its end.
    pub(crate) shown_part: u32,
    /// What a poll needs that is not for the backend's eyes, sealed.
    pub(crate) note: String,
}

impl Job {
    /// The head, as it is stored.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }

    /// The line in which it waits while it is [due](Self::due). Workers take the lanes in turn.
    pub fn lane(&self) -> String {
        match self.status {
            Status::Running => RUNNING_LANE.to_owned(),
            _ => format!("{} {} {}", self.group(), self.caller, self.tool),
        }
    }

    /// Its place in a list: its expiry in 15 digits, a dot and its id.
    pub fn position(&self) -> String {
        format!("{:015}.{}", self.expires, self.id)
    }

    /// Text that is less than the position of every job that has not expired at `now`, and greater than that of any other.
    pub fn first_position(now: u64) -> String {
        format!("{now:015}/")
    }

    /// The names under which its bytes are counted within its queue: everyone's, its tenant's and its caller's.
    pub fn accounts(&self) -> [String; 3] {
        [
            "all".into(),
            format!("t.{}", self.group()),
            format!("c.{}", self.caller),
        ]
    }

    /// The names under which it is [looked for](super::Listing::label) while it counts toward its caller's quota. A
    /// webhook's subscription has some, and a task has none.
    pub fn labels(&self) -> Vec<String> {
        if !self.has_labels {
            return Vec::new();
        }
        let mut labels = vec![
            Self::caller_label(&self.caller),
            Self::tool_label("", &self.tool),
            Self::tool_label(&self.tenant, &self.tool),
        ];
        labels.dedup();
        labels
    }

    pub(crate) fn caller_label(caller: &str) -> String {
        format!("c.{caller}")
    }

    /// An empty tenant stands for all.
    pub(crate) fn tool_label(tenant: &str, tool: &str) -> String {
        format!("t.{tenant}.{tool}")
    }

    /// How many milliseconds it exists in all.
    pub fn lifetime(&self) -> u64 {
        self.expires - self.created
    }

    /// When its bytes stop being counted, which is soon after it expires. Many jobs share one such time.
    pub fn charged_until(&self) -> u64 {
        let period = (self.lifetime() / CHARGE_PERIODS).next_power_of_two();
        self.expires.next_multiple_of(period)
    }

    /// A job that is due at once, has no owner and is not yet stored.
    pub(crate) fn new(queue: &str, id: String, tool: &str, now: u64, expires: u64) -> Self {
        Self {
            format: FORMAT,
            queue: queue.to_owned(),
            id,
            tenant: String::new(),
            caller: String::new(),
            tool: tool.to_owned(),
            status: Status::Queued,
            due: Some(now),
            expires: expires.max(now),
            version: 0,
            parts: 0..0,
            created: now,
            updated: now,
            size: 0,
            writes: Vec::new(),
            error: None,
            is_sole: false,
            is_from_catalog: false,
            is_repeatable: false,
            runs_to_completion: false,
            has_labels: false,
            has_started: false,
            worker: 0,
            graces: 0,
            attempts: 0,
            failures: 0,
            postponements: 0,
            woken: 0,
            awaited_report: None,
            shown_part: 0,
            note: String::new(),
        }
    }

    /// `None` if it is malformed, or of a later format.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let job: Self = serde_json::from_slice(bytes).ok()?;
        (job.format == FORMAT && job.created <= job.expires).then_some(job)
    }

    /// Its tenant. A caller without one stands for itself.
    pub(crate) fn group(&self) -> &str {
        if self.tenant.is_empty() {
            &self.caller
        } else {
            &self.tenant
        }
    }

    /// Text that comes after every lane of its tenant, and before the next tenant's.
    pub(crate) fn after_its_group(&self) -> String {
        format!("{}!", self.group())
    }

    pub(crate) fn charge(&self) -> u64 {
        (self.size + HEAD_SIZE).next_multiple_of(CHARGE_UNIT)
    }

    pub(crate) fn is_due(&self, now: u64) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    /// Whether its wake-up seems lost, given when one was last sent again. The queue may only be long, so each wait is
    /// twice the one before.
    pub(crate) fn seems_forgotten(&self, woken: u64, now: u64) -> bool {
        self.due
            .is_some_and(|due| now >= due.max(woken) + PATIENCE.max(woken.saturating_sub(due)))
    }

    pub(crate) fn is_held_by(&self, worker: u32) -> bool {
        self.status == Status::Running && self.worker == worker
    }

    /// When the lease that `worker` last took ends. A grace is no lease.
    pub(crate) fn lease_of(&self, worker: u32) -> Option<u64> {
        self.due.filter(|_| self.is_held_by(worker) && self.graces == 0)
    }

    pub(crate) fn enter(&mut self, status: Status, due: Option<u64>, now: u64) {
        (self.status, self.due, self.updated) = (status, due, now);
    }

    /// Gives `worker` a lease, if the job is due and nobody has one.
    pub(crate) fn claim(&mut self, worker: u32, now: u64) -> bool {
        let is_free = self.is_due(now) && self.status != Status::Running;
        if is_free {
            (self.status, self.worker) = (Status::Running, worker);
            self.attempts += 1;
            self.renew(now);
        }
        is_free
    }

    pub(crate) fn renew(&mut self, now: u64) {
        (self.due, self.graces) = (Some(now + LEASE), 0);
    }

    /// Acts on a lease that has lapsed, and returns whether there was one. Its worker first gets time to renew it.
    pub(crate) fn reclaim(&mut self, now: u64, max_attempts: u32) -> bool {
        let Some(due) = self.due.filter(|due| self.status == Status::Running && *due <= now) else {
            return false;
        };
        if self.graces >= MAX_GRACES || (self.graces > 0 && now < due + PROMPTLY) {
            self.lose_run(now, max_attempts);
        } else {
            self.graces += 1;
            self.due = Some(now + GRACE);
        }
        true
    }

    /// The handler was cut short at an unknown point. It runs again only if that is safe.
    pub(crate) fn lose_run(&mut self, now: u64, max_attempts: u32) {
        self.failures += 1;
        self.has_started = true;
        if !self.is_repeatable {
            self.fail(JobError::OutcomeUnknown, now);
        } else if self.failures >= max_attempts {
            self.fail(JobError::GivenUp, now);
        } else {
            self.release(now);
        }
    }

    /// Makes it due at once.
    pub(crate) fn release(&mut self, now: u64) {
        self.enter(Status::Queued, Some(now), now);
    }

    pub(crate) fn has_attempts_left(&self, max_attempts: u32) -> bool {
        self.failures + 1 < max_attempts
    }

    /// Counts a failed attempt. Each waits twice as long for the next.
    pub(crate) fn back_off(&mut self, now: u64) {
        let delay = backoff(self.failures).min(MAX_BACKOFF);
        self.failures += 1;
        self.enter(Status::Queued, Some(now + delay), now);
    }

    /// Something that it needs is down, and its handler has not started. That is no failure of its own.
    pub(crate) fn postpone(&mut self, now: u64) {
        let delay = backoff(self.postponements).min(MAX_POSTPONEMENT);
        self.postponements += 1;
        self.enter(Status::Queued, Some(now + delay), now);
    }

    /// Work that runs to completion cannot be cancelled once it has begun, unless it waits for someone.
    pub(crate) fn can_be_cancelled(&self) -> bool {
        match self.status {
            Status::Running => !self.runs_to_completion,
            Status::Queued | Status::Sleeping => !(self.runs_to_completion && self.has_started),
            Status::Asking | Status::Delegated => true,
            Status::Completed | Status::Failed | Status::Cancelled => false,
        }
    }

    pub(crate) fn fail(&mut self, error: JobError, now: u64) {
        self.error = Some(error);
        self.enter(Status::Failed, None, now);
    }

    /// Forgets every part so far.
    pub(crate) fn drop_parts(&mut self) {
        (self.parts.start, self.size) = (self.parts.end, 0);
    }

    /// Gives a failed job a new set of attempts.
    pub(crate) fn retry(&mut self, now: u64) {
        (self.error, self.failures, self.postponements) = (None, 0, 0);
        self.release(now);
    }
}

fn backoff(earlier_tries: u32) -> u64 {
    FIRST_BACKOFF.saturating_mul(2_u64.saturating_pow(earlier_tries))
}
