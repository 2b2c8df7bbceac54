//! A limit on how many requests each caller may make.

use std::collections::HashMap;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::transport::AdmissionError;
use mcp_core::{BoxError, Caller};
use tokio::time::Instant;

use crate::support::callback::run_callback;
use crate::support::util::{BoxFuture, lock, subscriber};

/// For how many addresses the unknown ones count together. One allowance would let one client lock the others out, and
/// none would be no limit.
pub(crate) const UNKNOWN_ADDRESSES: u64 = 100;

/// Allows each caller so many requests in a window that opens with the first of them. More get 429 and `Retry-After`.
///
/// Anonymous requests count against their [address](crate::McpService::peer_address), or for IPv6 its /64. Those whose
/// address is unknown share 100 allowances, or one on a service with no authenticator. A request that must sign in
/// first is not counted, so it always gets its challenge.
#[derive(Clone)]
#[must_use]
pub struct RateLimit {
    requests: u64,
    window: Duration,
    store: Arc<dyn DynRateStore>,
    pub(crate) is_per_process: bool,
    allow_when_store_fails: bool,
}

/// Counts requests, for example in a database that every instance shares.
pub trait RateStore: Send + Sync + 'static {
    /// Atomically counts one request against an allowance, first opening a window if none is open. Taking over 10
    /// seconds counts as a failure.
    fn count(&self, allowance: Allowance<'_>) -> impl Future<Output = Result<Usage, BoxError>> + Send;
}

/// What one caller may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance<'a> {
    key: &'a str,
    requests: u64,
    window: Duration,
}

impl<'a> Allowance<'a> {
    /// An allowance to test a store with.
    pub const fn new(key: &'a str, requests: u64, window: Duration) -> Self {
        Self { key, requests, window }
    }

    /// Names the caller or its address.
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// How many requests a window admits. The request is refused if the store counts more.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// How long a window lasts.
    pub fn window(&self) -> Duration {
        self.window
    }
}

/// The state of one key's window.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    requests: u64,
    remaining: Duration,
}

impl Usage {
    /// `requests` includes the one just counted; `remaining` is the time until the window closes.
    pub fn new(requests: u64, remaining: Duration) -> Self {
        Self { requests, remaining }
    }
}

/// [`RateStore`] with a boxed future, so that [`RateLimit`] needs no type parameter.
trait DynRateStore: Send + Sync {
    fn count<'a>(&'a self, allowance: Allowance<'a>) -> BoxFuture<'a, Result<Usage, BoxError>>;
}

impl<T: RateStore> DynRateStore for T {
    fn count<'a>(&'a self, allowance: Allowance<'a>) -> BoxFuture<'a, Result<Usage, BoxError>> {
        Box::pin(RateStore::count(self, allowance))
    }
}

impl RateLimit {
    /// A limit that this process counts by itself. It remembers the 50,000 to 100,000 most recent callers. A
    /// window is at least a millisecond long.
    pub fn new(requests: u64, window: Duration) -> Self {
        let window = window.max(Duration::from_millis(1));
        Self {
            requests,
            window,
            store: Arc::new(MemoryStore::default()),
            is_per_process: true,
            allow_when_store_fails: false,
        }
    }

    /// Counts in this store instead.
    pub fn store(mut self, store: impl RateStore) -> Self {
        self.store = Arc::new(store);
        self.is_per_process = false;
        self
    }

    /// Admits requests while the store is failing. The default is to refuse them with 503.
    pub fn allow_when_store_fails(mut self) -> Self {
        self.allow_when_store_fails = true;
        self
    }

    /// Counts one request. If it is refused, the error says why, and how long the client should wait.
    pub(crate) async fn admit(
        &self,
        caller: Option<&Caller>,
        peer: Option<IpAddr>,
    ) -> Result<(), (AdmissionError, Duration)> {
        let (key, allowances) = match (caller.map(Caller::key), peer) {
            (Some(Some(key)), _) => (key.to_string(), 1),
            (_, Some(address)) => (format!("address:{}", subscriber(address)), 1),
            (Some(None), None) => ("address:unknown".into(), UNKNOWN_ADDRESSES),
            // With neither an authenticator nor addresses, the service has only one caller.
            (None, None) => ("address:unknown".into(), 1),
        };
        let allowance = Allowance::new(&key, self.requests.saturating_mul(allowances), self.window);
        let counted = run_callback(async { self.store.count(allowance).await }).await;
        match counted.unwrap_or_else(|error| Err(error.into())) {
            Ok(usage) if usage.requests > allowance.requests => Err((AdmissionError::RateLimited, usage.remaining)),
            Ok(_) => Ok(()),
            Err(error) => {
                tracing::warn!(
                    cause = mcp_core::Error::from(error).to_string(),
                    "the rate limit's store failed"
                );
                if self.allow_when_store_fails {
                    Ok(())
                } else {
                    Err((AdmissionError::Unavailable, Duration::ZERO))
                }
            }
        }
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit")
            .field("requests", &self.requests)
            .field("window", &self.window)
            .finish_non_exhaustive()
    }
}

/// How many windows one generation of the [`MemoryStore`] holds.
const GENERATION_SIZE: usize = 50_000;

/// The default store, which counts in this process.
#[derive(Default)]
struct MemoryStore {
    hasher: RandomState,
    generations: Mutex<Generations>,
}

/// Windows by the hash of their key. When the newer generation fills up, the older is forgotten.
#[derive(Default)]
struct Generations {
    newer: HashMap<u64, Window>,
    older: HashMap<u64, Window>,
}

#[derive(Clone, Copy)]
struct Window {
    opened: Instant,
    requests: u64,
}

impl RateStore for MemoryStore {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        let key = self.hasher.hash_one(allowance.key);
        let now = Instant::now();
        let fresh = Window {
            opened: now,
            requests: 0,
        };

        let Generations { newer, older } = &mut *lock(&self.generations);
        if newer.len() >= GENERATION_SIZE {
            *older = std::mem::take(newer);
        }
        let window = newer.entry(key).or_insert_with(|| older.remove(&key).unwrap_or(fresh));
        if now.duration_since(window.opened) >= allowance.window {
            *window = fresh;
        }
        window.requests += 1;
        let remaining = allowance.window.saturating_sub(now.duration_since(window.opened));
        Ok(Usage::new(window.requests, remaining))
    }
}
