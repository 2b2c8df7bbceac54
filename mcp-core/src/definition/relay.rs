//! What is different for a tool that passes its call on to another system, such as an HTTP API.

use std::sync::Arc;

use serde_json::Value;

use crate::util::opaque_debug;

/// Makes an output schema, if there is to be one. The error completes the sentence "the schema …".
type DescribeOutput = Arc<dyn Fn() -> Result<Option<Value>, String> + Send + Sync>;

/// How a tool that relays its calls is built and answered.
#[derive(Clone, Default)]
pub struct Relay {
    /// Whether the output schema is only the other system's word, so that a result that breaks it is still shown.
    pub shows_misfits: bool,
    /// Set if a null could be meant to clear a field. The result then names those that were not sent.
    pub clearing_argument: Option<Clearing>,
    /// Whether a schema that does not compile leaves the tool out with a warning, instead of failing the build.
    pub is_skippable: bool,
    /// Asked for the output schema only if the tool ends up listed. No client ever sees that of an unlisted tool.
    pub describe_output: Option<DescribeOutput>,
    /// Why `describe_output` failed, if it did.
    pub output_problem: Option<String>,
}

/// How a model has a field of a request's body sent as null.
#[derive(Clone)]
pub struct Clearing {
    /// The name of the argument that is the body.
    pub body: String,
    /// The name of the argument that lists the fields to clear.
    pub list: String,
    /// Changes admitted arguments into those that are passed on. Returns whether they can be.
    pub apply: Arc<dyn Fn(&mut Value) -> bool + Send + Sync>,
}

opaque_debug!(Relay);
opaque_debug!(Clearing);
