//! How much work it is to hold one value to one schema.
//!
//! The validator cannot be interrupted, and its time is the product of two sizes that are each within their limits. So
//! the work is counted first, in steps of roughly a nanosecond. The count is of the worst case, in which every branch
//! of a union is tried and no automaton's states can be cached.

use std::collections::{HashMap, HashSet};

use jsonschema::json::{Array as _, JsonText, JsonTextNode, Node as _, Object as _};
use serde_json::Value;

use super::Object;
use super::cost::{MAX_PER_VALUE, SAME_VALUE_KEYWORDS};
use super::dialect::Speed;
use super::flatten::size;
use super::node::address;
use super::patterns::may_backtrack;
use super::repair::MAX_DEPTH;
use super::walk::{self, Keywords, list};
use crate::support::json::container_limit;

/// The most steps that one value may take.
pub(super) const MAX_STEPS: u64 = 1_000_000_000;

/// Work beyond this should not hold up other requests.
const SLOW_STEPS: u64 = 5_000_000;

/// A schema of more parts is slow to compile, which can happen during any validation.
const SLOW_PARTS: usize = 500;

/// To apply a subschema to a value, and to look at one member, name or choice.
const STEPS_PER_SUBSCHEMA: u64 = 32;
const STEPS_PER_MEMBER: u64 = 8;

/// To parse and decode a byte.
const STEPS_PER_BYTE: u64 = 2;

/// To parse a byte of a string whose format is `regex`. The other formats build no tree.
const STEPS_PER_REGEX_BYTE: u64 = 64;

/// To try one character of a pattern on one byte.
const STEPS_PER_CANDIDATE: u64 = 8;

/// With its comma, as in `0,`.
const MIN_VALUE_BYTES: u64 = 2;

/// A run of digits that is longer than any number needs to be.
const LONG_NUMBER: usize = 400;

/// The steps that a subschema takes for a value, apart from those of the subschemas in it.
#[derive(Clone, Copy, Default)]
struct Rate {
    per_value: u64,
    /// For each field that it lists or requires, if the value is an object.
    per_object: u64,
    /// For each byte of the whole value, which is compared with each choice of an `enum`.
    per_byte: u64,
    of_string: Matching,
    of_name: Matching,
}

/// The steps that some patterns take for a string.
#[derive(Clone, Copy, Default)]
struct Matching {
    linear: u64,
    quadratic: u64,
}

impl Matching {
    fn of<'a>(sources: impl Iterator<Item = &'a str>) -> Self {
        sources.fold(Self::default(), |sum, source| {
            let speed = Speed::of(source);
            Self {
                linear: sum
                    .linear
                    .saturating_add(speed.width.saturating_mul(STEPS_PER_CANDIDATE)),
                quadratic: sum.quadratic + u64::from(speed.rescans && may_backtrack(source)),
            }
        })
    }

    fn steps(self, bytes: usize) -> u64 {
        let bytes = bytes as u64 + 1;
        self.linear.saturating_add(self.quadratic * bytes).saturating_mul(bytes)
    }
}

impl Rate {
    fn of(keywords: &Object) -> Self {
        let choices = list(keywords, "enum");
        // The validator looks these up, and compares any others one by one.
        let is_indexed = choices.iter().all(|choice| choice.is_string() || choice.is_null())
            || choices.iter().all(|choice| choice.is_i64() || choice.is_null());
        let compared = if is_indexed { &[] } else { choices };
        let names = [
            "properties",
            "required",
            "dependentRequired",
            "dependentSchemas",
            "dependencies",
        ];
        let names = names
            .into_iter()
            .filter_map(|keyword| Some((keyword, keywords.get(keyword)?)));
        let names = names.map(|(keyword, names)| match names {
            Value::Object(fields) if keyword == "properties" => fields.len(),
            Value::Array(names) => names.len(),
            other => size(other),
        });
        let mut of_string = Matching::of(keywords.get("pattern").and_then(Value::as_str).into_iter());
        if keywords.get("format").is_some_and(|format| format == "regex") {
            of_string.linear = of_string.linear.saturating_add(STEPS_PER_REGEX_BYTE);
        }
        Self {
            per_value: STEPS_PER_SUBSCHEMA + compared.len() as u64 * STEPS_PER_MEMBER,
            per_object: names.sum::<usize>() as u64 * STEPS_PER_MEMBER,
            per_byte: compared.len() as u64 + u64::from(is_compared_whole(keywords)) * STEPS_PER_MEMBER,
            of_string,
            of_name: Matching::of(walk::name_patterns(keywords)),
        }
    }

    /// The most steps for a byte of text, whatever the values in it, if references lead here in so many `ways`.
    ///
    /// The validator remembers its answer for an object or an array, but may read a string or a number each time.
    fn worst(self, ways: u64) -> u64 {
        let per_value = self.per_value + self.per_object + STEPS_PER_MEMBER;
        self.reading(ways).saturating_add(per_value / MIN_VALUE_BYTES)
    }

