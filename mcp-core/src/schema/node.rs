//! Questions about one subschema, asked on behalf of one value.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde_json::Value;

use super::Object;
use super::walk::{self, Keywords, list};

/// How far a chain of references and unions is followed for its types, which bounds the stack.
const MAX_HOPS: u8 = 64;

/// Above this, an `f64` no longer holds every integer, so the digits that were sent may already be lost.
const MAX_EXACT_INTEGER: f64 = (1_u64 << 53) as f64;

/// A set of JSON types.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Types(u8);

impl Types {
    pub(super) const NONE: Self = Self(0);
    const STRING: Self = Self(1 << 0);
    const INTEGER: Self = Self(1 << 1);
    /// The numbers that are not integers.
    const FRACTION: Self = Self(1 << 2);
    const BOOLEAN: Self = Self(1 << 3);
    const ARRAY: Self = Self(1 << 4);
    const OBJECT: Self = Self(1 << 5);
    const NULL: Self = Self(1 << 6);
    const NUMBER: Self = Self::INTEGER.or(Self::FRACTION);
    pub(super) const SCALAR: Self = Self::STRING.or(Self::NUMBER).or(Self::BOOLEAN).or(Self::NULL);
    const ANY: Self = Self::SCALAR.or(Self::ARRAY).or(Self::OBJECT);

    const NAMED: [(&str, Self); 7] = [
        ("string", Self::STRING),
        ("number", Self::NUMBER),
        ("integer", Self::INTEGER),
        ("boolean", Self::BOOLEAN),
        ("array", Self::ARRAY),
        ("object", Self::OBJECT),
        ("null", Self::NULL),
    ];

    pub(super) fn named(name: &str) -> Self {
        let found = Self::NAMED.iter().find(|(known, _)| *known == name);
        found.map_or(Self::NONE, |(_, types)| *types)
    }

    /// The types in the list of a `type` keyword.
    pub(super) fn listed(names: &[Value]) -> Self {
        Self::union(names.iter().filter_map(Value::as_str).map(Self::named))
    }

    fn of(value: &Value) -> Self {
        match value {
            Value::Number(number) if number.is_f64() && whole(value).is_none() => Self::FRACTION,
            Value::Number(_) => Self::INTEGER,
            other => Self::named(type_name(other)),
        }
    }

    const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(super) fn union(types: impl Iterator<Item = Self>) -> Self {
        types.fold(Self::NONE, Self::or)
    }

    fn intersection(types: impl Iterator<Item = Self>) -> Self {
        types.fold(Self::ANY, Self::and)
    }

    pub(super) fn admits(self, value: &Value) -> bool {
        self.overlaps(Self::of(value))
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.and(other) != Self::NONE
    }

    pub(super) fn has(self, name: &str) -> bool {
        let wanted = Self::named(name);
        self.and(wanted) == wanted
    }

    /// The fewest names that cover these types.
    pub(super) fn names(self) -> Vec<&'static str> {
        let names = Self::NAMED.iter().map(|(name, _)| *name);
        names
            .filter(|name| self.has(name) && !(*name == "integer" && self.has("number")))
            .collect()
    }
}

pub(super) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The integer that a float such as `3.0` stands for.
pub(super) fn whole(value: &Value) -> Option<i64> {
    let float = value.as_f64()?;
    let is_whole = value.is_f64() && float.fract() == 0.0 && float.abs() < MAX_EXACT_INTEGER;
    is_whole.then_some(float as i64)
}

/// A whole schema, and what has been worked out about it.
pub(super) struct Document<'a> {
    root: &'a Value,
    /// The types of each subschema, by its address. Without this, unions that share branches would multiply the work.
    types: RefCell<HashMap<usize, Types>>,
}

impl<'a> Document<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self {
            root,
            types: RefCell::default(),
        }
    }

    pub(super) fn root(&'a self) -> Node<'a> {
        Node {
            document: self,
            schema: self.root,
        }
    }
}

/// What tells one part of a schema or a value from an equal one elsewhere.
pub(super) fn address(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

/// One subschema of a [`Document`]. Two nodes are equal only if they have the same address.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    document: &'a Document<'a>,
    pub(super) schema: &'a Value,
}

