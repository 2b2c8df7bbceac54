//! Where OpenAPI's schemas, above all those of 2.0 and 3.0, differ from JSON Schema 2020-12.

use std::collections::HashSet;

use serde_json::{Map, Number, Value, json};

use crate::endpoint::reference::items;

const NUMBERS: [&str; 5] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];
const COUNTS: [&str; 8] = [
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "minContains",
    "maxContains",
];

/// Whether a keyword is kept, with its value as it is written or as [`finish`] respells it.
pub(super) fn is_data(keyword: &str, value: &Value) -> bool {
    match keyword {
        "title" | "description" => value.is_string(),
        "deprecated" => value.is_boolean(),
        "type" | "enum" | "dependentRequired" | "pattern" | "uniqueItems" => true,
        _ => NUMBERS.contains(&keyword) || COUNTS.contains(&keyword),
    }
}

/// Mends the spellings that documents often have and JSON Schema refuses, where the meaning is plain.
fn respell(schema: &mut Map<String, Value>) {
    let kind = schema.get("type").and_then(Value::as_str);
    let is_string = kind == Some("string");
    let is_unquoted = matches!(kind, Some("integer" | "number" | "boolean"));
    schema.retain(|keyword, value| {
        let keyword = keyword.as_str();
        let is_count = COUNTS.contains(&keyword);
        if is_count || NUMBERS.contains(&keyword) {
            unquote(value);
        }
        match (keyword, &mut *value) {
            // Unquoted in YAML, the choices `1` and `true` are not strings.
            ("enum", Value::Array(choices)) if is_string => choices.iter_mut().for_each(quote),
            ("default" | "const", _) if is_string => quote(value),
            ("enum", Value::Array(choices)) if is_unquoted => choices.iter_mut().for_each(unquote),
            ("default" | "const", _) if is_unquoted => unquote(value),
            ("type", name) if name == "file" => *name = "string".into(),
            _ => {}
        }
        if let ("required" | "type", Value::Array(list)) = (keyword, &mut *value)
            && list.len() > 1
        {
            let mut seen = HashSet::new();
            list.retain(|item| seen.insert(item.clone()));
        }
        let is_boundless = is_count && keyword.starts_with("max") && value.as_f64() >= Some(u64::MAX as f64);
        !is_boundless
    });
}

fn quote(value: &mut Value) {
    if value.is_number() || value.is_boolean() {
        *value = value.to_string().into();
    }
}

fn unquote(value: &mut Value) {
    let Some(text) = value.as_str() else { return };
    if let Some(number) = text.parse::<Number>().ok().filter(|number| number.as_f64().is_some()) {
        *value = number.into();
    } else if let Ok(flag) = text.parse::<bool>() {
        *value = flag.into();
    }
}

/// How a string holds bytes as text, if it does.
pub(super) fn text_encoding(schema: &Value) -> Option<&str> {
    const UNENCODED: [&str; 4] = ["7bit", "8bit", "binary", "identity"];
    match schema["contentEncoding"].as_str() {
        Some(encoding) if !UNENCODED.iter().any(|name| encoding.eq_ignore_ascii_case(name)) => Some(encoding),
        _ => (schema["format"] == "byte").then_some("base64"),
    }
}

/// The `format` of an input. One that is not standard is published in words, so it also says what a string holds.
pub(super) fn format(schema: &Value) -> Option<String> {
    let media_type = schema["contentMediaType"].as_str();
    match (text_encoding(schema), media_type) {
        (Some(encoding), Some(media_type)) => Some(format!("{media_type}, encoded in {encoding}")),
        (Some(encoding), None) => Some(encoding.into()),
        (None, _) => schema["format"].as_str().or(media_type).map(str::to_owned),
    }
}

/// Completes the conversion of `source`, given its converted keywords and what its `$ref` refers to.
pub(super) fn finish(source: &Value, mut schema: Map<String, Value>, referred: Option<Value>) -> Value {
    respell(&mut schema);
    // In 3.0 an exclusive bound is a flag beside the inclusive one.
    for (exclusive, inclusive) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if source[exclusive].is_boolean() {
            schema.remove(exclusive);
        }
        if source[exclusive] == true
            && let Some(bound) = schema.remove(inclusive)
        {
            schema.insert(exclusive.into(), bound);
        }
    }
    // Authors leave out an object's `type` and an array's `items`, and clients insist on both.
    if schema.contains_key("properties") && !schema.contains_key("anyOf") && !schema.contains_key("oneOf") {
        schema.entry("type").or_insert("object".into());
    }
    if source["type"] == "array" && !schema.contains_key("prefixItems") {
        schema.entry("items").or_insert(json!({}));
    }
    match referred {
        Some(Value::Object(referred)) if schema.is_empty() => schema = referred,
        Some(referred) => push(schema.entry("allOf").or_insert(json!([])), referred),
        None => {}
    }
    // Nothing may stand beside a `$ref` in 3.0, so `nullable` is also written as a member of `allOf`.
    let only_allows_null = |member: &Value| is_nullable(member) && member.get("type").is_none();
    if is_nullable(source) || items(&source["allOf"]).iter().any(only_allows_null) {
        return allow_null(schema);
    }
    schema.into()
}

/// Swagger 2.0 has no word for it, so its documents use an extension.
fn is_nullable(schema: &Value) -> bool {
    schema["nullable"] == true || schema["x-nullable"] == true
}

fn allow_null(mut schema: Map<String, Value>) -> Value {
    // Any of these could refuse null whatever `type` says, so null becomes a form of its own.
    const MAY_REFUSE_NULL: [&str; 6] = ["$ref", "allOf", "anyOf", "oneOf", "not", "const"];
    if MAY_REFUSE_NULL.iter().any(|keyword| schema.contains_key(*keyword)) {
        let description = schema.remove_entry("description");
        let forms = Value::from(vec![schema.into(), json!({ "type": "null" })]);
        return description.into_iter().chain([("anyOf".into(), forms)]).collect();
    }
    if let Some(types) = schema.get_mut("type") {
        if types.is_string() {
            *types = json!([types]);
        }
        push(types, "null".into());
    }
    if let Some(values) = schema.get_mut("enum") {
        push(values, Value::Null);
    }
    schema.into()
}

/// Adds `item` to a list that lacks it.
pub(super) fn push(list: &mut Value, item: Value) {
    if let Value::Array(list) = list
        && !list.contains(&item)
    {
        list.push(item);
    }
}
