//! Where subschemas are. Rewriting goes through here, so it never touches property names or `default` data.

use std::collections::HashSet;
use std::{iter, slice};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::Object;

/// How a keyword holds subschemas.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holds {
    /// One schema, or a list of them.
    Schemas,
    /// A map from names to schemas.
    Named,
    Data,
}

pub(crate) fn holds(keyword: &str) -> Holds {
    match keyword {
        "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => Holds::Named,
        "items"
        | "prefixItems"
        | "additionalItems"
        | "unevaluatedItems"
        | "contains"
        | "additionalProperties"
        | "unevaluatedProperties"
        | "propertyNames"
        | "allOf"
        | "anyOf"
        | "oneOf"
        | "not"
        | "if"
        | "then"
        | "else"
        | "contentSchema" => Holds::Schemas,
        _ => Holds::Data,
    }
}

/// The subschemas in one keyword's value.
pub(super) fn within<'a>(keyword: &str, value: &'a Value) -> impl Iterator<Item = &'a Value> {
    let (named, listed): (_, &[_]) = match (holds(keyword), value) {
        (Holds::Named, Value::Object(named)) => (Some(named), &[]),
        (Holds::Schemas, Value::Array(list)) => (None, list),
        (Holds::Schemas, one) => (None, slice::from_ref(one)),
        _ => (None, &[]),
    };
    named.into_iter().flat_map(Object::values).chain(listed)
}

pub(super) fn within_mut<'a>(keyword: &str, value: &'a mut Value) -> impl Iterator<Item = &'a mut Value> {
    let (named, listed): (_, &mut [_]) = match (holds(keyword), value) {
        (Holds::Named, Value::Object(named)) => (Some(named), &mut []),
        (Holds::Schemas, Value::Array(list)) => (None, list),
        (Holds::Schemas, one) => (None, slice::from_mut(one)),
        _ => (None, &mut []),
    };
    named.into_iter().flat_map(Object::values_mut).chain(listed)
}

/// Visits `schema` and every schema inside it. References are not followed.
pub(crate) fn each<'a>(schema: &'a Value, visit: &mut impl FnMut(&'a Object)) {
    let Value::Object(schema) = schema else { return };
    visit(schema);
    for (keyword, value) in schema {
        // Most keywords hold a string or a number, which is quicker to tell than what their name means.
        if value.is_object() || value.is_array() {
            for child in within(keyword, value) {
                each(child, visit);
            }
        }
    }
}

/// Every object in `schema`, even under a keyword that holds data, since a reference can make a schema of any part.
pub(super) fn objects(schema: &Value) -> impl Iterator<Item = &Object> {
    let mut pending = vec![schema];
    iter::from_fn(move || {
        loop {
            match pending.pop()? {
                Value::Object(object) => {
                    pending.extend(object.values());
                    return Some(object);
                }
                Value::Array(items) => pending.extend(items),
                _ => {}
            }
        }
    })
}

/// The references written in `schema`, at any depth.
pub(crate) fn references(schema: &Value) -> Vec<&str> {
    let mut found = Vec::new();
    each(schema, &mut |schema| {
        found.extend(schema.get("$ref").and_then(Value::as_str))
    });
    found
}

/// The references that can be reached from `schema`, by following them within `root`.
pub(super) fn reachable<'a>(root: &'a Value, schema: &'a Value) -> HashSet<&'a str> {
    let mut found = HashSet::new();
    let mut pending = references(schema);
    while let Some(reference) = pending.pop() {
        if found.insert(reference) {
            pending.extend(resolve(root, reference).into_iter().flat_map(references));
        }
    }
    found
}

/// What a `#/…` reference points at.
pub(crate) fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    // Nearly every reference is a path of plain keys, and `pointer` allocates for each of its segments.
    if let Some(keys) = pointer.strip_prefix('/')
        && !keys.contains('~')
        && let Some(found) = keys.split('/').try_fold(root, |value, key| value.get(key))
    {
        return Some(found);
    }
    root.pointer(&pointer)
}

/// What the `$ref` of `schema` points at.
pub(super) fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    resolve(root, schema.get("$ref")?.as_str()?)
}

/// What a schema itself says of an object's fields. A keyword that is absent or malformed says nothing.
pub(crate) trait Keywords {
    fn keyword(&self, name: &str) -> Option<&Value>;

    fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.keyword("properties")
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
    }

    fn property(&self, name: &str) -> Option<&Value> {
        self.keyword("properties")?.get(name)
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let names = self.keyword("required").and_then(Value::as_array);
        names.into_iter().flatten().filter_map(Value::as_str)
    }

    fn requires(&self, name: &str) -> bool {
        self.required().any(|required| required == name)
    }

    /// Whether it forbids the fields that it does not list.
    fn is_closed(&self) -> bool {
        self.keyword("additionalProperties") == Some(&Value::Bool(false))
    }
}

impl Keywords for Object {
    fn keyword(&self, name: &str) -> Option<&Value> {
        self.get(name)
    }
}

impl Keywords for Value {
    fn keyword(&self, name: &str) -> Option<&Value> {
        self.get(name)
    }
}

/// The list under a keyword; empty when there is none.
pub(crate) fn list<'a>(schema: &'a Object, keyword: &str) -> &'a [Value] {
    schema.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// The patterns that a schema itself has for names.
pub(super) fn name_patterns(schema: &Object) -> impl Iterator<Item = &str> {
    let patterns = schema.get("patternProperties").and_then(Value::as_object);
    patterns.into_iter().flat_map(Object::keys).map(String::as_str)
}

/// The patterns that a schema itself has for names and for strings.
pub(super) fn patterns(schema: &Object) -> impl Iterator<Item = &str> {
    name_patterns(schema).chain(schema.get("pattern").and_then(Value::as_str))
}

/// Whether a keyword describes a value and never rejects one.
pub(crate) fn is_annotation(keyword: &str) -> bool {
    matches!(
        keyword,
        "title" | "description" | "default" | "examples" | "deprecated" | "readOnly" | "writeOnly" | "$comment"
    ) || keyword.starts_with("x-")
}

/// Whether `schema` accepts any value at all.
pub(crate) fn is_untyped(schema: &Object) -> bool {
    schema.keys().all(|keyword| is_annotation(keyword))
}

pub(super) fn has_type(schema: &Object, name: &str) -> bool {
    schema.get("type").is_some_and(|kind| kind == name)
}