    /// The part of [`worst`](Self::worst) that a byte takes even if no value begins at it.
    fn reading(self, ways: u64) -> u64 {
        let matching = self.of_string.linear.max(self.of_name.linear);
        self.per_byte.saturating_add(matching).saturating_mul(ways)
    }
}

fn is_compared_whole(keywords: &Object) -> bool {
    keywords.contains_key("const") || keywords.contains_key("uniqueItems")
}

/// What one schema costs.
#[derive(Default)]
pub(super) struct Effort {
    /// By the address of each subschema.
    rates: HashMap<usize, Rate>,
    /// No text takes more steps than this. Most take far fewer.
    worst: Matching,
    /// The same for the bytes alone, without the values that they form.
    reading: Matching,
    references: u32,
}

impl Effort {
    /// `schema` must stay where it is.
    pub(super) fn of(schema: &Value) -> Self {
        let mut effort = Self::default();
        effort.worst.linear = effort.measure(schema);
        // Any part may apply to any value, and each reference may double the ways that lead to it.
        let ways = 2_u64
            .saturating_pow(effort.references.saturating_sub(1))
            .min(MAX_PER_VALUE as u64);
        if effort.references > 0 {
            let rates = effort.rates.values().map(|rate| rate.worst(ways));
            effort.worst.linear = rates.fold(0, u64::saturating_add);
            effort.worst.quadratic *= ways;
        }
        let rates = effort.rates.values().map(|rate| rate.reading(ways));
        effort.reading = Matching {
            linear: rates.fold(STEPS_PER_BYTE, u64::saturating_add),
            ..effort.worst
        };
        effort
    }

    /// Records the rates in `schema`, and returns the most steps for a byte if no reference is followed.
    fn measure(&mut self, schema: &Value) -> u64 {
        let Value::Object(keywords) = schema else {
            self.rates.insert(address(schema), Rate::default());
            return STEPS_PER_SUBSCHEMA;
        };
        let rate = Rate::of(keywords);
        self.rates.insert(address(schema), rate);
        self.worst.quadratic += rate.of_string.quadratic + rate.of_name.quadratic;
        self.references += u32::from(keywords.contains_key("$ref"));
        // A byte is in only one field or item, but any number of the other subschemas can apply to it.
        let (mut one_of, mut all_of) = (0, rate.worst(1));
        for (keyword, value) in keywords {
            for child in walk::within(keyword, value) {
                let steps = self.measure(child);
                match keyword.as_str() {
                    "properties" | "additionalProperties" | "items" | "prefixItems" => one_of = steps.max(one_of),
                    _ => all_of = all_of.saturating_add(steps),
                }
            }
        }
        all_of.saturating_add(one_of)
    }

    pub(super) fn is_slow(&self, text: &str) -> bool {
        self.rates.len() > SLOW_PARTS
            || (self.worst.steps(text.len()) > SLOW_STEPS && self.steps_by_values(text) > SLOW_STEPS)
    }

    /// A bound that is much lower for long strings. A value follows one of these marks, which a string may have escaped.
    #[cold]
    fn steps_by_values(&self, text: &str) -> u64 {
        let marks = b",[{\\".map(|mark| bytecount::count(text.as_bytes(), mark) as u64);
        let of_values = self
            .worst
            .linear
            .saturating_mul(MIN_VALUE_BYTES * (1 + marks.iter().sum::<u64>()));
        of_values.saturating_add(self.reading.steps(text.len()))
    }

    /// Whether holding `text` to `schema` takes over [`MAX_STEPS`]. Finding out takes no more than that.
    pub(super) fn is_excessive(&self, schema: &Value, text: &str) -> bool {
        if self.worst.steps(text.len()) <= MAX_STEPS {
            return false;
        }
        let mut count = Count {
            effort: self,
            root: schema,
            steps_left: MAX_STEPS,
        };
        count.text(vec![schema], text, 0).is_none()
    }
}

/// One pass over a value. Its methods return `None` once the steps have run out.
struct Count<'a> {
    effort: &'a Effort,
    root: &'a Value,
    steps_left: u64,
}

