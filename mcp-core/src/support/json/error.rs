//! Why JSON text is refused.

use std::fmt;

/// serde_json's own limit.
pub(super) const MAX_DEPTH: usize = 127;

/// How serde_json's private keys start.
pub(crate) const RESERVED: &str = "$serde_json::private::";

/// An error and its path. Boxed, so that the result of a check that passes fits a register.
#[derive(Debug)]
pub(crate) struct JsonError(Box<(JsonErrorKind, Vec<Step>)>);

#[derive(Debug)]
pub(crate) enum JsonErrorKind {
    Syntax(String),
    TooDeep,
    RepeatedKey(String),
    ReservedKey,
    InexactInteger,
    LoneSurrogate,
}

/// One step from an object or array to a value in it.
#[derive(Debug)]
pub(crate) enum Step {
    Field(String),
    Item(usize),
}

impl JsonError {
    pub(crate) fn kind(&self) -> &JsonErrorKind {
        &self.0.0
    }

    pub(crate) fn into_kind(self) -> JsonErrorKind {
        self.0.0
    }

    /// The path of the error, innermost step first.
    pub(crate) fn steps(&self) -> &[Step] {
        &self.0.1
    }

    pub(super) fn within(mut self, step: Step) -> Self {
        // A path of over a hundred steps would tell nobody anything.
        if !matches!(self.kind(), JsonErrorKind::TooDeep) {
            self.0.1.push(step);
        }
        self
    }
}

impl From<JsonErrorKind> for JsonError {
    #[cold]
    fn from(kind: JsonErrorKind) -> Self {
        Self(Box::new((kind, Vec::new())))
    }
}

impl From<serde_json::Error> for JsonError {
    #[cold]
    fn from(error: serde_json::Error) -> Self {
        JsonErrorKind::Syntax(without_position(&error)).into()
    }
}

impl fmt::Display for JsonErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(message) => f.write_str(message),
            Self::TooDeep => write!(f, "nested more than {MAX_DEPTH} levels deep"),
            Self::RepeatedKey(key) => write!(f, "the field `{key}` is given twice"),
            Self::ReservedKey => write!(f, "a field's name may not start with `{RESERVED}`"),
            Self::LoneSurrogate => f.write_str(
                r"has half of a surrogate pair, such as `\ud83d` without `\ude00`; send valid Unicode, in whole characters",
            ),
            Self::InexactInteger => f.write_str(
                "cannot be read exactly; an integer must fit 64 bits and, above 2^53, be written in plain digits",
            ),
        }
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind().fmt(f)
    }
}

impl std::error::Error for JsonError {}

/// The error's message with no line and column, which mean nothing in a part of a message.
pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ")
        .map_or(text.as_str(), |(message, _)| message)
        .to_owned()
}
