//! What an application, or a host that is woken for each task, does with a server's tasks.

use std::any::Any;
use std::time::Instant;

use serde::Serialize;
use serde_json::value::to_raw_value;

use super::Server;
use crate::extensions::tasks::{Engine, Report, TaskFilter, TaskInfo, TaskPage};
use crate::handler::error::{BoxError, Error};
use crate::handler::origin::Progress;
use crate::support::json::Finite;
use crate::support::unwind::describe;

/// # Looking after tasks
///
/// These work on any instance, and check no caller. They fail if the backend does, or the server has no tasks.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::tasks::{Status, TaskFilter};
///
/// async fn retry_exports(server: &mcp_tower::Server) -> Result<(), mcp_tower::BoxError> {
///     for task in server.list_tasks(TaskFilter::new().status(Status::Failed).tool("export")).await?.tasks {
///         println!("{} failed: {:?}", task.id, task.error);
///         server.retry_task(&task.id).await?;
///     }
///     Ok(())
/// }
/// ```
impl Server {
    /// A page of the tasks that match.
    pub async fn list_tasks(&self, filter: TaskFilter) -> Result<TaskPage, BoxError> {
        self.engine()?.list(&filter).await.map_err(plain)
    }

    /// `None` if there is no such task, or it has expired.
    pub async fn task(&self, id: &str) -> Result<Option<TaskInfo>, BoxError> {
        self.engine()?.get(id).await.map_err(plain)
    }

    /// Cancels a task. Returns `false` if it is unknown, has ended, or has begun and runs to completion.
    pub async fn cancel_task(&self, id: &str) -> Result<bool, BoxError> {
        self.engine()?.cancel(id).await.map_err(plain)
    }

    /// Runs a failed task again, under its id and from its stored steps. Returns `false` if it is unknown or has not failed.
    ///
    /// What it had not stored runs again, even if its tool is not idempotent.
    pub async fn retry_task(&self, id: &str) -> Result<bool, BoxError> {
        self.engine()?.retry(id).await.map_err(plain)
    }
}

/// # Tasks that another system carries out
///
/// These are for a task whose handler called [`Context::delegate`](crate::Context::delegate), and work on any instance.
/// Each returns whether the task was still waiting: `false` if it is unknown, cancelled, or has had its report.
///
/// They check no caller, so authenticate whoever brings you the id. They fail if the backend does; try again then.
impl Server {
    /// Has the task go on with this value.
    pub async fn complete_task(&self, id: &str, value: impl Serialize) -> Result<bool, BoxError> {
        let json = to_raw_value(&Finite(&value))?;
        drop(value);
        self.engine()?.deliver(id, Report::Value(json)).await.map_err(plain)
    }

    /// Has the task go on with an [`Error::tool`] of this message, which the model may read.
    pub async fn fail_task(&self, id: &str, message: impl Into<String>) -> Result<bool, BoxError> {
        self.engine()?
            .deliver(id, Report::Failure(message.into()))
            .await
            .map_err(plain)
    }

    /// Sets the task's status message.
    pub async fn report_task_progress(&self, id: &str, progress: Progress) -> Result<bool, BoxError> {
        self.engine()?.report_progress(id, &progress).await.map_err(plain)
    }

    pub(crate) fn engine(&self) -> Result<&Engine, BoxError> {
        let engine = self
            .0
            .extensions
            .iter()
            .find_map(|extension| (&**extension as &dyn Any).downcast_ref());
        Ok(engine.ok_or("the server has no tasks; mark a tool with `task`, or call `Builder::tasks`")?)
    }
}

/// # For a host that is woken for each task
///
/// See [`Tasks::wake_with`](crate::Tasks::wake_with).
impl Server {
    /// Whether the server serves tasks.
    pub fn has_tasks(&self) -> bool {
        self.engine().is_ok()
    }

    /// Runs the task once, if it is ready to run, and hands it over between steps before the deadline. Returns whether
    /// the wake-up has done its job. If not, deliver it again later.
    pub async fn run_task(&self, id: &str, deadline: Instant) -> bool {
        #[cfg(feature = "events")]
        if let Some(events) = self.events().ok().filter(|events| events.has_job(id)) {
            return events.on_wake_up(&self.0.catalogs, id, deadline.into()).await;
        }
        match self.engine() {
            Ok(engine) => engine.on_wake_up(&self.0.catalogs, id, deadline.into()).await,
            Err(_) => false,
        }
    }

    /// Sends a new wake-up for each task whose own seems lost and for each webhook's subscription that is due, and updates
    /// the metrics. Call it every minute or so.
    pub async fn sweep_tasks(&self) -> Result<(), BoxError> {
        #[cfg(feature = "events")]
        if let Ok(events) = self.events() {
            let (of_events, of_tasks) = tokio::join!(events.sweep(), self.engine()?.sweep());
            return of_events.and(of_tasks).map_err(plain);
        }
        self.engine()?.sweep().await.map_err(plain)
    }
}

/// The application may know the cause.
fn plain(error: Error) -> BoxError {
    error.cause().map_or_else(|| error.to_string(), describe).into()
}
