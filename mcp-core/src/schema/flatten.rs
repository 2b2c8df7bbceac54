//! Removes the indirection from a schema without changing what it means.
//!
//! References are inlined unless recursive, `allOf` is merged, every union is an `anyOf`, and fields that sit beside
//! a union move into each of its branches. Afterwards each object lists all its fields together, which is what
//! lets it be closed with `additionalProperties: false`.

use serde_json::{Value, json};

use super::error::SchemaError;
use super::inline::References;
use super::walk::{self, Holds, Keywords, is_annotation, list};
use super::{Object, additional};

/// Inlining and distributing can both multiply a schema's size, so both are bounded.
const MAX_SUBSCHEMAS: usize = 20_000;
const MAX_BRANCHES: usize = 512;
const MAX_COPIED_BYTES: usize = 8 << 20;

/// Flattening merges across the levels of a value, so it treats a reference alike at every depth.
const ANY_DEPTH: usize = 0;

/// Flattens the schema at `root`. Its recursive parts end up under `$defs`.
pub(super) fn flatten(root: &Value) -> Result<Object, SchemaError> {
    flatten_with(Flattener::new(root, Purpose::Flatten))
}

/// Like [`flatten`], but `additionalProperties` also binds the fields that other parts of an object list.
///
/// That is what JSON Schema says. In a derived schema, the fields of a flattened struct are welcome all the same.
pub(super) fn flatten_literally(root: &Value) -> Result<Object, SchemaError> {
    let mut flattener = Flattener::new(root, Purpose::Flatten);
    flattener.is_literal = true;
    flatten_with(flattener)
}

fn flatten_with(mut flattener: Flattener<'_>) -> Result<Object, SchemaError> {
    let root = flattener.root;
    let schema = flattener.schema(root)?;
    let mut schema = flattener.expand(schema)?;
    let mut definitions = Object::new();
    // Flattening one definition can add more to the list.
    while let Some((name, reference)) = flattener.references.kept().get(definitions.len()).cloned() {
        definitions.insert(name, flattener.target(reference)?.into());
    }
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    Ok(schema)
}

impl References<'_> {
    /// About how many bytes flattening adds to `schema`, by copying what is beside a union into its branches.
    ///
    /// It flattens the schema to find out, without following references, and gives up with `None` beyond `limit`.
    pub fn measure_growth(schema: &Value, limit: usize) -> Option<usize> {
        if !may_distribute(schema) {
            return Some(0);
        }
        let mut flattener = Flattener::new(schema, Purpose::Measure { limit });
        flattener.schema(schema).ok()?;
        Some(flattener.copied_bytes)
    }
}

/// Whether `schema` has a union, and two structures that are merged. Few schemas have both.
fn may_distribute(schema: &Value) -> bool {
    let mut has_union = false;
    let mut has_merge = false;
    walk::each(schema, &mut |schema| {
        let has = |keyword: &str| schema.contains_key(keyword);
        let unions = usize::from(has("anyOf")) + usize::from(has("oneOf"));
        let has_fields = [
            "properties",
            "required",
            "additionalProperties",
            "unevaluatedProperties",
        ]
        .into_iter()
        .any(has);
        has_union |= unions > 0;
        has_merge |= unions + usize::from(has_fields) + list(schema, "allOf").len() > 1;
    });
    has_union && has_merge
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Flatten,
    /// Only to count the bytes that are copied, up to a limit.
    Measure {
        limit: usize,
    },
}

struct Flattener<'a> {
    root: &'a Value,
    purpose: Purpose,
    /// See [`flatten_literally`].
    is_literal: bool,
    references: References<'a>,
    subschemas: usize,
    copied_bytes: usize,
}

impl<'a> AsMut<References<'a>> for Flattener<'a> {
    fn as_mut(&mut self) -> &mut References<'a> {
        &mut self.references
    }
}

impl<'a> Flattener<'a> {
    fn new(root: &'a Value, purpose: Purpose) -> Self {
        let name_for = |segment: &str| segment.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Self {
            root,
            purpose,
            is_literal: false,
            references: References::keeping_whole_circles(root, name_for),
            subschemas: 0,
            copied_bytes: 0,
        }
    }

