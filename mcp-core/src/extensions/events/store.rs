//! Reads and writes the jobs of a server's events, which are the segments of its logs and its subscriptions.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::backend::records::call;
use crate::backend::{Due, Job, Listing, SharedBackend, Write, Written, storage};
use crate::handler::error::Error;
use crate::handler::questions::KeyRing;
use crate::support::time::now_millis;
use crate::support::unwind::describe;

pub(super) const LOG_TARGET: &str = "mcp_tower::events";

/// What a failure of the backend is counted under.
pub(super) const OPERATION: &str = "event";

/// Events get one part in this many of the backend's capacity, on top of the tasks.
const CAPACITY_DIVISOR: u64 = 4;

pub(super) struct Store {
    pub(super) backend: SharedBackend,
    pub(super) queue: String,
    pub(super) keys: Arc<KeyRing>,
}

/// What became of a write.
pub(super) enum Stored {
    As(Box<Job>),
    Conflict,
    OverQuota,
}

impl Store {
    /// `None` if there is no such job, or it has expired.
    pub(super) async fn head(&self, id: &str) -> Result<Option<Job>, Error> {
        let Some(bytes) = call(OPERATION, self.backend.head(&self.queue, id)).await? else {
            return Ok(None);
        };
        let job = Job::from_bytes(&bytes).filter(|job| job.queue == self.queue && job.id == id);
        let job =
            job.ok_or("the head of an event's job is malformed, or has a format that this version does not know")?;
        Ok((now_millis() < job.expires).then_some(job))
    }

    /// Fewer, if some have been dropped since the head was read.
    pub(super) async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, Error> {
        call(OPERATION, self.backend.parts(job, numbers)).await
    }

    pub(super) async fn due(&self, after: &str, lanes: usize, per_lane: usize) -> Result<Vec<Job>, Error> {
        let due = Due {
            queue: &self.queue,
            after,
            lanes,
            per_lane,
            now: now_millis(),
        };
        Ok(decode(&call(OPERATION, self.backend.due(due)).await?))
    }

    pub(super) async fn list(&self, listing: Listing<'_>) -> Result<Vec<Job>, Error> {
        Ok(decode(&call(OPERATION, self.backend.list(listing)).await?))
    }

    /// Whether the job's owner may store it as it now is.
    pub(super) async fn has_room(&self, job: &Job, previous: Option<&Job>) -> Result<bool, Error> {
        if !storage::needs_check(job, previous) {
            return Ok(true);
        }
        let [all, tenant, caller] = call(OPERATION, self.backend.stored_bytes(job, now_millis())).await?;
        // A log is nobody's within its tenant.
        let caller = if job.caller.is_empty() { tenant } else { caller };
        let growth = job.charge().saturating_sub(previous.map_or(0, Job::charge));
        let capacity = self.backend.capacity() / CAPACITY_DIVISOR;
        Ok(storage::has_room(job, growth, [all, tenant, caller], capacity))
    }

    pub(super) async fn write(
        &self,
        mut job: Job,
        previous: Option<&Job>,
        parts: &[Bytes],
        quota: Option<u64>,
    ) -> Result<Stored, Error> {
        job.version += 1;
        let write = Write {
            job: &job,
            previous,
            parts,
            quota,
            now: now_millis(),
        };
        match call(OPERATION, self.backend.write(write)).await? {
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
            match self.head(&latest.id).await? {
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
    crate::backend::records::unavailable("other writes kept getting to an event's job first")
}

/// Heads of a later format are left to the instances that know it.
fn decode(heads: &[Bytes]) -> Vec<Job> {
    heads.iter().filter_map(|head| Job::from_bytes(head)).collect()
}
