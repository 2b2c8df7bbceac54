//! What can be wrong with an endpoint, and with an argument of a call to one.

use super::reference::ReferenceError;

/// Why an endpoint cannot be a tool. It is shown after the name of the tool.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum EndpointError {
    /// The URL is not repeated, since it may hold a password.
    #[error("has a bad base URL; give one like `https://example.com/v1`, with no user, query or fragment")]
    BadBaseUrl,
    #[error("has the path `{0}`, which must start with `/` and have no query or fragment")]
    BadPath(String),
    #[error(
        "has the path `{0}`, which has a bad placeholder; each has a name and stands for one segment, as in `{{id}}`"
    )]
    BadPlaceholder(String),
    #[error("has the path `{0}`, which has an unmatched brace")]
    UnmatchedBrace(String),
    #[error("has the path argument `{name}`, but no `{{{placeholder}}}` in its path")]
    NoPlaceholder { name: String, placeholder: String },
    #[error("has the placeholder `{{{0}}}`, but no path argument of that name; add one")]
    NoPathArgument(String),
    #[error("has a path type of {values} value(s) for {placeholders} placeholder(s); match them")]
    PathTypeLength { values: usize, placeholders: usize },
    #[error("binds `{{{0}}}` to a list or an object; a path takes a string, number or boolean")]
    PathNotScalar(String),
    #[error("has a query type that is not a struct with named fields; use one")]
    QueryNotStruct,
    #[error("has a body with no name; give it one, such as `order`")]
    UnnamedBody,
    #[error("has two arguments named `{name}`, in the {first} and the {second}; rename one")]
    DuplicateArgument {
        name: String,
        first: &'static str,
        second: &'static str,
    },
    #[error(transparent)]
    Reference(#[from] ReferenceError),
}

/// Why an argument cannot be written into a request. The model is shown this.
#[derive(Debug, thiserror::Error)]
pub(super) enum ArgumentError {
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("each field must be a string, number or boolean")]
    FieldNotScalar,
    #[error("each item must be a string, number or boolean, with no comma")]
    BadHeaderItem,
    #[error("must be at most {max_length} printable ASCII characters")]
    BadHeader { max_length: usize },
    #[error("a key must have 1 to {max_bytes} bytes and no square bracket")]
    BadKey { max_bytes: usize },
    #[error("the key `{0:.64}` is the name of another parameter")]
    KeyTaken(String),
    #[error("an item must not contain {0:?}, which separates the items")]
    SeparatorInItem(char),
    #[error("this takes over {max_bytes} bytes once encoded")]
    TooLarge { max_bytes: usize },
    #[error(transparent)]
    InvalidHeader(#[from] http::header::InvalidHeaderValue),
}
