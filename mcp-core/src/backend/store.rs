//! What tasks need of a database and of a queue.

use std::time::SystemTime;

use bytes::Bytes;

use crate::handler::error::BoxError;
use crate::support::limits::Owner;
use crate::support::util::{BoxFuture, opaque_debug};

/// Keeps records that every instance can read and replace. It need not know what is in them: they are encrypted.
///
/// Test an implementation with [`check_task_store`](crate::testing::check_task_store). Taking over 10 seconds counts as
/// a failure.
pub trait TaskStore: Send + Sync + 'static {
    /// The record that was last written under `key`, by any instance. A key is at most 128 bytes of ASCII.
    ///
    /// A record that has expired may still be returned, as long as [`write`](Self::write) sees it too.
    fn read(&self, key: &str) -> impl Future<Output = Result<Option<Record>, BoxError>> + Send;

    /// Atomically stores `record` if it follows what is there, and returns whether it did.
    ///
    /// A record of [version](Record::version) 1 follows nothing. Any other follows the version that is one less.
    /// Return only once the record is safe from a crash.
    fn write(&self, key: &str, record: Record) -> impl Future<Output = Result<bool, BoxError>> + Send;
}

/// What a [`TaskStore`] keeps under one key.
#[derive(Clone)]
pub struct Record {
    version: u64,
    bytes: Bytes,
    expires_at: SystemTime,
    /// Whose share of the store in memory this takes.
    pub(crate) owner: Owner,
}

opaque_debug!(Record);

impl Record {
    /// A record from its stored parts.
    pub fn new(version: u64, bytes: impl Into<Bytes>, expires_at: SystemTime) -> Self {
        Self {
            version,
            bytes: bytes.into(),
            expires_at,
            owner: Owner::SOLE,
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

/// Carries the message "run this task" to a worker, at least once. Order does not matter, and repeats do no harm.
pub trait TaskQueue: Send + Sync + 'static {
    /// Adds a message.
    fn send(&self, task_id: &str) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Takes up to `max` messages, which is how many workers are idle. The future may be dropped.
    ///
    /// Wait until there is at least one. A queue that cannot wait may return none, and is asked again in half a second.
    ///
    /// Deliver a message again, to any worker, whenever it has gone unfinished for about 10 seconds. That is how the
    /// task of a dead worker is noticed.
    fn receive(&self, max: usize) -> impl Future<Output = Result<Vec<Delivery>, BoxError>> + Send;

    /// Removes a message for good.
    fn finish(&self, delivery: Delivery) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// A message that a [`TaskQueue`] has handed to a worker.
#[derive(Clone, Debug)]
pub struct Delivery {
    task_id: String,
    receipt: String,
}

impl Delivery {
    /// `receipt` is whatever the queue needs in order to finish the message.
    pub fn new(task_id: impl Into<String>, receipt: impl Into<String>) -> Self {
        Self {
            task_id: task_id.into(),
            receipt: receipt.into(),
        }
    }

    /// The task to run.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// What the queue knows the message by.
    pub fn receipt(&self) -> &str {
        &self.receipt
    }
}

pub(crate) trait DynStore: Send + Sync {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>>;
    fn write<'a>(&'a self, key: &'a str, record: Record) -> BoxFuture<'a, Result<bool, BoxError>>;
}

impl<T: TaskStore> DynStore for T {
    fn read<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Record>, BoxError>> {
        Box::pin(async move { TaskStore::read(self, key).await })
    }

    fn write<'a>(&'a self, key: &'a str, record: Record) -> BoxFuture<'a, Result<bool, BoxError>> {
        Box::pin(async move { TaskStore::write(self, key, record).await })
    }
}

pub(crate) trait DynQueue: Send + Sync {
    fn send<'a>(&'a self, task_id: &'a str) -> BoxFuture<'a, Result<(), BoxError>>;
    fn receive(&self, max: usize) -> BoxFuture<'_, Result<Vec<Delivery>, BoxError>>;
    fn finish(&self, delivery: Delivery) -> BoxFuture<'_, Result<(), BoxError>>;
}

impl<T: TaskQueue> DynQueue for T {
    fn send<'a>(&'a self, task_id: &'a str) -> BoxFuture<'a, Result<(), BoxError>> {
        Box::pin(async move { TaskQueue::send(self, task_id).await })
    }

    fn receive(&self, max: usize) -> BoxFuture<'_, Result<Vec<Delivery>, BoxError>> {
        Box::pin(async move { TaskQueue::receive(self, max).await })
    }

    fn finish(&self, delivery: Delivery) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(async move { TaskQueue::finish(self, delivery).await })
    }
}
