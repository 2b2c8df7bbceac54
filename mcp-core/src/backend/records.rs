//! Small sealed values that any instance can read and change. Each is kept as a job that is never due.
//!
//! Format 1 is one part: the byte 1, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of the value's JSON, under
//! the state keys. The associated data binds it to its job's queue, id and version.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::erased::SharedBackend;
use super::interface::Written;
use super::job::{Job, Status};
use super::memory::Memory;
use super::owner::short_digest;
use super::queue::{JobKind, JobQueue, WriteId, count_error, outage};
use crate::handler::caller::Caller;
use crate::handler::error::{CallError, Error};
use crate::handler::questions::KeyRing;
use crate::support::time::now_millis;
use crate::support::unwind::describe;
use crate::support::util::opaque_debug;

const FORMAT: u8 = 1;

/// How many times a read or a change is tried again after another's change got in first.
const MAX_CONFLICTS: usize = 64;

/// Records get one part in this many of the backend's capacity, on top of the tasks.
const CAPACITY_DIVISOR: u64 = 4;

/// No record outlives this many milliseconds, which is a year.
const MAX_LIFETIME: u64 = 365 * 24 * 3600 * 1000;

/// Where a transport keeps small values for all of a server's instances: see [`Server::records`](crate::Server::records).
///
/// What it stores is sealed with the state keys, and takes its owner's share of the backend.
#[derive(Clone)]
pub struct RecordStore {
    queue: Arc<JobQueue<RecordJobs>>,
    is_per_process: bool,
    keys: Arc<KeyRing>,
}

/// Names a record, and says what it is given if it has to be made.
#[derive(Debug)]
pub struct RecordKey {
    kind: &'static str,
    id: String,
    /// Whose share of the backend it takes.
    caller: Option<Caller>,
    expires: u64,
    is_expendable: bool,
}

/// A record's value, and how many times it has been written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Versioned<T> {
    /// From 1.
    pub version: u64,
    /// The value.
    pub value: T,
}

opaque_debug!(RecordStore);

impl RecordKey {
    /// `kind` is a word in ASCII. The record expires at a [time](RecordStore::now) within a year, after which its name
    /// must not be used again.
    pub fn new(kind: &'static str, name: &str, caller: Option<&Caller>, expires: u64) -> Self {
        Self {
            kind,
            id: short_digest(json!([kind, name])),
            caller: caller.cloned(),
            expires,
            is_expendable: false,
        }
    }

    /// Takes the record for absent if no state key opens it, where that is otherwise an error. This is for one that may
    /// outlive its key, and whose loss lets nobody in.
    #[must_use]
    pub fn expendable(mut self) -> Self {
        self.is_expendable = true;
        self
    }
}

fn binding(job: &Job) -> String {
    format!("record v1 {} {} {}", job.queue, job.id, job.version)
}

#[derive(Default)]
struct RecordJobs;

impl JobKind for RecordJobs {
    const PREFIX: &str = "records";
    const MALFORMED_HEAD: &str = "a record's head is malformed, or has a format that this version does not know";

    fn report(&self, _: &'static str, _: Option<&str>, cause: String) -> String {
        count_error("record");
        format!("the backend failed at a record: {cause}")
    }
}

impl RecordStore {
    pub(crate) fn new(backend: SharedBackend, server: &str, keys: Arc<KeyRing>) -> Self {
        Self {
            queue: Arc::new(JobQueue::new(backend, server)),
            is_per_process: false,
            keys,
        }
    }

    pub(crate) fn in_memory(server: &str, keys: Arc<KeyRing>) -> Self {
        Self {
            is_per_process: true,
            ..Self::new(SharedBackend::new(Memory::new()), server, keys)
        }
    }

    /// The time by which records expire, in milliseconds since the Unix epoch.
    pub fn now() -> u64 {
        now_millis()
    }

    /// Whether the server has no backend, so that only this process has the records.
    pub fn is_per_process(&self) -> bool {
        self.is_per_process
    }

    /// Seals a value for a client to carry, as text in base64url. Only this server opens it, and only for this `purpose`.
    pub fn seal(&self, purpose: &str, value: &impl Serialize) -> Result<String, Error> {
        self.keys.seal_value(value, &self.carried_binding(purpose))
    }

