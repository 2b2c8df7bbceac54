//! The server's builder.

#[cfg(feature = "events")]
mod events;
pub(crate) mod overrides;
mod parts;

use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use self::parts::Parts;
use crate::backend::changes::Notifier;
use crate::backend::{Backend, SharedBackend};
use crate::extensions::apps::{App, Apps};
use crate::extensions::tasks::{MakeEngine, Tasks};
use crate::handler::context::{CallInfo, Context};
use crate::handler::error::{Error, HandlerResult};
use crate::handler::guard::Guard;
use crate::handler::interceptor::Interceptor;
use crate::handler::output::{Json, PromptOutput, ResourceOutput, ToolOutput};
use crate::handler::questions::{KeyRing, MIN_SECRET_BYTES};
use crate::items::catalogs::{Catalog, Pick};
use crate::items::compile::{BuildError, ListKind};
use crate::items::definition::{Arguments, Icon, Method, Prompt, Resource, ResourceTemplate, Tool};
use crate::items::group::Group;
use crate::server::Server;
use crate::server::settings::ServerSettings;
use crate::support::limits::Budget;
use crate::support::util::opaque_debug;

/// Builds a [`Server`]. `S` is the state that handlers registered next will get.
#[must_use = "call `build()` to get a server"]
pub struct Builder<S = ()> {
    group: Group<S>,
    parts: Parts,
}

opaque_debug!(Builder<S>);

impl Server {
    /// Begins a server with the name and version that clients are told.
    #[track_caller]
    pub fn builder(name: impl Into<String>, version: impl Into<String>) -> Builder {
        let mut parts = Parts::default();
        let identity = &mut parts.settings.identity;
        identity.insert("name".into(), Value::String(name.into()));
        identity.insert("version".into(), Value::String(version.into()));
        if identity.values().any(|text| text == "") {
            let mistake = "the server's name or version is empty; give both";
            parts.compiler.report.mistake(Location::caller(), mistake);
        }
        parts.extensions.push(Arc::new(Apps));
        Builder {
            group: Group::new(),
            parts,
        }
    }
}

