//! Asks the validator what is wrong, where that is affordable.
//!
//! Its error for a union holds every error of every branch, and so on for the unions inside those. For a recursive
//! union, that multiplies with each level of the value.

use jsonschema::json::{Array as _, JsonText, JsonTextNode, Node as _, Object as _};
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

use super::walk;

/// The most values, and under a recursive schema the most levels, for which a union's error is asked for.
const MAX_VALUES: usize = 50_000;
const MAX_RECURSIVE_DEPTH: usize = 6;

/// `None` if `value` is valid, or if finding out why it is not could cost too much. `schema` is the whole schema.
pub(super) fn first_error<'i>(
    schema: &Value,
    validator: &Validator<JsonText>,
    value: JsonTextNode<'i>,
) -> Option<ValidationError<'i>> {
    if mentions(schema, &["anyOf", "oneOf"]) {
        let may_recur = mentions(schema, &["$ref", "$dynamicRef", "$recursiveRef"]);
        let depth = if may_recur { MAX_RECURSIVE_DEPTH } else { usize::MAX };
        let mut values = MAX_VALUES;
        if !is_within(value, depth, &mut values) {
            return None;
        }
    }
    validator.validate(value).err()
}

/// Whether any of `keywords` is a key anywhere in `schema`.
fn mentions(schema: &Value, keywords: &[&str]) -> bool {
    walk::objects(schema).any(|object| keywords.iter().any(|keyword| object.contains_key(*keyword)))
}

/// Whether `value` has at most `depth` levels and `values` values. Those that it has are taken from `values`.
fn is_within(value: JsonTextNode<'_>, depth: usize, values: &mut usize) -> bool {
    if *values == 0 {
        return false;
    }
    *values -= 1;
    let mut fits = |inner| depth > 0 && is_within(inner, depth - 1, values);
    if let Some(items) = value.as_array() {
        items.elements().all(fits)
    } else if let Some(fields) = value.as_object() {
        fields.members().all(|(_, field)| fits(field))
    } else {
        true
    }
}
