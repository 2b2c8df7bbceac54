//! How a call becomes a task, sleeps, and leaves its work to another system.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::delegation::{DELEGATED, DELEGATING, numbered};
use super::linking::MakeEngine;
use crate::handler::context::{CallInfo, Context};
use crate::handler::error::Error;
use crate::handler::item::TaskUse;
use crate::handler::origin::{Durable, Pause};
use crate::items::definition::Tool;
use crate::support::json;
use crate::support::time::millis;

const FOR_REPORT: Pause = Pause::Wait {
    until: None,
    for_report: true,
};

/// The one delegation that a run has open.
struct Delegation<'a> {
    task: &'a dyn Durable,
    /// One that fails to start leaves its number to the next, as it will in a later run.
    has_started: bool,
}

impl Drop for Delegation<'_> {
    fn drop(&mut self) {
        self.task.end_delegation(self.has_started);
    }
}

/// # Tasks
impl Tool {
    /// Runs each call as a task. A client that cannot take a task's handle waits for the result, while the handler runs
    /// in its request, within the same [limits](crate::Tasks).
    ///
    /// The server's timeout does not apply. Unless the tool has its own, a run may take the task's whole lifetime.
    pub fn task(self) -> Self {
        self.use_tasks(TaskUse::Always)
    }

    /// Like [`task`](Self::task), but the handler decides, with [`Context::become_task`](crate::Context::become_task).
    pub fn may_become_task(self) -> Self {
        self.use_tasks(TaskUse::OnDemand)
    }

    /// Like [`task`](Self::task), but refuses a client that cannot take a handle.
    pub fn require_task(self) -> Self {
        self.use_tasks(TaskUse::Required)
    }

    fn use_tasks(mut self, task: TaskUse) -> Self {
        self.task = task;
        self.extras.insert(MakeEngine::new());
        self
    }
}

/// # Tasks
impl<S> Context<S> {
    /// Goes on from here as a task, for a tool marked [`may_become_task`](crate::Tool::may_become_task).
    ///
    /// In a request this never returns: the client gets a handle, and a worker runs the handler from the top. It
    /// returns at once in that worker and in a call from another tool. For a client that cannot take a handle, it
    /// returns when a worker is free.
    ///
    /// # Errors
    ///
    /// If the caller has too many tasks. An internal error, if the tool is not marked.
    pub async fn become_task(&self) -> Result<(), Error> {
        self.expect_task_tool()?;
        self.begin_task_work().await
    }

    /// Frees the worker for this long, even for days. The handler then runs again, and goes on from here.
    ///
    /// `key` names the sleep as it would a [step](Self::step). A call that is not yet a task becomes one.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use std::time::Duration;
    /// # use mcp_tower::{Context, Error, NoArgs};
    /// # async fn send_reminder() -> Result<(), Error> { Ok(()) }
    /// async fn remind(_: NoArgs, cx: Context) -> Result<(), Error> {
    ///     cx.sleep("wait", Duration::from_secs(3 * 3600)).await?;
    ///     cx.step("remind", send_reminder).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the task would [expire](crate::Tasks::lifetime) meanwhile. An internal error if the call cannot become a task.
    pub async fn sleep(&self, key: impl Into<String>, time: Duration) -> Result<(), Error> {
        let task = self.in_task().await?;
        let set_alarm = || async {
            let until = task.now().saturating_add(millis(time));
            if until >= task.expires() {
                return Err(Error::tool("the task would expire before its sleep ends"));
            }
            Ok(until)
        };
        let until = self.step(key, set_alarm).await?;
        if task.now() < until {
            let pause = Pause::Wait {
                until: Some(until),
                for_report: false,
            };
            return self.origin.control.pause(pause).await;
        }
        Ok(())
    }

    /// Leaves the work to another system, such as a workflow engine or a webhook's sender, and frees the worker.
    ///
    /// `start` gets an id and runs as a step. When the application calls
    /// [`Server::complete_task`](crate::Server::complete_task) with that id, the handler runs again and this returns the
    /// value. A call that is not yet a task becomes one.
    ///
    /// A task's delegations are made one after another. The id of the first is the task's own.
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
        let task = self.in_task().await?;
        let Some(number) = task.begin_delegation()? else {
            return self.origin.control.pause(FOR_REPORT).await;
        };
        let mut delegation = Delegation {
            task,
            has_started: true,
        };
        match task.report(number) {
            Some(Ok(json)) => Ok(json::read(json)?),
            Some(Err(message)) => Err(Error::tool(message)),
            None => {
                self.once(&numbered(DELEGATING, number), async || Ok(())).await?;
                let id = numbered(task.id(), number);
                let started = self.once(&numbered(DELEGATED, number), || start(id)).await;
                delegation.has_started = started.is_ok();
                started?;
                self.origin.control.pause(FOR_REPORT).await
            }
        }
    }
}

impl CallInfo {
    /// The id of the task that is being run. `None` in a request, even one that is about to become a task.
    pub fn task_id(&self) -> Option<&str> {
        let origin = &self.origin;
        origin
            .task_id
            .get()
            .filter(|_| origin.envelope.is_none())
            .map(String::as_str)
    }

    /// The task that is being run. A request never gets past this, and becomes one.
    async fn in_task(&self) -> Result<&dyn Durable, Error> {
        self.expect_task_tool()?;
        if self.subject.nesting.is_some() {
            return Err("a tool that another tool called cannot sleep or delegate".into());
        }
        match (&self.origin.task, self.origin.task_offer.get()) {
            (Some(task), _) => Ok(&**task),
            (None, Some(offer)) if offer.has_workers() => self.origin.control.pause(Pause::HandOver).await,
            (None, _) => Err("this call must become a task, but no worker could run it".into()),
        }
    }

    fn expect_task_tool(&self) -> Result<(), Error> {
        if self.is_in_handler() && self.item().is_some_and(|item| item.task != TaskUse::Never) {
            return Ok(());
        }
        Err("only the handler of a tool marked `task` or `may_become_task` can become a task".into())
    }
}
