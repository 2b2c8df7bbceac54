//! Rewrites a flattened schema into the spellings that every client accepts.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Object;
use super::flatten::{into_object, overlay, size, union};
use super::node::Types;
use super::walk::{Keywords, has_type, is_annotation, list, within_mut};

/// The most bytes of a mixed tuple's members that are repeated under `items`. Tuples inside tuples would otherwise
/// double a schema with each level.
const MAX_REPEATED_BYTES: usize = 4096;

/// Which way values travel, and who reads the schema.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Input,
    Output,
    /// An input that a person fills in. Choices that have titles keep them.
    Form,
}

/// Respells options, unit enums and tuples, at every depth.
pub(super) fn respell(schema: &mut Object, usage: Use) {
    let keeps_titles = usage == Use::Form && is_titled_choice(schema);
    if !keeps_titles {
        collapse_unit_variants(schema);
    }
    if usage != Use::Output {
        remove_null_from_optional_fields(schema);
        // The parts of an `allOf` had no type in common. The other fields can still be sent.
        if schema.get("type").and_then(Value::as_array).is_some_and(Vec::is_empty) {
            schema.remove("type");
            schema.insert("enum".into(), json!([]));
        }
    }
    for_children(schema, |child| respell(child, usage));
    respell_tuple(schema);
}

/// Calls `visit` on the schemas that describe a part of the value or one form of it. Conditions such as `not` and
/// `if` are left as written, because tightening one changes its meaning.
pub(super) fn for_children(schema: &mut Object, mut visit: impl FnMut(&mut Object)) {
    for (keyword, value) in schema {
        if matches!(
            keyword.as_str(),
            "properties" | "patternProperties" | "additionalProperties" | "items" | "prefixItems" | "anyOf" | "$defs"
        ) {
            within_mut(keyword, value)
                .filter_map(Value::as_object_mut)
                .for_each(&mut visit);
        }
    }
}

/// Leaving an optional field out already says "none".
fn remove_null_from_optional_fields(schema: &mut Object) {
    let required = list(schema, "required").to_vec();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    for (name, property) in properties {
        let is_optional = required.iter().all(|required| required != name);
        if is_optional && let Value::Object(property) = property {
            remove_null(property);
        }
    }
}

fn remove_null(schema: &mut Object) {
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only] = types.as_mut_slice() {
            schema["type"] = only.take();
        }
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum")
        && *values != [Value::Null]
    {
        values.retain(|value| !value.is_null());
    }
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(branches)) = schema.remove("anyOf") {
        let is_null = |branch: &Object| has_type(branch, "null") || branch.get("enum") == Some(&json!([null]));
        let mut branches: Vec<_> = branches
            .into_iter()
            .filter_map(into_object)
            .filter(|branch| !is_null(branch))
            .collect();
        branches.iter_mut().for_each(remove_null);
        *schema = overlay(std::mem::take(schema), union(branches));
    }
}

fn is_unit_variant(branch: &Value) -> bool {
    branch.as_object().is_some_and(|branch| {
        let values = list(branch, "enum");
        !values.is_empty() && values.iter().all(Value::is_string)
    })
}

fn is_titled_choice(schema: &Object) -> bool {
    let titled = |branch: &Value| is_unit_variant(branch) && branch.get("title").is_some();
    list(schema, "anyOf").iter().all(titled)
}

/// Joins the string variants of a union into one `enum`, and moves their docs into the description.
fn collapse_unit_variants(schema: &mut Object) {
    let Some(Value::Array(branches)) = schema.get_mut("anyOf") else {
        return;
    };
    if !branches.iter().any(is_unit_variant) {
        return;
    }
    let (units, others): (Vec<_>, Vec<_>) = std::mem::take(branches).into_iter().partition(is_unit_variant);
    let mut values = Vec::new();
    let mut lines = description_lines(schema);
    for unit in units.iter().filter_map(Value::as_object) {
        let docs = unit
            .get("description")
            .or_else(|| unit.get("title"))
            .and_then(Value::as_str);
        match (list(unit, "enum"), docs) {
            ([Value::String(value)], Some(docs)) => lines.push(format!("- {value}: {docs}")),
            (_, Some(docs)) if lines.is_empty() => lines.push(docs.to_owned()),
            _ => {}
        }
        values.extend_from_slice(list(unit, "enum"));
    }
    if !lines.is_empty() {
        schema.insert("description".into(), lines.join("\n").into());
    }
    schema.remove("anyOf");
    let branches = std::iter::once(json!({ "type": "string", "enum": values })).chain(others);
    *schema = overlay(std::mem::take(schema), union_of(branches));
}

