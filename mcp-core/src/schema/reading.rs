//! Where a Rust type reads a valid value as something else than it says: see [`floats`] and [`aliases`].

use std::collections::HashSet;

use serde_json::Value;

use super::decode::DecodeError;
use super::floats::{self, Float};
use super::node::{Document, Node, address, narrow};
use super::path::Path;
use super::{Object, aliases, walk};
use crate::support::json;

/// How one type reads values.
pub(super) struct Reading {
    /// The type's own schema, flattened and not closed.
    schema: Value,
    float: Option<Float>,
    /// Whether a valid value can have a field that its struct does not list.
    has_unlisted: bool,
    /// The fields of a schema that was given in place of the type's. They are validated, whatever serde calls them.
    given_names: HashSet<String>,
}

impl Reading {
    /// `None` if the type reads every valid value as it stands. `is_open` says that unknown fields are valid.
    pub(super) fn new(schema: &Value, is_open: bool) -> Option<Box<Self>> {
        let mut has_unlisted = false;
        walk::each(schema, &mut |schema| {
            let takes_others = match schema.get("additionalProperties") {
                Some(others) => others != false || schema.contains_key("patternProperties"),
                None => is_open,
            };
            has_unlisted |= takes_others && schema.contains_key("properties");
        });
        let float = Float::narrowest_in(schema);
        (has_unlisted || float.is_some()).then(|| {
            Box::new(Self {
                schema: schema.clone(),
                float,
                has_unlisted,
                given_names: HashSet::new(),
            })
        })
    }

    /// For a type whose values are held to `given`, and not to its own schema.
    pub(super) fn under(mut self: Box<Self>, given: &Value) -> Box<Self> {
        walk::each(given, &mut |schema| {
            let fields = schema.get("properties").and_then(Value::as_object);
            self.given_names
                .extend(fields.into_iter().flat_map(Object::keys).cloned());
        });
        self
    }

    /// Whether the type would round a number in `text`.
    pub(super) fn rounds(&self, text: &str) -> bool {
        self.float.is_some_and(|float| float.may_round(text))
            && json::parse(text).is_ok_and(|mut value| self.round(&mut value))
    }

    /// Rounds each number as the type will. Returns whether any changed.
    pub(super) fn round(&self, value: &mut Value) -> bool {
        let mut has_changed = false;
        if self.float.is_some() {
            visit(vec![Document::new(&self.schema).root()], value, &mut |nodes, value| {
                if let Value::Number(number) = value {
                    has_changed |= floats::round(nodes, number);
                }
            });
        }
        has_changed
    }

    /// Refuses valid `text` in which the type reads a field under a name that the schema does not have.
    pub(super) fn refuse_aliases<T>(
        &self,
        text: &str,
        decode: impl Fn(&str) -> Result<T, DecodeError>,
    ) -> Result<(), String> {
        if !self.has_unlisted {
            return Ok(());
        }
        let mut value = json::parse(text).map_err(|flaw| Path::Root.describe(&flaw))?;
        let unlisted = self.unlisted(&mut value);
        if unlisted.is_empty() {
            return Ok(());
        }
        let root = Path::Root;
        let Some(repeated) = aliases::with_repeats(&value, text.len(), &unlisted) else {
            return Err(format!(
                "{root}: too many levels of maps are nested; send a flatter value"
            ));
        };
        let Err(error) = decode(&repeated) else { return Ok(()) };
        match error.repeated_field() {
            Some(name) => Err(format!(
                "{root}: the field `{name}` is sent under a name that is not in the schema; use only the names listed there"
            )),
            None if error.fits_no_variant() => Err(format!(
                "{root}: a field is sent under a name that is not in the schema; use only the names listed there"
            )),
            // A map of the application's own may refuse a repeated key.
            None => Ok(()),
        }
    }

    /// The addresses of the fields of structs in `value` that no schema lists.
    fn unlisted(&self, value: &mut Value) -> HashSet<usize> {
        let mut unlisted = HashSet::new();
        visit(vec![Document::new(&self.schema).root()], value, &mut |nodes, value| {
            let structs: Vec<_> = nodes.iter().filter_map(|node| node.properties()).collect();
            let is_listed = |name: &String| {
                self.given_names.contains(name) || structs.iter().any(|fields| fields.contains_key(name))
            };
            let fields = value.as_object().filter(|_| !structs.is_empty()).into_iter().flatten();
            unlisted.extend(
                fields
                    .filter(|(name, _)| !is_listed(name))
                    .map(|(_, field)| address(field)),
            );
        });
        unlisted
    }
}

/// Shows `look` each part of `value`, with the subschemas that it could be read by, in the order of their variants.
fn visit<'a>(mut pending: Vec<Node<'a>>, value: &mut Value, look: &mut impl FnMut(&[Node<'a>], &mut Value)) {
    let mut nodes = Vec::new();
    pending.reverse();
    while let Some(node) = pending.pop() {
        if !nodes.contains(&node) {
            nodes.push(node);
            pending.extend(node.target());
            pending.extend(narrow(node.branches(), value).into_iter().flatten().rev());
        }
    }
    if nodes.is_empty() {
        return;
    }
    look(&nodes, value);
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                visit(nodes.iter().filter_map(|node| node.field(name)).collect(), field, look);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit(nodes.iter().filter_map(|node| node.item(index)).collect(), item, look);
            }
        }
        _ => {}
    }
}
