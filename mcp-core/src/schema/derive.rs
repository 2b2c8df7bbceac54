//! Produces the published and the enforced schema of an input or an output.

use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator};
use serde::de::{self, DeserializeOwned};
use serde_json::{Value, json};

use super::Object;
use super::contract::Enforced;
use super::error::SchemaError;
use super::flatten::{flatten, flatten_literally, into_object};
use super::formats::Formats;
use super::hazards::Provenance;
use super::portable::{self, Use};
use super::publish::Removed;
use super::reading::Reading;
use super::walk::{self, has_type, list};
use super::{publish, untagged, variants};
use crate::support::json;

pub(crate) type Generate = fn(&mut SchemaGenerator) -> Schema;

/// Where a schema comes from, and whether it is rewritten.
pub(crate) enum Source {
    Derived(Generate),
    /// Derived, with rewriting switched off.
    Plain(Generate),
    /// Given by the user, and published as written.
    Explicit(Value),
    /// Given by the user, to be rewritten like a derived one.
    Imported(Value),
}

impl Source {
    pub(crate) fn provenance(&self) -> Provenance {
        match self {
            Self::Derived(_) | Self::Imported(_) => Provenance::Rewritten,
            Self::Plain(_) => Provenance::Plain,
            Self::Explicit(_) => Provenance::Explicit,
        }
    }
}

/// What an input allows that rewriting would otherwise take away.
#[derive(Clone, Copy, Default)]
pub(crate) struct Leniency {
    pub(crate) unknown_fields: bool,
    pub(crate) nulls: bool,
}

/// What clients are told, and the same or a stricter schema that values are held to.
pub(crate) struct Schemas {
    pub(crate) published: Value,
    pub(crate) enforced: Enforced,
    /// What is enforced, but not published as it was written.
    pub(crate) removed: Removed,
}

/// How a result becomes the object that `structuredContent` must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Wrap {
    Object,
    Items,
    Result,
}

impl Wrap {
    pub(crate) fn key(self) -> Option<&'static str> {
        match self {
            Self::Object => None,
            Self::Items => Some("items"),
            Self::Result => Some("result"),
        }
    }

    /// The wrapping of a value that has no schema.
    pub(crate) fn of_text(json: &str) -> Self {
        match json.trim_start().as_bytes().first() {
            Some(b'{') => Self::Object,
            Some(b'[') => Self::Items,
            _ => Self::Result,
        }
    }

    fn of_schema(schema: &Object) -> Self {
        let branches = list(schema, "anyOf");
        let is = |name| {
            has_type(schema, name) || (!branches.is_empty() && branches.iter().all(|branch| branch["type"] == name))
        };
        if is("object") || (schema.contains_key("properties") && !schema.contains_key("type")) {
            Self::Object
        } else if is("array") {
            Self::Items
        } else {
            Self::Result
        }
    }

    fn apply(self, mut schema: Object) -> Value {
        let Some(key) = self.key() else {
            schema.insert("type".into(), "object".into());
            return schema.into();
        };
        let definitions = schema.remove("$defs");
        let mut wrapped = json!({ "type": "object", "properties": { key: schema }, "required": [key] });
        if let Some(definitions) = definitions {
            wrapped["$defs"] = definitions;
        }
        wrapped
    }
}

impl Schemas {
    /// `input_type` is the type that reads the values, whatever their schema. `None` if it takes any JSON as it is.
    pub(crate) fn input(source: Source, input_type: Option<Generate>, leniency: Leniency) -> Result<Self, SchemaError> {
        let mut schemas = match source {
            Source::Derived(generate) => Self::derived(&input_document(generate)?, leniency)?,
            Source::Plain(generate) => {
                let document = input_document(generate)?;
                let as_derived = Leniency {
                    unknown_fields: true,
                    nulls: true,
                };
                Self {
                    enforced: Self::derived(&document, as_derived)?.enforced,
                    published: Wrap::Object.apply(without_rewriting(document)),
                    removed: Removed::default(),
                }
            }
            Source::Imported(mut schema) => {
                json::round_numbers(&mut schema);
                Self::rewritten(flatten_literally(&schema)?, leniency)?.read_by(input_type)?
            }
            Source::Explicit(schema) => Self::as_written(schema)?.read_by(input_type)?,
        };
        schemas.enforced.keeps_nulls = leniency.nulls;
        Ok(schemas)
    }

    fn derived(document: &Value, leniency: Leniency) -> Result<Self, SchemaError> {
        let schema = flatten(document)?.into();
        let reading = Reading::new(&schema, leniency.unknown_fields);
        let mut schema = into_object(schema).unwrap_or_default();
        if leniency.unknown_fields {
            variants::separate(&mut schema);
        }
        let mut schemas = Self::rewritten(schema, leniency)?;
        if let Value::Object(enforced) = &mut schemas.enforced.schema {
            variants::reserve_fields(enforced);
        }
        schemas.enforced.reading = reading;
        Ok(schemas)
    }

    /// Says which type reads the values of a given schema.
    fn read_by(mut self, input_type: Option<Generate>) -> Result<Self, SchemaError> {
        let Some(generate) = input_type else { return Ok(self) };
        // A type may be too large to flatten, which is a reason to give a schema.
        let own = flatten(&input_document(generate)?).ok();
        let reading = own.and_then(|own| Reading::new(&own.into(), true));
        self.enforced.reading = reading.map(|reading| reading.under(&self.enforced.schema));
        Ok(self)
    }

