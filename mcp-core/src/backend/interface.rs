//! What a backend does, and what it is asked.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::counts::RateStore;
use super::earlier::TaskStore;
use super::job::{Job, Status};
use crate::handler::error::BoxError;
use crate::support::util::opaque_debug;

/// Where the instances of a server keep what they share: jobs, counts and signals.
///
/// A job is a small *head*, which is replaced as the job moves on, and numbered *parts*, each written once. A backend
/// stores both as bytes, and indexes the head by the fields of [`Job`]. What happens to a job is not its concern.
///
/// Times are milliseconds since the Unix epoch, and text compares byte by byte. A backend deletes a job some time after
/// it expires. Taking over 10 seconds counts as a failure. Test an implementation with
/// [`check_backend`](crate::testing::check_backend).
pub trait Backend: RateStore {
    /// Stores a head and its new parts atomically, if the stored head is [`Write::previous`]. Return only once they are
    /// safe from a crash.
    ///
    /// It does no harm to try a write twice, and to report the second try as a conflict.
    fn write(&self, write: Write<'_>) -> impl Future<Output = Result<Written, BoxError>> + Send;

    /// The head that was last written, by any instance.
    fn head(&self, queue: &str, id: &str) -> impl Future<Output = Result<Option<Bytes>, BoxError>> + Send;

    /// Those of the job's parts that have these numbers, in order.
    fn parts(&self, job: &Job, numbers: Range<u32>) -> impl Future<Output = Result<Vec<Bytes>, BoxError>> + Send;

    /// The heads of jobs that are due and have not expired, ordered by [lane](Job::lane) and then by when they were due.
    /// They may be a moment out of date.
    fn due(&self, due: Due<'_>) -> impl Future<Output = Result<Vec<Bytes>, BoxError>> + Send;

    /// The heads of jobs that match and have not expired, from the greatest [position](Job::position) down. They may be
    /// a moment out of date.
    fn list(&self, listing: Listing<'_>) -> impl Future<Output = Result<Vec<Bytes>, BoxError>> + Send;

    /// How many jobs have this status and have not expired.
    fn total(&self, queue: &str, status: Status, now: u64) -> impl Future<Output = Result<u64, BoxError>> + Send;

    /// For each of the job's [accounts](Job::accounts), the sum of [`Write::growth`] over the writes whose job is
    /// [charged](Job::charged_until) beyond `now`. It is asked before a job is created, when its version is 0, and as
    /// it grows.
    fn stored_bytes(&self, job: &Job, now: u64) -> impl Future<Output = Result<[u64; 3], BoxError>> + Send;

    /// Sends a message to every subscriber, on this instance too.
    fn publish(&self, message: &str) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Sends [`Signal::Subscribed`], and then each message that is published, in order. It fails as soon as one may have
    /// been missed, and is then called again.
    fn subscribe(&self, signals: Signals) -> impl Future<Output = Result<Infallible, BoxError>> + Send;

    /// How many bytes of jobs are shared out among callers, unless the server sets that. The default is 64 GiB.
    fn capacity(&self) -> u64 {
        64 << 30
    }

    /// How many bytes one part may have.
    fn max_part_size(&self) -> usize {
        usize::MAX
    }

    /// The tasks that this database holds in record format 1, to be moved into jobs.
    fn earlier_tasks(&self) -> Option<impl TaskStore + use<Self>> {
        None::<Infallible>
    }
}

/// A change to one job.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Write<'a> {
    /// The head to store, whose bytes are [`Job::to_bytes`].
    pub job: &'a Job,
    /// The head that it replaces, which is told from any other by its version. `None` for a new job.
    pub previous: Option<&'a Job>,
    /// The new parts. Any that are numbered below [`Job::parts`] may be deleted.
    pub parts: &'a [Bytes],
    /// Refuse the write if its caller already has this many jobs that have neither [ended](Status::has_ended) nor
    /// expired. Only a job that is new, or had ended, is given one.
    pub quota: Option<u64>,
    /// The time.
    pub now: u64,
}

impl Write<'_> {
    /// The number of the first new part.
    pub fn first_part(&self) -> u32 {
        self.job.parts.end - self.parts.len() as u32
    }

    /// `Some(true)` if the job begins to count toward its caller's quota, and `Some(false)` if it ceases to. A job with
    /// no caller counts toward none.
    pub fn quota_change(&self) -> Option<bool> {
        let counts = |job: &Job| !job.caller.is_empty() && !job.status.has_ended();
        Some(counts(self.job)).filter(|counts_now| *counts_now != self.previous.is_some_and(counts))
    }

    /// How many more bytes the job is charged for after this write. It is 0 for most.
    pub fn growth(&self) -> i64 {
        self.job.charge().cast_signed() - self.previous.map_or(0, Job::charge).cast_signed()
    }
}

/// What became of a [`Write`]. Unless it is stored, nothing has changed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Written {
    /// The head and the parts are stored.
    Stored,
    /// The stored head is not the previous one. This comes before the quota.
    Conflict,
    /// The caller's quota is used up.
    OverQuota,
    /// The database will never take this write, so its job fails. An outage is an `Err`, and is waited out.
    Rejected(BoxError),
}