    /// Opens what [`seal`](Self::seal) gave. `None` if it is anything else.
    pub fn open<T: DeserializeOwned>(&self, purpose: &str, sealed: &str) -> Option<T> {
        self.keys.open_value(sealed, &self.carried_binding(purpose))
    }

    fn carried_binding(&self, purpose: &str) -> String {
        format!("carried v1 {} {purpose}", self.queue.name)
    }

    /// How many bytes of JSON a value may have.
    pub(crate) fn max_size(&self) -> usize {
        const SEALING: usize = 64;
        self.queue.backend.max_part_size().saturating_sub(SEALING)
    }

    /// `None` if there is no such record. One that has expired may linger for a while.
    pub async fn read<T: DeserializeOwned>(&self, key: &RecordKey) -> Result<Option<Versioned<T>>, Error> {
        let found = self.find(key).await?;
        Ok(found.and_then(|(Job { version, .. }, value)| Some(Versioned { version, value: value? })))
    }

    /// Stores what `change` makes of the value, atomically, and returns that. `None` if `change` gives none.
    pub async fn update<T: Serialize + DeserializeOwned>(
        &self,
        key: &RecordKey,
        mut change: impl FnMut(Option<T>) -> Option<T>,
    ) -> Result<Option<Versioned<T>>, Error> {
        // A backend may make a write twice, and report the second as a conflict.
        let write_id = WriteId::new()?;
        for _ in 0..MAX_CONFLICTS {
            let (previous, value) = match self.find(key).await? {
                Some((job, Some(value))) if write_id.has_landed(&job) => {
                    let version = job.version;
                    return Ok(Some(Versioned { version, value }));
                }
                found => found.unzip(),
            };
            let Some(value) = change(value.flatten()) else {
                return Ok(None);
            };
            let mut job = previous.clone().unwrap_or_else(|| self.new_job(key));
            job.version += 1;
            write_id.mark(&mut job);
            let part = [
                &[FORMAT],
                &*self.keys.seal(&serde_json::to_vec(&value)?, &binding(&job))?,
            ]
            .concat();
            let version = job.version;
            if self.write(job, previous.as_ref(), part).await? {
                return Ok(Some(Versioned { version, value }));
            }
        }
        Err(outage("a record is changed too often"))
    }

    fn new_job(&self, key: &RecordKey) -> Job {
        let now = now_millis();
        let expires = key.expires.min(now + MAX_LIFETIME);
        let caller = key.caller.as_ref();
        let mut job = self.queue.new_job(key.id.clone(), key.kind, caller, now, expires);
        job.is_sole = Caller::owner(caller).is_sole();
        job.enter(Status::Completed, None, now);
        job
    }

    async fn find<T: DeserializeOwned>(&self, key: &RecordKey) -> Result<Option<(Job, Option<T>)>, Error> {
        for _ in 0..MAX_CONFLICTS {
            let Some(job) = self.queue.stored_head(&key.id).await? else {
                return Ok(None);
            };
            // The part is gone if the record has changed meanwhile.
            if let Some(part) = self.queue.parts(&job, job.parts.clone()).await?.pop() {
                let json = part
                    .strip_prefix(&[FORMAT])
                    .and_then(|part| self.keys.open(part, &binding(&job)));
                let value = json.and_then(|json| serde_json::from_slice(&json).ok());
                if value.is_none() && !key.is_expendable {
                    return Err("no state key opens a record".into());
                }
                return Ok(Some((job, value)));
            }
        }
        Err(outage("a record has no value"))
    }

    /// Makes `part` the job's only one. Returns `false` if `previous` is not what is stored.
    async fn write(&self, mut job: Job, previous: Option<&Job>, part: Vec<u8>) -> Result<bool, Error> {
        job.drop_parts();
        (job.parts.end, job.size) = (job.parts.end + 1, part.len() as u64);
        let has_grown = job.charge() > previous.map_or(0, Job::charge);
        let capacity = self.queue.backend.capacity() / CAPACITY_DIVISOR;
        if has_grown && !self.queue.has_room(&job, previous, capacity).await? {
            return Err(CallError::NoStorage.into());
        }
        match self.queue.write(&job, previous, &[part.into()], None).await? {
            Written::Stored => Ok(true),
            Written::Conflict => Ok(false),
            Written::OverQuota => Err("the backend applied a quota to a record".into()),
            Written::Rejected(cause) => Err(format!("the backend rejected a record: {}", describe(&*cause)).into()),
        }
    }
}
