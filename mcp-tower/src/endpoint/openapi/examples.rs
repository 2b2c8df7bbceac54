//! Finds the fields that a body's examples have and its schema does not list.
//!
//! A schema allows those unless it says otherwise, while a tool refuses every field that it does not publish.

use std::collections::{BTreeMap, HashMap};
use std::ptr;

use serde_json::{Map, Value, json};

use super::subtypes::{Hierarchy, contains, listed_values};
use crate::endpoint::reference::{entries, items, resolve};
use crate::endpoint::shape::{forms, has_any, parts, properties, required};

/// How many schemas are looked at for one body. Each value of an example could otherwise meet every schema.
const MAX_STEPS: usize = 100_000;

/// With one of these, a schema has its own word on the fields that it does not list.
const OPEN_KEYWORDS: [&str; 3] = ["additionalProperties", "patternProperties", "unevaluatedProperties"];

/// The unlisted fields, each with its values, by the address of the schema or the branch that is to take them.
pub(super) type Unlisted<'a> = HashMap<*const Value, BTreeMap<&'a str, Vec<&'a Value>>>;

/// `media` is a Media Type Object.
pub(super) fn unlisted_fields<'a>(hierarchy: Hierarchy<'a>, media: &'a Value) -> Unlisted<'a> {
    let document = hierarchy.document;
    let schema = &media["schema"];
    let mut search = Search {
        hierarchy,
        steps: 0,
        found: Unlisted::new(),
    };
    let named = entries(&media["examples"]).filter_map(|(_, example)| {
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

/// The schema of a field that is known only from these values.
pub(super) fn schema_for(examples: &[&Value]) -> Value {
    let mut schema = common_type(examples.iter().copied());
    schema["description"] = "Only the API's examples have this field.".into();
    schema
}

fn common_type<'a>(values: impl Iterator<Item = &'a Value>) -> Value {
    let common = values.map(type_of).reduce(|a, b| if a == b { a } else { json!({}) });
    common.unwrap_or(json!({}))
}

fn type_of(value: &Value) -> Value {
    match value {
        Value::Null => json!({}),
        Value::Bool(_) => json!({ "type": "boolean" }),
        Value::Number(_) => json!({ "type": "number" }),
        Value::String(_) => json!({ "type": "string" }),
        Value::Object(_) => json!({ "type": "object" }),
        Value::Array(items) => json!({ "type": "array", "items": common_type(items.iter()) }),
    }
}

/// The schemas that describe one object of an example.
struct Applied<'a> {
    parts: Vec<&'a Value>,
    /// The schema or the branch that was chosen last.
    innermost: &'a Value,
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
                let mut applied = Applied {
                    parts: Vec::new(),
                    innermost: schemas[0],
                };
                schemas
                    .iter()
                    .for_each(|schema| self.apply(schema, fields, &mut applied));
                self.visit_fields(&applied, fields);
            }
            _ => {}
        }
    }

    fn visit_fields(&mut self, Applied { parts, innermost }: &Applied<'a>, fields: &'a Map<String, Value>) {
        let is_open = |part: &&Value| has_any(part, &OPEN_KEYWORDS);
        let is_closed = parts.iter().any(|part| properties(part).next().is_some()) && !parts.iter().any(is_open);
        for (name, value) in fields {
            self.steps += parts.len();
            let mut inner: Vec<_> = parts.iter().filter_map(|part| part["properties"].get(name)).collect();
            if inner.is_empty() {
                if is_closed && !self.is_in_any_form(innermost, name) {
                    let found = self.found.entry(ptr::from_ref(*innermost)).or_default();
                    found.entry(name).or_default().push(value);
                }
                inner.extend(parts.iter().filter_map(|part| part.get("additionalProperties")));
            }
            self.visit(&inner, value);
        }
    }

    /// Whether a subtype lists the field, so that an example could contradict it.
    fn is_in_any_form(&mut self, schema: &'a Value, name: &str) -> bool {
        if self.steps > MAX_STEPS {
            return true;
        }
        let forms = self.hierarchy.forms(schema);
        self.steps += forms.len();
        forms.iter().any(|form| form["properties"].get(name).is_some())
    }

    /// Adds the parts of `schema`, and those of the subtype or the branches that `fields` are meant for.
    fn apply(&mut self, schema: &'a Value, fields: &Map<String, Value>, applied: &mut Applied<'a>) {
        let mut own = parts(self.hierarchy.document, schema);
        self.steps += own.len() * applied.parts.len().max(1);
        if self.steps > MAX_STEPS {
            return;
        }
        own.retain(|part| !contains(&applied.parts, part));
        if !own.is_empty() {
            applied.innermost = schema;
        }
        applied.parts.extend(&own);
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
            let branches = items(branches).iter().rev();
            if let Some(branch) = branches.max_by_key(|branch| self.fit(branch, fields)) {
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
            let may_be_object = part["type"].as_str().is_none_or(|kind| kind == "object");
            may_be_object && required(part).all(|name| fields.contains_key(name))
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
