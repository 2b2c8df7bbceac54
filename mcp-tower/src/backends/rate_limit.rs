//! A limit on how many requests each caller may make.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mcp_core::backend::Memory;
use mcp_core::transport::AdmissionError;
use mcp_core::{Allowance, BoxError, Caller, RateStore, Server, Usage};
use quick_cache::sync::Cache;
use tokio::time::Instant;

use crate::support::callback::run_callback;
use crate::support::util::{BoxFuture, subscriber};

/// For how many addresses the unknown ones count together. One allowance would let one client lock the others out, and
/// none would be no limit.
pub(crate) const UNKNOWN_ADDRESSES: u64 = 100;

/// How many refusals of a shared store are remembered.
const MAX_REFUSALS: usize = 10_000;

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
    /// When each key that a shared store has refused was, and for how long. A flood then costs the store nothing.
    refusals: Arc<OnceLock<Cache<String, (Instant, Duration)>>>,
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
    /// A limit that is counted in the server's [backend](crate::Builder::backend), or else by this process alone. A
    /// window is at least a millisecond long.
    pub fn new(requests: u64, window: Duration) -> Self {
        let window = window.max(Duration::from_millis(1));
        Self {
            requests,
            window,
            store: Arc::new(Memory::new()),
            is_per_process: true,
            allow_when_store_fails: false,
            refusals: Arc::default(),
        }
    }

    /// Counts in this store instead.
    pub fn store(mut self, store: impl RateStore) -> Self {
        self.store = Arc::new(store);
        self.is_per_process = false;
        self.refusals = Arc::default();
        self
    }

    /// Counts in the server's backend, unless it has none or this has a store of its own.
    pub(crate) fn on_backend_of(self, server: &Server) -> Self {
        match server.rate_store().filter(|_| self.is_per_process) {
            Some(store) => self.store(store),
            None => self,
        }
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
        let refusal = self.refusals.get().and_then(|refusals| refusals.get(&key));
        if let Some(remaining) = refusal.and_then(|(at, time)| time.checked_sub(at.elapsed())) {
            return Err((AdmissionError::RateLimited, remaining));
        }
        let asked = Instant::now();
        let allowance = Allowance::new(&key, self.requests.saturating_mul(allowances), self.window);
        let counted = run_callback(async { self.store.count(allowance).await }).await;
        match counted.unwrap_or_else(|error| Err(error.into())) {
            Ok(usage) if usage.requests() > allowance.requests() => {
                if !self.is_per_process {
                    let refusals = self.refusals.get_or_init(|| Cache::new(MAX_REFUSALS));
                    refusals.insert(key, (asked, usage.remaining()));
                }
                Err((AdmissionError::RateLimited, usage.remaining()))
            }
            Ok(_) => Ok(()),
            Err(error) => {
                #[cfg(feature = "metrics")]
                metrics::counter!("mcp_backend_errors", "operation" => "count").increment(1);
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
