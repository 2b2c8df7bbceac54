//! Registration: pairs each definition with its handler, and erases the handler's types.

use std::any::TypeId;
use std::fmt::Display;
use std::panic::Location;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;

use crate::handler::context::Context;
use crate::handler::error::{Effects, Error, HandlerResult};
use crate::handler::interceptor::{DynInterceptor, Interceptor};
use crate::handler::output::{Json, Output, PromptOutput, ResourceOutput, ToolOutput};
use crate::items::compile::{Definition, Draft, Report};
use crate::items::definition::{Arguments, Method, NoArgs, Prompt, Resource, ResourceTemplate, Tool};
use crate::items::registry::{Handler, Start};
use crate::schema::{self, DecodeError};
use crate::support::util::opaque_debug;

/// Definitions made apart from a server, in another module or crate, for [`Builder::merge`](crate::Builder::merge).
///
/// The methods are those of the [`Builder`](crate::Builder), which documents them.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::{Group, NoArgs, Server, Tool};
///
/// fn billing(currency: &'static str) -> Group<&'static str> {
///     Group::new().state(currency).tool(Tool::new("currency", "The currency of all prices."), |_: NoArgs, cx| {
///         async move { Ok(*cx.state()) }
///     })
/// }
///
/// Server::builder("shop", "1.0").merge(billing("EUR").prefix("billing_")).build()?;
/// # Ok::<(), mcp_tower::BuildError>(())
/// ```
#[must_use]
pub struct Group<S = ()> {
    state: Arc<S>,
    prefix: String,
    is_unlisted: bool,
    interceptors: Vec<Arc<dyn DynInterceptor>>,
    pub(crate) drafts: Vec<Draft>,
    pub(crate) report: Report,
}

opaque_debug!(Group<S>);

impl Group {
    /// An empty group.
    pub fn new() -> Self {
        Self {
            state: Arc::new(()),
            prefix: String::new(),
            is_unlisted: false,
            interceptors: Vec::new(),
            drafts: Vec::new(),
            report: Report::default(),
        }
    }
}

impl<S> Group<S> {
    pub(crate) fn shared_state(&self) -> Arc<S> {
        self.state.clone()
    }

    /// The definitions with the group's prefix and interceptors applied, and the mistakes found so far.
    pub(crate) fn into_drafts(mut self) -> (Vec<Draft>, Report) {
        for draft in &mut self.drafts {
            if let Definition::Tool { tool, .. } = &mut draft.definition {
                tool.is_unlisted |= self.is_unlisted;
            }
            let takes_prefix = !matches!(draft.definition, Definition::Method { .. } | Definition::Bundle { .. });
            let common = draft.definition.common();
            if takes_prefix {
                common.listing.name.insert_str(0, &self.prefix);
            }
            common
                .policy
                .interceptors
                .splice(..0, self.interceptors.iter().cloned());
        }
        (self.drafts, self.report)
    }

    /// Like [`into_drafts`](Self::into_drafts), for the outermost group.
    pub(crate) fn finish(self) -> (Vec<Draft>, Report) {
        let (mut drafts, report) = self.into_drafts();
        // This comes before any compiling, so that an imported document is freed first.
        for draft in &mut drafts {
            if let Definition::Tool { tool, .. } = &mut draft.definition {
                tool.settle_output();
            }
        }
        (drafts, report)
    }
}

impl Default for Group {
    fn default() -> Self {
        Self::new()
    }
}

