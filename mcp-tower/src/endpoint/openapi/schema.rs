//! Turns an OpenAPI schema into a self-contained JSON Schema of bounded size.
//!
//! This module translates keywords, and the core inlines the references between them. Everything written is charged
//! to a budget, as is what the core's flattening adds, so no arrangement of references can make an operation cost more.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ptr;

use mcp_core::internal::{References, Relay};
use serde_json::{Map, Value, json};

use super::access::{self, Access, Restricted};
use super::detail::{Detail, EVERY_LEVEL, INPUT_BUDGET, MAX_NESTING, MAX_PARTS, OUTPUT_BUDGET, OUTPUT_DEPTHS};
use super::error::ImportError;
use super::examples::{self, Unlisted};
use super::subtypes::{Hierarchy, Subtypes, TooManySubtypes, contains, has_branches, tag_of};
use super::version::Version;
use super::{dialect, names};
use crate::endpoint::reference::target;
use crate::endpoint::shape::parts;

/// The bytes of the braces around a schema.
const BRACES: usize = 2;

/// The bytes of the quotes, the colon and the comma that go with a key.
const KEY_PUNCTUATION: usize = 4;

/// The keywords beside a `$ref` that are read before 3.1, which says to ignore them all. These refuse no value.
const READ_BESIDE_REFERENCE: [&str; 4] = ["default", "deprecated", "description", "title"];

/// What the schemas that describe one value together must know of each other.
#[derive(Clone, Default)]
struct Scope<'s, 'a> {
    restricted: Restricted<'a>,
    /// The value's subtypes, which are listed where their base is converted.
    subtypes: Option<&'s Subtypes<'a>>,
    /// Within a subtype, those that it is one of.
    within: Option<&'s Subtypes<'a>>,
    /// Within a subtype, the schemas that are converted around it already.
    applied: Vec<&'a Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Input,
    Output,
}

