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

/// How many allowances that a shared store found spent are remembered.
const MAX_SPENT: usize = 10_000;

/// Allows each caller so many requests in a window that opens with the first of them. More get 429 and `Retry-After`.
///
/// Anonymous requests count against their [address](crate::McpService::peer_address), or for IPv6 its /64. Those whose
/// address is unknown share 100 allowances, or one on a service with no authenticator. A request that must sign in
/// first is not counted, so it always gets its challenge.
#[derive(Clone)]
#[must_use]
pub struct RateLimit {
    requests: Arc<dyn Fn(&Caller) -> u64 + Send + Sync>,
    window: Duration,
    pub(crate) is_per_tenant: bool,
    store: Arc<dyn DynRateStore>,
    pub(crate) is_per_process: bool,
    allow_when_store_fails: bool,
    /// The allowances that a shared store found spent, by key. A flood then costs the store nothing.
    spent_allowances: Arc<OnceLock<Cache<String, SpentAllowance>>>,
}

#[derive(Clone, Copy)]
struct SpentAllowance {
    /// It says nothing about a caller whose allowance has grown since.
    allowance: u64,
    at: Instant,
    wait: Duration,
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
        Self::by_caller(move |_| requests, window)
    }

    /// A limit that depends on the caller, such as on a plan in its [extras](Caller::extra). A change applies at once.
    ///
    /// ```
    /// # use std::time::Duration;
    /// #[derive(Clone)]
    /// struct Plan {
    ///     requests_a_minute: u64,
    /// }
    ///
    /// let of_plan = |caller: &mcp_tower::Caller| caller.extra::<Plan>().map_or(60, |plan| plan.requests_a_minute);
    /// let limit = mcp_tower::RateLimit::by_caller(of_plan, Duration::from_secs(60)).per_tenant();
    /// ```
    pub fn by_caller(requests: impl Fn(&Caller) -> u64 + Send + Sync + 'static, window: Duration) -> Self {
        Self {
            requests: Arc::new(requests),
            window: window.max(Duration::from_millis(1)),
            is_per_tenant: false,
            store: Arc::new(Memory::new()),
            is_per_process: true,
            allow_when_store_fails: false,
            spent_allowances: Arc::default(),
        }
    }

    /// Counts all of a tenant's callers together. One without a tenant counts alone.
    pub fn per_tenant(mut self) -> Self {
        self.is_per_tenant = true;
        self
    }

    /// Counts in this store instead.
    pub fn store(mut self, store: impl RateStore) -> Self {
        self.store = Arc::new(store);
        self.is_per_process = false;
        self.spent_allowances = Arc::default();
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
        let key = match caller.and_then(Caller::tenant) {
            _ if !self.is_per_tenant => key,
            Some(tenant) => format!("whole-tenant:{tenant}"),
            None => format!("no-tenant:{key}"),
        };
        let requests = match caller {
            Some(caller) => (self.requests)(caller),
            None => (self.requests)(&Caller::anonymous()),
        };
        let allowance = Allowance::new(&key, requests.saturating_mul(allowances), self.window);
        let spent = self.spent_allowances.get().and_then(|cache| cache.get(&key));
        if let Some(spent) = spent.filter(|spent| spent.allowance >= allowance.requests())
            && let Some(remaining) = spent.wait.checked_sub(spent.at.elapsed())
        {
            return Err((AdmissionError::RateLimited, remaining));
        }
        let asked = Instant::now();
        let counted = run_callback(async { self.store.count(allowance).await }).await;
        match counted.unwrap_or_else(|error| Err(error.into())) {
            Ok(usage) if usage.requests() > allowance.requests() => {
                if !self.is_per_process {
                    let cache = self.spent_allowances.get_or_init(|| Cache::new(MAX_SPENT));
                    let spent = SpentAllowance {
                        allowance: allowance.requests(),
                        at: asked,
                        wait: usage.remaining(),
                    };
                    cache.insert(key, spent);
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
            .field("window", &self.window)
            .field("is_per_tenant", &self.is_per_tenant)
            .finish_non_exhaustive()
    }
}
