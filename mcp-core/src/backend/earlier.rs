//! Stores that hold each task as one record, whose tasks are moved into a backend.

use std::convert::Infallible;
use std::time::SystemTime;

use bytes::Bytes;

use crate::handler::error::BoxError;
use crate::support::util::{BoxFuture, opaque_debug};

/// A store of tasks in record format 1. Give it to [`Tasks::import_from`](crate::Tasks::import_from).
pub trait TaskStore: Send + Sync + 'static {
    /// The record that was last written under `key`.
    fn read(&self, key: &str) -> impl Future<Output = Result<Option<Record>, BoxError>> + Send;

    /// Atomically stores `record` if its [version](Record::version) is one more than the stored one's, and returns
    /// whether it did.
    fn write(&self, key: &str, record: Record) -> impl Future<Output = Result<bool, BoxError>> + Send;

    /// The keys of the records that have not expired.
    fn keys(&self) -> impl Future<Output = Result<Vec<String>, BoxError>> + Send;
}

/// The type of the store that a backend does not have.
impl TaskStore for Infallible {
    async fn read(&self, _: &str) -> Result<Option<Record>, BoxError> {
        match *self {}
    }

    async fn write(&self, _: &str, _: Record) -> Result<bool, BoxError> {
        match *self {}
    }

    async fn keys(&self) -> Result<Vec<String>, BoxError> {
        match *self {}
    }
}

/// What a [`TaskStore`] keeps under one key.
#[derive(Clone)]
pub struct Record {
    version: u64,
    bytes: Bytes,
    expires_at: SystemTime,
}

opaque_debug!(Record);

impl Record {
    /// A record from its stored parts.
    pub fn new(version: u64, bytes: impl Into<Bytes>, expires_at: SystemTime) -> Self {
        Self {
            version,
            bytes: bytes.into(),
            expires_at,
        }
    }

    /// Counts the writes under the key, from 1.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// The contents, which are not text.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// When the store may delete the record. It need be kept only to the second.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }
}

pub(crate) trait DynTaskStore: Send + Sync {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>>;
    fn write<'a>(&'a self, key: &'a str, record: Record) -> BoxFuture<'a, Result<bool, BoxError>>;
    fn keys(&self) -> BoxFuture<'_, Result<Vec<String>, BoxError>>;
}

impl<T: TaskStore> DynTaskStore for T {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>> {
        Box::pin(TaskStore::read(self, key))
    }

    fn write<'a>(&'a self, key: &'a str, record: Record) -> BoxFuture<'a, Result<bool, BoxError>> {
        Box::pin(TaskStore::write(self, key, record))
    }

    fn keys(&self) -> BoxFuture<'_, Result<Vec<String>, BoxError>> {
        Box::pin(TaskStore::keys(self))
    }
}
