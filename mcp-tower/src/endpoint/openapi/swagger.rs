//! Says in the terms of OpenAPI 3 what an operation of Swagger 2.0 takes and answers.

use serde_json::{Map, Value, json};

use super::error::ImportError;
use super::operation::Operation;
use super::signature::{Parameter, Signature, is_required};
use crate::endpoint::reference::{entries, items, resolve};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";
const BYTES: &str = "application/octet-stream";

/// The parts of an operation, rewritten. Their references still point into the document.
pub(super) struct Upgraded {
    parameters: Value,
    body: Value,
    responses: Value,
}

impl Upgraded {
    pub(super) fn of(operation: &Operation<'_>) -> Result<Self, ImportError> {
        let written = Signature::of(operation)?;
        let consumes = media_types(operation, "consumes");
        let mut parameters = Vec::new();
        let mut bodies = Vec::new();
        let mut fields = Vec::new();
        for parameter in &written.parameters {
            match parameter.location {
                "body" => bodies.push(body(operation.document, parameter.definition, &consumes)?),
                "formData" => fields.push(*parameter),
                _ => parameters.push(plain_parameter(parameter)?),
            }
        }
        if !fields.is_empty() {
            bodies.push(form(&fields, &consumes)?);
        }
        if !written.body.is_null() {
            bodies.push(written.body.clone());
        }
        if bodies.len() > 1 {
            return Err(ImportError::SeveralBodies);
        }
        let produces = media_types(operation, "produces");
        let mut responses = Map::new();
        for (status, definition) in entries(resolve(operation.document, written.responses)?) {
            let upgraded = match status.as_str() {
                success if success.starts_with('2') => response(
                    resolve(operation.document, definition)?,
                    if success == "204" { &[] } else { &produces },
                ),
                // Only its description is read.
                _ => definition.clone(),
            };
            responses.insert(status.clone(), upgraded);
        }
        Ok(Self {
            parameters: parameters.into(),
            body: bodies.pop().unwrap_or_default(),
            responses: responses.into(),
        })
    }

    pub(super) fn signature<'a>(&'a self, document: &'a Value) -> Result<Signature<'a>, ImportError> {
        Signature::new(document, &[&self.parameters], &self.body, &self.responses)
    }
}

/// The operation's `consumes` or `produces`, or else the document's, or else JSON.
fn media_types<'a>(operation: &Operation<'a>, field: &str) -> Vec<&'a str> {
    let lists = [operation.own.field(field), &operation.document[field]];
    match lists.into_iter().map(items).find(|list| !list.is_empty()) {
        Some(list) => list.iter().filter_map(Value::as_str).collect(),
        None => vec![JSON],
    }
}

fn content(media_types: &[&str], media: &Value) -> Value {
    media_types.iter().map(|kind| (*kind, media.clone())).collect()
}

fn is_file(schema: &Value) -> bool {
    schema["type"] == "file" || schema["format"] == "binary"
}

/// Outside a body, a parameter is its own schema. Some documents give it a `schema` all the same.
fn schema_of(parameter: &Value) -> Value {
    if is_file(parameter) {
        return json!({ "type": "string", "format": "binary" });
    }
    parameter.get("schema").unwrap_or(parameter).clone()
}

/// The `style` and `explode` that a `collectionFormat` stands for.
fn style(parameter: &Parameter<'_>) -> Result<Value, ImportError> {
    let (style, explode) = match parameter.definition["collectionFormat"].as_str().unwrap_or("csv") {
        _ if parameter.definition["type"] != "array" => return Ok(json!({})),
        "csv" if matches!(parameter.location, "path" | "header") => ("simple", false),
        "csv" => ("form", false),
        "multi" => ("form", true),
        "ssv" => ("spaceDelimited", false),
        "pipes" => ("pipeDelimited", false),
        other => {
            return Err(ImportError::CollectionFormat {
                name: parameter.name.into(),
                format: other.into(),
            });
        }
    };
    Ok(json!({ "style": style, "explode": explode }))
}

fn plain_parameter(parameter: &Parameter<'_>) -> Result<Value, ImportError> {
    let mut upgraded = style(parameter)?;
    for field in ["name", "in", "required", "description"] {
        upgraded[field] = parameter.definition[field].clone();
    }
    upgraded["schema"] = schema_of(parameter.definition);
    Ok(upgraded)
}

fn body(document: &Value, parameter: &Value, consumes: &[&str]) -> Result<Value, ImportError> {
    // A document's own `consumes` is mostly JSON, and is inherited by operations that take a file.
    let is_upload = is_file(resolve(document, &parameter["schema"])?);
    let media_types = if is_upload { &[BYTES] } else { consumes };
    Ok(json!({
        "description": parameter["description"],
        "required": parameter["required"],
        "content": content(media_types, &json!({ "schema": parameter["schema"] })),
    }))
}

fn form(fields: &[Parameter<'_>], consumes: &[&str]) -> Result<Value, ImportError> {
    let mut media = json!({ "schema": { "type": "object", "properties": {} }, "encoding": {} });
    let mut required = Vec::new();
    for field in fields {
        media["schema"]["properties"][field.name] = schema_of(field.definition);
        media["encoding"][field.name] = style(field)?;
        if is_required(field.definition) {
            required.push(field.name);
        }
    }
    let is_offered = |kind: &str| consumes.iter().any(|offered| offered.starts_with(kind));
    let has_file = fields.iter().any(|field| is_file(field.definition));
    let is_multipart = has_file || (is_offered(MULTIPART) && !is_offered(FORM));
    let is_needed = !required.is_empty();
    media["schema"]["required"] = required.into();
    let kind = if is_multipart { MULTIPART } else { FORM };
    Ok(json!({ "required": is_needed, "content": { kind: media } }))
}

fn response(definition: &Value, produces: &[&str]) -> Value {
    let schema = &definition["schema"];
    let media = if schema.is_null() || is_file(schema) {
        json!({})
    } else {
        json!({ "schema": schema })
    };
    json!({ "content": content(produces, &media), "headers": definition["headers"] })
}
