//! Why JSON text is refused.

/// serde_json's own limit.
pub(super) const MAX_DEPTH: usize = 127;

/// How serde_json's private keys start.
pub(crate) const RESERVED: &str = "$serde_json::private::";

/// An error and its path. Boxed, so that the result of a check that passes fits a register.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.kind())]
pub(crate) struct JsonError(Box<(JsonErrorKind, Vec<Step>)>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum JsonErrorKind {
    #[error("{0}")]
    Syntax(String),
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the field `{0}` is given twice")]
    RepeatedKey(String),
    #[error("the field `{0}` is refused; a name may not start with `{RESERVED}`")]
    ReservedKey(String),
    #[error("cannot be read exactly; an integer must fit 64 bits and, above 2^53, be written in plain digits")]
    InexactInteger,
    #[error(
        r"has half of a surrogate pair, such as `\ud83d` without `\ude00`; send valid Unicode, in whole characters"
    )]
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

    #[cold]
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

/// The error's message with no line and column, which mean nothing in a part of a message.
pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ")
        .map_or(text.as_str(), |(message, _)| message)
        .to_owned()
}
