//! Reads and writes the jobs of a server's events, which are the segments of its logs and its subscriptions.

use std::sync::Arc;

use bytes::Bytes;

use crate::backend::queue::{JobKind, JobQueue, count_error, outage};
use crate::backend::{Job, Written, storage};
use crate::handler::error::Error;
use crate::handler::questions::KeyRing;
use crate::support::time::now_millis;
use crate::support::unwind::describe;

pub(super) const LOG_TARGET: &str = "mcp_tower::events";

/// Events get one part in this many of the backend's capacity, on top of the tasks.
const CAPACITY_DIVISOR: u64 = 4;

pub(super) struct Store {
    pub(super) queue: JobQueue<EventJobs>,
    pub(super) keys: Arc<KeyRing>,
}

#[derive(Default)]
pub(super) struct EventJobs;

impl JobKind for EventJobs {
    const PREFIX: &str = "events";
    const MALFORMED_HEAD: &str =
        "the head of an event's job is malformed, or has a format that this version does not know";

    fn report(&self, _: &'static str, _: Option<&str>, cause: String) -> String {
        count_error("event");
        format!("the backend failed at an event: {cause}")
    }
}

/// What became of a write.
pub(super) enum Stored {
    As(Box<Job>),
    Conflict,
    OverQuota,
}

impl Store {
    /// Whether the job's owner may store it as it now is.
    pub(super) async fn has_room(&self, job: &Job, previous: Option<&Job>) -> Result<bool, Error> {
        let capacity = self.queue.backend.capacity() / CAPACITY_DIVISOR;
        Ok(!storage::needs_check(job, previous) || self.queue.has_room(job, previous, capacity).await?)
    }

    pub(super) async fn write(
        &self,
        mut job: Job,
        previous: Option<&Job>,
        parts: &[Bytes],
        quota: Option<u64>,
    ) -> Result<Stored, Error> {
        job.version += 1;
        match self.queue.write(&job, previous, parts, quota).await? {
            Written::Stored => Ok(Stored::As(Box::new(job))),
            Written::Conflict => Ok(Stored::Conflict),
            Written::OverQuota => Ok(Stored::OverQuota),
            Written::Rejected(cause) => {
                Err(format!("the backend rejected an event's job: {}", describe(&*cause)).into())
            }
        }
    }

    /// Stores what `change` makes of a head, reading it again if `latest` is not the latest. `None` if the job is gone, or
    /// `change` says that it does not apply. It must do no harm twice.
    pub(super) async fn update(
        &self,
        mut latest: Job,
        mut change: impl FnMut(&mut Job, u64) -> Result<bool, Error>,
    ) -> Result<Option<Job>, Error> {
        for _ in 0..MAX_CONFLICTS {
            let mut job = latest.clone();
            if !change(&mut job, now_millis())? {
                return Ok(None);
            }
            if let Stored::As(job) = self.write(job, Some(&latest), &[], None).await? {
                return Ok(Some(*job));
            }
            match self.queue.head(&latest.id).await? {
                Some(job) => latest = job,
                None => return Ok(None),
            }
        }
        Err(too_busy())
    }
}

/// How many times a change is tried again after another's got in first.
pub(super) const MAX_CONFLICTS: usize = 256;

pub(super) fn too_busy() -> Error {
    outage("other writes kept getting to an event's job first")
}
