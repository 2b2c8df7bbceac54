//! The builder, the built server, and the exchange that answers one request.

pub(crate) mod builder;
#[cfg(feature = "events")]
pub(crate) mod events;
pub(crate) mod exchange;
mod lifecycle;
mod readiness;
pub(crate) mod sessions;
mod settings;
mod tasks;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use self::exchange::{Call, Request};
use self::sessions::Sessions;
use self::settings::Core;
use crate::backend::{RateStore, RecordStore};
use crate::extensions::Host;
use crate::handler::caller::Caller;
use crate::handler::error::BoxError;
use crate::items::compile::BuildError;
use crate::items::group::Group;
use crate::support::limits::{Budget, Hold, Owner};
use crate::support::util::opaque_debug;

/// A set of tools, resources and prompts, ready for any transport. Cloning is cheap.
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Core>);

impl Server {
    /// Begins answering one message. This is all that a transport needs: the call keeps its own time, and the first one
    /// starts the workers of any tasks. It needs a tokio runtime with timers.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use mcp_tower::{Server, transport::Request};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), mcp_tower::BuildError> {
    /// let server = Server::builder("empty", "1.0").build()?;
    /// let mut call = server.call(Request::parse(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#));
    /// while let Some(message) = call.next().await {
    ///     assert_eq!(message.into_bytes(), r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn call(&self, request: Request) -> Call {
        self.0.start(request.host);
        Call::new(self.0.clone(), request)
    }

    /// What `build()` accepted although some clients refuse it. Each is also logged, once serving begins.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Checks the definitions that a [catalog](crate::Builder::catalogs) would have, by the rules that its load will apply.
    /// Give it all of them, so that it finds those that clash. The mistakes are fit to show to `author`, whose tenant's
    /// turn the work takes.
    pub async fn check_catalog<S>(&self, author: &Caller, group: Group<S>) -> Result<(), BuildError> {
        self.0
            .catalogs
            .fixed
            .check_catalog(group, Caller::owner(Some(author)))
            .await
    }

    /// Fails if the server is shutting down, or its backend does not answer within two seconds. An answer about the
    /// backend stands for a second.
    pub async fn check_ready(&self) -> Result<(), BoxError> {
        if *self.0.lifecycle.is_shut_down.borrow() {
            return Err("the server is shutting down".into());
        }
        let of_extensions = self.0.extensions.iter().filter_map(|extension| extension.backend());
        let backends = self.0.settings.backend.iter().chain(of_extensions).collect();
        Ok(self.0.readiness.check(backends).await?)
    }

    /// Ends every stream of change notifications cleanly, and has the workers take no more tasks, now and from now on.
    /// Call it when shutdown begins, or those streams keep a graceful shutdown waiting. Other calls are not affected.
    pub fn shutdown(&self) {
        self.0.lifecycle.shut_down();
        self.0.extensions.iter().for_each(|extension| extension.shut_down());
    }
}

/// # For transports that do more
impl Server {
    /// Logs the warnings and starts the workers, without waiting for the first call.
    pub fn serve(&self) -> Serving {
        self.0.lifecycle.add_transport();
        self.0.start(Host::LongRunning);
        Serving {
            server: self.0.clone(),
            is_counted: true.into(),
        }
    }

    /// Whether an anonymous caller can be served anything. If not, its request need not be read.
    pub fn has_public_items(&self) -> bool {
        self.0.catalogs.fixed.registry.has_public_items
    }

    /// Where to count a rate limit for all instances, if the server has a backend.
    pub fn rate_store(&self) -> Option<impl RateStore + use<>> {
        let settings = &self.0.settings;
        Some(settings.backend.as_ref()?.counts_of(settings.name()))
    }

    /// Where to keep what every instance must see: in the server's backend, or else in this process.
    pub fn records(&self) -> &RecordStore {
        &self.0.records
    }

