//! Keeps unknown fields from turning a value into another variant than the one that it is valid for.

use std::collections::HashSet;
use std::hash::Hash;

use serde_json::Value;

use super::Object;
use super::portable::{close, for_children};
use super::walk::{Keywords, list};

/// Closes each enum in a flattened schema whose variants serde tells apart by their fields, and all inside it.
pub(super) fn separate(schema: &mut Object) {
    if separate_within(schema)
        && let Some(Value::Object(definitions)) = schema.get_mut("$defs")
    {
        // Such an enum may refer to any of them.
        definitions
            .values_mut()
            .filter_map(Value::as_object_mut)
            .for_each(close);
    }
}

/// Returns whether it found such an enum.
fn separate_within(schema: &mut Object) -> bool {
    let mut found = false;
    for_children(schema, |child| found |= separate_within(child));
    if !is_told_apart_by_fields(list(schema, "anyOf")) {
        return found;
    }
    close(schema);
    true
}

/// Stops a variant that has a flattened map from taking the fields of the other variants into it.
pub(super) fn reserve_fields(schema: &mut Object) {
    for_children(schema, reserve_fields);
    let variants = list(schema, "anyOf");
    let has_map = |variant: &Value| variant.get("additionalProperties").is_some_and(|extra| extra != false);
    if !variants.iter().any(has_map) || !is_told_apart_by_fields(variants) {
        return;
    }
    let names: Vec<_> = variants
        .iter()
        .flat_map(Value::properties)
        .map(|(name, _)| name.clone())
        .collect();
    // A map that is flattened beside the enum is in every variant, even in one that has no fields.
    let is_beside = variants.iter().all(has_map);
    let variants = schema
        .get_mut("anyOf")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for variant in variants.filter(|variant| is_beside || (has_map(variant) && variant["properties"].is_object())) {
        for name in &names {
            if variant.property(name).is_none() {
                variant["properties"][name] = false.into();
            }
        }
    }
}

pub(super) fn is_told_apart_by_fields(variants: &[Value]) -> bool {
    let can_be = |name: &str| {
        let can_be = |variant: &&Value| match &variant["type"] {
            Value::Array(names) => names.iter().any(|other| other == name),
            Value::String(other) => other == name,
            _ => true,
        };
        variants.iter().filter(can_be).collect::<Vec<_>>()
    };
    let objects = can_be("object");
    can_be("array").len() > 1 || (objects.len() > 1 && !has_inner_tag(&objects) && !has_outer_tag(&objects))
}

/// Whether each variant requires one field to have a value of its own.
fn has_inner_tag(variants: &[&Value]) -> bool {
    variants[0].required().any(|name| {
        all_differ(variants, |variant| {
            let choices = variant["properties"][name]["enum"].as_array()?;
            (choices.len() == 1 && variant.requires(name)).then(|| &choices[0])
        })
    })
}

/// Whether each variant is one field with a name of its own.
fn has_outer_tag(variants: &[&Value]) -> bool {
    all_differ(variants, |variant| {
        let is_single = variant.is_closed() && variant.properties().count() == 1;
        variant.required().next().filter(|_| is_single)
    })
}

fn all_differ<'a, T: Eq + Hash>(variants: &[&'a Value], tag: impl Fn(&'a Value) -> Option<T>) -> bool {
    let mut seen = HashSet::new();
    variants
        .iter()
        .all(|variant| tag(variant).is_some_and(|tag| seen.insert(tag)))
}
