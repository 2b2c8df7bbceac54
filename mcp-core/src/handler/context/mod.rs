//! A handler's link to its application and its client.

mod ask;
mod control;
mod info;
mod origin;
mod progress;
mod step;
mod task;

use std::ops::Deref;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

pub(crate) use control::{Control, Pause, Shield};
pub use info::CallInfo;
pub(crate) use info::{Nesting, Subject};
pub(crate) use origin::{Durable, Items, Origin, TaskOffer};
pub use progress::Progress;
pub(crate) use step::record_if_room;
pub(crate) use task::DELEGATING;

use crate::handler::error::Error;
use crate::handler::guard;
use crate::handler::output::Reply;
use crate::protocol::LogLevel;
use crate::support::json::Finite;
use crate::support::util::opaque_debug;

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
        progress.message = progress
            .message
            .and_then(|message| guard::reviewed(&self.subject.guards.output, message));
        self.origin.progress(progress);
    }

    /// Sends the client a log message, if it asked for this level and the server has
    /// [`client_logs`](crate::Builder::client_logs). This never waits: of the messages not yet sent, the last 64 are
    /// kept. The protocol deprecates client logs from 2026-07-28; your own logs belong in `tracing`.
    pub fn log(&self, level: LogLevel, data: impl Into<Value>) {
        // The data is converted only if it will be sent.
        let mut data = Some(data);
        self.origin.log(level, &mut || {
            let mut data = data.take()?.into();
            guard::review_tree(&self.subject.guards.output, &mut data).ok()?;
            Some(data)
        });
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
        if !self.is_handlers() {
            return Err("only a handler can call a tool".into());
        }
        let json = serde_json::to_string(&Finite(&arguments))?;
        drop(arguments);
        self.items.clone().call_tool(self, name, json).await
    }

    /// Whether the call was cancelled, timed out, or stopped to ask a modern client something. The handler's future
    /// is dropped then; this is for work that it spawned, and for tools that run to completion.
    pub fn is_cancelled(&self) -> bool {
        self.origin.control().is_cancelled()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled). That never happens once the handler has returned, so
    /// select on it beside the work, and do not spawn a task only to wait for it.
    pub async fn cancelled(&self) {
        std::future::poll_fn(|cx| self.call.origin.control().poll_cancelled(cx.waker())).await;
    }
}
