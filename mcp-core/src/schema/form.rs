//! The schema of a form that the user fills in: a flat object of strings, numbers, booleans and choices.

use serde_json::{Value, json};

use super::Object;
use super::contract::Enforced;
use super::derive::{Generate, document};
use super::error::SchemaError;
use super::flatten::{flatten, into_object};
use super::formats::Formats;
use super::portable::{self, Use};
use super::publish::{format_in_words, note, pattern_in_words};
use super::reading::Reading;
use super::walk::{has_type, list};

/// The only formats that the specification allows in a form.
const FORMATS: [&str; 4] = ["email", "uri", "date", "date-time"];

/// The form that the client is sent, and the schema that its answer is held to.
pub(crate) fn schemas(generate: Generate) -> Result<(Value, Enforced), SchemaError> {
    let mut schema = flatten(&document(generate, Use::Form))?;
    if !has_type(&schema, "object") || schema.contains_key("anyOf") {
        return Err(SchemaError::FormNotAStruct);
    }
    let reading = Reading::new(&schema.clone().into(), true);
    portable::respell(&mut schema, Use::Form);
    let mut enforced = schema.clone();
    portable::bound_numbers(&mut enforced);

    let mut fields = schema.remove("properties").and_then(into_object).unwrap_or_default();
    for (name, field) in &mut fields {
        if !field.as_object_mut().is_some_and(respell_field) {
            return Err(SchemaError::BadFormField(name.clone()));
        }
    }
    let mut published = json!({ "type": "object", "properties": fields });
    if let Some(required) = schema.remove("required") {
        published["required"] = required;
    }
    let mut enforced = Enforced::new(enforced, Formats::Taken);
    enforced.reading = reading;
    Ok((published, enforced))
}

/// Respells a field as a form needs it. Returns whether a form can hold this field.
fn respell_field(field: &mut Object) -> bool {
    if let Some(choices) = titled_choices(field) {
        field.insert("type".into(), "string".into());
        field.insert("oneOf".into(), choices);
    }
    let keywords: &[&str] = match field.get("type").and_then(Value::as_str) {
        Some("string") if field.contains_key("oneOf") => &["oneOf"],
        Some("string") if field.contains_key("enum") => &["enum", "enumNames"],
        Some("string") => &["minLength", "maxLength", "format"],
        Some("number" | "integer") => &["minimum", "maximum"],
        Some("boolean") => &[],
        Some("array") => {
            let Some(items) = field.get("items").and_then(Value::as_object).and_then(multiple_choice) else {
                return false;
            };
            field.insert("items".into(), items);
            &["items", "minItems", "maxItems"]
        }
        _ => return false,
    };
    let is_string = has_type(field, "string");
    let is_sent = |(keyword, value): &(String, Value)| match keyword.as_str() {
        "type" | "title" | "description" | "default" => true,
        "format" if !FORMATS.iter().any(|allowed| value == allowed) => false,
        other => keywords.contains(&other),
    };
    let mut unsent: Object;
    (*field, unsent) = std::mem::take(field).into_iter().partition(is_sent);
    unsent.sort_keys();
    for (keyword, value) in &unsent {
        let words = match (keyword.as_str(), value) {
            ("pattern", Value::String(pattern)) => pattern_in_words(pattern),
            ("format", Value::String(format)) if is_string => format_in_words(format),
            ("enum", _) => format!("Must be one of {value}"),
            ("exclusiveMinimum", _) => format!("Must be more than {value}"),
            ("exclusiveMaximum", _) => format!("Must be less than {value}"),
            ("multipleOf", _) => format!("Must be a multiple of {value}"),
            _ => continue,
        };
        note(field, words);
    }
    true
}

/// The `items` of a list of choices, as a form has them.
fn multiple_choice(items: &Object) -> Option<Value> {
    if let Some(choices) = titled_choices(items) {
        return Some(json!({ "anyOf": choices }));
    }
    let choices = items.get("enum")?.as_array()?;
    has_type(items, "string").then(|| json!({ "type": "string", "enum": choices }))
}

/// The branches of a union as `const` and `title` pairs, if each is a string with a title.
fn titled_choices(field: &Object) -> Option<Value> {
    if !field.contains_key("anyOf") {
        return None;
    }
    let choice = |branch: &Value| {
        let value = branch["enum"][0].as_str()?;
        let title = branch.get("title")?;
        Some(json!({ "const": value, "title": title }))
    };
    list(field, "anyOf").iter().map(choice).collect()
}
