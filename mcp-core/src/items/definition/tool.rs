//! A tool's definition.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::common::{Common, Wording, access_methods, listing_methods};
use super::relay::Relay;
use crate::handler::context::CallInfo;
use crate::handler::guard::Guard;
use crate::handler::interceptor::Interceptor;
use crate::handler::item::TaskUse;
use crate::schema::Leniency;
use crate::support::util::opaque_debug;

/// Describes a tool. Register it, with its handler, through [`Builder::tool`](crate::Builder::tool).
///
/// A tool is assumed to change data, and to be able to destroy it, until it says otherwise.
///
/// ```
/// # use mcp_core as mcp_tower;
/// # use std::time::Duration;
/// let tool = mcp_tower::Tool::new("order_cancel", "Cancel an order that has not shipped.")
///     .idempotent(true)
///     .scope("orders:write")
///     .timeout(Duration::from_secs(5));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool {
    pub(crate) common: Common,
    pub(crate) read_only: bool,
    /// Whether policy takes it for read-only, although clients are told that it is not.
    pub(crate) is_open_to_readers: bool,
    pub(crate) destructive: Option<bool>,
    pub(crate) idempotent: Option<bool>,
    pub(crate) open_world: Option<bool>,
    pub(crate) input_schema: Option<Value>,
    pub(crate) output_schema: Option<Value>,
    pub(crate) rewrite_input: bool,
    pub(crate) rewrite_output: bool,
    pub(crate) leniency: Leniency,
    pub(crate) task: TaskUse,
    pub(crate) is_unlisted: bool,
    /// What extensions have noted of it.
    pub(crate) extras: http::Extensions,
    pub(crate) relay: Option<Box<Relay>>,
}

opaque_debug!(Tool);