impl PartialEq for Node<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.schema, other.schema)
    }
}

impl<'a> Node<'a> {
    pub(super) fn at(self, schema: &'a Value) -> Self {
        Self { schema, ..self }
    }

    pub(super) fn get(self, keyword: &str) -> Option<&'a Value> {
        self.schema.get(keyword)
    }

    pub(super) fn nodes(self, keyword: &str) -> impl Iterator<Item = Self> + use<'a> {
        let schemas = match self.schema {
            Value::Object(schema) => list(schema, keyword),
            _ => &[],
        };
        schemas.iter().map(move |schema| self.at(schema))
    }

    /// Whether references lead from here to `goal`.
    pub(super) fn reaches(self, goal: Self) -> bool {
        let root = self.document.root;
        let references = walk::reachable(root, self.schema).into_iter();
        references
            .filter_map(|reference| walk::resolve(root, reference))
            .any(|target| self.at(target) == goal)
    }

    pub(super) fn target(self) -> Option<Self> {
        Some(self.at(walk::target(self.document.root, self.schema)?))
    }

    pub(super) fn branches(self) -> impl Iterator<Item = Self> + use<'a> {
        self.nodes("anyOf").chain(self.nodes("oneOf"))
    }

    /// This schema and those that it demands as well, through `$ref` and `allOf`.
    pub(super) fn conjuncts(self) -> Vec<Self> {
        let mut found = vec![self];
        let mut next = 0;
        while let Some(node) = found.get(next).copied() {
            for more in node.target().into_iter().chain(node.nodes("allOf")) {
                if !found.contains(&more) {
                    found.push(more);
                }
            }
            next += 1;
        }
        found
    }

    pub(super) fn types(self) -> Types {
        self.types_within(MAX_HOPS)
    }

    fn types_within(self, hops: u8) -> Types {
        let schema = match self.schema {
            Value::Object(schema) if hops > 0 => schema,
            Value::Bool(false) => return Types::NONE,
            _ => return Types::ANY,
        };
        match self.document.types.borrow_mut().entry(address(self.schema)) {
            Entry::Occupied(known) => return *known.get(),
            // A schema that refers to itself without descending finds this, which rules nothing out.
            Entry::Vacant(unknown) => unknown.insert(Types::ANY),
        };
        let allowed = schema
            .iter()
            .map(|(keyword, value)| self.types_allowed_by(keyword, value, hops - 1));
        let types = Types::intersection(allowed);
        self.document.types.borrow_mut().insert(address(self.schema), types);
        types
    }

    fn types_allowed_by(self, keyword: &str, value: &Value, hops: u8) -> Types {
        let types_of = |node: Self| node.types_within(hops);
        match (keyword, value) {
            ("type", Value::String(name)) => Types::named(name),
            ("type", Value::Array(names)) => Types::listed(names),
            ("enum", Value::Array(values)) => Types::union(values.iter().map(Types::of)),
            ("const", value) => Types::of(value),
            ("$ref", _) => self.target().map_or(Types::ANY, types_of),
            ("anyOf" | "oneOf", _) => Types::union(self.nodes(keyword).map(types_of)),
            ("allOf", _) => Types::intersection(self.nodes(keyword).map(types_of)),
            _ => Types::ANY,
        }
    }

    pub(super) fn properties(self) -> Option<&'a Object> {
        self.get("properties")?.as_object()
    }

    /// The schema of the field `name`, unless a pattern might govern it.
    pub(super) fn field(self, name: &str) -> Option<Self> {
        if let Some(listed) = self.schema.property(name) {
            return Some(self.at(listed));
        }
        let patterns = self.get("patternProperties").and_then(Value::as_object);
        let unlisted = match patterns {
            None => self.get("additionalProperties"),
            // A map with numeric keys: every allowed field has this one schema.
            Some(patterns) if patterns.len() == 1 && self.schema.is_closed() => patterns.values().next(),
            Some(_) => None,
        };
        unlisted.map(|schema| self.at(schema))
    }

    /// The fields that this schema and its conjuncts list.
    pub(super) fn all_properties(self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.conjuncts().into_iter().filter_map(Node::properties).flatten()
    }

    pub(super) fn item(self, index: usize) -> Option<Self> {
        let items = self.get("items");
        // Before draft 2020-12, a tuple's members were a list under `items`.
        let tuple = self.get("prefixItems").or(items);
        if let Some(member) = tuple.and_then(|members| members.get(index)) {
            return Some(self.at(member));
        }
        match items? {
            Value::Array(_) => None,
            schema => Some(self.at(schema)),
        }
    }

    /// Whether `fields` has a value for every required field, and no forbidden field unless it `is_excused`.
    fn fits(self, fields: &Object, is_excused: fn(&Value) -> bool) -> bool {
        self.conjuncts().into_iter().all(|node| {
            let has_value = |name| match fields.get(name) {
                Some(Value::Null) => node.field(name).is_none_or(|field| field.types().has("null")),
                other => other.is_some(),
            };
            node.schema.required().all(has_value)
                && fields
                    .iter()
                    .all(|(name, value)| !node.forbids(name) || is_excused(value))
        })
    }

    pub(super) fn forbids(self, name: &str) -> bool {
        self.field(name).is_some_and(|field| field.schema == false)
    }

    fn shared_fields(self, fields: &Object) -> usize {
        self.all_properties()
            .filter(|(name, _)| fields.contains_key(*name))
            .count()
    }

    /// The one value that the required field `name` may have.
    fn constant(self, name: &str) -> Option<&'a Value> {
        self.conjuncts().into_iter().find_map(|node| {
            let field = node.schema.property(name).filter(|_| node.schema.requires(name))?;
            let only = match (field.get("const"), field["enum"].as_array().map(Vec::as_slice)) {
                (Some(only), _) | (None, Some([only])) => only,
                _ => return None,
            };
            only.is_string().then_some(only)
        })
    }
}

