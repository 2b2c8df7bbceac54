//! The settings of a server's tasks.

use std::sync::Arc;
use std::time::Duration;

use crate::backend::memory::{MemoryQueue, MemoryStore};
use crate::backend::store::{DynQueue, DynStore, TaskQueue, TaskStore};
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::support::util::{BoxFuture, opaque_debug};

type Restore = Box<dyn Fn(Caller) -> BoxFuture<'static, Result<Caller, Error>> + Send + Sync>;

/// Where a server keeps its tasks, and their limits. Give it to [`Builder::tasks`](crate::Builder::tasks).
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::{Json, NoArgs, Progress, Server, Tasks, Tool};
///
/// # async fn count_orders(month: u32) -> Result<u32, mcp_tower::Error> { Ok(month) }
/// let tool = Tool::new("report", "Count a year's orders.").task().read_only();
/// let server = Server::builder("orders", "1.0").tasks(Tasks::in_memory()).tool(tool, |_: NoArgs, cx| async move {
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
    pub(super) store: Arc<dyn DynStore>,
    pub(super) queue: Box<dyn DynQueue>,
    pub(super) has_shared_store: bool,
    pub(super) has_shared_queue: bool,
    pub(super) restore: Option<Restore>,
    pub(super) fallback_tools: bool,
    pub(super) workers: usize,
    pub(super) max_per_caller: usize,
    pub(super) max_attempts: u32,
    pub(super) max_size: usize,
    pub(super) lifetime: Duration,
    pub(super) shutdown_timeout: Duration,
}

opaque_debug!(Tasks);

impl Tasks {
    /// Tasks that this process keeps and runs. They survive a disconnect, but not a restart.
    pub fn in_memory() -> Self {
        Self {
            store: Arc::new(MemoryStore::default()),
            queue: Box::new(MemoryQueue::default()),
            has_shared_store: false,
            has_shared_queue: false,
            restore: None,
            fallback_tools: false,
            workers: 32,
            max_per_caller: 100,
            max_attempts: 5,
            max_size: 4 << 20,
            lifetime: Duration::from_secs(24 * 3600),
            shutdown_timeout: Duration::from_secs(20),
        }
    }

    /// Tasks that are kept in a store which every instance shares. The server needs
    /// [`state_keys`](crate::Builder::state_keys).
    ///
    /// With no [`queue`](Self::queue), a task runs on the instance that accepted it. If that one dies, the task goes
    /// on where its client next polls.
    pub fn new(store: impl TaskStore) -> Self {
        Self {
            store: Arc::new(store),
            has_shared_store: true,
            ..Self::in_memory()
        }
    }

    /// Delivers tasks to the workers of every instance through this queue. The store must be shared too.
    pub fn queue(mut self, queue: impl TaskQueue) -> Self {
        self.queue = Box::new(queue);
        self.has_shared_queue = true;
        self
    }

    /// Sets the hook that a worker asks before each run. It gets the caller as it was stored, with its subject, tenant
    /// and scopes but no extras, and returns the caller to run as. [`Error::denied`] ends the task. After any other
    /// error the task waits, and the hook is asked again.
    pub fn restore_caller<F, Fut>(mut self, hook: F) -> Self
    where
        F: FnOnce(Caller) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Caller, Error>> + Send + 'static,
    {
        self.restore = Some(Box::new(move |caller| Box::pin(hook.clone()(caller))));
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

    /// How many tasks this process runs at once. More wait in the queue. The default is 32. With 0, this process
    /// accepts tasks and leaves them to others.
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

    /// How many runs in a row a read-only or idempotent task gets when its workers die before it stores another step.
    /// The default is 5.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }

    /// How many bytes of arguments, answers and steps a task may hold, and how many its result. The default is 4 MiB.
    pub fn max_size(mut self, bytes: usize) -> Self {
        self.max_size = bytes;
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
