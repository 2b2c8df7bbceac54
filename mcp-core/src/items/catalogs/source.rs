//! Asks the application which catalog a caller has, and loads it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::Catalog;
use super::cache::{Cache, Key, Load, Loaded};
use super::load::{CapacityError, Purpose};
use crate::handler::context::{CallInfo, Subject};
use crate::handler::error::{CallError, Error};
use crate::handler::origin::Origin;
use crate::items::compile::Recipe;
use crate::items::inventory::Inventory;
use crate::protocol::AdmissionError;
use crate::support::limits::{Charge, Threads};
use crate::support::unwind::Panic;
use crate::support::util::BoxFuture;

/// How long a source, its loader and the compiling of its items may take together.
const SOURCE_TIMEOUT: Duration = Duration::from_secs(10);

/// The timeout of a call while it waits for the source. It is longer, so that a hang is answered as an outage.
pub(crate) const SOURCE_DEADLINE: Duration = Duration::from_secs(11);

/// How often a load that has no room looks again. Nothing announces that a request has let go of a catalog.
const ROOM_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) type Pick = Box<dyn Fn(Arc<CallInfo>) -> BoxFuture<'static, Result<Option<Catalog>, Error>> + Send + Sync>;

/// All of a server's items.
pub(crate) struct Catalogs {
    pub(crate) fixed: Arc<Inventory>,
    pub(crate) source: Option<Source>,
}

pub(crate) struct Source {
    pick: Pick,
    recipe: Arc<Recipe>,
    cache: Arc<Cache>,
    threads: Arc<Threads>,
}

/// Why an attempt at a load settles nothing for the other requests that wait on it.
enum LoadError {
    Denied(Error),
    /// What was loaded had to be dropped. The next attempt waits for room before it loads.
    NoRoom,
}

impl Catalogs {
    /// The fixed items, with those of the caller's catalog.
    pub(crate) async fn choose(&self, origin: &Arc<Origin>) -> Result<Arc<Inventory>, Error> {
        let Some(source) = &self.source else {
            return Ok(self.fixed.clone());
        };
        source.choose(&self.fixed, origin).await.map_err(|error| {
            if is_denied(&error) {
                return error;
            }
            let tenant = origin.caller().and_then(|caller| caller.tenant());
            let (task_id, cause) = (origin.task_id.get(), error.to_string());
            tracing::error!(target: "mcp_tower::catalogs", tenant, task_id, cause, "a catalog is unavailable");
            CallError::Refused(AdmissionError::Unavailable).into()
        })
    }
}

fn is_denied(error: &Error) -> bool {
    matches!(error.inner(), CallError::Denied(_))
}

/// Awaits the application's code, which may hang or panic.
async fn in_time<T>(deadline: Instant, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| format!("not ready within {SOURCE_TIMEOUT:?}");
    timeout_at(deadline, Panic::catch_future(work)).await.map_err(late)??
}

impl Source {
    pub(crate) fn new(pick: Pick, recipe: Arc<Recipe>, threads: Arc<Threads>) -> Self {
        Self {
            pick,
            cache: Arc::new(Cache::new(recipe.max_weight)),
            recipe,
            threads,
        }
    }

