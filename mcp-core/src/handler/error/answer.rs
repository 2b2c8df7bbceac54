//! Why the answer to a question cannot be used.

use crate::schema::ArgumentsError;
use crate::support::json::JsonError;

/// `key` is the question's.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AnswerError {
    #[error("the client gave no usable answer to `{key}`")]
    NotAnObject { key: String },
    #[error("the answer to `{key}` cannot be read: {cause}")]
    Unreadable { key: String, cause: JsonError },
    #[error("the answer to `{key}` is not valid: {cause}")]
    BadContent { key: String, cause: ArgumentsError },
    #[error("the answer to `{key}` is not valid: its `action` must be accept, decline or cancel")]
    BadAction { key: String },
    #[error("the answer to `{key}` is not valid: it needs `content` and `model`")]
    BadSample { key: String },
    #[error("the answer to `{key}` is not valid: it needs `roots`, each with a `uri`")]
    BadRoots { key: String },
    #[error("the answer to `{key}` is nested more than {limit} levels deep")]
    TooDeep { key: String, limit: usize },
    #[error("the answer to `{key}` brings the answers to over {limit} objects and arrays")]
    TooManyContainers { key: String, limit: usize },
    #[error(
        "the answers so far take {size} bytes as state, so with the arguments the next round would be over the limit \
         of {limit} bytes for a request; give shorter ones"
    )]
    TooLarge { size: usize, limit: usize },
}
