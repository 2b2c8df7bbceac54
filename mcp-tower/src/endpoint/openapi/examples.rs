//! Finds the fields that a body's examples have and its schema does not list.
//!
//! A schema allows those unless it says otherwise, while a tool refuses every field that it does not publish.

use std::collections::{BTreeMap, HashMap};
use std::ptr;

use serde_json::{Map, Value, json};

use super::subtypes::{Hierarchy, contains, listed_values};
use crate::endpoint::reference::{items, resolve};
use crate::endpoint::shape::{forms, parts};

/// How many schemas are looked at for one body. Each value of an example could otherwise meet every schema.
const MAX_STEPS: usize = 100_000;

/// With one of these, a schema has its own word on the fields that it does not list.
const OPEN_KEYWORDS: [&str; 3] = ["additionalProperties", "patternProperties", "unevaluatedProperties"];

/// The unlisted fields, each with its first example, by the address of the schema that is to list them.
pub(super) type Unlisted<'a> = HashMap<*const Value, BTreeMap<&'a str, &'a Value>>;

/// `media` is a Media Type Object.
pub(super) fn unlisted_fields<'a>(hierarchy: Hierarchy<'a>, media: &'a Value) -> Unlisted<'a> {
    let document = hierarchy.document;
    let schema = &media["schema"];
    let mut search = Search {
        hierarchy,
        steps: 0,
        found: Unlisted::new(),
    };
    let named = media["examples"].as_object().into_iter().flatten();
    let named = named.filter_map(|(_, example)| {
        let example = resolve(document, example).ok()?;
        example.get("dataValue").or(example.get("value"))
    });
    let owners = [media, schema, resolve(document, schema).unwrap_or(schema)];
    let inline = owners.map(|owner| owner.get("example").into_iter().chain(items(&owner["examples"])));
    for example in named.chain(inline.into_iter().flatten()) {
        search.visit(&[schema], example);
    }
    search.found
}

/// The schema of a field that is known only from this example.
pub(super) fn schema_for(example: &Value) -> Value {
    let mut schema = type_of(example);
    schema["description"] = "Only the API's examples have this field.".into();
    schema
}

fn type_of(example: &Value) -> Value {
    match example {
        Value::Null => json!({}),
        Value::Bool(_) => json!({ "type": "boolean" }),
        Value::Number(_) => json!({ "type": "number" }),
        Value::String(_) => json!({ "type": "string" }),
        Value::Object(_) => json!({ "type": "object" }),
        Value::Array(items) => {
            let item = items
                .iter()
                .map(type_of)
                .reduce(|a, b| if a == b { a } else { json!({}) });
            json!({ "type": "array", "items": item.unwrap_or(json!({})) })
        }
    }
}

struct Search<'a> {
    hierarchy: Hierarchy<'a>,
    steps: usize,
    found: Unlisted<'a>,
}

impl<'a> Search<'a> {
    /// `schemas` all describe `example`.
    fn visit(&mut self, schemas: &[&'a Value], example: &'a Value) {
        match example {
            _ if schemas.is_empty() || self.steps > MAX_STEPS => {}
            Value::Array(list) => {
                let forms = schemas.iter().flat_map(|schema| forms(self.hierarchy.document, schema));
                let inner: Vec<_> = forms
                    .inspect(|_| self.steps += 1)
                    .filter_map(|form| form.get("items"))
                    .collect();
                list.iter().for_each(|item| self.visit(&inner, item));
            }
            Value::Object(fields) => {
                let mut applied = Vec::new();
                schemas
                    .iter()
                    .for_each(|schema| self.apply(schema, fields, &mut applied));
                self.visit_fields(&applied, fields);
            }
            _ => {}
        }
    }

    fn visit_fields(&mut self, applied: &[&'a Value], fields: &'a Map<String, Value>) {
        let lists_fields = |part: &&&Value| part["properties"].as_object().is_some_and(|listed| !listed.is_empty());
        let has_own_word = |part: &&Value| OPEN_KEYWORDS.iter().any(|keyword| part.get(keyword).is_some());
        let owner = applied.iter().find(lists_fields);
        let owner = owner.filter(|_| !applied.iter().any(has_own_word));
        for (name, value) in fields {
            self.steps += applied.len();
            let mut inner: Vec<_> = applied.iter().filter_map(|part| part["properties"].get(name)).collect();
            if inner.is_empty() {
                if let Some(owner) = owner {
                    let found = self.found.entry(ptr::from_ref(*owner)).or_default();
                    found.entry(name).or_insert(value);
                }
                inner.extend(applied.iter().filter_map(|part| part.get("additionalProperties")));
            }
            self.visit(&inner, value);
        }
    }

    /// Adds to `applied` the parts of `schema`, and those of the subtype or the branches that `fields` are meant for.
    fn apply(&mut self, schema: &'a Value, fields: &Map<String, Value>, applied: &mut Vec<&'a Value>) {
        let mut own = parts(self.hierarchy.document, schema);
        self.steps += own.len() * applied.len().max(1);
        if self.steps > MAX_STEPS {
            return;
        }
        own.retain(|part| !contains(applied, part));
        applied.extend(&own);
        let mut decided = None;
        if let Ok(Some(subtypes)) = self.hierarchy.subtypes(&own) {
            self.steps += subtypes.variants.len();
            let tag = fields.get(subtypes.tag).unwrap_or(&Value::Null);
            if let Some(variant) = subtypes.variants.iter().find(|variant| variant.tags.contains(tag)) {
                decided = Some(subtypes.parent);
                self.apply(variant.schema, fields, applied);
            }
        }
        own.retain(|part| !contains(decided.as_slice(), part));
        for branches in own.iter().flat_map(|part| [&part["oneOf"], &part["anyOf"]]) {
            if let Some(branch) = items(branches)
                .iter()
                .rev()
                .max_by_key(|branch| self.fit(branch, fields))
            {
                self.apply(branch, fields, applied);
            }
        }
    }

    /// Whether an object could have this schema, and how many of its fields that lists.
    fn fit(&mut self, schema: &'a Value, fields: &Map<String, Value>) -> (bool, usize) {
        let document = self.hierarchy.document;
        if self.steps > MAX_STEPS {
            return (false, 0);
        }
        let forms = forms(document, schema);
        self.steps += forms.len() * fields.len();
        let mut is_possible = parts(document, schema).iter().all(|part| {
            let mut required = items(&part["required"]).iter().filter_map(Value::as_str);
            part["type"].as_str().is_none_or(|kind| kind == "object") && required.all(|name| fields.contains_key(name))
        });
        let mut shared = 0;
        for (name, value) in fields {
            let listed: Vec<_> = forms.iter().filter_map(|form| form["properties"].get(name)).collect();
            let allows = |field: &&'a Value| {
                let mut choices = parts(document, field).into_iter().filter_map(listed_values);
                choices.all(|choices| choices.contains(&value))
            };
            is_possible &= listed.is_empty() || listed.iter().any(allows);
            shared += usize::from(!listed.is_empty());
        }
        (is_possible, shared)
    }
}
