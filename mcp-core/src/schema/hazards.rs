//! Finds what some client or host is known to refuse in a published schema, and rewriting has not taken out.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::portable::Use;
use super::publish::Removed;
use super::walk::{self, list};
use super::{Object, dialect, formats};
use crate::support::util::cut;

/// The longest name of an argument that Anthropic's API accepts.
const MAX_NAME: usize = 64;

const MAX_QUOTED_CHARS: usize = 100;

const REWRITE: &str = "call `Tool::rewrite_given_schemas`";

/// How a published schema came about, which decides what can be done about it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Rewritten,
    /// Derived, for a user who has chosen references and lists of types.
    Plain,
    Explicit,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Name,
    Reference,
    Untyped,
    Pattern,
    PatternProperties,
    NonStringChoice,
    NoChoice,
    RepeatedChoice,
    Format,
    Union,
    TypeList,
}

/// The first hazard of each kind, worded to complete the sentence "the tool …".
#[derive(Default)]
pub(crate) struct Hazards(BTreeMap<Kind, String>);

impl Hazards {
    pub(crate) fn of_input(schema: &Value, origin: Origin, removed: &Removed) -> Self {
        let mut hazards = Self::default();
        if removed.has_empty_enum {
            hazards.add_no_choice("input");
        }
        let mut names = schema["properties"].as_object().into_iter().flat_map(Object::keys);
        if let Some(name) = names.find(|name| !is_portable_name(name)) {
            hazards.add(Kind::Name, || {
                format!(
                    "has the argument `{}`, whose name some clients refuse; \
                     rename it with up to {MAX_NAME} ASCII letters, digits, `_`, `-` or `.`",
                    quote(name)
                )
            });
        }
        if let Some(pattern) = removed.patterns.first() {
            hazards.add(Kind::Pattern, || {
                format!(
                    "has the pattern `{}`, which some clients refuse, so it is enforced but only described; \
                     write it without lookaround, backreferences, `\\b` or Unicode classes",
                    quote(pattern)
                )
            });
        }
        if origin != Origin::Rewritten && ["anyOf", "oneOf", "allOf"].iter().any(|key| schema.get(key).is_some()) {
            hazards.add(Kind::Union, || {
                "has `anyOf`, `oneOf` or `allOf` at the root of its input, which some clients refuse; \
                 move it into a field"
                    .into()
            });
        }
        walk::each(schema, &mut |schema| hazards.input(schema, origin));
        hazards
    }

    /// Only clients read an output's schema, and they compile it to check results.
    pub(crate) fn of_output(schema: &Value, origin: Origin) -> Self {
        let mut hazards = Self::default();
        if origin != Origin::Rewritten {
            walk::each(schema, &mut |schema| {
                hazards.patterns(schema, Use::Output);
                if schema.get("enum").and_then(Value::as_array).is_some_and(Vec::is_empty) {
                    hazards.add_no_choice("output");
                }
            });
        }
        hazards
    }

    pub(crate) fn add_untyped(&mut self) {
        self.add(Kind::Untyped, || {
            "has an input with no type, which some clients refuse; replace `Value` with a concrete type, \
             or give its schema a `type`"
                .into()
        });
    }

    fn add_no_choice(&mut self, side: &str) {
        self.add(Kind::NoChoice, || {
            format!(
                "has an empty `enum` in its {side}, or parts that contradict each other, so no value fits there and \
                 some clients refuse it; correct or remove the field"
            )
        });
    }

    pub(crate) fn into_warnings(self) -> impl Iterator<Item = String> {
        self.0.into_values()
    }

    fn add(&mut self, kind: Kind, warning: impl FnOnce() -> String) {
        self.0.entry(kind).or_insert_with(warning);
    }

    fn input(&mut self, schema: &Object, origin: Origin) {
        if origin != Origin::Rewritten {
            self.patterns(schema, Use::Input);
        }
        for (keyword, value) in schema {
            match (keyword.as_str(), value) {
                ("$ref", _) if origin == Origin::Rewritten => self.add(Kind::Reference, || {
                    "has a recursive input, whose `$ref` some clients refuse; take a flat list with parent ids".into()
                }),
                ("properties" | "items" | "additionalProperties", _) if has_untyped_part(keyword, value) => {
                    self.add_untyped();
                }
                ("patternProperties", _) => self.add(Kind::PatternProperties, || {
                    "has `patternProperties` in its input, which some clients refuse; use `additionalProperties`".into()
                }),
                ("enum", Value::Array(values)) if values.is_empty() => self.add_no_choice("input"),
                ("enum", Value::Array(values)) => {
                    if let Some(value) = values.iter().find(|value| !value.is_string() && !value.is_null()) {
                        self.add(Kind::NonStringChoice, || {
                            format!(
                                "has an `enum` with the value {} in its input, where some clients take only strings; \
                                 use strings, or a range of numbers",
                                quote(&value.to_string())
                            )
                        });
                    }
                }
                _ => {}
            }
        }
        if origin == Origin::Explicit {
            self.rewritable(schema);
        }
    }

    /// What rewriting would have taken out.
    fn rewritable(&mut self, schema: &Object) {
        let mut add = |kind, what: &str| {
            self.add(kind, || {
                format!("has {what} in its input, which some clients refuse; {REWRITE}")
            });
        };
        if schema.contains_key("$ref") {
            add(Kind::Reference, "a `$ref`");
        }
        if !list(schema, "type").is_empty() {
            add(Kind::TypeList, "a list of types");
        }
        let values = list(schema, "enum");
        if values.iter().collect::<HashSet<_>>().len() < values.len() {
            add(Kind::RepeatedChoice, "an `enum` with a repeated value");
        }
        if let Some(Value::String(format)) = schema.get("format")
            && walk::has_type(schema, "string")
            && !formats::is_standard(format)
        {
            add(Kind::Format, &format!("the format `{}`", quote(format)));
        }
    }

    fn patterns(&mut self, schema: &Object, usage: Use) {
        let Some(source) = walk::patterns(schema).find(|source| !dialect::compiles_everywhere(source, usage)) else {
            return;
        };
        self.add(Kind::Pattern, || {
            let side = if usage == Use::Output { "output" } else { "input" };
            let fix = match dialect::portable(source) {
                Some(portable) => format!("write it as `{portable}`"),
                None => "write it without flags, lookaround, backreferences or Unicode classes".into(),
            };
            format!(
                "has the pattern `{}` in its {side}, which some clients cannot compile; {fix}",
                quote(source)
            )
        });
    }
}

fn quote(text: &str) -> std::borrow::Cow<'_, str> {
    cut(text, MAX_QUOTED_CHARS)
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
