//! Small sealed values that any instance can read and change. Each is kept as a job that is never due.
//!
//! Format 1 is one part: the byte 1, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of the value's JSON, under
//! the state keys. The associated data binds it to its job's queue, id and version.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::timeout;

use super::erased::SharedBackend;
use super::interface::{Write, Written};
use super::job::{Job, Status};
use super::memory::Memory;
use super::owner::{caller_digest, queue_of, short_digest, tenant_digest};
use super::storage;
use crate::handler::caller::Caller;
use crate::handler::error::{BoxError, CallError, Error};
use crate::handler::questions::{KeyRing, random};
use crate::protocol::AdmissionError;
use crate::support::time::now_millis;
use crate::support::unwind::{Panic, describe};
use crate::support::util::opaque_debug;

const FORMAT: u8 = 1;

/// How long a backend may take to answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How many times a read or a change is tried again after another's change got in first.
const MAX_CONFLICTS: usize = 64;

/// How many of its latest writes a head remembers.
const REMEMBERED_WRITES: usize = 4;

/// Records get one part in this many of the backend's capacity, on top of the tasks.
const CAPACITY_DIVISOR: u64 = 4;

/// No record outlives this many milliseconds, which is a year.
const MAX_LIFETIME: u64 = 365 * 24 * 3600 * 1000;

/// Where a transport keeps small values for all of a server's instances: see [`Server::records`](crate::Server::records).
///
/// What it stores is sealed with the state keys, and takes its owner's share of the backend.
#[derive(Clone)]
pub struct RecordStore {
    backend: SharedBackend,
    is_per_process: bool,
    queue: Arc<str>,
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

pub(crate) fn unavailable(cause: impl Into<BoxError>) -> Error {
    Error::from(cause).meaning(CallError::Refused(AdmissionError::Unavailable).into())
}

/// Awaits the backend. Any failure makes the server unavailable, and the request's log line has its cause.
pub(crate) async fn call<T>(
    operation: &'static str,
    answer: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, Error> {
    let cause = match timeout(TIMEOUT, Panic::catch_future(answer)).await {
        Ok(Ok(Ok(value))) => return Ok(value),
        Ok(Ok(Err(error))) => describe(&*error),
        Ok(Err(panic)) => panic.to_string(),
        Err(_elapsed) => format!("no answer within {TIMEOUT:?}"),
    };
    #[cfg(feature = "metrics")]
    Panic::catch_and_log("the metrics recorder", || {
        metrics::counter!("mcp_backend_errors", "operation" => operation).increment(1);
    });
    Err(unavailable(format!("the backend failed at a {operation}: {cause}")))
}

impl RecordStore {
    pub(crate) fn new(backend: SharedBackend, server: &str, keys: Arc<KeyRing>) -> Self {
        Self {
            backend,
            is_per_process: false,
            queue: queue_of("records", server).into(),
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
        format!("carried v1 {} {purpose}", self.queue)
    }

    /// How many bytes of JSON a value may have.
    pub(crate) fn max_size(&self) -> usize {
        const SEALING: usize = 64;
        self.backend.max_part_size().saturating_sub(SEALING)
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
        let write_id = u32::from_le_bytes(random()?);
        for _ in 0..MAX_CONFLICTS {
            let (previous, value) = match self.find(key).await? {
                Some((job, Some(value))) if job.writes.contains(&write_id) => {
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
            job.writes.insert(0, write_id);
            job.writes.truncate(REMEMBERED_WRITES);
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
        Err(unavailable("a record is changed too often"))
    }

    fn new_job(&self, key: &RecordKey) -> Job {
        let now = now_millis();
        let expires = key.expires.min(now + MAX_LIFETIME);
        let mut job = Job::new(&self.queue, key.id.clone(), key.kind, now, expires);
        let caller = key.caller.as_ref();
        (job.tenant, job.caller) = (tenant_digest(caller.and_then(Caller::tenant)), caller_digest(caller));
        job.is_sole = Caller::owner(caller).is_sole();
        job.enter(Status::Completed, None, now);
        job
    }

    async fn find<T: DeserializeOwned>(&self, key: &RecordKey) -> Result<Option<(Job, Option<T>)>, Error> {
        for _ in 0..MAX_CONFLICTS {
            let Some(head) = call("record", self.backend.head(&self.queue, &key.id)).await? else {
                return Ok(None);
            };
            let job = Job::from_bytes(&head).filter(|job| job.queue == *self.queue && job.id == key.id);
            let job = job.ok_or("a record's head is malformed, or has a format that this version does not know")?;
            // The part is gone if the record has changed meanwhile.
            if let Some(part) = call("record", self.backend.parts(&job, job.parts.clone())).await?.pop() {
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
        Err(unavailable("a record has no value"))
    }

    /// Makes `part` the job's only one. Returns `false` if `previous` is not what is stored.
    async fn write(&self, mut job: Job, previous: Option<&Job>, part: Vec<u8>) -> Result<bool, Error> {
        job.drop_parts();
        (job.parts.end, job.size) = (job.parts.end + 1, part.len() as u64);
        let write = Write {
            job: &job,
            previous,
            parts: &[part.into()],
            quota: None,
            now: now_millis(),
        };
        if let Ok(growth @ 1..) = u64::try_from(write.growth()) {
            let held = call("record", self.backend.stored_bytes(&job, write.now)).await?;
            if !storage::has_room(&job, growth, held, self.backend.capacity() / CAPACITY_DIVISOR) {
                return Err(CallError::NoStorage.into());
            }
        }
        match call("record", self.backend.write(write)).await? {
            Written::Stored => Ok(true),
            Written::Conflict => Ok(false),
            Written::OverQuota => Err("the backend applied a quota to a record".into()),
            Written::Rejected(cause) => Err(format!("the backend rejected a record: {}", describe(&*cause)).into()),
        }
    }
}