    fn rewritten(mut schema: Object, leniency: Leniency) -> Result<Self, SchemaError> {
        if walk::is_untyped(&schema) {
            schema.insert("additionalProperties".into(), json!({}));
        } else if Wrap::of_schema(&schema) != Wrap::Object {
            return Err(SchemaError::TypeNotAnObject);
        }
        schema.remove("title");
        schema.insert("type".into(), "object".into());
        if !schema.contains_key("anyOf") {
            schema.entry("properties").or_insert(json!({}));
        }
        // An input that keeps null is spelled like an output, which always does.
        let spelling = if leniency.nulls { Use::Output } else { Use::Input };
        portable::respell(&mut schema, spelling);
        if !leniency.unknown_fields {
            portable::close(&mut schema);
        }
        let mut enforced = schema.clone();
        portable::bound_numbers(&mut enforced);
        let removed = publish::simplify(&mut schema, Use::Input);
        portable::join_variants(&mut schema);
        portable::split_types(&mut schema);
        Ok(Self {
            published: schema.into(),
            enforced: Enforced::new(enforced, Formats::Taken),
            removed,
        })
    }

    /// The enforced schema describes the value before wrapping. A type that allows any JSON has no schema.
    pub(crate) fn output(source: Source) -> Result<Option<(Self, Wrap)>, SchemaError> {
        let is_derived = matches!(source, Source::Derived(_) | Source::Plain(_));
        let is_rewritten = !matches!(source, Source::Plain(_));
        let document = match source {
            Source::Derived(generate) | Source::Plain(generate) => document(generate, Use::Output),
            Source::Imported(mut schema) => {
                json::round_numbers(&mut schema);
                schema
            }
            Source::Explicit(schema) => return Ok(Some((Self::as_written(schema)?, Wrap::Object))),
        };
        let mut schema = flatten(&document)?;
        if walk::is_untyped(&schema) {
            return Ok(None);
        }
        let wrap = Wrap::of_schema(&schema);
        schema.remove("title");
        if wrap == Wrap::Object && !schema.contains_key("anyOf") {
            schema.entry("properties").or_insert(json!({}));
        }
        portable::respell(&mut schema, Use::Output);
        // Only our own check is closed: a client that cached the schema must survive a field being added.
        let mut enforced = schema.clone();
        if is_derived {
            portable::close(&mut enforced);
        }
        let removed = publish::simplify(&mut schema, Use::Output);
        if wrap == Wrap::Object {
            portable::join_variants(&mut schema);
        }
        portable::split_types(&mut schema);
        let published = if is_rewritten {
            schema
        } else {
            without_rewriting(document)
        };
        let schemas = Self {
            published: wrap.apply(published),
            enforced: Enforced::new(enforced, Formats::Given),
            removed,
        };
        Ok(Some((schemas, wrap)))
    }

    fn as_written(mut schema: Value) -> Result<Self, SchemaError> {
        json::round_numbers(&mut schema);
        if schema.get("type").is_none_or(|name| name != "object") {
            return Err(SchemaError::RootNotAnObject);
        }
        Ok(Self {
            published: schema.clone(),
            enforced: Enforced::new(schema, Formats::Standard),
            removed: Removed::default(),
        })
    }
}

/// A type's schema as schemars writes it. The root is a reference, so that recursion survives wrapping.
pub(super) fn document(generate: Generate, usage: Use) -> Value {
    let mut settings = SchemaSettings::draft2020_12();
    if usage == Use::Output {
        settings = settings.for_serialize();
    }
    let mut generator = settings.into_generator();
    let mut schema = generate(&mut generator);
    schema.insert("$defs".into(), generator.take_definitions(true).into());
    let mut schema = schema.into();
    if json::KEEPS_DIGITS {
        widen_floats(&mut schema);
        json::round_numbers(&mut schema);
    }
    schema
}

/// Gives the default of an `f32` the digits that it has when serde_json holds it as an `f64`.
fn widen_floats(schema: &mut Value) {
    if schema["format"] == "float"
        && let Some(default) = schema["default"].as_f64()
    {
        schema["default"] = f64::from(default as f32).into();
    }
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        walk::within_mut(keyword, value).for_each(widen_floats);
    }
}

/// The [`document`] of a type that values are read into.
fn input_document(generate: Generate) -> Result<Value, SchemaError> {
    let document = document(generate, Use::Input);
    untagged::check(&document)?;
    Ok(document)
}

/// The root type's own schema, with the definitions that it needs.
fn without_rewriting(document: Value) -> Object {
    let reference = document["$ref"].as_str();
    let target = walk::target(&document, &document).unwrap_or(&document);
    let mut schema = into_object(target.clone()).unwrap_or_default();
    let mut definitions = document["$defs"].as_object().cloned().unwrap_or_default();
    let uses = walk::references(&document)
        .into_iter()
        .filter(|used| Some(*used) == reference);
    // The root type needs no definition unless something besides the root refers to it.
    if uses.count() == 1 {
        definitions.retain(|name, _| !std::ptr::eq(&document["$defs"][name], target));
    }
    schema.remove("$defs");
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    schema
}

/// The fields of a struct in the order they are declared, which a schema's `properties` does not keep.
pub(crate) fn field_order<T: DeserializeOwned>() -> &'static [&'static str] {
    struct FieldNames<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for FieldNames<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only the field names are wanted"))
        }

        fn deserialize_struct<V: de::Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    // It always fails, once it has recorded the names.
    let _ = T::deserialize(FieldNames(&mut fields));
    fields
}
