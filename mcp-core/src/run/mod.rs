//! Runs one item. Nothing here knows of the wire.
//!
//! ```text
//! resolve -> permit -> admit -> before -> confirm -> around(handler) -> review -> after
//! ```
//!
//! An [`Inventory`] resolves a name to a [`Target`]. Permitting that gives a [`Run`], and admitting arguments gives the
//! [`Admitted`] value that an attempt needs, so no step can be skipped. An attempt ends in a [`Turn`].

mod around;
mod confirm;
pub(crate) mod encode;
mod inventory;
mod nested;
mod relayed;
mod replay;
mod review;
mod target;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

pub(crate) use inventory::{Inventory, Rules};
pub(crate) use target::{Run, Target};

use crate::handler::caller::Caller;
use crate::handler::context::{CallInfo, Pause};
use crate::handler::error::{CallError, Error};
use crate::handler::guard;
use crate::handler::output::Output;
use crate::items::registry::{Entry, Start};
use crate::protocol::RpcError;
use crate::support::json::SharedJson;
use crate::support::util::BoxFuture;

/// Arguments that have passed validation and the guards. The handler, every hook and the audit read this one text.
pub(crate) struct Admitted {
    pub(crate) arguments: SharedJson,
    /// The handler with the arguments decoded, until its first run takes it.
    start: Mutex<Option<Start>>,
}

/// How an attempt ended, unless it failed.
pub(crate) enum Turn {
    Finished(Output),
    /// The origin's conversation has questions to ask. With the answers, attempt it again.
    Asked,
    /// The handler stopped so that it can go on elsewhere, or later, as a task.
    Paused(Pause),
}

impl<'a> Run<'a> {
    /// Validates the arguments that the target came with, repairing near misses, and shows them to the guards.
    pub(crate) async fn admit(self) -> Result<Admitted, Error> {
        let sent = self
            .target
            .arguments
            .clone()
            .ok_or("a run was started without arguments")?;
        let admitted = self.admit_other(sent).await?;
        self.target.record(&admitted.arguments);
        Ok(admitted)
    }

    async fn admit_other(self, sent: SharedJson) -> Result<Admitted, Error> {
        expect_object(&sent)?;
        let (start, arguments) = if self.entry.input.as_ref().is_some_and(|input| input.is_slow(&sent)) {
            let entry = self.entry.clone();
            self.on_blocking_thread(move || validate(&entry, sent)).await?
        } else {
            validate(self.entry, sent)?
        };
        guard::scan_arguments(&self.entry.policy.guards, &arguments)?;
        Ok(Admitted {
            arguments,
            start: Mutex::new(Some(start)),
        })
    }

    /// Asks each interceptor whether the call may go on.
    pub(crate) async fn before(self, admitted: &Admitted) -> Result<(), Error> {
        let interceptors = &self.entry.policy.interceptors;
        if interceptors.is_empty() {
            return Ok(());
        }
        // Boxed so that it does not enlarge the future of a call that has no interceptors.
        let call = Box::new(self.view(admitted));
        for interceptor in interceptors {
            interceptor.before(&call).await?;
        }
        Ok(())
    }

    /// Runs the handler until it finishes, pauses, or waits with a question unanswered. Before either of the last two,
    /// the steps and nested calls that are under way finish.
    pub(crate) async fn attempt(self, admitted: &Admitted) -> Result<Turn, Error> {
        let mut performing = pin!(self.perform(admitted));
        poll_fn(|cx| {
            if let Poll::Ready(result) = performing.as_mut().poll(cx) {
                return Poll::Ready(result.map(Turn::Finished));
            }
            let (control, conversation) = (self.origin.control(), self.origin.conversation());
            if control.is_busy() {
                return Poll::Pending;
            }
            let turn = match control.take_pause() {
                _ if conversation.has_unanswered() => Turn::Asked,
                Some(pause) => Turn::Paused(pause),
                None => return Poll::Pending,
            };
            Poll::Ready(
                conversation
                    .with_journal(|journal| journal.check_complete())
                    .map(|()| turn),
            )
        })
        .await
    }

    async fn perform(self, admitted: &Admitted) -> Result<Output, Error> {
        let result = around::call(self, admitted).await;
        let mut output = review::review(self, result).await?;
        if let Some(relay) = &self.entry.relay
            && let Some(argument) = &relay.clearing
            && let Some(sent) = &self.target.arguments
            && let Output::Tool(result) = &mut output
        {
            relayed::note_dropped_nulls(argument, sent, &admitted.arguments, result);
        }
        Ok(output)
    }

    /// Boxed so that it does not enlarge the future of every call.
    fn on_blocking_thread<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> BoxFuture<'a, T> {
        let threads = &self.target.inventory.rules.threads;
        Box::pin(threads.run(Caller::owner(self.origin.caller()), work))
    }

    fn view(self, admitted: &Admitted) -> CallInfo {
        self.target
            .view(Arc::clone(self.origin), Some(admitted.arguments.clone()))
    }
}

/// The handler with its arguments decoded, and those arguments as policy is to see them.
fn validate(entry: &Entry, sent: SharedJson) -> Result<(Start, SharedJson), Error> {
    let handler = &entry.handler;
    let (start, repaired) = match &entry.input {
        Some(input) => input
            .admit(&sent, handler.untyped, &handler.decode)
            .map_err(|error| CallError::InvalidArguments(error.to_string()))?,
        None => ((handler.decode)(&sent).map_err(|_| CallError::NotFound)?, None),
    };
    let arguments = repaired.map_or(sent, SharedJson::from);
    let clearing = entry.relay.as_ref().and_then(|relay| relay.clearing.as_ref());
    let cleared = clearing.and_then(|clearing| relayed::with_cleared_fields(clearing, &arguments));
    Ok((start, cleared.map_or(arguments, SharedJson::from)))
}

/// An object sent as a string is a near miss. Anything else is not arguments at all.
fn expect_object(json: &str) -> Result<(), RpcError> {
    let is_quoted_object = || serde_json::from_str::<String>(json).is_ok_and(|text| text.trim().starts_with('{'));
    if json.starts_with('{') || is_quoted_object() {
        Ok(())
    } else {
        Err(RpcError::invalid_params("`params.arguments` must be an object"))
    }
}