impl Tool {
    /// The name is 1 to 128 ASCII letters, digits, `_`, `-` or `.`. The description is what a model chooses by.
    #[track_caller]
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            common: Common::new(name.into(), description.into()),
            read_only: false,
            is_open_to_readers: false,
            destructive: None,
            idempotent: None,
            open_world: None,
            input_schema: None,
            output_schema: None,
            rewrite_input: false,
            rewrite_output: false,
            leniency: Leniency::default(),
            task: TaskUse::Never,
            is_unlisted: false,
            extras: http::Extensions::new(),
            relay: None,
        }
    }

    /// The name, without any prefix that a group will give it.
    pub fn name(&self) -> &str {
        &self.common.listing.name
    }

    listing_methods!();
    access_methods!();

    /// Leaves the tool out of `tools/list`. It can still be searched for and called, so this hides nothing.
    pub fn unlisted(mut self) -> Self {
        self.is_unlisted = true;
        self
    }

    /// Hints that the tool changes nothing.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Hints whether the tool may delete or overwrite, as opposed to only adding.
    pub fn destructive(mut self, destructive: bool) -> Self {
        self.destructive = Some(destructive);
        self
    }

    /// Hints whether repeating a call with the same arguments has no further effect.
    pub fn idempotent(mut self, idempotent: bool) -> Self {
        self.idempotent = Some(idempotent);
        self
    }

    /// Hints whether the tool reaches things outside the application, as a web search does.
    pub fn open_world(mut self, open_world: bool) -> Self {
        self.open_world = Some(open_world);
        self
    }

    /// Publishes and enforces this schema, exactly as written, in place of the one derived from the argument type.
    ///
    /// With [`serde_json::Value`] as that type, this is the raw form, for tools that are known only at run time:
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// use mcp_tower::{Server, Tool};
    /// use serde_json::{Value, json};
    ///
    /// let schema = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
    /// let tool = Tool::new("weather", "Today's weather.").input_schema(schema);
    /// Server::builder("weather", "1.0")
    ///     .tool(tool, |arguments: Value, _cx| async move { Ok(format!("Rain in {}", arguments["city"])) })
    ///     .build()?;
    /// # Ok::<(), mcp_tower::BuildError>(())
    /// ```
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.input_schema = Some(schema);
        self
    }

    /// Publishes and enforces this schema for `structuredContent`, exactly as written.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.output_schema = Some(schema);
        self
    }

    /// Rewrites the schemas given to [`input_schema`](Self::input_schema) and [`output_schema`](Self::output_schema)
    /// as derived ones are rewritten. The output schema then describes the value before it is wrapped.
    pub fn rewrite_given_schemas(mut self) -> Self {
        self.rewrite_input = true;
        self.rewrite_output = true;
        self
    }

    /// Sets the output schema that its [`Relay`] has put off, once nothing more can make the tool unlisted.
    pub(crate) fn settle_output(&mut self) {
        let Some(relay) = &mut self.relay else { return };
        if let Some(describe) = relay.describe_output.take()
            && !self.is_unlisted
            && self.output_schema.is_none()
        {
            match describe() {
                Ok(schema) => self.output_schema = schema,
                Err(error) => relay.output_error = Some(Arc::new(error)),
            }
        }
    }

    /// Ignores arguments that the type does not declare, instead of refusing them. An alias is still refused, and so is an
    /// unknown field inside an untagged enum.
    pub fn allow_unknown_fields(mut self) -> Self {
        self.leniency.unknown_fields = true;
        self
    }

    /// Lets an optional field be null where its type allows that, as for a PATCH in which null clears the field.
    ///
    /// By default such a null is dropped, because models often send one for a field that they mean to leave out.
    pub fn keep_nulls(mut self) -> Self {
        self.leniency.nulls = true;
        self
    }

    /// Replaces the server's timeout for this tool.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.common.policy.timeout = Some(timeout);
        self
    }

    /// Never drops the handler once it has started, so that a write is not cut in half. After a cancellation it goes
    /// on unheard; after a timeout the client is told that it is still running.
    pub fn run_to_completion(mut self) -> Self {
        self.common.policy.run_to_completion = true;
        self
    }

    /// Asks the user this question, with all of the arguments shown, and runs the handler once if they agree. A client
    /// that cannot be asked is refused.
    pub fn confirm(mut self, question: impl Into<String>) -> Self {
        self.common.policy.confirmation = Some(Wording::BeforeArguments(question.into()));
        self
    }

    /// Like [`confirm`](Self::confirm), but the user sees only what `question` makes of the call.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// let tool = mcp_tower::Tool::new("page_publish", "Publish a page.")
    ///     .confirm_with(|call| format!("Publish the page {}?", call.arguments()["title"]));
    /// ```
    pub fn confirm_with(mut self, question: impl Fn(&CallInfo) -> String + Send + Sync + 'static) -> Self {
        self.common.policy.confirmation = Some(Wording::Own(Arc::new(question)));
        self
    }

    /// Adds an interceptor for this tool alone, inside those of the server and of its group.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.common.policy.interceptors.push(Arc::new(interceptor));
        self
    }

    /// Scans this tool's arguments, along with the server's guards.
    pub fn guard(mut self, guard: impl Guard) -> Self {
        self.common.policy.guards.push(Arc::new(guard));
        self
    }

    /// Scans this tool's results, along with the server's output guards.
    pub fn output_guard(mut self, guard: impl Guard) -> Self {
        self.common.policy.output_guards.push(Arc::new(guard));
        self
    }
}

impl Relay {
    /// Makes `tool` relay its calls, and gives it each hint and schema of `defaults` that it does not set.
    ///
    /// A tool that says whether it is [`destructive`](Tool::destructive) changes data, and so is not made read-only.
    pub fn attach(mut self, mut tool: Tool, defaults: Tool) -> Tool {
        tool.read_only |= defaults.read_only && tool.destructive.is_none();
        if !tool.read_only {
            tool.destructive = tool.destructive.or(defaults.destructive);
            tool.idempotent = tool.idempotent.or(defaults.idempotent);
        }
        tool.open_world = tool.open_world.or(defaults.open_world);
        // A schema that the application wrote is its own promise, and its own mistake.
        self.shows_misfits &= tool.output_schema.is_none();
        self.is_skippable &= tool.input_schema.is_none() && tool.output_schema.is_none();
        tool.relay = Some(Box::new(self));
        if tool.input_schema.is_none() {
            tool.input_schema = defaults.input_schema;
            tool.rewrite_input = defaults.rewrite_input;
        }
        if tool.output_schema.is_none() {
            tool.output_schema = defaults.output_schema;
            tool.rewrite_output = defaults.rewrite_output;
        }
        tool
    }

    /// Whether a null for an optional field will be dropped, even if the schema that the tool is given allows it.
    pub fn drops_nulls(tool: &Tool) -> bool {
        tool.input_schema.is_none() && !tool.leniency.nulls
    }
}
