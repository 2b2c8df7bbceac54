//! What instances share through Redis or Valkey: the rate limit's counts, change notifications, and tasks.
//!
//! Instances of different versions run side by side during a deployment, so whatever is written to Redis has its
//! format's version in its name.

mod changes;
mod commands;
mod counts;
mod queue;
mod records;
mod store;
mod target;

use std::fmt;
use std::time::Duration;

use mcp_core::tasks::{Record, TaskStore};
use mcp_core::{BoxError, Notifier, Tasks};

use self::queue::Queue;
use self::store::Store;
use self::target::Target;
use crate::backends::rate_limit::{Allowance, RateStore, Usage};

/// A Redis (6 or later) or Valkey server that the instances of one application share. Clones share a connection.
///
/// It is a [`RateStore`], and gives a [`Notifier`] and [`Tasks`] that reach every instance. It connects when it is
/// first needed, and again after any failure.
///
/// ```
/// use std::time::Duration;
///
/// use mcp_tower::{BoxError, McpService, RateLimit, Redis, Server};
///
/// async fn service(url: &str) -> Result<McpService, BoxError> {
///     let redis = Redis::new(url, "orders")?;
///     let server = Server::builder("orders", "1.0").notifier(redis.notifier().await).build()?;
///     Ok(McpService::new(server).rate_limit(RateLimit::new(60, Duration::from_secs(60)).store(redis)))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Redis {
    store: Store,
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
        Ok(Self { store })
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
        Ok(Self { store })
    }

    /// A notifier that reaches the listeners of every instance. It keeps a connection of its own until its last
    /// clone is dropped.
    ///
    /// This waits for one attempt to subscribe, and does not fail: while Redis is out of reach, listeners are ended
    /// and new ones are refused with 503.
    pub async fn notifier(&self) -> Notifier {
        changes::notifier(self.store.clone()).await
    }

    /// Tasks that any instance can read, and that the workers of any instance run. This needs Redis 6.2 or later, and
    /// the server needs [`state_keys`](crate::Builder::state_keys).
    ///
    /// A task is as safe as Redis's data. To lose none, set `appendonly yes`, `appendfsync always` and
    /// `maxmemory-policy noeviction`.
    ///
    /// ```
    /// use mcp_tower::{BoxError, Redis, Server};
    ///
    /// fn server(url: &str, state_key: &str) -> Result<Server, BoxError> {
    ///     let tasks = Redis::new(url, "orders")?.tasks().workers(8);
    ///     Ok(Server::builder("orders", "1.0").state_keys([state_key]).tasks(tasks).build()?)
    /// }
    /// ```
    pub fn tasks(&self) -> Tasks {
        let tasks = Tasks::new(self.clone()).queue(Queue::new(self.store.clone()));
        // Lambda freezes an instance between events, so a worker there would only take tasks and stall them.
        if std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some() {
            tasks.workers(0)
        } else {
            tasks
        }
    }
}

impl TaskStore for Redis {
    async fn read(&self, key: &str) -> Result<Option<Record>, BoxError> {
        records::read(&self.store, key).await
    }

    async fn write(&self, key: &str, record: Record) -> Result<bool, BoxError> {
        records::write(&self.store, key, record).await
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
