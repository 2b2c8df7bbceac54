//! A handler's second argument.

use std::ops::Deref;
use std::sync::{Arc, Once};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::CallInfo;
use crate::handler::error::Error;
use crate::handler::guard;
use crate::handler::origin::{ClientLogs, Post, Progress};
use crate::handler::output::Reply;
use crate::protocol::LogLevel;
use crate::support::json::Finite;
use crate::support::util::{lock, opaque_debug};

/// A handler's second argument: the application's state, the [`CallInfo`] that it dereferences to, and the ways to
/// talk to the client before replying. It is the same on every transport, and can be cloned into other tasks.
pub struct Context<S = ()> {
    pub(crate) call: Arc<CallInfo>,
    state: Arc<S>,
}

opaque_debug!(Context<S>);

impl<S> Clone for Context<S> {
    fn clone(&self) -> Self {
        Self::new(self.call.clone(), self.state.clone())
    }
}

impl<S> Deref for Context<S> {
    type Target = CallInfo;

    fn deref(&self) -> &CallInfo {
        &self.call
    }
}

impl Context {
    pub(crate) fn stateless(call: CallInfo) -> Self {
        Self::new(Arc::new(call), Arc::new(()))
    }
}

impl<S> Context<S> {
    pub(crate) fn new(call: Arc<CallInfo>, state: Arc<S>) -> Self {
        Self { call, state }
    }

    /// The value given to [`Builder::state`](crate::Builder::state) before this handler was registered.
    pub fn state(&self) -> &S {
        &self.state
    }

    /// Reports progress, if the client asked for it. This never waits: a report that has not been sent is replaced
    /// by the next, and one that does not exceed the last is dropped. In a task it becomes the status message.
    pub fn progress(&self, mut progress: Progress) {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Params<'a> {
            progress_token: &'a RawValue,
            progress: f64,
            #[serde(skip_serializing_if = "Option::is_none")]
            total: Option<f64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<String>,
        }

        progress.message = progress
            .message
            .and_then(|message| guard::reviewed(&self.subject.guards.output, message));
        let origin = &self.origin;
        if let Some(task) = &origin.task {
            task.set_status(progress.describe());
        } else if let Some(progress_token) = origin.envelope.as_ref().and_then(|envelope| envelope.progress_token()) {
            let Progress { done, total, message } = progress;
            let params = Params {
                progress_token,
                progress: done,
                total,
                message,
            };
            origin.notify(Post::Progress(done), "notifications/progress", &params);
        }
    }

    /// Sends the client a log message, if it asked for this level and the server has
    /// [`client_logs`](crate::Builder::client_logs). This never waits: of the messages not yet sent, the last 64 are
    /// kept. The protocol deprecates client logs from 2026-07-28; your own logs belong in `tracing`.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        static WARNING: Once = Once::new();
        let wanted = match &self.origin.logs {
            ClientLogs::Fixed(wanted) => *wanted,
            ClientLogs::OfSession(wanted) => *lock(wanted),
            ClientLogs::Undeclared => {
                let warning = "`Context::log` does nothing without `Builder::client_logs`";
                return WARNING.call_once(|| tracing::warn!(target: "mcp_tower::request", "{warning}"));
            }
        };
        if wanted.is_none_or(|wanted| level < wanted) {
            return;
        }
        let mut data = data.into();
        if guard::review_tree(&self.subject.guards.output, &mut data).is_ok() {
            self.origin.notify(
                Post::Log,
                "notifications/message",
                &json!({ "level": level, "data": data }),
            );
        }
    }

    /// Calls another of this server's tools as the same caller, with all of that tool's policy and its own audit record.
    ///
    /// Like a [`step`](Self::step), a call that has finished does not run again when the handler does. It is known by its
    /// tool and its arguments, so make a random id or read the time in a step, and pass that on.
    ///
    /// Its questions reach the client as this handler's own do. Pass its error on with `?`, and the client gets its scope
    /// challenge. Tools may call one another 8 deep.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use mcp_tower::{Context, Error, NoArgs};
    /// async fn restock(_: NoArgs, cx: Context) -> Result<String, Error> {
    ///     let low: Vec<String> = cx.call_tool("stock_low", serde_json::json!({ "below": 3 })).await?.data()?;
    ///     Ok(format!("{} products are running out.", low.len()))
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// However the tool fails, even with a result that is marked as an error. Only a handler can call a tool.
    pub async fn call_tool(&self, name: &str, arguments: impl Serialize) -> Result<Reply, Error> {
        if !self.is_in_handler() {
            return Err("only a handler can call a tool".into());
        }
        let json = serde_json::to_string(&Finite(&arguments))?;
        drop(arguments);
        self.items.clone().call_tool(self, name, json).await
    }

    /// Whether the call was cancelled, timed out, or stopped to ask a modern client something. The handler's future
    /// is dropped then; this is for work that it spawned, and for tools that run to completion.
    pub fn is_cancelled(&self) -> bool {
        self.origin.control.is_cancelled()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled). That never happens once the handler has returned, so
    /// select on it beside the work, and do not spawn a task only to wait for it.
    pub async fn cancelled(&self) {
        let control = &self.call.origin.control;
        control.until(|| control.is_cancelled()).await;
    }
}
