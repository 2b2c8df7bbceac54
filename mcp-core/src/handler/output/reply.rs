//! A handler's result, as the code around it sees it.

use serde::de::DeserializeOwned;

use super::{Content, Output, ToolOutput, ToolResult, sealed};
use crate::handler::error::Error;
use crate::support::json;
use crate::support::util::opaque_debug;

/// What a handler returned, for [`Interceptor::around`](crate::Interceptor::around) and
/// [`Context::call_tool`](crate::Context::call_tool). It can be read, kept, changed, or returned from a tool.
#[derive(Clone)]
pub struct Reply(pub(crate) Output);

opaque_debug!(Reply);

impl Reply {
    /// The reply of a tool whose handler returned `output`.
    ///
    /// # Errors
    ///
    /// If `output` cannot be serialized.
    pub fn new(output: impl ToolOutput) -> Result<Self, Error> {
        Ok(Self(Output::Tool(output.into_result()?)))
    }

    /// Whether this is a tool's result that was marked with [`ToolResult::error`].
    pub fn is_error(&self) -> bool {
        self.0.is_error()
    }

    /// A tool's structured result or a resource's JSON, as the type that its handler put in [`Json`](crate::Json).
    ///
    /// # Errors
    ///
    /// An internal error, if the reply has no such data or it is not a `T`.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let json = match &self.0 {
            Output::Tool(result) => result.structured.as_deref(),
            Output::Resource(contents) => contents.first().and_then(|contents| contents.text_body()),
            Output::Prompt(_) => None,
        };
        Ok(json::read(json.ok_or("the reply has no data")?)?)
    }

    /// All the text in the reply, a line for each part. For a tool's result that has only data, this is its JSON.
    pub fn text(&self) -> String {
        let parts: Vec<_> = match &self.0 {
            Output::Tool(result) if result.content.is_empty() => result.structured.as_deref().into_iter().collect(),
            Output::Tool(result) => result.content.iter().filter_map(Content::as_text).collect(),
            Output::Resource(contents) => contents.iter().filter_map(|contents| contents.text_body()).collect(),
            Output::Prompt(messages) => messages
                .iter()
                .filter_map(|message| message.content.as_text())
                .collect(),
        };
        parts.join("\n")
    }

    /// Changes a tool's result, for example to add a block or a key of `_meta`. Any other reply stays as it is.
    #[must_use]
    pub fn map_result(self, change: impl FnOnce(ToolResult) -> ToolResult) -> Self {
        match self.0 {
            Output::Tool(result) => Self(Output::Tool(change(result))),
            other => Self(other),
        }
    }
}

impl ToolOutput for Reply {}

impl sealed::Tool for Reply {
    fn into_result(self) -> Result<ToolResult, Error> {
        match self.0 {
            Output::Tool(result) => Ok(result),
            _ => Err("a tool returned the reply of a resource or a prompt".into()),
        }
    }
}
