//! Finds, with no tree, what a parser would fail on or read in its own way. Text that passes is certain to parse.

use serde::de::IgnoredAny;

use super::{JsonError, JsonErrorKind, Numbers, Rounding, Scan};

/// Refuses bad syntax, deep nesting, repeated and reserved keys, lone surrogates and numbers out of range.
pub(crate) fn vet(text: &str) -> Result<(), JsonError> {
    vet_at(text, 0, Rounding::Allowed).map(|_| ())
}

/// Like [`vet`], for a value that will be parsed as part of an object.
pub(crate) fn vet_member(text: &str) -> Result<(), JsonError> {
    vet_at(text, 1, Rounding::Allowed).map(|_| ())
}

/// Like [`vet`], but also refuses an integer that a tree would hold with other digits.
pub(crate) fn vet_exact(text: &str) -> Result<Numbers, JsonError> {
    vet_at(text, 0, Rounding::Refused)
}

fn vet_at(text: &str, depth: usize, rounding: Rounding) -> Result<Numbers, JsonError> {
    let mut scan = Scan::new(text, depth, rounding);
    match scan
        .value_and_numbers()
        .and_then(|(_, numbers)| scan.end().map(|()| numbers))
    {
        Err(error) if matches!(error.kind(), JsonErrorKind::Syntax(_)) => Err(reworded(error, text)),
        result => result,
    }
}

/// A scan knows only that the syntax is wrong. The parser says what it expected.
#[cold]
fn reworded(error: JsonError, text: &str) -> JsonError {
    serde_json::from_str::<IgnoredAny>(text).map_or_else(JsonError::from, |_| error)
}