/// # Definitions
impl<S: Send + Sync + 'static> Builder<S> {
    fn define(mut self, add: impl FnOnce(Group<S>) -> Group<S>) -> Self {
        self.group = add(self.group);
        self
    }

    /// Gives the handlers registered from here on this state, through [`Context::state`].
    pub fn state<T: Send + Sync + 'static>(self, state: T) -> Builder<T> {
        Builder {
            group: self.group.state(state),
            parts: self.parts,
        }
    }

    /// Adds a tool. Its schemas come from `A` and `R` and their doc comments. The handler runs only on arguments
    /// that passed validation, and its result is validated before it is sent.
    pub fn tool<A, R, F, Fut>(self, tool: Tool, handler: F) -> Self
    where
        A: Arguments,
        R: ToolOutput + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        self.define(|group| group.tool(tool, handler))
    }

    /// Adds a resource at a fixed URI.
    pub fn resource<R, F, Fut>(self, resource: Resource, handler: F) -> Self
    where
        R: ResourceOutput + 'static,
        F: FnOnce(Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        self.define(|group| group.resource(resource, handler))
    }

    /// Adds a family of resources. The fields of `A` are the template's placeholders.
    pub fn resource_template<A, R, F, Fut>(self, template: ResourceTemplate, handler: F) -> Self
    where
        A: Arguments,
        R: ResourceOutput + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        self.define(|group| group.resource_template(template, handler))
    }

    /// Adds a page for [MCP Apps](crate::apps). It is served as a resource, and tools name it with [`Tool::app`].
    pub fn app(self, app: App) -> Self {
        self.define(|group| group.app(app))
    }

    /// Adds [`Skills`](crate::Skills), and serves the skills extension. A server whose skills all come from
    /// [catalogs](Self::catalogs) passes `Skills::default()`.
    #[cfg(feature = "skills")]
    #[track_caller]
    pub fn skills(mut self, skills: impl Into<crate::Skills>) -> Self {
        self.parts.extend(crate::extensions::skills::SkillsExtension);
        self.group = self.group.skills(skills);
        self
    }

    /// Adds a prompt. The fields of `A` are its arguments: strings, numbers, booleans or unit enums, optional or not.
    pub fn prompt<A, R, F, Fut>(self, prompt: Prompt, handler: F) -> Self
    where
        A: Arguments,
        R: PromptOutput + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        self.define(|group| group.prompt(prompt, handler))
    }

    /// Adds a JSON-RPC method, with a tool's validation, policy and audit. `A` is its `params` without `_meta`, and
    /// `T` its result, wrapped as a tool's is unless it is an object. Its handler cannot ask questions.
    pub fn method<A, T, F, Fut>(self, method: Method, handler: F) -> Self
    where
        A: Arguments,
        T: Serialize + JsonSchema + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Json<T>, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        self.define(|group| group.method(method, handler))
    }

    /// Takes in definitions made elsewhere. They keep their own state.
    pub fn merge<T>(mut self, group: Group<T>) -> Self {
        #[cfg(feature = "skills")]
        if group
            .drafts
            .iter()
            .any(|draft| matches!(draft.definition, crate::items::compile::Definition::Bundle { .. }))
        {
            self = self.skills(crate::Skills::default());
        }
        self.group = self.group.merge(group);
        self
    }

    /// Keeps what instances share in this backend: tasks, the rate limit's counts, changes, events and legacy sessions.
    /// Without one, each process keeps its own in memory.
    ///
    /// The server needs [`state_keys`](Self::state_keys). What it stores is bound to its name, so servers with different
    /// names can share a backend, and a server that is renamed starts afresh.
    #[track_caller]
    pub fn backend(mut self, backend: impl Backend) -> Self {
        self.parts.settings.backend = Some(SharedBackend::new(backend));
        self.parts.backend_location = Some(Location::caller());
        self
    }

    /// Changes the settings of [tasks](Tool::task). A server whose tasks' tools all come from
    /// [catalogs](Self::catalogs) needs this to serve the extension.
    #[track_caller]
    pub fn tasks(mut self, tasks: Tasks) -> Self {
        self.parts.tasks = tasks;
        self.parts.tasks_location = Some((Location::caller(), MakeEngine::new()));
        self
    }

    /// Gives each caller more items beside the fixed ones: a tenant's own, or those added while serving.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// use mcp_tower::{Catalog, Group, NoArgs, Server, Tool};
    ///
    /// let server = Server::builder("desk", "1.0").catalogs(async |cx| {
    ///     let Some(tenant) = cx.caller().tenant().map(str::to_owned) else {
    ///         return Ok(None);
    ///     };
    ///     Ok(Some(Catalog::new("tools", 1, async move || {
    ///         let tool = Tool::new("whose", "Name the tenant.");
    ///         Ok(Group::new().tool(tool, async move |_: NoArgs, _| Ok(tenant)))
    ///     })))
    /// });
    /// ```
    ///
    /// `source` runs after authentication, for each request about items and each run of a task, so it should be cheap.
    /// If it or its loader fails, or they take over 10 seconds, the request gets 503. [`Error::denied`] refuses the caller.
    #[track_caller]
    pub fn catalogs<F, Fut>(mut self, source: F) -> Self
    where
        F: FnOnce(Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Option<Catalog>, Error>> + Send + 'static,
    {
        let state = self.group.shared_state();
        let pick: Pick = Box::new(move |call| Box::pin(source.clone()(Context::new(call, state.clone()))));
        if self.parts.pick.replace(pick).is_some() {
            let mistake = "the server has two sources of catalogs; merge their groups in one loader";
            self.parts.compiler.report.mistake(Location::caller(), mistake);
        }
        self
    }

    /// Checks everything, and reports every mistake at once.
    pub fn build(self) -> Result<Server, BuildError> {
        let (drafts, report) = self.group.finish();
        self.parts.assemble(drafts, report)
    }
}

/// # What clients are told
impl<S> Builder<S> {
    fn set(mut self, change: impl FnOnce(&mut ServerSettings)) -> Self {
        change(&mut self.parts.settings);
        self
    }

    /// Sets the name that people see.
    pub fn title(self, title: impl Into<String>) -> Self {
        self.set(|settings| {
            settings.identity.insert("title".into(), Value::String(title.into()));
        })
    }

