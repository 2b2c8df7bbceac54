//! Chooses among the forms in which an operation takes its body, and makes an argument of that one.

use std::collections::BTreeSet;

use http::HeaderValue;
use mediatype::names;
use serde_json::{Value, json};

use super::error::ImportError;
use super::examples;
use super::schema::Converter;
use super::security::credential_fields;
use super::signature::{Media, Signature};
use super::subtypes::Hierarchy;
use super::{dialect, encoding};
use crate::endpoint::body::{Body, Fields, Format};
use crate::endpoint::payload::is_json;
use crate::endpoint::reference::{entries, has_type};
use crate::endpoint::shape::{forms, has_any, parts, properties, required};

/// The forms that a tool can send, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Json,
    /// Such as `application/merge-patch+json`.
    SuffixedJson,
    Any,
    /// JSON Patch is a list. Where it shares an object's schema with other types, that schema is theirs.
    DoubtfulJsonPatch,
    Form,
    Text,
    Multipart,
}

/// How to write the `content` of `owner`, a body or a parameter, and the schema of its argument. That lacks the fields
/// that are files or credentials.
pub(super) fn read<'a>(
    converter: &mut Converter<'a>,
    signature: &Signature<'a>,
    owner: &'a Value,
    is_credential: impl Fn(&Format, &str) -> bool,
) -> Result<(Body, Value), ImportError> {
    let document = signature.document;
    let offered = signature.content(owner)?;
    let usable = offered
        .iter()
        .filter_map(|media| Some((kind_of(converter.hierarchy, media)?, media)));
    let Some((kind, media)) = usable.min_by_key(|(kind, _)| *kind) else {
        let offered = entries(&owner["content"]).map(|(kind, _)| kind.clone());
        return Err(ImportError::UnsupportedBody(offered.collect()));
    };
    let schema = &media.definition["schema"];
    let essence = media.kind.essence().to_string();
    let mut files = BTreeSet::new();
    let (format, content_type) = match kind {
        Kind::Form => (Format::Form(fields(converter, media)?), essence),
        Kind::Text => (Format::Text, format!("{essence}; charset=utf-8")),
        Kind::Multipart => {
            files = file_fields(converter.hierarchy, schema);
            (Format::Multipart(fields(converter, media)?), essence)
        }
        _ if essence.contains('*') => (Format::Json, "application/json".into()),
        _ => (Format::Json, media.kind.to_string()),
    };
    for file in &files {
        converter.warn(format!("is served without its field `{file}`, which is a file"));
    }
    let mut hidden = credential_fields(document, schema, |field| is_credential(&format, field));
    hidden.extend(files);
    let unlisted = examples::unlisted_fields(converter.hierarchy, media.definition);
    let unlisted_names = unlisted.values().flat_map(|fields| fields.keys());
    hidden.extend(unlisted_names.filter(|name| is_credential(&format, name)));
    converter.unlisted = unlisted;
    let mut schema = converter.argument_without(schema, owner, hidden)?;
    // The schema of an XML or CSV body describes what it holds, not its text.
    if kind == Kind::Text && !has_type(&schema, "string") {
        schema = json!({ "type": "string" });
    }
    let content_type = HeaderValue::try_from(&content_type).map_err(|_| ImportError::BadMediaType(content_type))?;
    Ok((Body { format, content_type }, schema))
}

fn kind_of<'a>(hierarchy: Hierarchy<'a>, media: &Media<'a>) -> Option<Kind> {
    let document = hierarchy.document;
    let (kind, schema) = (&media.kind, &media.definition["schema"]);
    let is_list = || forms(document, schema).iter().any(|form| has_type(form, "array"));
    Some(match kind {
        _ if kind.subty == names::JSON => Kind::Json,
        _ if kind.subty == "json-patch" && !is_list() => Kind::DoubtfulJsonPatch,
        _ if is_json(kind) => Kind::SuffixedJson,
        _ if kind.ty == "*" => Kind::Any,
        _ if kind.subty == "x-www-form-urlencoded" => Kind::Form,
        _ if kind.ty == names::TEXT && kind.subty != "*" => Kind::Text,
        _ if kind.ty == names::MULTIPART && kind.subty == "form-data" && works_without_files(hierarchy, schema) => {
            Kind::Multipart
        }
        _ => return None,
    })
}

/// How each field that a form declares is written.
fn fields<'a>(converter: &Converter<'a>, media: &Media<'a>) -> Result<Fields, ImportError> {
    let is_multipart = media.kind.ty == names::MULTIPART;
    let encodings = &media.definition["encoding"];
    let forms = converter.hierarchy.forms(&media.definition["schema"]);
    let mut fields = Fields::new();
    for (name, _) in forms.into_iter().flat_map(properties).chain(entries(encodings)) {
        let field = encoding::field(name, &encodings[name], converter.version, is_multipart)?;
        fields.insert(name.clone(), field);
    }
    Ok(fields)
}

/// The fields of a multipart body that are files, or lists of them.
fn file_fields<'a>(hierarchy: Hierarchy<'a>, schema: &'a Value) -> BTreeSet<&'a str> {
    let document = hierarchy.document;
    let is_file = |schema: &Value| {
        let is_raw = match schema["contentEncoding"].as_str() {
            Some(encoding) if encoding.eq_ignore_ascii_case("binary") => true,
            _ => schema.get("contentMediaType").is_some() && dialect::text_encoding(schema).is_none(),
        };
        schema["format"] == "binary" || schema["type"] == "file" || is_raw
    };
    let holds_files = |field: &Value| {
        let lists_files = |form: &Value| forms(document, &form["items"]).into_iter().any(is_file);
        let own = forms(document, field);
        // A part of no type is `application/octet-stream`.
        let is_untyped = !own.iter().any(|form| has_any(form, &["type", "properties", "enum"]));
        is_untyped || own.into_iter().any(|form| is_file(form) || lists_files(form))
    };
    let declared = hierarchy.forms(schema).into_iter().flat_map(properties);
    declared
        .filter(|(_, field)| holds_files(field))
        .map(|(name, _)| name.as_str())
        .collect()
}

/// Whether a multipart body requires no file, and has a field that is none.
fn works_without_files<'a>(hierarchy: Hierarchy<'a>, schema: &'a Value) -> bool {
    let document = hierarchy.document;
    let files = file_fields(hierarchy, schema);
    let mut required = parts(document, schema).into_iter().flat_map(required);
    let mut declared = forms(document, schema).into_iter().flat_map(properties);
    !required.any(|name| files.contains(name)) && declared.any(|(name, _)| !files.contains(name.as_str()))
}