    fn schema(&mut self, schema: &'a Value) -> Result<Object, SchemaError> {
        self.count()?;
        let Value::Object(schema) = schema else {
            return Ok(if schema == false {
                single("not", json!({}))
            } else {
                Object::new()
            });
        };
        let mut own = Object::new();
        let mut parts = Vec::new();
        let mut unevaluated = None;
        for (keyword, value) in schema {
            self.count_inlined(keyword.len())?;
            match (keyword.as_str(), value) {
                ("$defs" | "definitions" | "$schema" | "$id", _) => {}
                ("$ref", Value::String(reference)) => parts.push(self.reference(reference)?),
                ("allOf", Value::Array(members)) => {
                    for member in members {
                        parts.push(self.schema(member)?);
                    }
                }
                ("anyOf" | "oneOf", Value::Array(branches)) => {
                    let branches = branches.iter().map(|branch| self.schema(branch));
                    parts.push(union(branches.collect::<Result<_, _>>()?));
                }
                ("const", _) => {
                    own.insert("enum".into(), vec![self.data(value)?].into());
                }
                ("unevaluatedProperties", _) if self.is_literal => unevaluated = Some(self.child(value)?),
                // The two mean the same once every field is listed together.
                ("unevaluatedProperties", _) => {
                    own.insert("additionalProperties".into(), self.child(value)?);
                }
                _ => {
                    own.insert(keyword.clone(), self.keyword(keyword, value)?);
                }
            }
        }
        let whole = parts
            .into_iter()
            .try_fold(own, |outer, inner| self.merge(outer, inner))?;
        match unevaluated {
            Some(rest) => self.bind_unlisted(whole, &rest),
            None => Ok(whole),
        }
    }

    /// Holds the fields that a flattened schema says nothing of to `rest`.
    fn bind_unlisted(&mut self, schema: Object, rest: &Value) -> Result<Object, SchemaError> {
        let mut schema = self.expand(schema)?;
        if !schema.contains_key("anyOf") {
            schema.entry("additionalProperties").or_insert_with(|| rest.clone());
            return Ok(schema);
        }
        let (whole, branches) = split(schema);
        let branches = branches.into_iter().map(|branch| self.bind_unlisted(branch, rest));
        Ok(overlay(whole, union(branches.collect::<Result<_, _>>()?)))
    }

    fn keyword(&mut self, keyword: &str, value: &'a Value) -> Result<Value, SchemaError> {
        match (walk::holds(keyword), value) {
            (Holds::Named, Value::Object(named)) => named
                .iter()
                .map(|(name, schema)| {
                    self.count_inlined(name.len())?;
                    Ok((name.clone(), self.child(schema)?))
                })
                .collect(),
            (Holds::Schemas, Value::Array(schemas)) => schemas.iter().map(|schema| self.child(schema)).collect(),
            (Holds::Schemas, schema) => self.child(schema),
            _ => self.data(value),
        }
    }

    fn data(&mut self, value: &Value) -> Result<Value, SchemaError> {
        self.count_inlined(size(value))?;
        Ok(value.clone())
    }

    fn child(&mut self, schema: &'a Value) -> Result<Value, SchemaError> {
        if schema == false {
            Ok(false.into())
        } else {
            self.schema(schema).map(Value::Object)
        }
    }

    fn count(&mut self) -> Result<(), SchemaError> {
        self.subschemas += 1;
        if self.subschemas > MAX_SUBSCHEMAS {
            return Err(SchemaError::TooManyParts { limit: MAX_SUBSCHEMAS });
        }
        Ok(())
    }

    /// Counts the copies that pairing each of `left` with each of `right` makes, before they are made.
    fn count_copies(&mut self, left: &[Object], right: &[Object]) -> Result<(), SchemaError> {
        for (branches, partners) in [(left, right), (right, left)] {
            let bytes: usize = branches.iter().map(object_size).sum();
            self.count_bytes(bytes * partners.len().saturating_sub(1))?;
        }
        Ok(())
    }

    /// Measuring follows no reference, so what it reads is no growth.
    fn count_inlined(&mut self, bytes: usize) -> Result<(), SchemaError> {
        match self.purpose {
            Purpose::Flatten => self.count_bytes(bytes),
            Purpose::Measure { .. } => Ok(()),
        }
    }

    fn count_bytes(&mut self, bytes: usize) -> Result<(), SchemaError> {
        let limit = match self.purpose {
            Purpose::Flatten => MAX_COPIED_BYTES,
            Purpose::Measure { limit } => limit,
        };
        self.copied_bytes += bytes;
        if self.copied_bytes > limit {
            return Err(SchemaError::TooManyBytes { limit });
        }
        Ok(())
    }

