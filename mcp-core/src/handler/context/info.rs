//! The facts of one call, as handlers and hooks see them.

use std::any::{Any, type_name};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use http::{Extensions, HeaderMap};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::values::Values;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::guard::Guards;
use crate::handler::item::Item;
use crate::handler::origin::{Origin, Pause};
use crate::handler::output::Reply;
use crate::handler::questions::fingerprint;
use crate::protocol::Capability;
use crate::support::json::{self, SharedJson};
use crate::support::util::{BoxFuture, opaque_debug};

/// What is known about the call being served. A [`Context`](crate::Context) dereferences to this.
//
// It is a view that is made for a handler or for one round of hooks, so what they have it parse goes with them.
pub struct CallInfo {
    pub(crate) origin: Arc<Origin>,
    pub(crate) items: Arc<dyn Items>,
    pub(crate) subject: Subject,
    /// Whether a hook has already run the handler with other arguments, whose nested calls are not this run's.
    pub(crate) follows_other_arguments: bool,
    memo: OnceLock<Box<Memo>>,
}

/// What a view keeps once it is asked for, which in most calls is never.
#[derive(Default)]
pub(crate) struct Memo {
    arguments: OnceLock<Value>,
    fingerprint: OnceLock<String>,
    meta: OnceLock<Map<String, Value>>,
    /// The keys of the steps that this run of the handler is doing or has done.
    pub(super) step_keys: Mutex<BTreeSet<String>>,
    /// How often this run of the handler has called each tool with each set of arguments.
    pub(crate) calls_made: Mutex<BTreeMap<String, usize>>,
}

opaque_debug!(CallInfo);

/// The items that one caller is served from.
pub(crate) trait Items: Any + Send + Sync {
    fn visible<'a>(&'a self, caller: Option<&'a Caller>) -> Box<dyn Iterator<Item = &'a Item> + Send + Sync + 'a>;

    /// Runs the tool `name` for the handler that `from` describes.
    fn call_tool<'a>(
        self: Arc<Self>,
        from: &'a CallInfo,
        name: &'a str,
        arguments: String,
    ) -> BoxFuture<'a, Result<Reply, Error>>;

    fn may_read<'a>(self: Arc<Self>, origin: &'a Arc<Origin>, uri: &'a str) -> BoxFuture<'a, Result<bool, Error>>;
}

/// What a call is about.
#[derive(Default)]
pub(crate) struct Subject {
    pub(crate) item: Option<Arc<Item>>,
    pub(crate) name: Option<Arc<str>>,
    /// `None` until they have been read.
    pub(crate) arguments: Option<SharedJson>,
    /// `None` unless another tool made the call.
    pub(crate) nesting: Option<Arc<Nesting>>,
    /// For what passes between the handler and the client before the reply.
    pub(crate) guards: Guards,
    pub(crate) values: Values,
}

/// Where a call stands that was made by another tool.
pub(crate) struct Nesting {
    pub(crate) depth: usize,
    /// Goes before the keys of its questions, to keep them apart from those of other calls.
    pub(crate) key_prefix: String,
    /// How often a hook has retried its caller after it failed. Each try needs a confirmation of its own.
    pub(crate) earlier_failures: usize,
    /// Those of the tools that it was called through.
    pub(crate) outer_guards: Guards,
    pub(crate) values: Values,
    pub(crate) deadline: Option<Instant>,
    /// Whether this call, or one that it made, has started a handler that runs to completion.
    pub(crate) has_shielded: AtomicBool,
    pub(crate) outer: Option<Arc<Nesting>>,
}

impl Nesting {
    pub(crate) fn note_shield(&self) {
        for nesting in std::iter::successors(Some(self), |nesting| nesting.outer.as_deref()) {
            nesting.has_shielded.store(true, Relaxed);
        }
    }
}

impl CallInfo {
    pub(crate) fn new(origin: Arc<Origin>, items: Arc<dyn Items>, subject: Subject) -> Self {
        Self {
            origin,
            items,
            subject,
            follows_other_arguments: false,
            memo: OnceLock::new(),
        }
    }

    pub(crate) fn memo(&self) -> &Memo {
        self.memo.get_or_init(Box::default)
    }

    /// Who is calling. Anonymous where nobody is authenticated.
    pub fn caller(&self) -> &Caller {
        Caller::or_anonymous(self.origin.caller())
    }

    /// Whether the caller may read the resource at this URI.
    pub async fn may_read(&self, uri: &str) -> Result<bool, Error> {
        self.items.clone().may_read(&self.origin, uri).await
    }

    /// The JSON-RPC method, such as `tools/call`.
    pub fn method(&self) -> &str {
        if self.subject.nesting.is_some() {
            "tools/call"
        } else {
            self.origin.method()
        }
    }

    /// The tool's or prompt's name, or the resource's URI. A URI that fits a template has one spelling here, however
    /// it was sent: `doc://%61%40b%20c` is `doc://a@b%20c`.
    pub fn name(&self) -> Option<&str> {
        self.subject.name.as_deref()
    }

    /// The item being used, if it exists.
    pub fn item(&self) -> Option<&Item> {
        self.subject.item.as_deref()
    }

    /// Every item that the caller may know of, in the order they are listed.
    pub fn visible_items(&self) -> impl Iterator<Item = &Item> {
        self.items.visible(self.origin.caller())
    }

