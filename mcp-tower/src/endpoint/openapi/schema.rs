//! Turns an OpenAPI schema into a self-contained JSON Schema of bounded size.
//!
//! This module translates keywords, and the core inlines the references between them. Everything written is charged
//! to a budget, as is what the core's flattening adds, so no arrangement of references can make an operation cost more.

use std::collections::BTreeSet;

use mcp_core::internal::References;
use serde_json::{Map, Value, json};

use super::{dialect, names};
use crate::endpoint::reference::{ReferenceError, target};
use crate::endpoint::shape::{parts, properties};

/// About how many bytes of JSON one operation's schemas may take.
const INPUT_BUDGET: usize = 256 << 10;
const OUTPUT_BUDGET: usize = 32 << 10;

/// How many schemas may be inside one another. Clients' JSON parsers stop at 128 levels, and each takes two.
const MAX_NESTING: usize = 50;

/// How many schemas one input or output may consist of. The core refuses somewhat more.
const MAX_PARTS: usize = 18_000;

const EVERY_LEVEL: usize = usize::MAX;

/// How many levels of an output are described, tried in turn until the schema fits its budget.
const OUTPUT_DEPTHS: [usize; 5] = [EVERY_LEVEL, 4, 3, 2, 1];

/// The same for an input, which first gives up the documentation of its inner fields, and only then their checks.
pub(super) const INPUT_DETAILS: [Detail; 9] = [
    Detail::new(EVERY_LEVEL, EVERY_LEVEL),
    Detail::new(EVERY_LEVEL, 3),
    Detail::new(EVERY_LEVEL, 1),
    Detail::new(8, 1),
    Detail::new(6, 1),
    Detail::new(4, 1),
    Detail::new(3, 1),
    Detail::new(2, 1),
    Detail::new(1, 0),
];

/// The bytes of the braces around a schema.
const BRACES: usize = 2;

/// The bytes of the quotes, the colon and the comma that go with a key.
const KEY_PUNCTUATION: usize = 4;

/// The names of the properties that are left out: `readOnly` ones of an input, `writeOnly` ones of an output.
type Hidden<'a> = BTreeSet<&'a str>;

/// How much of a schema is kept, in levels of objects and lists.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    checked: usize,
    documented: usize,
}

impl Detail {
    const fn new(checked: usize, documented: usize) -> Self {
        Self { checked, documented }
    }
}

/// Why a schema cannot be converted.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ConvertError {
    /// Reported only for an input that is too large in any detail.
    #[error(
        "has an input schema of over {} KiB or {MAX_NESTING} levels, even without its inner fields",
        INPUT_BUDGET >> 10
    )]
    TooLarge,
    #[error("has a `$ref` as its `{0}`; bundle the document into one file")]
    ReferenceAsKeyword(String),
    #[error("has a `$dynamicRef`; replace it with `$ref`")]
    DynamicReference,
    #[error(transparent)]
    Reference(#[from] ReferenceError),
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Input,
    Output,
}

pub(super) struct Converter<'a> {
    document: &'a Value,
    direction: Direction,
    /// How many more bytes may be written.
    budget: usize,
    /// How many schemas have been written.
    parts: usize,
    detail: Detail,
    /// How many objects and lists are around the value being described.
    depth: usize,
    /// How many schemas are around the one being converted.
    nesting: usize,
    references: References<'a>,
    /// The reference that a `$recursiveRef` stands for: the outermost open one whose target is a `$recursiveAnchor`.
    anchor: Option<&'a str>,
    /// The recursive schemas, for `$defs`.
    definitions: Map<String, Value>,
    warnings: BTreeSet<String>,
}

/// A schema that allows each of `forms`, described as deeply as its budget allows.
pub(super) fn output(document: &Value, forms: &[Value]) -> Result<Option<Value>, ConvertError> {
    for max_depth in OUTPUT_DEPTHS {
        let mut converter = Converter::new(document, Direction::Output, Detail::new(max_depth, EVERY_LEVEL));
        let converted: Result<Vec<_>, _> = forms.iter().map(|form| converter.root(form, &Hidden::new())).collect();
        match converted {
            Ok(forms) => {
                let parts = [("anyOf", Value::from(forms)), ("$defs", converter.definitions.into())];
                return Ok(Some(parts.into_iter().collect()));
            }
            Err(ConvertError::TooLarge) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// A field that one of `parts` lists and another forbids.
fn forbidden_field<'a>(parts: &[&'a Value]) -> Option<&'a str> {
    let is_closed = |part: &&&Value| part["additionalProperties"] == false && part.get("patternProperties").is_none();
    parts.iter().filter(is_closed).find_map(|closed| {
        let mut listed = parts.iter().flat_map(|part| properties(part));
        let (name, _) = listed.find(|(name, _)| closed["properties"].get(name).is_none())?;
        Some(name.as_str())
    })
}

impl<'a> AsMut<References<'a>> for Converter<'a> {
    fn as_mut(&mut self) -> &mut References<'a> {
        &mut self.references
    }
}

