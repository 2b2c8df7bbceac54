//! What a context needs from the layers above it: whoever started the run, and the items that it runs among.

use std::sync::Arc;
use std::time::Duration;

use http::{Extensions, HeaderMap};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{CallInfo, Control, Progress};
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::item::Item;
use crate::handler::output::Reply;
use crate::handler::questions::Conversation;
use crate::protocol::{Capability, LogLevel, Revision};
use crate::support::clock::Clock;
use crate::support::util::BoxFuture;

/// Whoever started a run and waits for its end, a request, or a task's worker.
pub(crate) trait Origin: Send + Sync {
    /// `None` where nobody is authenticated, and so nothing is private.
    fn caller(&self) -> Option<&Caller>;
    fn method(&self) -> &str;
    fn request_id(&self) -> Value;
    fn meta(&self) -> Map<String, Value>;
    fn traceparent(&self) -> Option<&str>;
    fn path(&self) -> Option<&str>;
    fn headers(&self) -> &HeaderMap;
    fn extensions(&self) -> &Extensions;

    fn revision(&self) -> Revision;
    fn client_capabilities(&self) -> Value;
    /// Whether a run may stop for answers at all. Answers that are already known need no more than this.
    fn takes_answers(&self) -> bool;
    /// Whether a question can be delivered.
    fn reaches_client(&self) -> bool;
    fn conversation(&self) -> &Conversation;

    fn progress(&self, progress: Progress);
    fn log(&self, level: LogLevel, data: &mut dyn FnMut() -> Option<Value>);
    fn control(&self) -> &Control;
    fn clock(&self) -> &'static Clock;

    /// Makes room to keep the result of a step or a nested call, and returns whether there was any.
    fn reserve(&self, _result: &RawValue) -> bool {
        true
    }

    /// The task that is being run, if any.
    fn task(&self) -> Option<&dyn Durable> {
        None
    }

    fn task_offer(&self) -> TaskOffer {
        TaskOffer::Unavailable
    }

    /// Whether this kind of question can be asked.
    fn can_ask(&self, capability: Capability) -> bool {
        self.takes_answers()
            && self.reaches_client()
            && capability.exists_in(self.revision())
            && capability.is_in(&self.client_capabilities())
    }
}

/// What would happen if the call became a task.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TaskOffer {
    /// It cannot: no worker would run it, or it is one already.
    Unavailable,
    /// The client would wait for it all the same.
    Wait,
    /// The client would get its handle.
    Handle,
}

/// What a running task keeps from one run to the next.
pub(crate) trait Durable: Sync {
    fn id(&self) -> &str;
    /// Returns `false` if the task should be handed over instead.
    fn begin_step(&self) -> bool;
    fn end_step(&self, took: Duration);
    fn store_step<'a>(&'a self, key: &'a str, json: Box<RawValue>) -> BoxFuture<'a, Result<(), Error>>;
    /// The JSON or the failure that another system has reported.
    fn delivered(&self) -> Option<Result<&str, &str>>;
}

/// The items that one caller is served from.
pub(crate) trait Items: Send + Sync {
    fn visible<'a>(&'a self, caller: Option<&'a Caller>) -> Box<dyn Iterator<Item = &'a Item> + Send + Sync + 'a>;

    /// The name and the list entry of each visible tool that matches, best first.
    #[cfg(feature = "search")]
    fn search<'a>(
        &'a self,
        caller: Option<&'a Caller>,
        query: &str,
    ) -> Box<dyn Iterator<Item = (&'a str, &'a str)> + 'a>;

    /// Runs the tool `name` for the handler that `from` describes.
    fn call_tool<'a>(
        self: Arc<Self>,
        from: &'a CallInfo,
        name: &'a str,
        arguments: String,
    ) -> BoxFuture<'a, Result<Reply, Error>>;

    /// Whether the caller may read the resource at this URI.
    fn may_read<'a>(self: Arc<Self>, origin: &'a Arc<dyn Origin>, uri: &'a str) -> BoxFuture<'a, Result<bool, Error>>;

    /// What the output guards of a task's tool leave of a status message.
    fn review_status(&self, tool: &str, message: String) -> Option<String>;

    /// Checks that the caller may still use a task's tool. If the tool has gone, its owner may learn how the task ended.
    fn permit_task<'a>(self: Arc<Self>, origin: &'a Arc<dyn Origin>, tool: &'a str)
    -> BoxFuture<'a, Result<(), Error>>;
}