    async fn choose(&self, fixed: &Arc<Inventory>, origin: &Arc<Origin>) -> Result<Arc<Inventory>, Error> {
        let deadline = Instant::now() + SOURCE_TIMEOUT;
        loop {
            let call = CallInfo::new(origin.clone(), fixed.clone(), Subject::default());
            let Some(mut catalog) = in_time(deadline, async { (self.pick)(Arc::new(call)).await }).await? else {
                return Ok(fixed.clone());
            };
            let key = Key {
                tenant: origin.caller().and_then(|caller| caller.tenant()).map(str::to_owned),
                name: std::mem::take(&mut catalog.key),
            };
            let owner = origin.owner();
            let load = self.cache.load_of(&key, catalog.version, owner);
            // Boxed so that the rare load does not enlarge the future of every request.
            let attempt = || Box::pin(self.attempt(fixed, origin, &key, catalog, &load, deadline));
            match load.outcome.get_or_try_init(attempt).await {
                Ok(Loaded::Ready(inventory)) => return Ok(inventory.clone()),
                Ok(Loaded::TooLarge) => {
                    return Err("it alone has more items than `Builder::max_cached_items` allows".into());
                }
                Ok(Loaded::Failed { cause, .. }) => return Err(cause.clone().into()),
                Err(LoadError::Denied(error)) => return Err(error),
                Err(LoadError::NoRoom) => {}
            }
        }
    }

    async fn attempt(
        &self,
        fixed: &Arc<Inventory>,
        origin: &Arc<Origin>,
        key: &Key,
        catalog: Catalog,
        load: &Load,
        deadline: Instant,
    ) -> Result<Loaded, LoadError> {
        let owner = origin.owner().whole_tenant();
        let charge = self.cache.pool.charge(&owner, 0);
        let loading = async {
            while !self.cache.reserve(&charge, load.needs.load(Relaxed)) {
                if Instant::now() >= deadline {
                    return Err("the catalogs in use leave it no room; raise `Builder::max_cached_items`".into());
                }
                sleep(ROOM_INTERVAL).await;
            }
            in_time(deadline, self.load(fixed, key, catalog, charge)).await
        };
        match loading.await {
            Ok(Ok(inventory)) => Ok(Loaded::Ready(inventory)),
            Ok(Err(CapacityError::TooLarge)) => Ok(Loaded::TooLarge),
            Ok(Err(CapacityError::NoRoom { weight })) => {
                load.needs.store(weight, Relaxed);
                Err(LoadError::NoRoom)
            }
            Err(error) if is_denied(&error) => Err(LoadError::Denied(error)),
            Err(error) => Ok(Loaded::Failed {
                at: Instant::now(),
                cause: error.to_string(),
            }),
        }
    }

    async fn load(
        &self,
        fixed: &Arc<Inventory>,
        key: &Key,
        catalog: Catalog,
        charge: Charge,
    ) -> Result<Result<Arc<Inventory>, CapacityError>, Error> {
        let (drafts, report) = (catalog.load)().await?;
        // Definitions take about as much memory before they are compiled, so they do not wait uncounted.
        let weight = drafts.len();
        if weight > charge.amount() && !self.cache.reserve(&charge, weight) {
            return Ok(Err(CapacityError::NoRoom { weight }));
        }
        let (tenant, key) = (&key.tenant, &key.name);
        let warnings = report.warnings().to_vec();
        let (recipe, cache, owner) = (self.recipe.clone(), self.cache.clone(), charge.owner.clone());
        let compile = move || {
            let (mut registry, mistakes) = recipe.compile_all(drafts, report, Purpose::Serving(&cache, &charge))?;
            registry.charge = Some(charge);
            Ok((registry, mistakes))
        };
        let compiled = self.threads.run(&owner, compile).await;
        for warning in warnings {
            tracing::warn!(target: "mcp_tower::catalogs", tenant, key, warning, "a catalog has a warning");
        }
        let (registry, mistakes) = match compiled {
            Ok(compiled) => compiled,
            Err(error) => return Ok(Err(error)),
        };
        if let Some(mistakes) = mistakes {
            for mistake in mistakes.mistakes() {
                tracing::warn!(target: "mcp_tower::catalogs", tenant, key, mistake, "a catalog's item is left out");
            }
            if let Some(report) = catalog.on_mistakes {
                Panic::catch_and_log("a catalog's `on_mistakes`", || report(mistakes));
            }
        }
        Ok(Ok(Arc::new(Inventory {
            registry: Arc::new(registry),
            rules: fixed.rules.clone(),
        })))
    }
}