impl<'a> Converter<'a> {
    pub(super) fn input(document: &'a Value, detail: Detail) -> Self {
        let mut converter = Self::new(document, Direction::Input, detail);
        let limit = INPUT_BUDGET >> 10;
        if detail.checked != EVERY_LEVEL {
            converter.warn(format!(
                "has an input schema of over {limit} KiB or {MAX_NESTING} levels, so what is more than {} level(s) deep \
                 is neither described nor checked",
                detail.checked
            ));
        } else if detail.documented != EVERY_LEVEL {
            converter.warn(format!(
                "has an input schema of over {limit} KiB, so its inner fields have no descriptions"
            ));
        }
        converter
    }

    fn new(document: &'a Value, direction: Direction, detail: Detail) -> Self {
        let budget = match direction {
            Direction::Input => INPUT_BUDGET,
            Direction::Output => OUTPUT_BUDGET,
        };
        // A limit on depth ends recursion by itself.
        let keeps_circles = detail.checked == EVERY_LEVEL;
        Self {
            document,
            direction,
            budget,
            parts: 0,
            detail,
            depth: 0,
            nesting: 0,
            references: References::new(document, keeps_circles, names::argument),
            anchor: None,
            definitions: Map::new(),
            warnings: BTreeSet::new(),
        }
    }

