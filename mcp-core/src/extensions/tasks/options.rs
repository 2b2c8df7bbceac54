//! The settings of a server's tasks.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Backend, DynTaskStore, SharedBackend, TaskStore};
use crate::handler::caller::Caller;
use crate::handler::error::{BoxError, Error};
use crate::support::util::{BoxFuture, opaque_debug};

pub(super) const DEFAULT_WORKERS: usize = 32;

pub(crate) type Restore = Arc<dyn Fn(Caller) -> BoxFuture<'static, Result<Caller, Error>> + Send + Sync>;
pub(crate) type Waker = Arc<dyn Fn(WakeUp) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// The settings of a server's tasks. Give it to [`Builder::tasks`](crate::Builder::tasks).
///
/// By default tasks are kept in the server's [backend](crate::Builder::backend), or in memory if it has none.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::{Json, NoArgs, Progress, Server, Tasks, Tool};
///
/// # async fn count_orders(month: u32) -> Result<u32, mcp_tower::Error> { Ok(month) }
/// let tool = Tool::new("report", "Count a year's orders.").task().read_only();
/// let server = Server::builder("orders", "1.0").tasks(Tasks::default().workers(8)).tool(tool, |_: NoArgs, cx| async move {
///     let mut counts = Vec::new();
///     for month in 1..=12 {
///         counts.push(cx.step(format!("month-{month}"), || count_orders(month)).await?);
///         cx.progress(Progress::new(month).total(12));
///     }
///     Ok(Json(counts))
/// });
/// ```
#[must_use]
pub struct Tasks {
    pub(super) location: Location,
    pub(crate) waker: Option<Waker>,
    pub(super) earlier: Option<Box<dyn DynTaskStore>>,
    pub(crate) restore: Option<Restore>,
    pub(super) fallback_tools: bool,
    pub(super) workers: usize,
    pub(super) max_per_caller: usize,
    pub(super) max_attempts: u32,
    pub(super) max_size: usize,
    pub(super) max_stored_bytes: Option<u64>,
    pub(super) lifetime: Duration,
    pub(super) shutdown_timeout: Duration,
}

opaque_debug!(Tasks);

/// Where tasks are kept.
pub(super) enum Location {
    Server,
    Memory,
    Backend(SharedBackend),
}

/// Asks for [`Server::run_task`](crate::Server::run_task) to be called, on any instance.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WakeUp {
    /// The task to run, or another job, such as the delivery of webhooks.
    pub task_id: String,
    /// How long from now. One that comes early does no harm, and is asked for again.
    pub delay: Duration,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            location: Location::Server,
            waker: None,
            earlier: None,
            restore: None,
            fallback_tools: false,
            workers: DEFAULT_WORKERS,
            max_per_caller: 100,
            max_attempts: 5,
            max_size: 8 << 20,
            max_stored_bytes: None,
            lifetime: Duration::from_secs(24 * 3600),
            shutdown_timeout: Duration::from_secs(20),
        }
    }
}

impl Tasks {
    /// Tasks that this process keeps and runs. They survive a disconnect, but not a restart. On a server that has a
    /// backend, this is a build error.
    pub fn in_memory() -> Self {
        Self {
            location: Location::Memory,
            ..Self::default()
        }
    }

    /// Tasks that are kept in this backend, whatever the server's own. The server needs
    /// [`state_keys`](crate::Builder::state_keys).
    pub fn new(backend: impl Backend) -> Self {
        Self {
            location: Location::Backend(SharedBackend::new(backend)),
            ..Self::default()
        }
    }

    /// Runs tasks only when this process is woken for one, as a serverless function is. `send` passes each wake-up to
    /// a queue, whose consumer calls [`Server::run_task`](crate::Server::run_task).
    ///
    /// [`workers`](Self::workers) is then how many that queue runs at once on all instances, which callers share.
    pub fn wake_with<F, Fut>(mut self, send: F) -> Self
    where
        F: FnOnce(WakeUp) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        self.waker = Some(Arc::new(move |wake_up| Box::pin(send.clone()(wake_up))));
        self
    }

    /// Moves this store's tasks into the backend, under their ids: each when it is asked for, and all in the
    /// background. One that a live worker of the store has is moved once that lets go of it.
    pub fn import_from(mut self, store: impl TaskStore) -> Self {
        self.earlier = Some(Box::new(store));
        self
    }

    /// Sets the hook that a worker asks before each run. It gets the caller as it was stored, with its subject, tenant
    /// and scopes but no extras, and returns the caller to run as. [`Error::denied`] ends the task. After any other
    /// error the task waits, and the hook is asked again. The same goes for a webhook's subscription.
    pub fn restore_caller<F, Fut>(mut self, hook: F) -> Self
    where
        F: FnOnce(Caller) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Caller, Error>> + Send + 'static,
    {
        self.restore = Some(Arc::new(move |caller| Box::pin(hook.clone()(caller))));
        self
    }

    /// Gives a client without the tasks extension a task's id as text, and the tools `task_wait` and `task_cancel`.
    /// By default such a client waits for the result in its request.
    ///
    /// Tools that can become tasks then publish no output schema, since an id would not fit it.
    pub fn fallback_tools(mut self) -> Self {
        self.fallback_tools = true;
        self
    }

    /// How many tasks this process runs at once. Callers share them, and more tasks wait. The default is 32. With 0,
    /// this process accepts tasks and leaves them to others.
    pub fn workers(mut self, tasks: usize) -> Self {
        self.workers = tasks;
        self
    }

    /// How many unfinished tasks one caller may have, on all instances together. More get 429. The default is 100.
    ///
    /// Anonymous callers count as one. A server that authenticates nobody has no such limit.
    pub fn max_per_caller(mut self, tasks: usize) -> Self {
        self.max_per_caller = tasks;
        self
    }

    /// How many attempts in a row a read-only or idempotent task gets that fail with `?`, or lose their worker, before
    /// it stores another step. The default is 5.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// How many bytes of arguments, answers and steps a task may hold, and how many its result. The default is 8 MiB.
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
        self
    }

    /// How many bytes of tasks callers share, on all instances together. The default is the backend's
    /// [capacity](Backend::capacity).
    pub fn max_stored_bytes(mut self, bytes: u64) -> Self {
        self.max_stored_bytes = Some(bytes);
        self
    }

    /// How long a task exists, from when it is accepted, whether or not it has ended. The default is 24 hours.
    pub fn lifetime(mut self, lifetime: Duration) -> Self {
        self.lifetime = lifetime;
        self
    }

    /// How long a shutdown waits for running tasks to end or to reach their next step. The default is 20 seconds.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.shutdown_timeout = timeout;
        self
    }
}
