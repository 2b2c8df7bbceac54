//! What it costs to compile a schema from an untrusted source, and to hold values to it.
//!
//! The validator cannot be interrupted, and a few hundred bytes of schema can keep it busy for hours. So a catalog's
//! schemas are measured first.

use std::collections::HashSet;

use serde_json::Value;

use super::error::SchemaError;
use super::node::address;
use super::{Object, dialect, walk};

/// The validator's work for these doubles with each level, or they lead where this module cannot follow.
const REFUSED_KEYWORDS: [&str; 5] = [
    "$dynamicRef",
    "$recursiveRef",
    "dependencies",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// The keywords whose subschemas apply to the same value as the schema that has them.
pub(super) const SAME_VALUE_KEYWORDS: [&str; 8] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
];

/// How many subschemas may apply to one value, and how many references and unions may lead to one of them.
pub(super) const MAX_PER_VALUE: usize = 1000;
const MAX_HOPS: usize = 32;

/// How many subschemas may be compiled to explain an error, for which each gets a validator of its own.
const MAX_COMPILED: usize = 100_000;
const BYTES_PER_COMPILED: usize = 450;

const MAX_PATTERN_BYTES: usize = 1000;

/// How many states the automata of all its patterns may have.
const MAX_STATES: usize = 100_000;
const BYTES_PER_STATE: usize = 25;

/// About how many bytes `root` can come to take once compiled.
pub(crate) fn compiled_size(root: &Value) -> Result<usize, SchemaError> {
    let mut parts = Vec::new();
    collect(root, &mut parts);
    let compiled = count_compiled(root, parts.len()).total;
    if compiled > MAX_COMPILED {
        return Err(SchemaError::TooManyToCompile);
    }
    let addresses: HashSet<_> = parts.iter().map(|part| address(part)).collect();
    let mut states = 0_usize;
    for part in parts {
        let Value::Object(keywords) = part else { continue };
        check_keywords(keywords, address(part) == address(root))?;
        if let Some(Value::String(reference)) = keywords.get("$ref")
            && !walk::resolve(root, reference).is_some_and(|target| addresses.contains(&address(target)))
        {
            return Err(SchemaError::ReferenceNotToSubschema(reference.clone()));
        }
        if count_per_value(root, part, 0).is_none() {
            return Err(SchemaError::TooManyForOneValue);
        }
        for source in walk::patterns(keywords) {
            states = states.saturating_add(count_states(source)?);
            if states > MAX_STATES {
                return Err(SchemaError::PatternsTooLarge);
            }
        }
    }
    Ok(compiled * BYTES_PER_COMPILED + states * BYTES_PER_STATE)
}

fn children(schema: &Value) -> impl Iterator<Item = &Value> {
    let keywords = schema.as_object().into_iter().flatten();
    keywords.flat_map(|(keyword, value)| walk::within(keyword, value))
}

/// Unlike [`walk::each`], this also finds the schemas `true` and `false`.
fn collect<'a>(schema: &'a Value, parts: &mut Vec<&'a Value>) {
    parts.push(schema);
    children(schema).for_each(|child| collect(child, parts));
}

fn check_keywords(keywords: &Object, is_root: bool) -> Result<(), SchemaError> {
    // An id changes what the references below it mean.
    let mut ids = ["$id", "id"].into_iter().filter(|_| !is_root);
    let mut refused = REFUSED_KEYWORDS.into_iter();
    let is_used = |keyword: &&str| keywords.contains_key(*keyword);
    match refused.find(is_used).or_else(|| ids.find(is_used)) {
        Some(keyword) => Err(SchemaError::ForbiddenKeyword(keyword)),
        None => Ok(()),
    }
}

struct Compiled {
    /// How many subschemas the validator of this one holds, at most.
    own: usize,
    /// The same, summed over this schema and each one inside it.
    total: usize,
}

/// A reference is taken to reach all `parts` of the document.
fn count_compiled(schema: &Value, parts: usize) -> Compiled {
    let mut own = if schema.get("$ref").is_some() { parts } else { 1 };
    let mut inner_total = 0_usize;
    for child in children(schema) {
        let inner = count_compiled(child, parts);
        own = parts.min(own + inner.own);
        inner_total = inner_total.saturating_add(inner.total);
    }
    Compiled {
        own,
        total: inner_total.saturating_add(own),
    }
}

/// How many subschemas apply to the value that `schema` does, each as often as it is reached. `None` beyond a limit.
fn count_per_value(root: &Value, schema: &Value, hops: usize) -> Option<usize> {
    let members = SAME_VALUE_KEYWORDS
        .into_iter()
        .filter_map(|keyword| Some(walk::within(keyword, schema.get(keyword)?)));
    let mut count = 1;
    for next in members.flatten().chain(walk::target(root, schema)) {
        if hops == MAX_HOPS {
            return None;
        }
        count += count_per_value(root, next, hops + 1)?;
        if count > MAX_PER_VALUE {
            return None;
        }
    }
    Some(count)
}

fn count_states(source: &str) -> Result<usize, SchemaError> {
    if source.len() > MAX_PATTERN_BYTES {
        return Err(SchemaError::PatternTooLong {
            limit: MAX_PATTERN_BYTES,
        });
    }
    dialect::count_states(source).ok_or_else(|| SchemaError::BadPattern(source.to_owned()))
}
