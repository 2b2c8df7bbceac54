//! What instances share through Redis or Valkey.
//!
//! Instances of different versions run side by side during a deployment, so whatever is written to Redis has its
//! format's version in its name.

mod commands;
mod counts;
mod earlier;
mod jobs;
mod memory;
mod signals;
mod store;
mod target;

use std::convert::Infallible;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use mcp_core::backend::{Backend, Due, Job, Listing, Signals, Write, Written};
use mcp_core::tasks::{Status, TaskStore};
use mcp_core::{Allowance, BoxError, Notifier, RateStore, Tasks, Usage};

use self::earlier::EarlierTasks;
use self::memory::MemorySettings;
use self::store::Store;
use self::target::Target;

/// A Redis (6.2 or later) or Valkey server, as a server's [backend](crate::Builder::backend). Clones share a connection.
///
/// It connects when it is first needed, and again after any failure. A task is as safe as Redis's data, so set
/// `appendonly yes` and `appendfsync always`. While Redis has a policy that evicts keys, new tasks are refused.
///
/// ```
/// use mcp_tower::{BoxError, Redis, Server};
///
/// fn server(url: &str, state_key: &str) -> Result<Server, BoxError> {
///     Ok(Server::builder("orders", "1.0").state_keys([state_key]).backend(Redis::new(url, "orders")?).build()?)
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Redis {
    store: Store,
    memory: Arc<MemorySettings>,
}

impl Redis {
    /// The server at `redis://[[user]:password@]host[:port][/database]`, or with `rediss://` for TLS.
    ///
    /// Every key and channel starts with `prefix`. Give each application its own, and all of its instances the same.
    ///
    /// # Errors
    ///
    /// If the URL is not of that form. The error does not repeat it.
    pub fn new(url: &str, prefix: impl Into<String>) -> Result<Self, RedisError> {
        let target = Target::parse(url).map_err(RedisError)?;
        let store = Store::new(target, prefix.into());
        Ok(Self {
            store,
            memory: Arc::default(),
        })
    }

    pub(crate) fn with_prefix(&self, prefix: String) -> Self {
        Self {
            store: Store::new(self.store.target.clone(), prefix),
            memory: self.memory.clone(),
        }
    }

    /// How long to wait for an answer, connecting included. The default is 2 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.store.target.timeout = timeout;
        self
    }

    /// Trusts the authorities in this PEM text, in place of Mozilla's list of public ones.
    ///
    /// # Errors
    ///
    /// If it holds no certificate or a malformed one, or if the URL does not ask for TLS.
    pub fn root_certificates(self, pem: impl AsRef<[u8]>) -> Result<Self, RedisError> {
        let target = self.store.target.trusting(pem.as_ref()).map_err(RedisError)?;
        // A new store, since a connection that is open already was not checked against these authorities.
        let store = Store::new(target, self.store.prefix);
        Ok(Self { store, ..self })
    }

    /// Puts only the changes here: see [`Notifier::with_backend`]. It keeps a connection of its own until its last
    /// clone is dropped.
    pub async fn notifier(&self) -> Notifier {
        Notifier::with_backend(self.clone()).await
    }

    /// Puts only the tasks here: see [`Tasks::new`].
    pub fn tasks(&self) -> Tasks {
        Tasks::new(self.clone())
    }
}

impl Backend for Redis {
    async fn write(&self, write: Write<'_>) -> Result<Written, BoxError> {
        jobs::write(&self.store, write).await
    }

    async fn head(&self, queue: &str, id: &str) -> Result<Option<Bytes>, BoxError> {
        jobs::head(&self.store, queue, id).await
    }

    async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, BoxError> {
        jobs::parts(&self.store, job, numbers).await
    }

    async fn due(&self, due: Due<'_>) -> Result<Vec<Bytes>, BoxError> {
        jobs::due(&self.store, due).await
    }

    async fn list(&self, listing: Listing<'_>) -> Result<Vec<Bytes>, BoxError> {
        jobs::list(&self.store, listing).await
    }

    async fn total(&self, queue: &str, status: Status, now: u64) -> Result<u64, BoxError> {
        jobs::total(&self.store, queue, status, now).await
    }

    /// This is where a Redis that would lose a new job is refused. One that has been accepted does best to finish.
    async fn stored_bytes(&self, job: &Job, now: u64) -> Result<[u64; 3], BoxError> {
        let checked = self.memory.check(&self.store).await;
        if job.version == 0 {
            checked?;
        }
        jobs::stored_bytes(&self.store, job, now).await
    }

    async fn publish(&self, message: &str) -> Result<(), BoxError> {
        signals::publish(&self.store, message).await
    }

    async fn subscribe(&self, signals: Signals) -> Result<Infallible, BoxError> {
        signals::subscribe(&self.store, signals).await
    }

    fn capacity(&self) -> u64 {
        self.memory.capacity()
    }

    fn earlier_tasks(&self) -> Option<impl TaskStore + use<>> {
        Some(EarlierTasks(self.store.clone()))
    }
}

impl RateStore for Redis {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        counts::count(&self.store, allowance).await
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redis")
            .field("address", &self.store.target.to_string())
            .field("prefix", &self.store.prefix)
            .finish_non_exhaustive()
    }
}

/// A setting of [`Redis`] that cannot be used. Its message says which, and why.
#[derive(Debug)]
pub struct RedisError(BoxError);

impl fmt::Display for RedisError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for RedisError {}