/// Asks for the jobs that are due.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Due<'a> {
    /// Their queue.
    pub queue: &'a str,
    /// Only lanes that are greater than this.
    pub after: &'a str,
    /// How many lanes at most. One with nothing due does not count.
    pub lanes: usize,
    /// How many jobs of each lane at most.
    pub per_lane: usize,
    /// The time. A job that is due at this moment is included.
    pub now: u64,
}

/// Asks for a page of jobs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Listing<'a> {
    /// Their queue.
    pub queue: &'a str,
    /// Their status.
    pub status: Status,
    /// Their tenant, if it matters.
    pub tenant: Option<&'a str>,
    /// Their caller, if it matters.
    pub caller: Option<&'a str>,
    /// Their tool, if it matters.
    pub tool: Option<&'a str>,
    /// One of the [labels](Job::labels) of every job that matches. A backend that has no index for the three filters
    /// can keep one of labels, and so pass over everyone else's jobs.
    pub label: Option<&'a str>,
    /// Only positions that are less than this.
    pub before: &'a str,
    /// How many. Fewer means that there are no more.
    pub limit: usize,
    /// The time.
    pub now: u64,
}

impl<'a> Listing<'a> {
    /// The first page of all the jobs that have this status.
    pub(crate) fn new(queue: &'a str, status: Status, limit: usize, now: u64) -> Self {
        Self {
            queue,
            status,
            tenant: None,
            caller: None,
            tool: None,
            label: None,
            before: "~",
            limit,
            now,
        }
    }

    /// Whether a job of this tenant, caller and tool is wanted.
    pub fn matches(&self, tenant: &str, caller: &str, tool: &str) -> bool {
        [(self.tenant, tenant), (self.caller, caller), (self.tool, tool)]
            .iter()
            .all(|(wanted, actual)| wanted.is_none_or(|wanted| wanted == *actual))
    }
}

/// What a subscription tells its subscriber.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Signal<'a> {
    /// No message will be missed from now on.
    Subscribed,
    /// A message that was published.
    Message(&'a [u8]),
}

/// The subscriber's end of a [subscription](Backend::subscribe).
#[derive(Clone)]
pub struct Signals(Arc<dyn Fn(Signal<'_>) + Send + Sync>);

opaque_debug!(Signals);

impl Signals {
    pub(crate) fn new(receive: impl Fn(Signal<'_>) + Send + Sync + 'static) -> Self {
        Self(Arc::new(receive))
    }

    /// Tells the subscriber, without waiting.
    pub fn send(&self, signal: Signal<'_>) {
        (self.0)(signal);
    }
}
