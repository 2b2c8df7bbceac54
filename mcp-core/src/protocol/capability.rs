//! The ways of asking a client something.

use serde_json::{Value, json};

use super::Revision;

/// A way of asking the client, which it may or may not support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// [`Context::elicit`](crate::Context::elicit).
    Form,
    /// [`Context::elicit_url`](crate::Context::elicit_url).
    Url,
    /// [`Context::sample`](crate::Context::sample).
    Sampling,
    /// [`Context::roots`](crate::Context::roots).
    Roots,
}

/// Why a client cannot be asked, and what its model can do about that.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Obstacle {
    #[error(
        "which the client did not declare. Trying again will not help: ask the user to do this from a client that has it"
    )]
    Undeclared,
    #[error(
        "which the client's protocol revision lacks. Trying again will not help: ask the user to update the client"
    )]
    OldRevision,
    #[error(
        "which a client of this protocol revision can be asked for only in a session. Trying again will not help: ask \
         the user to update the client, or to have the server's operator give it a backend or turn on sessions"
    )]
    NoSession,
    #[error(
        "but this connection carries only the reply, so the question cannot reach the client. Trying again will not \
         help: ask the user to update the client, or to have the server's operator let responses stream"
    )]
    NoStream,
    #[error(
        "but the call became a task, whose questions this client cannot answer. Trying again will not help: ask the \
         user to do this from a client that has the tasks extension"
    )]
    NoTasksExtension,
}

impl Capability {
    pub(crate) const ALL: [Self; 4] = [Self::Form, Self::Url, Self::Sampling, Self::Roots];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Form => "form elicitation",
            Self::Url => "URL elicitation",
            Self::Sampling => "sampling",
            Self::Roots => "roots",
        }
    }

    pub(crate) fn method(self) -> &'static str {
        match self {
            Self::Form | Self::Url => "elicitation/create",
            Self::Sampling => "sampling/createMessage",
            Self::Roots => "roots/list",
        }
    }

    pub(crate) fn exists_in(self, revision: Revision) -> bool {
        match self {
            Self::Form => revision.has_forms(),
            Self::Url => revision.has_url_questions(),
            Self::Sampling | Self::Roots => true,
        }
    }

    /// What the client would have to declare.
    pub(crate) fn required(self) -> Value {
        match self {
            Self::Form => json!({ "elicitation": { "form": {} } }),
            Self::Url => json!({ "elicitation": { "url": {} } }),
            Self::Sampling => json!({ "sampling": {} }),
            Self::Roots => json!({ "roots": {} }),
        }
    }

    pub(crate) fn is_in(self, declared: &Value) -> bool {
        let elicitation = &declared["elicitation"];
        match self {
            // Declaring elicitation without a mode means forms.
            Self::Form => {
                elicitation["form"].is_object() || (elicitation.is_object() && !elicitation["url"].is_object())
            }
            Self::Url => elicitation["url"].is_object(),
            Self::Sampling => declared["sampling"].is_object(),
            Self::Roots => declared["roots"].is_object(),
        }
    }
}
