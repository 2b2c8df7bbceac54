//! JSON text, and the rules under which every reader takes it to mean the same.
//!
//! serde_json alone does not give that. It keeps the last of two equal keys where a `RawValue` keeps both, and it
//! reads an object that starts with one of its private keys as other JSON, hidden in a string.

pub(crate) mod container_limit;
mod error;
mod finite;
mod keys;
mod number;
mod precision;
mod scan;
mod shared;
mod strings;
mod vet;

use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use error::{JsonError, JsonErrorKind, Step};
pub(crate) use finite::Finite;
pub(crate) use keys::{Keys, has_reserved_key};
pub(crate) use number::{Numbers, Rounding};
pub(crate) use precision::{keeps_digits, round_numbers};
pub(crate) use scan::Scan;
pub(crate) use shared::{HoldsJson, SharedJson};
pub(crate) use strings::strings;
pub(crate) use vet::{vet, vet_exact, vet_member};

/// The one way from text to a tree. Refuses whatever [`vet`] does.
pub(crate) fn parse(text: &str) -> Result<Value, JsonError> {
    vet(text)?;
    build(text)
}

/// Like [`parse`], but also refuses an integer that the tree would hold with other digits.
pub(crate) fn parse_exact(text: &str) -> Result<Value, JsonError> {
    vet_exact(text)?;
    build(text)
}

/// Reads text that this crate wrote as a type of the application's.
pub(crate) fn read<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    // With its digits kept, a float in text looks like a map to an enum or a flattened struct. One in a tree does not.
    serde_json::from_str(text).or_else(|error| match keeps_digits().then(|| parse(text)) {
        Some(Ok(value)) => serde_json::from_value(value),
        _ => Err(error),
    })
}

fn build(vetted: &str) -> Result<Value, JsonError> {
    let mut value = serde_json::from_str(vetted)?;
    round_numbers(&mut value);
    Ok(value)
}

/// The error's message with no line and column, which mean nothing in a part of a message.
pub(crate) fn without_position(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ")
        .map_or(text.as_str(), |(problem, _)| problem)
        .to_owned()
}
