//! How a call becomes a task, and leaves its work to another system.

use serde::de::DeserializeOwned;

use super::task::DELEGATING;
use crate::handler::context::{CallInfo, Context};
use crate::handler::error::Error;
use crate::handler::item::TaskUse;
use crate::handler::origin::{Durable, Pause};
use crate::items::definition::Tool;
use crate::support::json;

/// The step that gives another system the work.
const DELEGATED: &str = "mcp.delegated";

/// # Tasks
impl Tool {
    /// Runs each call as a task, on a server with [`Tasks`](crate::Tasks). A client that cannot take a task's handle waits
    /// for the result, while the handler runs in its request.
    ///
    /// The server's timeout does not apply. Unless the tool has its own, a run may take the task's whole lifetime.
    pub fn task(mut self) -> Self {
        self.task = TaskUse::Always;
        self
    }

    /// Like [`task`](Self::task), but the handler decides, with [`Context::become_task`](crate::Context::become_task).
    pub fn may_become_task(mut self) -> Self {
        self.task = TaskUse::OnDemand;
        self
    }

    /// Like [`task`](Self::task), but refuses a client that cannot take a handle.
    pub fn require_task(mut self) -> Self {
        self.task = TaskUse::Required;
        self
    }
}

/// # Tasks
impl<S> Context<S> {
    /// Goes on from here as a task, for a tool marked [`may_become_task`](crate::Tool::may_become_task).
    ///
    /// In a request this never returns: the client gets a handle, and a worker runs the handler from the top. It
    /// returns at once in that worker, for a client that cannot take a handle, and in a call from another tool.
    ///
    /// # Errors
    ///
    /// An internal error, if the tool is not marked.
    pub async fn become_task(&self) -> Result<(), Error> {
        self.expect_task_tool()?;
        self.hand_over_if_offered().await;
        Ok(())
    }

    /// Leaves the work to another system, such as a workflow engine or a webhook's sender, and frees the worker.
    ///
    /// `start` gets the task's id and runs as a step. When the application calls
    /// [`Server::complete_task`](crate::Server::complete_task) with that id, the handler runs again and this returns the
    /// value. A task can delegate once. A call that is not yet a task becomes one.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use mcp_tower::{Context, Error, Json, NoArgs};
    /// # async fn start_render(callback_id: String) -> Result<(), Error> { Ok(()) }
    /// async fn render(_: NoArgs, cx: Context) -> Result<Json<String>, Error> {
    ///     let url: String = cx.delegate(start_render).await?;
    ///     Ok(Json(url))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If `start` fails, or with the message given to [`Server::fail_task`](crate::Server::fail_task). An internal
    /// error if the call cannot become a task.
    pub async fn delegate<T, F, Fut>(&self, start: F) -> Result<T, Error>
    where
        T: DeserializeOwned,
        F: FnOnce(String) -> Fut,
        Fut: Future<Output = Result<(), Error>>,
    {
        self.expect_task_tool()?;
        if self.subject.nesting.is_some() {
            return Err("a tool that another tool called cannot delegate".into());
        }
        let Some(task) = self.origin.task.as_deref() else {
            if self.origin.task_offer.get().is_none() {
                return Err("this call must become a task, but no worker could run it".into());
            }
            return self.origin.control.pause(Pause::HandOver).await;
        };
        match task.delivered() {
            Some(Ok(json)) => Ok(json::read(json)?),
            Some(Err(message)) => Err(Error::tool(message)),
            None => {
                self.once(DELEGATING, async || Ok(())).await?;
                self.once(DELEGATED, || start(task.id().to_owned())).await?;
                self.origin.control.pause(Pause::Delegated).await
            }
        }
    }
}

impl CallInfo {
    /// The id of the task that is being run. `None` in a request, even one that is about to become a task.
    pub fn task_id(&self) -> Option<&str> {
        self.origin.task.as_deref().map(Durable::id)
    }

    fn expect_task_tool(&self) -> Result<(), Error> {
        if self.is_handlers() && self.item().is_some_and(|item| item.task != TaskUse::Never) {
            return Ok(());
        }
        Err("only the handler of a tool marked `task` or `may_become_task` can become a task".into())
    }
}