    /// The sessions to keep for legacy clients, given those that the application asked for. With a backend they are
    /// shared, and even if it asked for none, a client that can be asked questions gets one.
    pub fn sessions(&self, asked_for: Option<Sessions>) -> Option<Sessions> {
        match &self.0.sessions {
            Some(shared) => Some(Sessions::shared(shared.clone(), asked_for.is_some())),
            None => asked_for,
        }
    }

    /// What keeps the server from working on a serverless host, each with its fix.
    pub fn serverless_mistakes(&self) -> impl Iterator<Item = &'static str> {
        self.0
            .extensions
            .iter()
            .filter_map(|extension| extension.serverless_mistake())
    }

    /// An empty part of the memory budget, for a message that is still arriving.
    pub fn reservation<'a>(&'a self, caller: Option<&'a Caller>) -> Reservation<'a> {
        Reservation {
            budget: &self.0.settings.budget,
            owner: Caller::owner(caller),
            hold: Hold::default(),
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.0.settings.identity["name"])
            .finish_non_exhaustive()
    }
}

/// One transport's use of a server. The workers stop when the last of these is finished or dropped.
#[must_use]
pub struct Serving {
    server: Arc<Core>,
    is_counted: AtomicBool,
}

opaque_debug!(Serving);

impl Serving {
    /// Waits for the calls that outlived their clients and, if the workers stop, for their tasks to end or be handed over.
    pub async fn finish(&self) {
        self.leave();
        self.server.lifecycle.finished().await;
    }

    /// Shuts the server down, and returns within `time`. See `McpService::shutdown_within`.
    pub async fn finish_within(&self, time: Duration) {
        /// How long a load balancer has to notice that the server is not ready.
        const NOTICE: Duration = Duration::from_secs(5);
        /// How long is left for what is cut short to say so.
        const LAST_WORDS: Duration = Duration::from_secs(2);
        /// Calls take no lock to say that they have ended, so they are counted this often.
        const TICK: Duration = Duration::from_millis(10);

        let (core, began) = (&self.server, Instant::now());
        let ending = async || {
            while core.settings.calls.taken() > 0 {
                sleep(TICK).await;
            }
            self.finish().await;
        };
        let left = |time: Duration| time.saturating_sub(began.elapsed());
        Server(core.clone()).shutdown();
        if core.readiness.is_watched() {
            sleep(NOTICE.min(time / 4)).await;
        }
        core.lifecycle.refuses_calls.store(true, Relaxed);
        if timeout(left(time - LAST_WORDS.min(time / 4)), ending()).await.is_ok() {
            return;
        }
        let calls = core.settings.calls.taken();
        tracing::warn!(target: "mcp_tower::request", calls, "the shutdown is out of time, and cuts short what is running");
        core.lifecycle.is_cut_short.send_replace(true);
        core.extensions.iter().for_each(|extension| extension.cut_short());
        let _ = timeout(left(time), ending()).await;
    }

    fn leave(&self) {
        if self.is_counted.swap(false, Relaxed) {
            self.server.lifecycle.remove_transport();
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.leave();
    }
}

/// A part of the memory budget, which is given back when this is dropped.
pub struct Reservation<'a> {
    budget: &'a Budget,
    owner: &'a Owner,
    hold: Hold,
}

opaque_debug!(Reservation<'a>);

impl Reservation<'_> {
    /// Makes it cover this many bytes, and returns whether there was room.
    pub fn resize(&mut self, bytes: usize) -> bool {
        self.budget.resize(&mut self.hold, bytes, self.owner)
    }
}

/// Runs the server's tasks until `shutdown` is ready, with no transport.
///
/// Running tasks are then handed over at their next step, for up to
/// [`shutdown_timeout`](crate::Tasks::shutdown_timeout). On a server without tasks this only waits.
///
/// ```no_run
/// # use mcp_core as mcp_tower;
/// # async fn run(server: mcp_tower::Server, stop: tokio::sync::oneshot::Receiver<()>) {
/// mcp_tower::tasks::work(server, stop).await;
/// # }
/// ```
pub async fn work(server: Server, shutdown: impl Future) {
    let serving = server.serve();
    shutdown.await;
    serving.finish().await;
}