    fn target(&mut self, reference: &'a str) -> Result<Object, SchemaError> {
        match walk::resolve(self.root, reference) {
            Some(target) => self.schema(target),
            None => Err(SchemaError::DanglingReference(reference.to_owned())),
        }
    }

    fn reference(&mut self, reference: &'a str) -> Result<Object, SchemaError> {
        if self.purpose != Purpose::Flatten {
            return Ok(Object::new());
        }
        Ok(
            match References::inline(self, reference, ANY_DEPTH, |this| this.target(reference))? {
                (Some(name), _) => References::to_definition(&name),
                (None, target) => target.unwrap_or_default(),
            },
        )
    }

    /// Inlines one level of the recursive reference at the top of `schema`, so that fields can be merged into it.
    fn expand(&mut self, mut schema: Object) -> Result<Object, SchemaError> {
        let Some(Value::String(pointer)) = schema.remove("$ref") else {
            return Ok(schema);
        };
        let target = match self.references.original(&pointer) {
            Some(reference) => References::inline_once(self, reference, ANY_DEPTH, |this| {
                let target = this.target(reference)?;
                this.expand(target)
            })?,
            None => None,
        };
        match target {
            Some(target) => self.merge(schema, target),
            // A type that extends itself has no finite list of fields, so it stays open.
            None => Ok(overlay(schema, single("additionalProperties", json!({})))),
        }
    }

    /// One schema that demands what both demand. The annotations of `outer` win.
    fn merge(&mut self, outer: Object, inner: Object) -> Result<Object, SchemaError> {
        if !is_structural(&outer) || !is_structural(&inner) {
            return Ok(overlay(outer, inner));
        }
        let mut outer = self.expand(outer)?;
        let mut inner = self.expand(inner)?;
        if outer.contains_key("anyOf") || inner.contains_key("anyOf") {
            return self.distribute(outer, inner);
        }
        if self.is_literal {
            if additional::cannot_merge(&outer, &inner) {
                return Ok(additional::side_by_side(outer, inner));
            }
            additional::restrict_each_other(&mut outer, &mut inner);
        }
        if let (Some(Value::Object(ours)), Some(Value::Object(theirs))) =
            (outer.get_mut("properties"), inner.get_mut("properties"))
        {
            for (name, theirs) in std::mem::take(theirs) {
                let merged = match (ours.remove(&name), theirs) {
                    (Some(Value::Object(ours)), Value::Object(theirs)) if ours != theirs => {
                        self.merge(ours, theirs)?.into()
                    }
                    (Some(forbidden @ Value::Bool(false)), _) => forbidden,
                    (_, theirs) => theirs,
                };
                ours.insert(name, merged);
            }
        }
        Ok(overlay(outer, inner))
    }

    /// Merges where a side is a union: every branch of one with every branch of the other.
    fn distribute(&mut self, outer: Object, inner: Object) -> Result<Object, SchemaError> {
        let (outer, left) = split(outer);
        let (inner, right) = split(inner);
        if left.len() * right.len() > MAX_BRANCHES {
            return Err(SchemaError::TooManyBranches { limit: MAX_BRANCHES });
        }
        self.count_copies(&left, &right)?;
        let mut branches = Vec::new();
        for left in &left {
            for right in &right {
                self.count()?;
                branches.push(self.merge(left.clone(), right.clone())?);
            }
        }
        // A pair with no type in common allows no value.
        branches.retain(|branch| branch.get("type") != Some(&json!([])));
        if !branches.iter().all(has_impossible_tag) {
            branches.retain(|branch| !has_impossible_tag(branch));
        }
        Ok(overlay(overlay(outer, inner), union(branches)))
    }
}

/// Whether a required field has no value left, as when the branches of two tagged unions are paired.
fn has_impossible_tag(schema: &Object) -> bool {
    let mut required = schema.required().filter_map(|name| schema.property(name));
    required.any(|field| field["enum"].as_array().is_some_and(Vec::is_empty))
}

/// About how many bytes an object takes as text.
fn object_size(object: &Object) -> usize {
    object.iter().map(|(name, value)| name.len() + size(value)).sum()
}

pub(super) fn size(value: &Value) -> usize {
    const PUNCTUATION: usize = 2;
    let content = match value {
        Value::Object(object) => object_size(object),
        Value::Array(items) => items.iter().map(size).sum(),
        Value::String(text) => text.len(),
        _ => 0,
    };
    content + PUNCTUATION
}