    /// Adds an icon.
    pub fn icon(self, icon: Icon) -> Self {
        self.set(|settings| {
            if let Value::Array(icons) = settings.identity.entry("icons").or_insert(json!([])) {
                icons.push(icon.0);
            }
        })
    }

    /// Tells the model how to use the server. Where callers are authenticated, anonymous ones are not shown this.
    pub fn instructions(self, instructions: impl Into<String>) -> Self {
        self.set(|settings| settings.instructions = Some(instructions.into()))
    }

    /// Sets the instructions for anonymous callers of a server that authenticates.
    pub fn public_instructions(self, instructions: impl Into<String>) -> Self {
        self.set(|settings| settings.public_instructions = Some(instructions.into()))
    }

    /// Declares support for an extension, such as `com.example/search`, with an object of its settings.
    #[track_caller]
    pub fn extension(mut self, id: impl Into<String>, settings: Value) -> Self {
        let id = id.into();
        if !settings.is_object() || id.split_once('/').is_none_or(|(prefix, _)| prefix.is_empty()) {
            let mistake = format!("extension `{id}` needs an id like `com.example/name`, and an object of settings");
            self.parts.compiler.report.mistake(Location::caller(), mistake);
        }
        self.parts.settings.extensions.insert(id, settings);
        self
    }

    /// Declares that handlers send log messages with [`Context::log`], which does nothing otherwise.
    pub fn client_logs(self) -> Self {
        self.set(|settings| settings.client_logs = true)
    }

    /// Adds the tools `search_tools` and `call_tool`, through which a model finds and calls [unlisted](Tool::unlisted)
    /// ones. Search shows only what the caller may see, and a call has the whole policy of the tool that it names.
    #[cfg(feature = "search")]
    pub fn tool_search(mut self) -> Self {
        self.parts.extend(crate::extensions::search::ToolSearch);
        self
    }

    /// Lets clients subscribe to the changes that are announced through this notifier.
    pub fn notifier(self, notifier: Notifier) -> Self {
        self.set(|settings| settings.notifier = Some(notifier))
    }

    /// Lets a modern client reuse a list, or the result of discovery, for this long. The default is not at all.
    pub fn cache_lists_for(self, ttl: Duration) -> Self {
        self.set(|settings| settings.list_ttl = ttl)
    }

    /// Publishes tools' schemas as schemars derives them, not rewritten into the form that every client accepts.
    /// Unknown fields are then refused only where a type denies them, or inside an untagged enum. An alias is refused.
    pub fn keep_derived_schemas(mut self) -> Self {
        self.parts.compiler.keep_derived_schemas = true;
        self
    }
}

/// # Policy
impl<S> Builder<S> {
    /// Adds an interceptor, after those already added.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.parts.rules.interceptors.push(Arc::new(interceptor));
        self
    }

    /// Scans the arguments of every tool, template, prompt and method, after repair, and the answers to their questions.
    pub fn guard(mut self, guard: impl Guard) -> Self {
        self.parts.compiler.guards.push(Arc::new(guard));
        self
    }

    /// Scans all text that a handler sends: results, errors, questions, progress and logs.
    /// A redacted result must still fit its schema.
    pub fn output_guard(mut self, guard: impl Guard) -> Self {
        self.parts.compiler.output_guards.push(Arc::new(guard));
        self
    }

    /// Serves only these tools. A further list can only narrow this one.
    #[track_caller]
    pub fn allow_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.parts.filter.add(ListKind::Allow, "the code", names);
        self
    }

    /// Switches these tools off, even if they are allowed.
    #[track_caller]
    pub fn deny_tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.parts.filter.add(ListKind::Deny, "the code", names);
        self
    }

    /// Decides what an application's error means when a handler passes it on with `?`. `None` leaves it internal.
    ///
    /// Only an error of exactly this type is mapped, unless you call [`map_error_sources`](Self::map_error_sources).
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use std::io;
    /// # use mcp_tower::{Error, Server};
    /// let builder = Server::builder("files", "1.0")
    ///     .map_error(|error: &io::Error| (error.kind() == io::ErrorKind::NotFound).then(Error::not_found));
    /// ```
    pub fn map_error<E>(mut self, map: impl Fn(&E) -> Option<Error> + Send + Sync + 'static) -> Self
    where
        E: std::error::Error + 'static,
    {
        self.parts
            .rules
            .error_mappers
            .push(Box::new(move |error| map(error.downcast_ref()?)));
        self
    }

    /// Has [`map_error`](Self::map_error) also look among an error's sources, as under anyhow's `context`. The outermost
    /// one that is given a meaning decides.
    ///
    /// A mapper then sees errors that other code wrapped, so check that the text it shows is right for those too.
    pub fn map_error_sources(mut self) -> Self {
        self.parts.rules.maps_error_sources = true;
        self
    }

    /// Sets the secrets that seal the state of a call between its questions, each of at least 32 random bytes.
    ///
    /// The first seals and all open, so a key can be rotated. Without any, each process makes its own, and behind a
    /// load balancer a call that asks a question fails whenever its retry reaches another instance.
    #[track_caller]
    pub fn state_keys(mut self, secrets: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        match KeyRing::new(secrets) {
            Some(keys) => self.parts.settings.keys = Arc::new(keys),
            None => self.parts.compiler.report.mistake(
                Location::caller(),
                format_args!("a state key has under {MIN_SECRET_BYTES} bytes; make one with `openssl rand -hex 32`"),
            ),
        }
        self
    }

    /// Continues the trace that a request names in its `_meta`. The hook runs when there is a
    /// [`traceparent`](CallInfo::traceparent), and what it returns is kept while the call's span is created: with
    /// OpenTelemetry, the guard from attaching the extracted context.
    pub fn continue_trace<G: 'static>(self, hook: impl Fn(&CallInfo) -> G + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.trace_hook = Some(Box::new(move |call| Box::new(hook(call)))))
    }
}