impl<'a> Count<'a> {
    fn spend(&mut self, steps: u64) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(steps)?;
        Some(())
    }

    /// Text that is not JSON costs nothing, since it is not validated.
    fn text(&mut self, schemas: Vec<&'a Value>, text: &str, depth: usize) -> Option<()> {
        let Ok(document) = JsonText::parse(text.as_bytes()) else {
            return Some(());
        };
        // Each comparison reads a number's digits again, and a parsed value does not say how many there were.
        let runs = text.as_bytes().split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len);
        let digits: usize = runs.filter(|run| *run > LONG_NUMBER).sum();
        let readers = self.effort.rates.values().map(|rate| 1 + rate.per_byte);
        if digits > 0 {
            self.spend(readers.sum::<u64>().saturating_mul(digits as u64))?;
        }
        self.value(schemas, document.root(), depth)
    }

    fn value(&mut self, schemas: Vec<&'a Value>, value: JsonTextNode<'_>, depth: usize) -> Option<()> {
        if schemas.is_empty() || depth > MAX_DEPTH {
            return Some(());
        }
        let schemas = self.for_same_value(schemas)?;
        let rate_of = |schema: &&Value| self.effort.rates.get(&address(schema)).copied();
        let rates: Vec<_> = schemas.iter().filter_map(rate_of).collect();
        // Repair compares the subschemas that apply to one value with one another.
        let crowding = (schemas.len() as u64).pow(2) / 16;
        let per_member = schemas.len() as u64 * STEPS_PER_MEMBER;
        self.spend(rates.iter().map(|rate| rate.per_value).sum::<u64>() + crowding)?;
        let per_byte: u64 = rates.iter().map(|rate| rate.per_byte).sum();
        if per_byte > 0 {
            self.spend(per_byte.saturating_mul(bytes(value)))?;
        }
        if let Some(string) = value.as_string() {
            return self.string(schemas, &rates, &string, depth);
        }
        if let Some(fields) = value.as_object() {
            self.spend(rates.iter().map(|rate| rate.per_object).sum())?;
            let of_names: Vec<_> = within(&schemas, &["propertyNames"]).collect();
            for (name, field) in fields.members() {
                let name: &str = name.as_ref();
                self.spend(per_member + (schemas.len() * name.len()) as u64)?;
                rates
                    .iter()
                    .try_for_each(|rate| self.spend(rate.of_name.steps(name.len())))?;
                if !of_names.is_empty() {
                    self.text(of_names.clone(), &Value::from(name).to_string(), depth + 1)?;
                }
                let listed = schemas
                    .iter()
                    .filter_map(|schema| schema.property(name).or_else(|| schema.get("additionalProperties")));
                let inner = listed.chain(within(&schemas, &["patternProperties", "unevaluatedProperties"]));
                self.value(inner.collect(), field, depth + 1)?;
            }
        } else if let Some(items) = value.as_array() {
            let of_any: Vec<_> = within(&schemas, &["contains", "additionalItems", "unevaluatedItems"]).collect();
            for (index, item) in items.elements().enumerate() {
                self.spend(per_member)?;
                let own = schemas.iter().filter_map(|schema| {
                    let member = schema["prefixItems"].get(index).or(schema["items"].get(index));
                    member.or(schema.get("items").filter(|items| !items.is_array()))
                });
                self.value(own.chain(of_any.iter().copied()).collect(), item, depth + 1)?;
            }
        }
        Some(())
    }

    fn string(&mut self, schemas: Vec<&'a Value>, rates: &[Rate], string: &str, depth: usize) -> Option<()> {
        for rate in rates {
            self.spend(rate.of_string.steps(string.len()).saturating_add(string.len() as u64))?;
        }
        // Repair may read it as JSON, unless it has too many containers.
        if string.trim_start().starts_with(['[', '{']) && !container_limit::is_exceeded(string) {
            self.spend(string.len() as u64 * STEPS_PER_MEMBER)?;
            self.text(schemas, string, depth + 1)?;
        }
        Some(())
    }

    /// The distinct `pending`, and all that they apply to the same value, as often as references lead there.
    fn for_same_value(&mut self, mut pending: Vec<&'a Value>) -> Option<Vec<&'a Value>> {
        pending.sort_unstable_by_key(|schema| address(schema));
        pending.dedup_by_key(|schema| address(schema));
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        while let Some(schema) = pending.pop() {
            self.spend(STEPS_PER_SUBSCHEMA)?;
            if seen.insert(address(schema)) || found.len() - seen.len() < MAX_PER_VALUE {
                found.push(schema);
                pending.extend(within(&[schema], &SAME_VALUE_KEYWORDS));
                pending.extend(walk::target(self.root, schema));
            }
        }
        Some(found)
    }
}

/// The subschemas that `schemas` have under any of `keywords`.
fn within<'a>(schemas: &[&'a Value], keywords: &[&str]) -> impl Iterator<Item = &'a Value> {
    let present = schemas.iter().filter_map(|schema| schema.as_object()).flatten();
    present
        .filter(|(keyword, _)| keywords.contains(&keyword.as_str()))
        .flat_map(|(keyword, value)| walk::within(keyword, value))
}

/// About how long a value's text is.
fn bytes(value: JsonTextNode<'_>) -> u64 {
    let content = if let Some(fields) = value.as_object() {
        fields
            .members()
            .map(|(name, field)| name.len() as u64 + bytes(field))
            .sum()
    } else if let Some(items) = value.as_array() {
        items.elements().map(bytes).sum()
    } else {
        value.as_string().map_or(0, |string| string.len() as u64)
    };
    content + MIN_VALUE_BYTES
}
