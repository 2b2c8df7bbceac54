//! Questions about a schema that can be answered without converting it.

use std::collections::HashSet;

use serde_json::Value;

use super::reference::{entries, items, target};

pub(super) fn properties(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    entries(&schema["properties"])
}

pub(super) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    items(&schema["required"]).iter().filter_map(Value::as_str)
}

pub(super) fn has_any(object: &Value, keys: &[&str]) -> bool {
    keys.iter().any(|key| object.get(key).is_some())
}

/// `schema`, and all that it takes in through `$ref` and `allOf`.
pub(super) fn parts<'a>(document: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    gather(document, schema, &["allOf"])
}

/// Like [`parts`], with the branches of its unions too.
pub(super) fn forms<'a>(document: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    gather(document, schema, &["allOf", "anyOf", "oneOf"])
}

fn gather<'a>(document: &'a Value, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
    let mut found = vec![schema];
    let mut seen = HashSet::new();
    let mut next = 0;
    while let Some(&part) = found.get(next) {
        // A broken reference is reported when it is inlined.
        if let Some(reference) = part["$ref"].as_str()
            && seen.insert(reference)
            && let Ok(referred) = target(document, reference)
        {
            found.push(referred);
        }
        found.extend(keywords.iter().flat_map(|keyword| items(&part[keyword])));
        next += 1;
    }
    found
}