    /// The state that the item's handler has, for an authorizer, a completer, a lister or an interceptor.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # struct Shop { open: bool }
    /// let tool = mcp_tower::Tool::new("order", "Place an order.").authorize(async |cx| Ok(cx.try_state::<Shop>()?.open));
    /// ```
    ///
    /// # Errors
    ///
    /// An internal error, if the state given to [`Builder::state`](crate::Builder::state) is not a `T`.
    pub fn try_state<T: 'static>(&self) -> Result<&T, Error> {
        let state = self.item().and_then(|item| item.state.downcast_ref());
        state.ok_or_else(|| {
            format!(
                "the item was not registered with a state of type `{}`",
                type_name::<T>()
            )
            .into()
        })
    }

    /// The value that an interceptor [lent](crate::Next::run_with_value) to this call, or to one that it is nested in.
    ///
    /// # Errors
    ///
    /// An internal error, if there is none of this type, or its call has ended.
    pub fn value<T: Send + Sync + 'static>(&self) -> Result<Arc<T>, Error> {
        let missing = || format!("no interceptor has lent this call a `{}`", type_name::<T>()).into();
        self.subject.values.take().ok_or_else(missing)
    }

    /// Whether [`value`](Self::value) would succeed.
    pub fn has_value<T: Send + Sync + 'static>(&self) -> bool {
        self.has_value_where(|_: &T| true)
    }

    /// Whether [`value`](Self::value) would give one that passes this test, such as being from a certain pool.
    pub fn has_value_where<T: Send + Sync + 'static>(&self, test: impl FnOnce(&T) -> bool) -> bool {
        self.subject.values.peek().is_some_and(|value| test(&value))
    }

    /// The request's id: a string or a number. In a task it is the task's id.
    pub fn request_id(&self) -> Value {
        match &self.origin.task {
            Some(task) => task.id().into(),
            None => self
                .origin
                .id()
                .and_then(|id| serde_json::from_str(id).ok())
                .unwrap_or_default(),
        }
    }

    /// The arguments as the handler gets them, after repair; for a refused call, as they were sent. They are null in
    /// an authorizer, which runs before they are validated, and for a call that was refused because they cannot be read.
    pub fn arguments(&self) -> &Value {
        let Some(text) = &self.subject.arguments else {
            return &Value::Null;
        };
        // Admitted arguments always parse, so only the end hook of a refused call can get this null.
        self.memo()
            .arguments
            .get_or_init(|| json::parse(text).unwrap_or_default())
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> &Map<String, Value> {
        self.memo().meta.get_or_init(|| match &self.origin.envelope {
            Some(envelope) if !self.origin.memory.is_refused() => envelope.whole_meta(),
            _ => Map::new(),
        })
    }

    /// The W3C `traceparent` in `_meta`, if there is one that looks like it.
    pub fn traceparent(&self) -> Option<&str> {
        self.origin.traceparent()
    }

    /// The HTTP request's path, as the service got it. A task keeps that of the call which started it. `None` on stdio.
    ///
    /// axum's `nest_service("/mcp", …)` removes its prefix, so a request for `/mcp/sales` has the path `/sales`.
    pub fn path(&self) -> Option<&str> {
        self.origin.uri.as_ref().map(http::Uri::path)
    }

    /// The HTTP request's headers. Empty on stdio, and in a task.
    pub fn headers(&self) -> &HeaderMap {
        &self.origin.headers
    }

    /// What the transport and its middleware attached to the request. Empty on stdio, and in a task.
    pub fn extensions(&self) -> &Extensions {
        &self.origin.extensions
    }

    /// When the call will time out.
    pub fn deadline(&self) -> Option<std::time::Instant> {
        let own = self.subject.nesting.as_ref().and_then(|nesting| nesting.deadline);
        own.into_iter()
            .chain(self.origin.control.deadline())
            .min()
            .map(Instant::into_std)
    }

    /// Whether this kind of question can be asked: the client declared it, and the request can wait for an answer.
    pub fn can_ask(&self, capability: Capability) -> bool {
        self.origin.takes_answers && self.origin.obstacle_to(capability).is_none()
    }

    /// The settings with which the client declared an extension, if it did.
    pub fn client_extension(&self, id: &str) -> Option<Value> {
        self.origin.client_capabilities().get("extensions")?.get(id).cloned()
    }

    /// `key` as it is known across all the calls that one request makes.
    pub(crate) fn full_key(&self, key: &str) -> String {
        let prefix = self.subject.nesting.as_ref().map_or("", |nesting| &nesting.key_prefix);
        [prefix, key].concat()
    }

    /// Stops the handler so that a worker goes on with it, if the client would then get a handle. Otherwise the request
    /// takes a worker's place.
    pub(crate) async fn begin_task_work(&self) -> Result<(), Error> {
        match self.origin.task_offer.get().filter(|_| self.subject.nesting.is_none()) {
            Some(offer) if offer.has_workers() && offer.can_follow() => {
                self.origin.control.pause(Pause::HandOver).await
            }
            Some(offer) => offer.take_worker(&self.origin).await,
            None => Ok(()),
        }
    }

    /// Text for a key, which binds it to the arguments.
    pub(crate) fn fingerprint(&self) -> Result<&str, Error> {
        if let Some(known) = self.memo().fingerprint.get() {
            return Ok(known);
        }
        let computed = fingerprint(self.subject.arguments.as_deref().unwrap_or("null"))?;
        Ok(self.memo().fingerprint.get_or_init(|| computed))
    }

    /// Only a handler has a context with arguments. Authorizers, completers and listers cannot be stopped and run again.
    pub(crate) fn is_in_handler(&self) -> bool {
        self.subject.arguments.is_some()
    }
}
