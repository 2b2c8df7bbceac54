//! A prompt's definition.

use super::common::{Common, Completer, access_methods, completion_method, listing_methods};
use crate::support::util::opaque_debug;

/// Describes a prompt. Register it, with its handler, through [`Builder::prompt`](crate::Builder::prompt).
#[derive(Clone)]
#[must_use]
pub struct Prompt {
    pub(crate) common: Common,
    pub(crate) completers: Vec<(String, Completer)>,
    pub(crate) arguments: Vec<PromptArgument>,
}

#[derive(Clone)]
pub(crate) struct PromptArgument {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) is_required: bool,
}

opaque_debug!(Prompt);

impl Prompt {
    /// The name is 1 to 128 ASCII letters, digits, `_`, `-` or `.`.
    #[track_caller]
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            common: Common::new(name.into(), description.into()),
            completers: Vec::new(),
            arguments: Vec::new(),
        }
    }

    listing_methods!();
    access_methods!();
    completion_method!();

    /// Adds a required argument, for a prompt that is known only at run time. These take the place of the argument
    /// type's fields, so that type is usually [`serde_json::Value`].
    pub fn argument(self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.add(name.into(), description.into(), true)
    }

    /// Like [`argument`](Self::argument), for one that may be left out.
    pub fn optional_argument(self, name: impl Into<String>, description: impl Into<String>) -> Self {
        self.add(name.into(), description.into(), false)
    }

    fn add(mut self, name: String, description: String, is_required: bool) -> Self {
        self.arguments.push(PromptArgument {
            name,
            description,
            is_required,
        });
        self
    }
}
