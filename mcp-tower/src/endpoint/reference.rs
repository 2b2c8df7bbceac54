//! Follows `$ref` within one document.

use mcp_core::internal::References;
use serde_json::Value;

const MAX_HOPS: usize = 32;

/// What a reference points at. The error completes the sentence "the tool …".
pub(super) fn target<'a>(document: &'a Value, reference: &str) -> Result<&'a Value, String> {
    if !reference.starts_with('#') {
        return Err(format!(
            "has a `$ref` to `{reference}`, which is never fetched; bundle the document into one file"
        ));
    }
    References::resolve(document, reference)
        .ok_or_else(|| format!("has a `$ref` to `{reference}`, which is not in the document"))
}

/// `value`, or if it is a reference, what that leads to in the end.
pub(super) fn resolve<'a>(document: &'a Value, value: &'a Value) -> Result<&'a Value, String> {
    follow(document, value, |_| {})
}

/// Like [`resolve`], and shows `visit` each value on the way, from the first to the last.
pub(super) fn follow<'a>(
    document: &'a Value,
    mut value: &'a Value,
    mut visit: impl FnMut(&'a Value),
) -> Result<&'a Value, String> {
    for _ in 0..=MAX_HOPS {
        visit(value);
        let Some(reference) = value["$ref"].as_str() else {
            return Ok(value);
        };
        value = target(document, reference)?;
    }
    Err(format!(
        "has a `$ref` that leads in a circle, or through over {MAX_HOPS} others"
    ))
}

/// The items of a list; none if `value` is anything else.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Whether a schema's `type` is or includes `name`.
pub(super) fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name || items(&schema["type"]).iter().any(|listed| listed == name)
}
