//! The one shape of middleware inside the protocol.

use std::sync::Arc;

use serde::Serialize;

use crate::handler::caller::Caller;
use crate::handler::context::{CallInfo, Lent};
use crate::handler::error::{Error, Outcome};
use crate::handler::item::Item;
use crate::handler::output::Reply;
use crate::support::json::Finite;
use crate::support::util::{BoxFuture, opaque_debug};

/// Hides items, refuses calls, wraps their handlers and observes their end.
///
/// The hooks see tool calls, resource reads, prompts and extension methods. The server's interceptors come first, then
/// a [`Group`](crate::Group)'s and then a [`Tool`](crate::Tool)'s, each in the order they were added.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::{CallInfo, Caller, Interceptor, Item, Outcome};
///
/// struct Audit;
///
/// impl Interceptor for Audit {
///     fn visible(&self, caller: &Caller, item: &Item) -> bool {
///         item.is_read_only() || caller.has_scope("write")
///     }
///
///     fn after(&self, call: &CallInfo, outcome: &Outcome) {
///         eprintln!("{:?} called {:?}: {:?}", call.caller(), call.name(), outcome.kind());
///     }
/// }
/// ```
pub trait Interceptor: Send + Sync + 'static {
    /// Whether the caller may know of the item. One that is hidden is left out of lists, completion and
    /// notifications, and calling it is like calling one that does not exist.
    fn visible(&self, caller: &Caller, item: &Item) -> bool {
        let _ = (caller, item);
        true
    }

    /// Runs once the arguments have passed validation and guards. Return [`Error::denied`] to refuse the call; any
    /// error stops it.
    fn before(&self, call: &CallInfo) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = call;
        async { Ok(()) }
    }

    /// Wraps the handler, to cache, retry, or change the arguments or the reply. `next` may be run any number of times.
    ///
    /// This runs only for a call that is permitted, valid and confirmed, and what it returns still passes the output
    /// guards and the schema. If the handler asks a question, this future is dropped, and runs again with the answer.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// use mcp_tower::{CallInfo, Error, Interceptor, Next, OutcomeKind, Reply};
    ///
    /// struct TryTwice;
    ///
    /// impl Interceptor for TryTwice {
    ///     async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
    ///         match next.run().await {
    ///             Err(error) if error.kind() == OutcomeKind::InternalError => next.run().await,
    ///             result => result,
    ///         }
    ///     }
    /// }
    /// ```
    fn around(&self, call: &CallInfo, next: Next<'_>) -> impl Future<Output = Result<Reply, Error>> + Send {
        let _ = call;
        next.run()
    }

    /// Runs exactly once for each call, however it ends, and whether or not `before` ran. It must not block.
    ///
    /// The call's arguments are those that the handler last ran with. Nested calls and each run of a task are calls too, so
    /// meter only those that are [final](Outcome::is_final).
    fn after(&self, call: &CallInfo, outcome: &Outcome) {
        let _ = (call, outcome);
    }
}

/// The rest of a call, inside [`Interceptor::around`]: any further interceptors, and then the handler.
#[derive(Clone, Copy)]
pub struct Next<'a>(pub(crate) &'a dyn Proceed);

pub(crate) trait Proceed: Sync {
    /// `arguments` is JSON to use in place of the call's own.
    fn proceed(&self, arguments: Option<String>) -> BoxFuture<'_, Result<Reply, Error>>;

    fn proceed_lending(&self, values: Vec<Lent>) -> BoxFuture<'_, Result<Reply, Error>>;
}

impl Next<'_> {
    /// Runs the rest of the call. An error has been through [`map_error`](crate::Builder::map_error).
    pub async fn run(self) -> Result<Reply, Error> {
        self.0.proceed(None).await
    }

    /// Runs the rest of the call with other arguments. Like the client's, they must pass validation, the guards, every
    /// `before` hook and the user's confirmation.
    pub async fn run_with(self, arguments: impl Serialize) -> Result<Reply, Error> {
        let json = serde_json::to_string(&Finite(&arguments))?;
        drop(arguments);
        self.0.proceed(Some(json)).await
    }

    /// Runs the rest of the call with a value, such as a transaction, which the handler and the tools that it calls get
    /// from [`CallInfo::value`]. The library keeps no strong reference to it.
    ///
    /// `Ok` means that the reply is fit to send: it is not marked as an error, and it has passed the output guards, the
    /// schema and the limits on size. No write has failed after using the value, not even one whose error was handled. So
    /// commit then. If the call is cancelled, times out, panics or stops to ask something, this future is dropped.
    ///
    /// Once a step or a nested write has used the value, the handler fails if it stops and would run again.
    pub async fn run_with_value<T: Send + Sync + 'static>(self, value: &Arc<T>) -> Result<Reply, Error> {
        let lent = Arc::downgrade(value);
        self.0.proceed_lending(vec![lent]).await
    }
}

opaque_debug!(Next<'a>);

pub(crate) trait DynInterceptor: Send + Sync {
    fn visible(&self, caller: &Caller, item: &Item) -> bool;
    fn before<'a>(&'a self, call: &'a CallInfo) -> BoxFuture<'a, Result<(), Error>>;
    fn around<'a>(&'a self, call: &'a CallInfo, next: Next<'a>) -> BoxFuture<'a, Result<Reply, Error>>;
    fn after(&self, call: &CallInfo, outcome: &Outcome);
}

impl<T: Interceptor> DynInterceptor for T {
    fn visible(&self, caller: &Caller, item: &Item) -> bool {
        Interceptor::visible(self, caller, item)
    }

    fn before<'a>(&'a self, call: &'a CallInfo) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(Interceptor::before(self, call))
    }

    fn around<'a>(&'a self, call: &'a CallInfo, next: Next<'a>) -> BoxFuture<'a, Result<Reply, Error>> {
        Box::pin(Interceptor::around(self, call, next))
    }

    fn after(&self, call: &CallInfo, outcome: &Outcome) {
        Interceptor::after(self, call, outcome);
    }
}
