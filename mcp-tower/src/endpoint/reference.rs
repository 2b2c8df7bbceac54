//! Follows `$ref` within one document.

use mcp_core::internal::References;
use serde_json::Value;

const MAX_HOPS: usize = 32;

/// A `$ref` that cannot be followed.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ReferenceError {
    #[error("has a `$ref` to `{0}`, which is never fetched; bundle the document into one file")]
    Remote(String),
    #[error("has a `$ref` to `{0}`, which is not in the document")]
    Dangling(String),
    #[error("has a `$ref` that leads in a circle, or through over {MAX_HOPS} others")]
    TooManyHops,
}

/// What a reference points at.
pub(super) fn target<'a>(document: &'a Value, reference: &str) -> Result<&'a Value, ReferenceError> {
    if !reference.starts_with('#') {
        return Err(ReferenceError::Remote(reference.to_owned()));
    }
    References::resolve(document, reference).ok_or_else(|| ReferenceError::Dangling(reference.to_owned()))
}

/// `value`, or if it is a reference, what that leads to in the end.
pub(super) fn resolve<'a>(document: &'a Value, value: &'a Value) -> Result<&'a Value, ReferenceError> {
    follow(document, value, |_| {})
}

/// Like [`resolve`], and shows `visit` each value on the way, from the first to the last.
pub(super) fn follow<'a>(
    document: &'a Value,
    mut value: &'a Value,
    mut visit: impl FnMut(&'a Value),
) -> Result<&'a Value, ReferenceError> {
    for _ in 0..=MAX_HOPS {
        visit(value);
        let Some(reference) = value["$ref"].as_str() else {
            return Ok(value);
        };
        value = target(document, reference)?;
    }
    Err(ReferenceError::TooManyHops)
}

/// The items of a list; none if `value` is anything else.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of an object; none if `value` is anything else.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether a schema's `type` is or includes `name`.
pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || items(&schema["type"]).iter().any(|listed| listed == name)
}