fn single(keyword: &str, value: Value) -> Object {
    Object::from_iter([(keyword.to_owned(), value)])
}

fn is_structural(schema: &Object) -> bool {
    ["$ref", "anyOf", "properties", "required", "additionalProperties"]
        .iter()
        .any(|key| schema.contains_key(*key))
}

/// Separates what is said of a schema as a whole from its branches. A schema that is no union has one branch.
fn split(mut schema: Object) -> (Object, Vec<Object>) {
    if let Some(Value::Array(branches)) = schema.remove("anyOf") {
        return (schema, branches.into_iter().filter_map(into_object).collect());
    }
    let (annotations, rest) = schema.into_iter().partition(|(keyword, _)| is_annotation(keyword));
    (annotations, vec![rest])
}

pub(super) fn into_object(schema: Value) -> Option<Object> {
    if let Value::Object(schema) = schema {
        Some(schema)
    } else {
        None
    }
}

/// A union of `branches`, taking in the branches of any that is itself a union.
pub(super) fn union(branches: Vec<Object>) -> Object {
    let mut whole = Object::new();
    let mut flat = Vec::new();
    // The docs of an optional enum describe the whole union. Those of one member among several do not.
    let has_one_member = branches.iter().filter(|branch| !walk::has_type(branch, "null")).count() == 1;
    for branch in branches {
        if branch.contains_key("anyOf") && branch.keys().all(|key| key == "anyOf" || is_annotation(key)) {
            let (annotations, nested) = split(branch);
            if has_one_member {
                whole.extend(annotations);
            }
            flat.extend(nested);
        } else {
            flat.push(branch);
        }
    }
    match <[Object; 1]>::try_from(flat) {
        Ok([only]) => overlay(whole, only),
        Err(flat) => overlay(whole, single("anyOf", flat.into())),
    }
}

/// Adds the keywords of `inner` to `outer`, keeping the stricter where both have one.
pub(super) fn overlay(mut outer: Object, inner: Object) -> Object {
    if outer.is_empty() {
        return inner;
    }
    let mut clashes = Vec::new();
    for (keyword, theirs) in inner {
        let Some(ours) = outer.get_mut(&keyword) else {
            outer.insert(keyword, theirs);
            continue;
        };
        match (keyword.as_str(), ours, theirs) {
            (keyword, ours, theirs) if *ours == theirs || is_annotation(keyword) || keyword == "format" => {}
            ("type", ours, theirs) => *ours = common_types(ours, &theirs),
            ("enum", Value::Array(ours), Value::Array(theirs)) => ours.retain(|value| theirs.contains(value)),
            ("required" | "allOf", Value::Array(ours), Value::Array(mut theirs)) => {
                theirs.retain(|value| !ours.contains(value));
                ours.extend(theirs);
            }
            ("properties" | "patternProperties", Value::Object(ours), Value::Object(theirs)) => ours.extend(theirs),
            ("additionalProperties", ours, theirs) if *ours == false => *ours = theirs,
            ("additionalProperties", ..) => {}
            (bound, ours, theirs) if bound.starts_with("min") => {
                if theirs.as_f64() > ours.as_f64() {
                    *ours = theirs;
                }
            }
            (bound, ours, theirs) if bound.starts_with("max") => {
                if theirs.as_f64() <= ours.as_f64() {
                    *ours = theirs;
                }
            }
            (keyword, _, theirs) => clashes.push(Value::from(single(keyword, theirs))),
        }
    }
    if !clashes.is_empty() {
        clashes.extend_from_slice(list(&outer, "allOf"));
        outer.insert("allOf".into(), clashes.into());
    }
    outer
}

fn common_types(ours: &Value, theirs: &Value) -> Value {
    let names = |types: &Value| types.as_array().cloned().unwrap_or_else(|| vec![types.clone()]);
    let ours = names(ours);
    let theirs = names(theirs);
    let admits =
        |types: &[Value], name: &Value| types.contains(name) || (name == "integer" && types.contains(&"number".into()));
    let mut common = Vec::new();
    for name in ours.iter().chain(&theirs) {
        if admits(&ours, name) && admits(&theirs, name) && !common.contains(name) {
            common.push(name.clone());
        }
    }
    match <[Value; 1]>::try_from(common) {
        Ok([only]) => only,
        Err(several) => Value::Array(several),
    }
}
