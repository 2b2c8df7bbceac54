//! One server's jobs of one kind. Tasks, events and records all reach their backend through here.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;

use super::erased::SharedBackend;
use super::interface::{Due, Listing, Write, Written};
use super::job::{Job, Status};
use super::owner::{caller_digest, queue_of, tenant_digest};
use super::storage;
use crate::handler::caller::Caller;
use crate::handler::error::{BoxError, CallError, Error};
use crate::handler::questions::random;
use crate::protocol::AdmissionError;
use crate::support::time::now_millis;
use crate::support::unwind::{Panic, describe};

/// How long a backend may take to answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(10);

/// How many of its latest writes a head remembers.
const REMEMBERED_WRITES: usize = 4;

/// Names one change through all its tries, so that a write which landed and lost its answer is not made twice.
#[derive(Clone, Copy)]
pub(crate) struct WriteId(u32);

impl WriteId {
    pub(crate) fn new() -> Result<Self, Error> {
        Ok(Self(u32::from_le_bytes(random()?)))
    }

    pub(crate) fn mark(self, job: &mut Job) {
        job.writes.insert(0, self.0);
        job.writes.truncate(REMEMBERED_WRITES);
    }

    pub(crate) fn has_landed(self, job: &Job) -> bool {
        job.writes.contains(&self.0)
    }
}

/// What a queue holds, which decides how its failures are reported.
pub(crate) trait JobKind: Default {
    /// What the queue's name begins with.
    const PREFIX: &str;

    /// The error for a head that cannot be read.
    const MALFORMED_HEAD: &str;

    /// Counts a failure of the backend, and returns the cause that its error is to have.
    fn report(&self, operation: &'static str, id: Option<&str>, cause: String) -> String;
}

pub(crate) struct JobQueue<K> {
    pub(crate) backend: SharedBackend,
    pub(crate) name: String,
    kind: K,
}

impl<K: JobKind> JobQueue<K> {
    pub(crate) fn new(backend: SharedBackend, server: &str) -> Self {
        Self {
            backend,
            name: queue_of(K::PREFIX, server),
            kind: K::default(),
        }
    }

    /// A job that is due at once, and is not yet stored.
    pub(crate) fn new_job(&self, id: String, tool: &str, caller: Option<&Caller>, now: u64, expires: u64) -> Job {
        let mut job = Job::new(&self.name, id, tool, now, expires);
        job.tenant = tenant_digest(caller.and_then(Caller::tenant));
        job.caller = caller_digest(caller);
        job
    }

    /// Awaits the backend. Any failure is reported, and makes the server unavailable.
    pub(crate) async fn call<T>(
        &self,
        operation: &'static str,
        id: Option<&str>,
        answer: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, Error> {
        let cause = match timeout(TIMEOUT, Panic::catch_future(answer)).await {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Ok(Err(error))) => describe(&*error),
            Ok(Err(panic)) => panic.to_string(),
            Err(_elapsed) => format!("no answer within {TIMEOUT:?}"),
        };
        Err(outage(self.kind.report(operation, id, cause)))
    }

    /// `None` if there is no such job, or it has expired.
    pub(crate) async fn head(&self, id: &str) -> Result<Option<Job>, Error> {
        Ok(self.stored_head(id).await?.filter(|job| now_millis() < job.expires))
    }

    /// Like [`head`](Self::head), but a job that has expired is found until the backend deletes it.
    pub(super) async fn stored_head(&self, id: &str) -> Result<Option<Job>, Error> {
        let Some(bytes) = self.call("head", Some(id), self.backend.head(&self.name, id)).await? else {
            return Ok(None);
        };
        let job = Job::from_bytes(&bytes).filter(|job| job.queue == self.name && job.id == id);
        Ok(Some(job.ok_or(K::MALFORMED_HEAD)?))
    }

    /// Fewer, if some have been dropped since the head was read.
    pub(crate) async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, Error> {
        self.call("parts", Some(&job.id), self.backend.parts(job, numbers))
            .await
    }

    pub(crate) async fn due(&self, after: &str, lanes: usize, per_lane: usize) -> Result<Vec<Job>, Error> {
        let due = Due {
            queue: &self.name,
            after,
            lanes,
            per_lane,
            now: now_millis(),
        };
        Ok(decode(&self.call("due", None, self.backend.due(due)).await?))
    }

    /// Asks for the first page of all the jobs that have this status.
    pub(crate) fn listing(&self, status: Status, limit: usize) -> Listing<'_> {
        Listing::new(&self.name, status, limit, now_millis())
    }

    pub(crate) async fn list(&self, listing: Listing<'_>) -> Result<Vec<Job>, Error> {
        Ok(decode(&self.call("list", None, self.backend.list(listing)).await?))
    }

    /// Whether the job's owner may store it as it now is, where all owners share `capacity`.
    pub(crate) async fn has_room(&self, job: &Job, previous: Option<&Job>, capacity: u64) -> Result<bool, Error> {
        let held = self.backend.stored_bytes(job, now_millis());
        let held = self.call("stored_bytes", Some(&job.id), held).await?;
        Ok(storage::has_room(job, previous, held, capacity))
    }

    /// Stores the job, whose version must be the one after that of `previous`.
    pub(crate) async fn write(
        &self,
        job: &Job,
        previous: Option<&Job>,
        parts: &[Bytes],
        quota: Option<u64>,
    ) -> Result<Written, Error> {
        let write = Write {
            job,
            previous,
            parts,
            quota,
            now: now_millis(),
        };
        self.call("write", Some(&job.id), self.backend.write(write)).await
    }
}

/// Heads of a later format are left to the instances that know it.
fn decode(heads: &[Bytes]) -> Vec<Job> {
    heads.iter().filter_map(|head| Job::from_bytes(head)).collect()
}

pub(crate) fn unavailable() -> Error {
    CallError::Refused(AdmissionError::Unavailable).into()
}

/// Makes the server unavailable. The request's log line has the cause.
pub(crate) fn outage(cause: impl Into<BoxError>) -> Error {
    Error::from(cause).meaning(unavailable())
}

pub(crate) fn is_outage(error: &Error) -> bool {
    matches!(error.inner(), CallError::Refused(AdmissionError::Unavailable))
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn count_error(operation: &'static str) {
    #[cfg(feature = "metrics")]
    Panic::catch_and_log("the metrics recorder", || {
        metrics::counter!("mcp_backend_errors", "operation" => operation).increment(1);
    });
}