pub(super) struct Converter<'a> {
    document: &'a Value,
    pub(super) hierarchy: Hierarchy<'a>,
    pub(super) version: Version,
    /// The fields that are added to those that the schemas list.
    pub(super) unlisted: Unlisted<'a>,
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
pub(super) fn output(document: &Value, version: Version, forms: &[Value]) -> Result<Option<Value>, ImportError> {
    let index = OnceCell::new();
    let hierarchy = Hierarchy::new(document, &index);
    for max_depth in OUTPUT_DEPTHS {
        let detail = Detail::new(max_depth, EVERY_LEVEL);
        let mut converter = Converter::new(hierarchy, version, Direction::Output, detail);
        match convert_each(forms, |form| converter.root(form, &Scope::default())) {
            Ok(forms) => {
                let parts = [("anyOf", forms), ("$defs", converter.definitions.into())];
                return Ok(Some(parts.into_iter().collect()));
            }
            Err(ImportError::SchemaTooLarge) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

fn convert_each<'a>(
    schemas: &'a [Value],
    convert: impl FnMut(&'a Value) -> Result<Value, ImportError>,
) -> Result<Value, ImportError> {
    schemas.iter().map(convert).collect()
}

impl<'a> AsMut<References<'a>> for Converter<'a> {
    fn as_mut(&mut self) -> &mut References<'a> {
        &mut self.references
    }
}

impl<'a> Converter<'a> {
    pub(super) fn input(hierarchy: Hierarchy<'a>, version: Version, detail: Detail) -> Self {
        let mut converter = Self::new(hierarchy, version, Direction::Input, detail);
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

    fn new(hierarchy: Hierarchy<'a>, version: Version, direction: Direction, detail: Detail) -> Self {
        let document = hierarchy.document;
        let budget = match direction {
            Direction::Input => INPUT_BUDGET,
            Direction::Output => OUTPUT_BUDGET,
        };
        // A limit on depth ends recursion by itself.
        let keeps_circles = detail.checked == EVERY_LEVEL;
        Self {
            document,
            hierarchy,
            version,
            unlisted: Unlisted::new(),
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
    pub(super) fn argument(&mut self, schema: &'a Value, owner: &Value) -> Result<Value, ImportError> {
        self.argument_without(schema, owner, BTreeSet::new())
    }

    pub(super) fn argument_without(
        &mut self,
        schema: &'a Value,
        owner: &Value,
        fields: BTreeSet<&'a str>,
    ) -> Result<Value, ImportError> {
        let scope = Scope {
            restricted: access::omitted(fields),
            ..Scope::default()
        };
        let mut converted = self.root(schema, &scope)?;
        let description = &owner["description"];
        let has_description = description.as_str().is_some_and(|text| !text.is_empty());
        if has_description && let Value::Object(converted) = &mut converted {
            converted.insert("description".into(), self.copy(description)?);
        }
        Ok(converted)
    }

    fn root(&mut self, schema: &'a Value, scope: &Scope<'_, 'a>) -> Result<Value, ImportError> {
        let converted = self.value(schema, scope)?;
        self.spend_on_flattening(&converted)?;
        Ok(converted)
    }

    /// Converts a schema that describes a whole value, or one form of it.
    fn value(&mut self, schema: &'a Value, scope: &Scope<'_, 'a>) -> Result<Value, ImportError> {
        let listed = self.as_listed(schema, scope)?;
        let unlisted = self.unlisted.get(&ptr::from_ref(schema));
        let unlisted = unlisted
            .filter(|_| self.depth < self.detail.checked)
            .into_iter()
            .flatten();
        let fields: Map<_, _> = unlisted
            .filter(|(name, _)| !scope.restricted.contains_key(*name))
            .map(|(name, values)| ((*name).into(), examples::schema_for(values)))
            .collect();
        if fields.is_empty() {
            return Ok(listed);
        }
        Ok(json!({ "allOf": [listed, self.copy(&json!({ "properties": fields }))?] }))
    }

    /// Like [`value`](Self::value), without the fields that only examples have.
    fn as_listed(&mut self, schema: &'a Value, outer: &Scope<'_, 'a>) -> Result<Value, ImportError> {
        let mut scope = outer.clone();
        scope.subtypes = None;
        if self.depth >= self.detail.checked {
            return self.part(schema, &scope);
        }
        let mut own_parts = parts(self.document, schema);
        if self.direction == Direction::Output {
            let names = access::flagged(self.document, &own_parts, "writeOnly");
            scope.restricted.extend(access::omitted(names));
            return self.part(schema, &scope);
        }
        if let Some(name) = access::forbidden_field(&own_parts) {
            self.warn(format!(
                "refuses the field `{name}`, which one part of an `allOf` lists and the `additionalProperties: false` \
                 of another forbids"
            ));
        }
        own_parts.retain(|part| !contains(&scope.applied, part));
        let decided = scope.within.map(|subtypes| subtypes.tag);
        for (name, access) in access::read_only(self.document, schema, &own_parts) {
            if Some(name) != decided {
                scope.restricted.entry(name).or_insert(access);
            }
        }
        // A subtype that repeats its parent's discriminator has nothing more to choose.
        own_parts.retain(|part| decided.is_none() || tag_of(part) != decided || has_branches(part));
        let subtypes = match self.hierarchy.subtypes(&own_parts) {
            Ok(None) => return self.part(schema, &scope),
            Ok(Some(subtypes)) if self.detail.lists_subtypes => subtypes,
            Err(TooManySubtypes) if self.detail.lists_subtypes => return Err(ImportError::SchemaTooLarge),
            Ok(Some(subtypes)) if subtypes.union.is_some() || subtypes.variants.len() == 1 => {
                return self.part(schema, &scope);
            }
            _ => {
                self.warn("has too many subtypes to list, so their fields are neither described nor checked".into());
                return Ok(json!({ "allOf": [self.part(schema, &scope)?, { "additionalProperties": true }] }));
            }
        };
        scope.restricted.remove(subtypes.tag);
        scope.subtypes = Some(&subtypes);
        self.part(schema, &scope)
    }

    /// The branches of a union of `subtypes`, each without what their base says.
    fn variants(&mut self, subtypes: &Subtypes<'a>, outer: &Scope<'_, 'a>) -> Result<Value, ImportError> {
        if let Some(name) = subtypes.missing.first() {
            self.warn(format!(
                "has a discriminator that maps to `{name}`, which is not in the document"
            ));
        }
        let scope = Scope {
            restricted: outer.restricted.clone(),
            subtypes: None,
            within: Some(subtypes),
            applied: [&outer.applied[..], &parts(self.document, subtypes.base)].concat(),
        };
        let mut branches = Vec::new();
        for variant in &subtypes.variants {
            let mut members = vec![self.copy(&variant.tag_schema)?];
            if !ptr::eq(variant.schema, subtypes.base) {
                members.push(self.value(variant.schema, &scope)?);
            }
            branches.push(json!({ "allOf": members }));
        }
        Ok(branches.into())
    }

    /// Converts a schema that may be one of several that describe a value together.
    fn part(&mut self, schema: &'a Value, scope: &Scope<'_, 'a>) -> Result<Value, ImportError> {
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
            return Err(ImportError::SchemaTooLarge);
        }
        self.nesting += 1;
        let own = self.keywords(schema, source, scope)?;
        let reference = match (schema["$ref"].as_str(), self.anchor) {
            (None, Some(anchor)) if schema["$recursiveRef"] == "#" => Some(anchor),
            (None, _) if source.contains_key("$recursiveRef") => {
                self.warn("has a `$recursiveRef` with no anchor, so any value passes there".into());
                None
            }
            (reference, _) => reference,
        };
        let referred = reference.map(|to| self.reference(to, scope)).transpose()?;
        self.nesting -= 1;
        Ok(dialect::finish(schema, own, referred))
    }

    /// What `schema` itself says, without what it refers to. `source` has its keywords.
    fn keywords(
        &mut self,
        schema: &'a Value,
        source: &'a Map<String, Value>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Map<String, Value>, ImportError> {
        let only_refers = self.version < Version::OpenApi31 && schema["$ref"].is_string();
        let as_parent = scope.subtypes.filter(|subtypes| ptr::eq(subtypes.parent, schema));
        let union = as_parent.and_then(|subtypes| subtypes.union);
        let mut own = Map::new();
        for (keyword, value) in source.iter().filter(|(keyword, _)| Some(keyword.as_str()) != union) {
            if only_refers && !READ_BESIDE_REFERENCE.contains(&keyword.as_str()) {
                if matches!(keyword.as_str(), "properties" | "allOf" | "anyOf" | "oneOf") {
                    self.warn(format!(
                        "has `{keyword}` beside a `$ref`, which is ignored before OpenAPI 3.1"
                    ));
                }
            } else if let Some(value) = self.keyword(keyword, value, scope)? {
                self.spend(keyword.len() + KEY_PUNCTUATION)?;
                own.insert(keyword.clone(), value);
            }
        }
        // Servers do not hold their results to formats, as with a `date-time` that has no offset.
        if self.direction == Direction::Input
            && !only_refers
            && let Some(format) = dialect::format(schema)
        {
            self.spend("format".len() + KEY_PUNCTUATION + format.len())?;
            own.insert("format".into(), format.into());
        }
        if let Some(subtypes) = scope.subtypes.filter(|subtypes| ptr::eq(subtypes.base, schema)) {
            let branches = self.variants(subtypes, scope)?;
            match union {
                Some(keyword) => _ = own.insert(keyword.into(), branches),
                None => dialect::push(own.entry("allOf").or_insert(json!([])), json!({ "anyOf": branches })),
            }
        }
        Ok(own)
    }

    /// What to keep of one keyword. Examples, extensions and OpenAPI's own keywords are dropped.
    fn keyword(
        &mut self,
        keyword: &str,
        value: &'a Value,
        scope: &Scope<'_, 'a>,
    ) -> Result<Option<Value>, ImportError> {
        let descends = self.depth < self.detail.checked;
        let is_input = self.direction == Direction::Input;
        // A condition on a part of a value could say the opposite of one on the whole.
        let is_whole_input = is_input && self.detail.checked == EVERY_LEVEL;
        Ok(Some(match (keyword, value) {
            ("const" | "default", _) => self.copy(value)?,
            (_, Value::Null) => return Ok(None),
            ("title" | "description", _) if self.depth > self.detail.documented => return Ok(None),
            // What a list of schemas is taken from cannot be left out in silence.
            ("properties" | "allOf" | "anyOf" | "oneOf" | "required" | "enum", _) if value["$ref"].is_string() => {
                return Err(ImportError::ReferenceAsKeyword(keyword.to_owned()));
            }
            ("$dynamicRef", _) => return Err(ImportError::DynamicReference),
            ("allOf", Value::Array(members)) if !members.is_empty() => {
                convert_each(members, |member| self.part(member, scope))?
            }
            ("anyOf" | "oneOf", Value::Array(forms)) if !forms.is_empty() => {
                convert_each(forms, |form| self.value(form, scope))?
            }
            // Without a field that it requires, a condition would hold for every object.
            ("not" | "if", _) if is_whole_input => self.part(value, &Scope::default())?,
            ("then" | "else", _) if is_whole_input => self.value(value, scope)?,
            ("dependentSchemas", Value::Object(named)) if is_whole_input => named
                .iter()
                .map(|(name, then)| Ok((name, self.value(then, scope)?)))
                .collect::<Result<_, ImportError>>()?,
            // In OpenAPI an object that lists no properties takes any.
            ("properties" | "patternProperties", Value::Object(named)) if descends && !named.is_empty() => {
                let mut properties = Map::new();
                for (name, schema) in named {
                    if let Some(field) = self.field(schema, scope.restricted.get(name.as_str()).copied())? {
                        self.spend(name.len() + KEY_PUNCTUATION)?;
                        properties.insert(name.clone(), field);
                    }
                }
                properties.into()
            }
            ("required", Value::Array(names)) if descends => {
                let shown: Vec<_> = names
                    .iter()
                    .filter_map(Value::as_str)
                    .filter(|name| !scope.restricted.contains_key(name))
                    .collect();
                if shown.is_empty() {
                    return Ok(None);
                }
                self.copy(&shown.into())?
            }
            ("prefixItems", Value::Array(members)) if descends => convert_each(members, |member| self.inner(member))?,
            // An API may add a field to its results at any time.
            ("additionalProperties" | "unevaluatedProperties", Value::Bool(false)) if !is_input => return Ok(None),
            ("items" | "additionalProperties" | "unevaluatedProperties", _) if descends => self.inner(value)?,
            ("contains" | "propertyNames" | "unevaluatedItems", _) if is_whole_input => self.inner(value)?,
            _ if dialect::is_data(keyword, value) => self.copy(value)?,
            _ => return Ok(None),
        }))
    }

    fn field(&mut self, schema: &'a Value, access: Option<Access>) -> Result<Option<Value>, ImportError> {
        Ok(Some(match access {
            None => self.inner(schema)?,
            Some(Access::Omitted) => return Ok(None),
            Some(Access::Unpublished) => self.copy(&json!({ Relay::UNPUBLISHED: true }))?,
            Some(Access::Optional) => {
                let mut field = self.inner(schema)?;
                if field.is_object() {
                    let own = field["description"].as_str().unwrap_or_default();
                    let both = format!("{own}\nThe API sets this. Give it only to name something that exists.");
                    field["description"] = self.copy(&both.trim().into())?;
                }
                field
            }
        }))
    }

    /// Converts the schema of a field or an item.
    fn inner(&mut self, schema: &'a Value) -> Result<Value, ImportError> {
        self.depth += 1;
        let converted = self.value(schema, &Scope::default());
        self.depth -= 1;
        converted
    }

    fn reference(&mut self, reference: &'a str, scope: &Scope<'_, 'a>) -> Result<Value, ImportError> {
        let referred = target(self.document, reference)?;
        if contains(&scope.applied, referred) {
            return Ok(json!({}));
        }
        let mut scope = scope.clone();
        // What lacks the fields of its parent must not become a definition, which others would refer to.
        if scope
            .within
            .is_some_and(|subtypes| contains(&parts(self.document, referred), subtypes.parent))
        {
            scope.applied.push(referred);
            return self.part(referred, &scope);
        }
        scope.applied.clear();
        // A type with its subtypes is another definition than the same type as a part of one of them.
        let with_subtypes = scope.subtypes.filter(|subtypes| ptr::eq(subtypes.base, referred));
        let key = with_subtypes.and_then(|_| self.hierarchy.name(referred));
        let (kept_as, converted) = References::inline(self, key.unwrap_or(reference), self.depth, |this| {
            let outer_anchor = this.anchor;
            if referred["$recursiveAnchor"] == true {
                this.anchor.get_or_insert(reference);
            }
            let converted = this.part(referred, &scope);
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

    fn copy(&mut self, data: &Value) -> Result<Value, ImportError> {
        let bytes = match data {
            Value::String(text) => text.len(),
            other => other.to_string().len(),
        };
        self.spend(bytes)?;
        Ok(data.clone())
    }

    fn spend_on_flattening(&mut self, schema: &Value) -> Result<(), ImportError> {
        let growth = References::measure_growth(schema, self.budget).ok_or(ImportError::SchemaTooLarge)?;
        self.spend(growth)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), ImportError> {
        self.budget = self.budget.checked_sub(bytes).ok_or(ImportError::SchemaTooLarge)?;
        Ok(())
    }
}
