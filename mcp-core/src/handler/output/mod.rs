//! What handlers return.

mod content;
mod foreign;
mod from_json;
mod prompt;
mod reply;
mod resource;
mod stored;
mod tool;

pub(crate) use content::Block;
pub use content::{Content, Role};
pub(crate) use foreign::ForeignBlock;
pub use prompt::{PromptMessage, PromptOutput};
pub use reply::Reply;
pub use resource::{ResourceContents, ResourceOutput};
pub(crate) use stored::StoredResult;
pub use tool::{ToolOutput, ToolResult, WithText};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::handler::error::{Error, OutcomeKind};
use crate::support::json::Finite;

/// A value to send as JSON: a tool's structured result, or a resource's contents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<T>(pub T);

/// Any handler's result, with its type erased.
#[derive(Clone)]
pub(crate) enum Output {
    Tool(ToolResult),
    Resource(Vec<ResourceContents>),
    Prompt(Vec<PromptMessage>),
}

/// Text in a result that a guard may read and replace.
pub(crate) enum Text<'a> {
    Plain(&'a mut String),
    Json(&'a mut String),
    Meta(&'a mut Map<String, Value>),
    /// Bytes, which may be text all the same.
    Bytes {
        base64: &'a mut String,
        mime_type: Option<&'a str>,
    },
}

impl Output {
    pub(crate) fn is_error(&self) -> bool {
        matches!(self, Self::Tool(result) if result.is_error)
    }

    pub(crate) fn outcome(&self) -> OutcomeKind {
        if self.is_error() {
            OutcomeKind::Failed
        } else {
            OutcomeKind::Ok
        }
    }

    pub(crate) fn texts(&mut self) -> Vec<Text<'_>> {
        match self {
            Self::Tool(result) => result.texts().collect(),
            Self::Resource(contents) => contents.iter_mut().flat_map(ResourceContents::texts).collect(),
            Self::Prompt(messages) => messages
                .iter_mut()
                .flat_map(|message| message.content.texts())
                .collect(),
        }
    }
}

/// The conversion traits' methods, out of users' reach so that they can change.
mod sealed {
    use super::{Error, PromptMessage, ResourceContents, ToolResult};

    pub trait Tool {
        const SCHEMA: Option<fn(&mut schemars::SchemaGenerator) -> schemars::Schema> = None;

        fn into_result(self) -> Result<ToolResult, Error>;
    }

    pub trait Resource {
        const MIME_TYPE: Option<&'static str>;

        fn into_contents(self) -> Result<Vec<ResourceContents>, Error>;
    }

    pub trait Prompt {
        fn into_messages(self) -> Vec<PromptMessage>;
    }
}

/// Compact JSON on one line, as stdio and event streams need.
fn to_json(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(&Finite(value)).map(one_line).map_err(Error::from)
}

/// A `RawValue` can bring line breaks. They are always whitespace, since those in strings are escaped.
fn one_line(json: String) -> String {
    if memchr::memchr2(b'\n', b'\r', json.as_bytes()).is_some() {
        json.replace(['\n', '\r'], " ")
    } else {
        json
    }
}