/// The start of a longer description: the one that `schema` has, if any.
fn description_lines(schema: &Object) -> Vec<String> {
    match schema.get("description") {
        Some(Value::String(description)) => vec![description.clone()],
        _ => Vec::new(),
    }
}

/// Gives a tuple the `items` object that clients insist on. A mixed tuple keeps `prefixItems` beside it.
fn respell_tuple(schema: &mut Object) {
    let members = list(schema, "prefixItems");
    if members.is_empty() || schema.get("maxItems").and_then(Value::as_u64) != Some(members.len() as u64) {
        return;
    }
    let forms = members.to_vec();
    if forms.iter().all(|form| *form == forms[0]) {
        schema.remove("prefixItems");
    }
    schema.insert("items".into(), items_allowing(forms).into());
}

/// A schema for `items` that allows each of `forms`.
pub(super) fn items_allowing(mut forms: Vec<Value>) -> Object {
    forms.dedup();
    if forms.len() > 1 && forms.iter().map(size).sum::<usize>() > MAX_REPEATED_BYTES {
        return Object::new();
    }
    union_of(distinct(forms.into_iter()))
}

fn union_of(branches: impl IntoIterator<Item = Value>) -> Object {
    union(branches.into_iter().filter_map(into_object).collect())
}

fn distinct(values: impl Iterator<Item = Value>) -> Vec<Value> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
    }
    kept
}

/// Forbids fields that an object does not list. Maps stay open.
pub(super) fn close(schema: &mut Object) {
    let declares_elsewhere = ["if", "dependentSchemas", "allOf"]
        .iter()
        .any(|keyword| schema.contains_key(*keyword));
    // Closing an object that requires a field it does not list would leave no valid value.
    if let Some(Value::Object(fields)) = schema.get("properties")
        && schema.required().all(|name| fields.contains_key(name))
        && !declares_elsewhere
    {
        schema.entry("additionalProperties").or_insert(false.into());
    }
    for_children(schema, close);
}

/// Writes a list of types as an `anyOf`, for clients whose dialect has one type to a schema.
///
/// Each keyword goes to one branch at most, so the schema hardly grows.
pub(super) fn split_types(schema: &mut Object) {
    for_children(schema, split_types);
    let listed = list(schema, "type");
    if listed.is_empty() || schema.contains_key("anyOf") {
        return;
    }
    let mut types = Types::listed(listed).names();
    types.sort_by_key(|name| listed.iter().position(|listed| listed == name));
    let is_nullable_single = types.iter().filter(|name| **name != "null").count() == 1;

    let mut shared = std::mem::take(schema);
    shared.remove("type");
    let choices = shared.remove("enum");
    let mut branches = Vec::new();
    for name in types {
        let belongs = |(keyword, _): &(String, Value)| match name {
            "null" => false,
            _ if is_nullable_single => !is_annotation(keyword) && keyword != "$defs",
            _ => keywords_of(name).contains(&keyword.as_str()),
        };
        let mut branch: Object;
        (branch, shared) = shared.into_iter().partition(belongs);
        if let Some(Value::Array(choices)) = &choices {
            let own = choices.iter().filter(|choice| Types::named(name).admits(choice));
            let own: Vec<_> = own.cloned().collect();
            if own.is_empty() {
                continue;
            }
            if name != "null" {
                branch.insert("enum".into(), own.into());
            }
        }
        branch.insert("type".into(), name.into());
        branches.push(branch);
    }
    if branches.is_empty() {
        shared.insert("not".into(), json!({}));
        *schema = shared;
    } else {
        *schema = overlay(shared, union(branches));
    }
}

