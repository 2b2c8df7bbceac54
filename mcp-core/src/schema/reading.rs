//! Where a Rust type reads a valid value as something else than it says: in floats, and under aliases.

use std::collections::HashSet;

use serde_json::Value;

use super::decode::DecodeError;
use super::error::ArgumentsError;
use super::floats::{self, Float};
use super::node::{Document, Node, address, narrow};
use super::path::Path;
use super::probe::Probe;
use super::variants;
use super::walk::{self, Keywords};
use crate::support::json;

/// How one type reads values.
pub(super) struct Reading {
    /// The type's own schema, flattened and not closed.
    schema: Value,
    float: Option<Float>,
    /// Whether a valid value can have a field that its struct does not list.
    has_unlisted: bool,
    /// The fields of a schema that was given instead of the type's. They are validated, whatever serde calls them.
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
            // A value for one variant is offered to the structs of the others.
            has_unlisted |= variants::is_told_apart_by_fields(walk::list(schema, "anyOf"));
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
            let names = schema.properties().map(|(name, _)| name.clone());
            self.given_names.extend(names);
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
            self.visit(value, fitting, |nodes, value| {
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
    ) -> Result<(), ArgumentsError> {
        if !self.has_unlisted {
            return Ok(());
        }
        let mut value = json::parse(text).map_err(|error| Path::Root.locate(error))?;
        let unlisted = self.unlisted(&mut value);
        if unlisted.is_empty() {
            return Ok(());
        }
        let probe = Probe::repeating(&value, &unlisted).ok_or(ArgumentsError::TooManyNestedMaps)?;
        // `decode` hides its type. Its error does not, and empty text gives one for any type that reads something.
        match decode("").err().and_then(|error| probe.find_alias(error.read)) {
            Some(field) => Err(ArgumentsError::Alias { field }),
            None => Ok(()),
        }
    }

    /// The addresses of the fields of structs in `value` that no schema lists.
    fn unlisted(&self, value: &mut Value) -> HashSet<usize> {
        let mut unlisted = HashSet::new();
        self.visit(value, tried, |nodes, value| {
            let structs: Vec<_> = nodes.iter().filter_map(|node| node.properties()).collect();
            let is_listed = |name: &String| {
                self.given_names.contains(name) || structs.iter().any(|fields| fields.contains_key(name))
            };
            let fields = value.as_object().filter(|_| !structs.is_empty()).into_iter().flatten();
            let others = fields.filter(|(name, _)| !is_listed(name));
            unlisted.extend(others.map(|(_, field)| address(field)));
        });
        unlisted
    }

    fn visit(&self, value: &mut Value, branches: Branches, mut look: impl FnMut(&[Node<'_>], &mut Value)) {
        visit(vec![Document::new(&self.schema).root()], value, branches, &mut look);
    }
}

/// Chooses among the branches of a union.
type Branches = for<'a> fn(Node<'a>, &Value) -> Vec<Node<'a>>;

/// The branches that `value` may be valid for.
fn fitting<'a>(union: Node<'a>, value: &Value) -> Vec<Node<'a>> {
    narrow(union.branches(), value).unwrap_or_default()
}

/// The same, or every branch if `value` may be for one that is no struct: serde tries the structs on it too.
fn tried<'a>(union: Node<'a>, value: &Value) -> Vec<Node<'a>> {
    let fitting = fitting(union, value);
    let is_struct = |branch: &Node<'_>| branch.conjuncts().iter().any(|part| part.properties().is_some());
    if fitting.iter().all(is_struct) {
        fitting
    } else {
        union.branches().collect()
    }
}

/// Shows `look` each part of `value`, with the subschemas that it could be read by, in the order of their variants.
fn visit<'a>(
    mut pending: Vec<Node<'a>>,
    value: &mut Value,
    branches: Branches,
    look: &mut impl FnMut(&[Node<'a>], &mut Value),
) {
    let mut nodes = Vec::new();
    pending.reverse();
    while let Some(node) = pending.pop() {
        if !nodes.contains(&node) {
            nodes.push(node);
            pending.extend(node.target());
            pending.extend(branches(node, value).into_iter().rev());
        }
    }
    if nodes.is_empty() {
        return;
    }
    look(&nodes, value);
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                let inner = nodes.iter().filter_map(|node| node.field(name)).collect();
                visit(inner, field, branches, look);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                let inner = nodes.iter().filter_map(|node| node.item(index)).collect();
                visit(inner, item, branches, look);
            }
        }
        _ => {}
    }
}
