//! Reads text that has been vetted into a tree or a type.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::JsonError;
use super::precision::{KEEPS_DIGITS, round_numbers};
use super::vet::{vet, vet_exact};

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
    let read = serde_json::from_str(text);
    if KEEPS_DIGITS
        && read.is_err()
        && let Ok(value) = parse(text)
    {
        return serde_json::from_value(value);
    }
    read
}

fn build(vetted: &str) -> Result<Value, JsonError> {
    let mut value = serde_json::from_str(vetted)?;
    round_numbers(&mut value);
    Ok(value)
}
