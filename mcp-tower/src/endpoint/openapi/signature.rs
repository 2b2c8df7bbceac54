//! What an operation takes and answers, in the terms of OpenAPI 3.

use std::collections::HashMap;

use mediatype::MediaType;
use serde_json::Value;

use super::error::ImportError;
use super::operation::Operation;
use crate::endpoint::reference::{entries, resolve};

pub(super) struct Signature<'a> {
    pub(super) document: &'a Value,
    pub(super) parameters: Vec<Parameter<'a>>,
    /// The Request Body Object, or null.
    pub(super) body: &'a Value,
    /// The Responses Object, or null.
    pub(super) responses: &'a Value,
}

#[derive(Clone, Copy)]
pub(super) struct Parameter<'a> {
    pub(super) location: &'a str,
    pub(super) name: &'a str,
    pub(super) definition: &'a Value,
}

/// One entry of a `content` map.
pub(super) struct Media<'a> {
    pub(super) kind: MediaType<'a>,
    pub(super) definition: &'a Value,
}

impl<'a> Signature<'a> {
    pub(super) fn of(operation: &Operation<'a>) -> Result<Self, ImportError> {
        let lists = [operation.item.field("parameters"), operation.own.field("parameters")];
        let body = operation.own.field("requestBody");
        Self::new(operation.document, &lists, body, operation.own.field("responses"))
    }

    /// A parameter of a later list replaces one of an earlier list that has its location and name.
    pub(super) fn new(
        document: &'a Value,
        lists: &[&'a Value],
        body: &'a Value,
        responses: &'a Value,
    ) -> Result<Self, ImportError> {
        let mut parameters = Vec::new();
        let mut positions = HashMap::new();
        for list in lists {
            let list = match resolve(document, list)? {
                Value::Array(list) => list.as_slice(),
                Value::Null => &[],
                Value::Object(fields) if fields.is_empty() => &[],
                _ => return Err(ImportError::ParametersNotList),
            };
            for definition in list {
                let definition = resolve(document, definition)?;
                let (Some(location), Some(name)) = (definition["in"].as_str(), definition["name"].as_str()) else {
                    return Err(ImportError::IncompleteParameter);
                };
                let parameter = Parameter {
                    location,
                    name,
                    definition,
                };
                let position = *positions.entry((location, name)).or_insert(parameters.len());
                match parameters.get_mut(position) {
                    Some(earlier) => *earlier = parameter,
                    None => parameters.push(parameter),
                }
            }
        }
        Ok(Self {
            document,
            parameters,
            body: resolve(document, body)?,
            responses,
        })
    }

    /// The entries of the `content` of a parameter, a body or a response. A key that is no media type is passed over.
    pub(super) fn content(&self, owner: &'a Value) -> Result<Vec<Media<'a>>, ImportError> {
        let mut media = Vec::new();
        for (kind, definition) in entries(resolve(self.document, &owner["content"])?) {
            if let Ok(kind) = MediaType::parse(kind) {
                let definition = resolve(self.document, definition)?;
                media.push(Media { kind, definition });
            }
        }
        Ok(media)
    }
}

/// Whether a parameter or a body must be given. Documents also write the flag as a string.
pub(super) fn is_required(owner: &Value) -> bool {
    owner["required"] == true || owner["required"] == "true"
}
