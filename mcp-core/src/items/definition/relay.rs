//! What is different for a tool that passes its call on to another system, such as an HTTP API.

use std::sync::Arc;

use serde_json::Value;

use crate::handler::error::BoxError;
use crate::handler::output::{Content, ToolResult};
use crate::schema::{self, Wrap};
use crate::support::util::opaque_debug;

/// Makes an output schema, if there is to be one.
type DescribeOutput = Arc<dyn Fn() -> Result<Option<Value>, BoxError> + Send + Sync>;

/// How a tool that relays its calls is built and answered.
#[derive(Clone, Default)]
pub struct Relay {
    /// Whether the output schema is only the other system's word, so that a result that breaks it is still shown.
    pub shows_misfits: bool,
    /// Whether a schema that does not compile leaves the tool out with a warning, instead of failing the build.
    pub is_skippable: bool,
    /// Asked for the output schema only if the tool ends up listed. No client ever sees that of an unlisted tool.
    pub describe_output: Option<DescribeOutput>,
    /// Why `describe_output` failed, if it did.
    pub(crate) output_error: Option<Arc<BoxError>>,
    pub(crate) clearing: Option<Clearing>,
}

opaque_debug!(Relay);

/// How a model has a field of a request's body sent as null.
#[derive(Clone)]
pub(crate) struct Clearing {
    pub(crate) body: String,
    pub(crate) list: String,
    pub(crate) apply: Arc<dyn Fn(&mut Value) -> bool + Send + Sync>,
}

impl Relay {
    /// The keyword of a field that the other system takes, but that clients are not told of.
    pub const UNPUBLISHED: &str = schema::UNPUBLISHED;

    /// Adds a block of text to a result, after the text that its data gets where it has no blocks.
    pub fn add_note(mut result: ToolResult, note: String) -> ToolResult {
        if let Some(json) = result.structured.as_ref().filter(|_| result.content.is_empty()) {
            result.content.push(Content::text(Wrap::of_text(json).around(json)));
        }
        result.content(Content::text(note))
    }

    /// A relay whose argument `list` names fields of the argument `body` to clear. `apply` changes admitted arguments
    /// into those that are passed on, and returns whether they can be.
    pub fn clearing(body: String, list: String, apply: impl Fn(&mut Value) -> bool + Send + Sync + 'static) -> Self {
        let apply = Arc::new(apply);
        Self {
            clearing: Some(Clearing { body, list, apply }),
            ..Self::default()
        }
    }
}
