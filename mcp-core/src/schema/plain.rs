//! Recognises schemas that are certain to compile, so that compiling them can wait for their first use.
//!
//! Most tools are never called in the life of a short-lived process. Anything this module is unsure of is compiled by
//! `build()`, which therefore still reports every schema that does not compile.

use serde_json::Value;

use super::node::Types;
use super::portable::Use;
use super::publish::UNPUBLISHED;
use super::{dialect, walk};

pub(super) fn is_plain(schema: &Value) -> bool {
    has_only(schema, is_plain_keyword)
}

/// Whether `schema` means the same, and is as valid, in draft 7 as in 2020-12.
///
/// The first validator of a process compiles its draft's meta-schema, and that of draft 7 is much the cheaper.
pub(super) fn suits_draft_7(schema: &Value) -> bool {
    has_only(schema, |keyword, value| match (keyword, value.as_str()) {
        ("format", Some("duration" | "uuid")) => false,
        ("pattern", Some(source)) => dialect::compiles_everywhere(source, Use::Input),
        _ => is_plain_keyword(keyword, value),
    })
}

/// Whether `schema` is a schema whose keywords, at every depth, pass `test`.
fn has_only(schema: &Value, test: fn(&str, &Value) -> bool) -> bool {
    let Value::Object(schema) = schema else {
        return schema.is_boolean();
    };
    schema
        .iter()
        .all(|(keyword, value)| test(keyword, value) && walk::within(keyword, value).all(|child| has_only(child, test)))
}

fn is_plain_keyword(keyword: &str, value: &Value) -> bool {
    match keyword {
        "type" => is_type(value) || is_set_of(value, is_type),
        "required" | "enum" => is_set_of(value, Value::is_string),
        "description" | "title" | "format" => value.is_string(),
        "minimum" | "maximum" => value.is_number(),
        "minLength" | "maxLength" | "minItems" | "maxItems" => value.is_u64(),
        "default" | UNPUBLISHED => true,
        "properties" => value.is_object(),
        "items" | "additionalProperties" => !value.is_array(),
        "anyOf" => value.as_array().is_some_and(|branches| !branches.is_empty()),
        _ => false,
    }
}

fn is_type(name: &Value) -> bool {
    name.as_str().is_some_and(|name| Types::named(name) != Types::NONE)
}

/// Whether `value` is a list of one or more different items, all of which pass `test`.
fn is_set_of(value: &Value, test: fn(&Value) -> bool) -> bool {
    let Value::Array(items) = value else { return false };
    let is_new = |at: usize| !items[..at].contains(&items[at]);
    !items.is_empty() && items.iter().all(test) && (0..items.len()).all(is_new)
}