/// The keywords that limit only the values of one type.
fn keywords_of(name: &str) -> &'static [&'static str] {
    match name {
        "string" => &["format", "maxLength", "minLength", "pattern"],
        "number" | "integer" => &[
            "exclusiveMaximum",
            "exclusiveMinimum",
            "maximum",
            "minimum",
            "multipleOf",
        ],
        "array" => &[
            "contains",
            "items",
            "maxContains",
            "maxItems",
            "minContains",
            "minItems",
            "prefixItems",
            "unevaluatedItems",
            "uniqueItems",
        ],
        "object" => &[
            "additionalProperties",
            "dependentRequired",
            "dependentSchemas",
            "maxProperties",
            "minProperties",
            "patternProperties",
            "properties",
            "propertyNames",
            "required",
        ],
        _ => &[],
    }
}

/// Spells out the range that a number's `format` implies, so that an overflow is reported like any other violation.
pub(super) fn bound_numbers(schema: &mut Object) {
    let range: Option<(Value, Value)> = match schema.get("format").and_then(Value::as_str) {
        Some("int32") => Some((i32::MIN.into(), i32::MAX.into())),
        Some("uint32") => Some((0.into(), u32::MAX.into())),
        Some("int64" | "int") => Some((i64::MIN.into(), i64::MAX.into())),
        Some("uint64" | "uint") => Some((0.into(), u64::MAX.into())),
        Some("float") => Some((f64::from(f32::MIN).into(), f64::from(f32::MAX).into())),
        _ => None,
    };
    if let Some((minimum, maximum)) = range {
        schema.entry("minimum").or_insert(minimum);
        schema.entry("maximum").or_insert(maximum);
    }
    for_children(schema, bound_numbers);
}

/// Turns a root union of objects into one object that allows the fields of all, since clients refuse a root union.
pub(super) fn join_variants(schema: &mut Object) {
    let Some(Value::Array(variants)) = schema.remove("anyOf") else {
        return;
    };
    let variants: Vec<_> = variants.into_iter().filter_map(into_object).collect();
    schema.insert("properties".into(), joined_properties(&variants));

    let mut required = variants
        .first()
        .map(|first| list(first, "required").to_vec())
        .unwrap_or_default();
    required.retain(|name| variants.iter().all(|variant| list(variant, "required").contains(name)));
    let mut lines = description_lines(schema);
    lines.push("Give the fields of one of these forms:".into());
    lines.extend(variants.iter().map(describe_variant));
    schema.insert("description".into(), lines.join("\n").into());
    if !required.is_empty() {
        schema.insert("required".into(), required.into());
    }
    if variants.iter().all(Object::is_closed) {
        schema.insert("additionalProperties".into(), false.into());
    }
}

/// The fields of all the variants, each allowing every form that some variant gives it.
fn joined_properties(variants: &[Object]) -> Value {
    let mut forms = Object::new();
    for (name, form) in variants.iter().flat_map(Object::properties) {
        if let Value::Array(forms) = forms.entry(name).or_insert(json!([])) {
            forms.push(form.clone());
        }
    }
    let joined = forms.into_iter().map(|(name, forms)| {
        let forms = distinct(forms.as_array().into_iter().flatten().cloned());
        let mut property = union_of(forms);
        collapse_unit_variants(&mut property);
        (name, Value::from(property))
    });
    joined.collect()
}

/// Describes a variant in one line, such as `- kind="circle", radius, label?: A circle.`
fn describe_variant(variant: &Object) -> String {
    let mut fields = Vec::new();
    // Sorted, whether or not serde_json keeps the order of keys.
    for (name, field) in variant.properties().collect::<BTreeMap<_, _>>() {
        fields.push(match field["enum"].as_array().map(Vec::as_slice) {
            Some([tag]) => format!("{name}={tag}"),
            _ if field["minimum"].is_i64() && field["minimum"] == field["maximum"] => {
                format!("{name}={}", field["minimum"])
            }
            _ if variant.requires(name) => name.clone(),
            _ => format!("{name}?"),
        });
    }
    let fields = fields.join(", ");
    match variant.get("description") {
        Some(Value::String(docs)) => format!("- {fields}: {docs}"),
        _ => format!("- {fields}"),
    }
}