/// The field that tells a union's branches apart, and its values, of which none was sent.
pub(super) struct BadTag<'a>(pub(super) &'a str, pub(super) Vec<&'a Value>);

/// The branches that `value` could be meant for, the likeliest first.
///
/// Chooses by type, then by tag, then by fields. Each test is one that a valid value passes, so a value is never
/// steered away from a branch that accepts it.
pub(super) fn narrow<'a>(branches: impl Iterator<Item = Node<'a>>, value: &Value) -> Result<Vec<Node<'a>>, BadTag<'a>> {
    let mut candidates: Vec<_> = branches.filter(|branch| branch.types().admits(value)).collect();
    let fields = match value {
        Value::Object(fields) if candidates.len() > 1 => fields,
        _ => return Ok(candidates),
    };
    if let Some((tag, values)) = tag_of(&candidates) {
        let mut is_sent = values.iter().map(|value| fields.get(tag) == Some(*value));
        candidates.retain(|_| is_sent.next() == Some(true));
        if candidates.is_empty() {
            return Err(BadTag(tag, values));
        }
    }
    let excuses: [fn(&Value) -> bool; 2] = [|_| false, is_blank];
    for is_excused in excuses {
        if candidates.iter().any(|branch| branch.fits(fields, is_excused)) {
            candidates.retain(|branch| branch.fits(fields, is_excused));
            break;
        }
    }
    candidates.sort_by_key(|branch| std::cmp::Reverse(branch.shared_fields(fields)));
    Ok(candidates)
}

/// Whether `value` is one that clients send for a field that they have no value for.
pub(crate) fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value == "null"
}

/// A field that is constant in every branch, with its value in each.
fn tag_of<'a>(branches: &[Node<'a>]) -> Option<(&'a str, Vec<&'a Value>)> {
    let mut names = branches
        .first()?
        .conjuncts()
        .into_iter()
        .flat_map(|node| node.schema.required());
    names.find_map(|name| {
        let values: Option<Vec<_>> = branches.iter().map(|branch| branch.constant(name)).collect();
        Some((name, values?))
    })
}
