//! A prompt's messages.

use super::{Content, Role, sealed};

/// What a prompt's handler can return inside its `Ok`: a `String` or `&'static str`, which is one message from the
/// user, or a `Vec` of [`PromptMessage`].
#[diagnostic::on_unimplemented(
    message = "a prompt cannot return `{Self}`",
    note = "return a `String` for one user message, or a `Vec<PromptMessage>`"
)]
pub trait PromptOutput: sealed::Prompt {}

/// One message of a prompt.
#[derive(Clone, Debug)]
pub struct PromptMessage {
    pub(crate) role: Role,
    pub(crate) content: Content,
}

impl PromptMessage {
    /// A message from the user.
    pub fn user(content: Content) -> Self {
        Self {
            role: Role::User,
            content,
        }
    }

    /// A message from the model.
    pub fn assistant(content: Content) -> Self {
        Self {
            role: Role::Assistant,
            content,
        }
    }
}

impl PromptOutput for Vec<PromptMessage> {}
impl PromptOutput for String {}
impl PromptOutput for &'static str {}

impl sealed::Prompt for Vec<PromptMessage> {
    fn into_messages(self) -> Self {
        self
    }
}

impl sealed::Prompt for String {
    fn into_messages(self) -> Vec<PromptMessage> {
        vec![PromptMessage::user(Content::text(self))]
    }
}

impl sealed::Prompt for &'static str {
    fn into_messages(self) -> Vec<PromptMessage> {
        self.to_owned().into_messages()
    }
}
