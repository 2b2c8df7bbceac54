//! Reads and changes tasks in their store.
//!
//! Format 1 is the byte 1, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of a [`Task`]'s JSON. It is sealed
//! with the state keys, and its associated data is `task v1 ` and the task's id.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::task::{Task, instant};
use super::watch::Watchers;
use crate::backend::store::{DynStore, Record};
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::{BoxError, CallError, Error};
use crate::handler::questions::KeyRing;
use crate::protocol::AdmissionError;
use crate::support::time::now_millis;
use crate::support::unwind::{Panic, describe};

const FORMAT: u8 = 1;

/// How long a store or a queue may take to answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// How many times a change is tried again after another's got in first.
const MAX_CONFLICTS: usize = 64;

pub(super) struct Records {
    store: Arc<dyn DynStore>,
    /// `None` for the store in this process's memory, which would have the keys beside it and so holds plain JSON.
    keys: Option<Arc<KeyRing>>,
    pub(super) watchers: Watchers,
}

/// A task as it was at one version.
#[derive(Clone)]
pub(super) struct Stored {
    pub(super) task: Task,
    pub(super) version: u64,
}

impl Records {
    pub(super) fn new(store: Arc<dyn DynStore>, keys: Option<Arc<KeyRing>>) -> Self {
        Self {
            store,
            keys,
            watchers: Watchers::default(),
        }
    }

    /// Awaits the application's store or queue. Any failure is logged, and makes the server unavailable.
    pub(super) async fn call<T>(
        &self,
        what: &str,
        answer: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, Error> {
        let cause = match timeout(TIMEOUT, Panic::catch_future(answer)).await {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Ok(Err(error))) => describe(&*error),
            Ok(Err(panic)) => panic.to_string(),
            Err(_elapsed) => format!("no answer within {TIMEOUT:?}"),
        };
        tracing::warn!(target: "mcp_tower::tasks", cause, "the tasks' {what} failed");
        Err(CallError::Refused(AdmissionError::Unavailable).into())
    }

    pub(super) async fn read_record(&self, key: &str) -> Result<Option<Record>, Error> {
        self.call("store", self.store.read(key)).await
    }

    pub(super) async fn write_record(&self, key: &str, record: Record) -> Result<bool, Error> {
        self.call("store", self.store.write(key, record)).await
    }

    fn seal(&self, id: &str, mut json: Vec<u8>) -> Result<Vec<u8>, Error> {
        let Some(keys) = &self.keys else {
            // The store counts only the length.
            json.shrink_to_fit();
            return Ok(json);
        };
        let mut bytes = keys.seal(&json, &binding(id))?;
        bytes.insert(0, FORMAT);
        Ok(bytes)
    }

    fn open<'a>(&self, id: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
        let Some(keys) = &self.keys else {
            return Ok(bytes.into());
        };
        let Some((&FORMAT, sealed)) = bytes.split_first() else {
            return Err("a task's record has a format that this version does not know".into());
        };
        let json = keys.open(sealed, &binding(id));
        Ok(json.ok_or("no state key opens a task's record")?.into())
    }

    /// `None` if there is no such task, or it has expired.
    pub(super) async fn read(&self, id: &str) -> Result<Option<Stored>, Error> {
        let Some(record) = self.read_record(id).await? else {
            return Ok(None);
        };
        let json = self.open(id, record.bytes())?;
        // As text, its UTF-8 is checked once and not in each string.
        let task = str::from_utf8(&json)
            .ok()
            .and_then(|json| serde_json::from_str::<Task>(json).ok());
        let task = task.ok_or("a task's record is malformed")?;
        Ok((now_millis() < task.expires).then(|| Stored {
            task,
            version: record.version(),
        }))
    }

    /// Returns whether `task` took the place of `version`, which is 0 for a new task.
    pub(super) async fn write(&self, id: &str, task: &Task, version: u64) -> Result<bool, Error> {
        let bytes = self.seal(id, serde_json::to_vec(task)?)?;
        let mut record = Record::new(version + 1, bytes, instant(task.expires));
        record.owner = Caller::owner(task.call.caller.as_ref().map(StoredCaller::restore).as_ref()).clone();
        let is_written = self.write_record(id, record).await?;
        if is_written {
            self.watchers.notify(id);
        }
        Ok(is_written)
    }

    /// Applies `change` to the task's latest version and stores the result. `known` spares the first read.
    ///
    /// `change` may run several times, and may find that its own earlier write arrived after all.
    pub(super) async fn update<T>(
        &self,
        id: &str,
        mut known: Option<Stored>,
        mut change: impl FnMut(&mut Task, u64) -> Result<T, Error>,
    ) -> Result<Option<(T, Stored)>, Error> {
        for _ in 0..MAX_CONFLICTS {
            let latest = match known.take() {
                Some(known) => Some(known),
                None => self.read(id).await?,
            };
            let Some(mut stored) = latest else {
                return Ok(None);
            };
            let value = change(&mut stored.task, now_millis())?;
            if !std::mem::take(&mut stored.task.is_changed) {
                return Ok(Some((value, stored)));
            }
            if self.write(id, &stored.task, stored.version).await? {
                stored.version += 1;
                return Ok(Some((value, stored)));
            }
        }
        Err(CallError::Refused(AdmissionError::Unavailable).into())
    }
}

fn binding(id: &str) -> String {
    format!("task v1 {id}")
}