    /// A warning is shown after the name of the operation.
    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.insert(warning);
    }

    /// The definitions that the converted schemas refer to, and the warnings.
    pub(super) fn finish(self) -> (Map<String, Value>, Vec<String>) {
        (self.definitions, self.warnings.into_iter().collect())
    }

    /// The schema of a parameter or a body, with the description of its `owner`.
    pub(super) fn argument(&mut self, schema: &'a Value, owner: &Value) -> Result<Value, ConvertError> {
        self.argument_without(schema, owner, Hidden::new())
    }

    pub(super) fn argument_without(
        &mut self,
        schema: &'a Value,
        owner: &Value,
        fields: Hidden<'a>,
    ) -> Result<Value, ConvertError> {
        let mut converted = self.root(schema, &fields)?;
        let description = &owner["description"];
        let has_description = description.as_str().is_some_and(|text| !text.is_empty());
        if has_description && let Value::Object(converted) = &mut converted {
            converted.insert("description".into(), self.copy(description)?);
        }
        Ok(converted)
    }

    fn root(&mut self, schema: &'a Value, hidden: &Hidden<'a>) -> Result<Value, ConvertError> {
        let converted = self.value(schema, hidden)?;
        self.spend_on_flattening(&converted)?;
        Ok(converted)
    }

    /// Converts a schema that describes a whole value, or one form of it.
    fn value(&mut self, schema: &'a Value, inherited: &Hidden<'a>) -> Result<Value, ConvertError> {
        if self.depth >= self.detail.checked {
            return self.part(schema, inherited);
        }
        let flag = match self.direction {
            Direction::Input => "readOnly",
            Direction::Output => "writeOnly",
        };
        let own_parts = parts(self.document, schema);
        let mut hidden = inherited.clone();
        for (name, property) in own_parts.iter().flat_map(|part| properties(part)) {
            if parts(self.document, property).iter().any(|part| part[flag] == true) {
                hidden.insert(name);
            }
        }
        if self.direction == Direction::Input
            && let Some(name) = forbidden_field(&own_parts)
        {
            self.warn(format!(
                "refuses the field `{name}`, which one part of an `allOf` lists and the `additionalProperties: false` \
                 of another forbids"
            ));
        }
        self.part(schema, &hidden)
    }

    /// Converts a schema that may be one of several that describe a value together.
    fn part(&mut self, schema: &'a Value, hidden: &Hidden<'a>) -> Result<Value, ConvertError> {
        self.spend(BRACES)?;
        self.parts += 1;
        let source = match schema {
            Value::Object(source) => source,
            Value::Bool(false) => return Ok(false.into()),
            Value::Bool(true) | Value::Null => return Ok(json!({})),
            other => {
                self.warn(format!(
                    "has `{:.60}` in place of a schema, so any value passes there",
                    other.to_string()
                ));
                return Ok(json!({}));
            }
        };
        if self.nesting == MAX_NESTING || self.parts > MAX_PARTS {
            return Err(ConvertError::TooLarge);
        }
        self.nesting += 1;
        let mut own = Map::new();
        for (keyword, value) in source {
            if let Some(value) = self.keyword(keyword, value, hidden)? {
                self.spend(keyword.len() + KEY_PUNCTUATION)?;
                own.insert(keyword.clone(), value);
            }
        }
        let reference = match (schema["$ref"].as_str(), self.anchor) {
            (None, Some(anchor)) if schema["$recursiveRef"] == "#" => Some(anchor),
            (None, _) if source.contains_key("$recursiveRef") => {
                self.warn("has a `$recursiveRef` with no anchor, so any value passes there".into());
                None
            }
            (reference, _) => reference,
        };
        let referred = match reference {
            Some(reference) => Some(self.reference(reference, hidden)?),
            None => None,
        };
        self.nesting -= 1;
        Ok(dialect::finish(schema, own, referred))
    }

    /// What to keep of one keyword. Examples, extensions and OpenAPI's own keywords are dropped.
    fn keyword(&mut self, keyword: &str, value: &'a Value, hidden: &Hidden<'a>) -> Result<Option<Value>, ConvertError> {
        let descends = self.depth < self.detail.checked;
        let is_input = self.direction == Direction::Input;
        // A condition on a part of a value could say the opposite of one on the whole.
        let is_whole_input = is_input && self.detail.checked == EVERY_LEVEL;
        let is_shown = |name: &str| !hidden.contains(name);
        Ok(Some(match (keyword, value) {
            ("const" | "default", _) => self.copy(value)?,
            (_, Value::Null) => return Ok(None),
            ("title" | "description", _) if self.depth > self.detail.documented => return Ok(None),
            // What a list of schemas is taken from cannot be left out in silence.
            ("properties" | "allOf" | "anyOf" | "oneOf" | "required" | "enum", _) if value["$ref"].is_string() => {
                return Err(ConvertError::ReferenceAsKeyword(keyword.to_owned()));
            }
            ("$dynamicRef", _) => return Err(ConvertError::DynamicReference),
            ("allOf", Value::Array(members)) if !members.is_empty() => members
                .iter()
                .map(|member| self.part(member, hidden))
                .collect::<Result<_, ConvertError>>()?,
            ("anyOf" | "oneOf", Value::Array(forms)) if !forms.is_empty() => forms
                .iter()
                .map(|form| self.value(form, hidden))
                .collect::<Result<_, ConvertError>>()?,
            ("not" | "if" | "then" | "else", _) if is_whole_input => self.value(value, hidden)?,
            ("dependentSchemas", Value::Object(named)) if is_whole_input => named
                .iter()
                .map(|(name, then)| Ok((name, self.value(then, hidden)?)))
                .collect::<Result<_, ConvertError>>()?,
            // In OpenAPI an object that lists no properties takes any.
            ("properties" | "patternProperties", Value::Object(named)) if descends && !named.is_empty() => {
                let mut properties = Map::new();
                for (name, schema) in named.iter().filter(|(name, _)| is_shown(name)) {
                    self.spend(name.len() + KEY_PUNCTUATION)?;
                    properties.insert(name.clone(), self.inner(schema)?);
                }
                properties.into()
            }
            ("required", Value::Array(names)) if descends => {
                let shown: Vec<_> = names
                    .iter()
                    .filter_map(Value::as_str)
                    .filter(|name| is_shown(name))
                    .collect();
                if shown.is_empty() {
                    return Ok(None);
                }
                self.copy(&shown.into())?
            }
            ("prefixItems", Value::Array(members)) if descends => members
                .iter()
                .map(|member| self.inner(member))
                .collect::<Result<_, ConvertError>>()?,
            // An API may add a field to its results at any time.
            ("additionalProperties" | "unevaluatedProperties", Value::Bool(false)) if !is_input => return Ok(None),
            ("items" | "additionalProperties" | "unevaluatedProperties", _) if descends => self.inner(value)?,
            ("contains" | "propertyNames" | "unevaluatedItems", _) if is_whole_input => self.inner(value)?,
            // Servers do not hold their results to formats, as with a `date-time` that has no offset.
            ("format", Value::String(_)) if is_input => self.copy(value)?,
            _ if dialect::is_data(keyword, value) => self.copy(value)?,
            _ => return Ok(None),
        }))
    }

    /// Converts the schema of a field or an item.
    fn inner(&mut self, schema: &'a Value) -> Result<Value, ConvertError> {
        self.depth += 1;
        let converted = self.value(schema, &Hidden::new());
        self.depth -= 1;
        converted
    }

    fn reference(&mut self, reference: &'a str, hidden: &Hidden<'a>) -> Result<Value, ConvertError> {
        let (kept_as, converted) = References::inline(self, reference, self.depth, |this| {
            let referred = target(this.document, reference)?;
            let outer_anchor = this.anchor;
            if referred["$recursiveAnchor"] == true {
                this.anchor.get_or_insert(reference);
            }
            let converted = this.part(referred, hidden);
            this.anchor = outer_anchor;
            converted
        })?;
        let Some(name) = kept_as else {
            return Ok(converted.unwrap_or_else(|| json!({})));
        };
        let pointer = References::to_definition(&name);
        if let Some(definition) = converted {
            self.spend_on_flattening(&definition)?;
            self.definitions.insert(name, definition);
        }
        self.copy(&pointer.into())
    }

    fn copy(&mut self, data: &Value) -> Result<Value, ConvertError> {
        let bytes = match data {
            Value::String(text) => text.len(),
            other => other.to_string().len(),
        };
        self.spend(bytes)?;
        Ok(data.clone())
    }

    fn spend_on_flattening(&mut self, schema: &Value) -> Result<(), ConvertError> {
        let growth = References::measure_growth(schema, self.budget).ok_or(ConvertError::TooLarge)?;
        self.spend(growth)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), ConvertError> {
        self.budget = self.budget.checked_sub(bytes).ok_or(ConvertError::TooLarge)?;
        Ok(())
    }
}