/// # Limits
///
/// Calls, listeners, memory and cached items are shared out by one rule: a tenant may hold three quarters of what the
/// others leave, and a caller three quarters of what is left to it within its tenant. Anonymous callers count as one.
/// Where there can be only one caller, as with no authenticator, it may hold everything.
impl<S> Builder<S> {
    /// How long a call may take, unless its tool says otherwise. The default is 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.parts.rules.timeout = timeout;
        self
    }

    /// How many items one page of a list has; at least 1. The default is 1,000, as some clients read only one page.
    pub fn page_size(self, items: usize) -> Self {
        self.set(|settings| settings.page_size = items.max(1))
    }

    /// How many bytes the reply to a call, read or prompt may have. The default is 16 MiB.
    pub fn max_result_size(self, bytes: usize) -> Self {
        self.set(|settings| settings.max_result_size = bytes)
    }

    /// How many requests may run your code at once. Those beyond a caller's share get 503. The default is 1,024.
    pub fn max_calls_in_flight(self, calls: usize) -> Self {
        self.set(|settings| settings.calls.max = calls)
    }

    /// Holds each signed-in caller to this many of those calls, even when its share is larger. More get 429.
    pub fn max_calls_per_caller(self, calls: usize) -> Self {
        self.set(|settings| settings.calls.max_per_caller = calls)
    }

    /// How much memory uploads, parsed arguments and unread replies may take together. Beyond it they get 503. The
    /// default is 256 MiB.
    ///
    /// A request that takes under 64 KiB is not counted, and one that is alone is never refused.
    pub fn max_bytes_in_flight(self, bytes: usize) -> Self {
        self.set(|settings| settings.budget = Budget::new(bytes))
    }

    /// How many streams of change notifications may be open. The default is 1,024. One beyond a caller's share ends the
    /// oldest stream of whoever holds most, or else gets 503.
    pub fn max_listeners(self, listeners: usize) -> Self {
        self.set(|settings| settings.listeners.max = listeners)
    }

    /// How many items of [catalogs](Self::catalogs) an instance has in memory, cached or in use. The default is 20,000.
    /// Each catalog, and each KiB of a definition, counts as one more. Beyond it, idle ones are dropped and load again.
    pub fn max_cached_items(self, items: usize) -> Self {
        self.set(|settings| settings.max_cached_items = items)
    }

    /// How many rounds of questions one call may ask. The default is 10.
    pub fn max_rounds(self, rounds: u32) -> Self {
        self.set(|settings| settings.max_rounds = rounds)
    }

    /// How long a client has to answer a round of questions. The default is 10 minutes.
    pub fn answer_timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.answer_timeout = timeout)
    }
}
