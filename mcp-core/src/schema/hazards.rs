//! Finds what some client or host is known to refuse in a published schema, and rewriting has not taken out.

use std::collections::{BTreeSet, HashSet};
use std::mem::discriminant;

use serde_json::Value;

use super::portable::Use;
use super::publish::Removed;
use super::walk::{self, Keywords, list};
use super::{Object, dialect, formats};
use crate::support::util::cut;

/// The longest name of an argument that Anthropic's API accepts.
const MAX_NAME: usize = 64;

const MAX_QUOTED_CHARS: usize = 100;

const REWRITE: &str = "which some clients refuse; call `Tool::rewrite_given_schemas`";

/// How a published schema came about, which decides what can be done about it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Provenance {
    Rewritten,
    /// Derived, for a user who has chosen references and lists of types.
    Plain,
    Explicit,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Hazard {
    #[error(
        "has the argument `{}`, whose name some clients refuse; \
         rename it with up to {MAX_NAME} ASCII letters, digits, `_`, `-` or `.`",
        cut(.0, MAX_QUOTED_CHARS)
    )]
    Name(String),
    #[error("has a recursive input, whose `$ref` some clients refuse; take a flat list with parent ids")]
    Recursion,
    #[error("has a `$ref` in its input, {REWRITE}")]
    Reference,
    #[error(
        "has an input with no type, which some clients refuse; replace `Value` with a concrete type, \
         or give its schema a `type`"
    )]
    Untyped,
    #[error(
        "has the pattern `{}`, which some clients refuse, so it is enforced but only described; \
         write it without lookaround, backreferences, `\\b` or Unicode classes",
        cut(.0, MAX_QUOTED_CHARS)
    )]
    DescribedPattern(String),
    #[error(
        "has the pattern `{}` in its {side}, which some clients cannot compile; write it {}",
        cut(.pattern, MAX_QUOTED_CHARS),
        portable_spelling(.pattern)
    )]
    Pattern { pattern: String, side: &'static str },
    #[error("has `patternProperties` in its input, which some clients refuse; use `additionalProperties`")]
    PatternProperties,
    #[error(
        "has an `enum` with the value {} in its input, where some clients take only strings; \
         use strings, or a range of numbers",
        cut(.0, MAX_QUOTED_CHARS)
    )]
    NonStringChoice(String),
    #[error(
        "has an empty `enum` in its {side}, or parts that contradict each other, so no value fits there and \
         some clients refuse it; correct or remove the field"
    )]
    NoChoice { side: &'static str },
    #[error("has an `enum` with a repeated value in its input, {REWRITE}")]
    RepeatedChoice,
    #[error("has the format `{}` in its input, {REWRITE}", cut(.0, MAX_QUOTED_CHARS))]
    Format(String),
    #[error(
        "has `anyOf`, `oneOf` or `allOf` at the root of its input, which some clients refuse; move it into a field"
    )]
    Union,
    #[error("has a list of types in its input, {REWRITE}")]
    TypeList,
}

/// The first hazard of each kind.
#[derive(Default)]
pub(crate) struct Hazards(pub(crate) BTreeSet<Hazard>);

impl Hazards {
    pub(crate) fn of_input(schema: &Value, provenance: Provenance, removed: &Removed) -> Self {
        let mut hazards = Self::default();
        if removed.has_empty_enum {
            hazards.add(Hazard::NoChoice { side: "input" });
        }
        if let Some((name, _)) = schema.properties().find(|(name, _)| !is_portable_name(name)) {
            hazards.add(Hazard::Name(name.clone()));
        }
        if let Some(pattern) = removed.patterns.first() {
            hazards.add(Hazard::DescribedPattern(pattern.clone()));
        }
        if provenance != Provenance::Rewritten
            && ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some())
        {
            hazards.add(Hazard::Union);
        }
        walk::each(schema, &mut |schema| hazards.input(schema, provenance));
        hazards
    }

    /// Only clients read an output's schema, and they compile it to check results.
    pub(crate) fn of_output(schema: &Value, provenance: Provenance) -> Self {
        let mut hazards = Self::default();
        if provenance != Provenance::Rewritten {
            walk::each(schema, &mut |schema| {
                hazards.patterns(schema, Use::Output);
                if schema.get("enum").and_then(Value::as_array).is_some_and(Vec::is_empty) {
                    hazards.add(Hazard::NoChoice { side: "output" });
                }
            });
        }
        hazards
    }

    pub(crate) fn add(&mut self, hazard: Hazard) {
        if self.0.iter().all(|other| discriminant(other) != discriminant(&hazard)) {
            self.0.insert(hazard);
        }
    }

    fn input(&mut self, schema: &Object, provenance: Provenance) {
        if provenance != Provenance::Rewritten {
            self.patterns(schema, Use::Input);
        }
        for (keyword, value) in schema {
            match (keyword.as_str(), value) {
                ("$ref", _) if provenance == Provenance::Rewritten => self.add(Hazard::Recursion),
                ("properties" | "items" | "additionalProperties", _) if has_untyped_part(keyword, value) => {
                    self.add(Hazard::Untyped);
                }
                ("patternProperties", _) => self.add(Hazard::PatternProperties),
                ("enum", Value::Array(values)) if values.is_empty() => self.add(Hazard::NoChoice { side: "input" }),
                ("enum", Value::Array(values)) => {
                    if let Some(value) = values.iter().find(|value| !value.is_string() && !value.is_null()) {
                        self.add(Hazard::NonStringChoice(value.to_string()));
                    }
                }
                _ => {}
            }
        }
        if provenance == Provenance::Explicit {
            self.rewritable(schema);
        }
    }

    /// What rewriting would have taken out.
    fn rewritable(&mut self, schema: &Object) {
        if schema.contains_key("$ref") {
            self.add(Hazard::Reference);
        }
        if !list(schema, "type").is_empty() {
            self.add(Hazard::TypeList);
        }
        let values = list(schema, "enum");
        if values.iter().collect::<HashSet<_>>().len() < values.len() {
            self.add(Hazard::RepeatedChoice);
        }
        if let Some(Value::String(format)) = schema.get("format")
            && walk::has_type(schema, "string")
            && !formats::is_standard(format)
        {
            self.add(Hazard::Format(format.clone()));
        }
    }

    fn patterns(&mut self, schema: &Object, usage: Use) {
        if let Some(source) = walk::patterns(schema).find(|source| !dialect::compiles_everywhere(source, usage)) {
            self.add(Hazard::Pattern {
                pattern: source.to_owned(),
                side: if usage == Use::Output { "output" } else { "input" },
            });
        }
    }
}

fn portable_spelling(pattern: &str) -> String {
    match dialect::portable(pattern) {
        Some(portable) => format!("as `{portable}`"),
        None => "without flags, lookaround, backreferences or Unicode classes".into(),
    }
}

fn is_portable_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// Whether a field or an item under this keyword can be any JSON. `"additionalProperties": true` says that acceptably.
fn has_untyped_part(keyword: &str, value: &Value) -> bool {
    walk::within(keyword, value).any(|part| match part {
        Value::Object(part) => walk::is_untyped(part),
        other => other == true && keyword != "additionalProperties",
    })
}
