//! What an application, and the workers of `mcp-tower` and `mcp-lambda`, do with a server's tasks.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;

use crate::extensions::tasks::engine::Serving;
use crate::extensions::tasks::worker::{Handled, Stop};
use crate::extensions::tasks::{Delivered, Delivery, Engine};
use crate::handler::context::Progress;
use crate::handler::error::{BoxError, Error};
use crate::server::built::Server;
use crate::support::clock::Clock;
use crate::support::json::Finite;
use crate::support::util::opaque_debug;

/// # Tasks that another system carries out
///
/// These are for a task whose handler called [`Context::delegate`](crate::Context::delegate), and work on any instance.
/// Each returns whether the task was still waiting: `false` if it is unknown, cancelled, or has had its report.
///
/// They check no caller, so authenticate whoever brings you the id. They fail if the store does; try again then.
impl Server {
    /// Has the task go on with this value.
    pub async fn complete_task(&self, id: &str, value: impl Serialize) -> Result<bool, BoxError> {
        let json = RawValue::from_string(serde_json::to_string(&Finite(&value))?)?;
        drop(value);
        self.engine()?.deliver(id, Delivered::Value(json)).await.map_err(plain)
    }

    /// Has the task go on with an [`Error::tool`] of this message, which the model may read.
    pub async fn fail_task(&self, id: &str, message: impl Into<String>) -> Result<bool, BoxError> {
        self.engine()?
            .deliver(id, Delivered::Failure(message.into()))
            .await
            .map_err(plain)
    }

    /// Sets the task's status message.
    pub async fn report_task_progress(&self, id: &str, progress: Progress) -> Result<bool, BoxError> {
        self.engine()?.report(id, &progress).await.map_err(plain)
    }

    fn engine(&self) -> Result<&Arc<Engine>, BoxError> {
        Ok(self
            .0
            .tasks
            .as_ref()
            .ok_or("the server has no tasks; call `Builder::tasks`")?)
    }

    /// Lends the tasks a timer, and returns what runs them. `None` if the server has none.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn task_runner(&self, clock: &'static Clock) -> Option<TaskRunner> {
        let engine = self.0.tasks.clone()?;
        engine.lend_timer(clock);
        Some(TaskRunner {
            server: self.clone(),
            engine,
        })
    }
}

fn plain(error: Error) -> BoxError {
    error.to_string().into()
}

/// The core's half of a worker. A runtime supplies the other half: a loop, and a task for each run.
#[derive(Clone)]
pub struct TaskRunner {
    server: Server,
    engine: Arc<Engine>,
}

opaque_debug!(TaskRunner);

impl TaskRunner {
    /// How many tasks this process may run at once.
    pub fn workers(&self) -> usize {
        self.engine.workers()
    }

    /// How long a shutdown waits for running tasks.
    pub fn shutdown_timeout(&self) -> Duration {
        self.engine.shutdown_timeout()
    }

    /// Whether a task that this process queues can be run by another.
    pub fn has_shared_queue(&self) -> bool {
        self.engine.has_shared_queue()
    }

    /// Whether a task that this process stores can be read by another.
    pub fn has_shared_store(&self) -> bool {
        self.engine.has_shared_store()
    }

    /// Says that this process takes from the queue, for as long as the result is kept.
    pub fn serve(&self) -> Serving {
        self.engine.serve()
    }

    /// Waits for messages, at most `max`. The error is the queue's own, as text.
    pub async fn receive(&self, max: usize) -> Result<Vec<Delivery>, String> {
        self.engine.receive(max).await
    }

    /// Runs the task once, if it is ready to run.
    pub async fn run(&self, task_id: &str, stop: Stop) -> Handled {
        self.engine.run(&self.server.0.catalogs, task_id, stop).await
    }

    /// Removes a message from the queue.
    pub async fn finish(&self, delivery: Delivery) {
        self.engine.finish(delivery).await;
    }
}