impl<S: Send + Sync + 'static> Group<S> {
    /// Gives the handlers registered from here on this state.
    pub fn state<T: Send + Sync + 'static>(self, state: T) -> Group<T> {
        Group {
            state: Arc::new(state),
            prefix: self.prefix,
            is_unlisted: self.is_unlisted,
            interceptors: self.interceptors,
            drafts: self.drafts,
            report: self.report,
        }
    }

    /// Puts `prefix` before the name of everything in the group, whenever it is added. URIs, methods and skills are
    /// left alone.
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefix.insert_str(0, prefix);
        self
    }

    /// Makes each of the group's tools [unlisted](Tool::unlisted).
    pub fn unlisted(mut self) -> Self {
        self.is_unlisted = true;
        self
    }

    /// Adds an interceptor for everything in the group, whenever that is added. It runs inside the server's.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.interceptors.push(Arc::new(interceptor));
        self
    }

    /// Takes in another group's definitions.
    pub fn merge<T>(mut self, group: Group<T>) -> Self {
        let (drafts, report) = group.into_drafts();
        self.drafts.extend(drafts);
        self.report.append(report);
        self
    }

    /// Has `build()` fail with this message beside any others. For code that generates definitions.
    #[track_caller]
    pub fn mistake(mut self, message: impl Display) -> Self {
        self.report.mistake(Location::caller(), message);
        self
    }

    /// Adds to [`Server::warnings`](crate::Server::warnings). For code that generates definitions.
    #[track_caller]
    pub fn warning(mut self, message: impl Display) -> Self {
        self.report.warn(Location::caller(), message);
        self
    }

    /// Says that the item which was added last holds as much as this, for the limit on cached catalogs.
    pub(crate) fn weigh_last_item(mut self, bytes: usize) -> Self {
        if let Some(draft) = self.drafts.last_mut() {
            draft.held_bytes = bytes;
        }
        self
    }

    /// Adds a tool.
    pub fn tool<A, R, F, Fut>(self, tool: Tool, handler: F) -> Self
    where
        A: Arguments,
        R: ToolOutput + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        let definition = Definition::Tool {
            tool,
            input: SchemaGenerator::subschema_for::<A>,
            output: R::SCHEMA,
        };
        self.add(definition, handler, |result| result.into_result().map(Output::Tool))
    }

    /// Adds a resource.
    pub fn resource<R, F, Fut>(self, mut resource: Resource, handler: F) -> Self
    where
        R: ResourceOutput + 'static,
        F: FnOnce(Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        resource.mime_type = resource.mime_type.or(R::MIME_TYPE.map(str::to_owned));
        let handler = |_: NoArgs, cx| handler(cx);
        self.add(Definition::Resource(resource), handler, |result: R| {
            result.into_contents().map(Output::Resource)
        })
    }

    /// Adds a resource template.
    pub fn resource_template<A, R, F, Fut>(self, mut template: ResourceTemplate, handler: F) -> Self
    where
        A: Arguments,
        R: ResourceOutput + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        template.mime_type = template.mime_type.or(R::MIME_TYPE.map(str::to_owned));
        let definition = Definition::Template {
            template,
            input: SchemaGenerator::subschema_for::<A>,
        };
        self.add(definition, handler, |result: R| {
            result.into_contents().map(Output::Resource)
        })
    }

    /// Adds a prompt.
    pub fn prompt<A, R, F, Fut>(self, prompt: Prompt, handler: F) -> Self
    where
        A: Arguments,
        R: PromptOutput + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        let (input, order) = (SchemaGenerator::subschema_for::<A>, schema::field_order::<A>());
        self.add(Definition::Prompt { prompt, input, order }, handler, |result| {
            Ok(Output::Prompt(result.into_messages()))
        })
    }

    /// Adds an extension's method.
    pub fn method<A, T, F, Fut>(self, method: Method, handler: F) -> Self
    where
        A: Arguments,
        T: Serialize + JsonSchema + 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Json<T>, Error>> + Send + 'static,
        Fut::Output: HandlerResult,
    {
        fn structured(result: impl ToolOutput) -> Result<Output, Error> {
            result.into_result().map(Output::Tool)
        }
        let (input, output) = (SchemaGenerator::subschema_for::<A>, SchemaGenerator::subschema_for::<T>);
        self.add(Definition::Method { method, input, output }, handler, structured)
    }

    pub(crate) fn add<A, R, F, Fut>(
        mut self,
        definition: Definition,
        handler: F,
        erase: fn(R) -> Result<Output, Error>,
    ) -> Self
    where
        A: Arguments,
        R: 'static,
        F: FnOnce(A, Context<S>) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<R, Error>> + Send + 'static,
    {
        let state = self.state.clone();
        let decode = move |text: &str| -> Result<Start, DecodeError> {
            let arguments = schema::decode::<A>(text)?;
            let (handler, state) = (handler.clone(), state.clone());
            Ok(Box::new(move |call| {
                let running = handler(arguments, Context::new(call, state));
                Box::pin(async move { erase(running.await?).map_err(|error| error.with_effects(Effects::Whole)) })
            }))
        };
        let untyped = TypeId::of::<A>() == TypeId::of::<serde_json::Value>();
        self.drafts.push(Draft {
            definition,
            held_bytes: 0,
            state: self.state.clone(),
            handler: Handler {
                decode: Box::new(decode),
                untyped,
            },
        });
        self
    }
}
