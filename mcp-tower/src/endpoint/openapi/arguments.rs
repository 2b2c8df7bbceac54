//! An operation's parameters and body as a tool's arguments.

use http::HeaderName;
use serde_json::{Map, Value, json};

use super::detail::INPUT_DETAILS;
use super::error::ImportError;
use super::operation::Operation;
use super::schema::Converter;
use super::security::credential_fields;
use super::signature::{Parameter, Signature, is_required};
use super::subtypes::Hierarchy;
use super::version::Version;
use super::{encoding, names, request_body};
use crate::endpoint::body::Format;
use crate::endpoint::credentials::Credentials;
use crate::endpoint::definition::{expect_scalar, fields};
use crate::endpoint::payload::is_json;
use crate::endpoint::query::{ArrayStyle, Style};
use crate::endpoint::reference::has_type;
use crate::endpoint::route::{Argument, Location};
use crate::endpoint::template::Escape;

/// OpenAPI says to ignore parameters that name these headers.
const IGNORED_HEADERS: [&str; 3] = ["accept", "authorization", "content-type"];

/// What an operation's arguments are made from.
pub(super) struct Reader<'a> {
    pub(super) hierarchy: Hierarchy<'a>,
    pub(super) operation: &'a Operation<'a>,
    pub(super) signature: &'a Signature<'a>,
    pub(super) placeholders: &'a [String],
    /// The names in the query that is part of the operation's path.
    pub(super) fixed_names: &'a [String],
    pub(super) header_arguments: &'a [HeaderName],
    pub(super) forwarded_headers: &'a [HeaderName],
    pub(super) credentials: &'a Credentials,
}

impl<'a> Reader<'a> {
    /// The arguments, in as much detail as their budget allows, and the converter that has their definitions and
    /// warnings.
    pub(super) fn read(&self) -> Result<(Vec<Argument>, Converter<'a>), ImportError> {
        for detail in INPUT_DETAILS {
            let mut converter = Converter::input(self.hierarchy, self.operation.version, detail);
            match self.arguments(&mut converter) {
                Ok(arguments) => return Ok((arguments, converter)),
                Err(ImportError::SchemaTooLarge) => {}
                Err(error) => return Err(error),
            }
        }
        Err(ImportError::SchemaTooLarge)
    }

    fn arguments(&self, converter: &mut Converter<'a>) -> Result<Vec<Argument>, ImportError> {
        if let Some(name) = self.placeholders.iter().find(|name| self.credentials.in_path(name)) {
            return Err(ImportError::CredentialInPath(name.clone()));
        }
        let mut arguments = Vec::new();
        for parameter in &self.signature.parameters {
            let Parameter { location, name, .. } = *parameter;
            match location {
                "path" => arguments.push(path(converter, parameter)?),
                "query" if self.fixed_names.iter().any(|fixed| fixed == name) => {}
                "query" => arguments.extend(self.query(converter, parameter)?),
                "querystring" if self.operation.version == Version::OpenApi32 => {
                    arguments.push(self.whole_query(converter, parameter)?);
                }
                "header" | "cookie" => arguments.extend(self.header(converter, parameter)?),
                _ => {
                    return Err(ImportError::UnknownLocation {
                        name: name.into(),
                        location: location.into(),
                    });
                }
            }
        }
        for name in self.placeholders {
            let fills = |argument: &Argument| matches!(&argument.location, Location::Path(filled, _) if filled == name);
            if !arguments.iter().any(fills) {
                arguments.push(Argument::path(name, json!({ "type": "string" })));
            }
        }
        arguments.extend(self.body(converter)?);
        names::assign(&mut arguments);
        Ok(arguments)
    }

    fn query(&self, converter: &mut Converter<'a>, parameter: &Parameter<'a>) -> Result<Vec<Argument>, ImportError> {
        let Parameter { name, definition, .. } = *parameter;
        let (style, schema) = match self.signature.content(definition)?.first() {
            Some(media) if is_json(&media.kind) => (Style::Json, &media.definition["schema"]),
            Some(media) => (Style::Nested(ArrayStyle::Repeat), &media.definition["schema"]),
            None => (encoding::style(name, definition)?, &definition["schema"]),
        };
        if self.credentials.in_query(name) {
            if is_required(definition) && !self.credentials.is_declared(name) {
                converter.warn(format!(
                    "requires `{name}` in its query, which is a credential and so not an argument; send it with \
                     `before_send`"
                ));
            }
            return Ok(Vec::new());
        }
        // Each field of an exploded object is a parameter of its own.
        let is_exploded = style == Style::Flat(ArrayStyle::Repeat);
        let is_credential = |field: &str| is_exploded && self.credentials.in_query(field);
        let hidden = credential_fields(self.signature.document, schema, is_credential);
        let schema = converter.argument_without(schema, definition, hidden)?;
        let escape = encoding::escape(definition);
        if is_exploded
            && schema.get("properties").is_some()
            && let Some(mut fields) = fields(&schema, |name| {
                Location::Query(name, Style::Nested(ArrayStyle::Repeat), escape)
            })
        {
            for field in &mut fields {
                field.required &= is_required(definition);
            }
            return Ok(fields);
        }
        let location = Location::Query(name.into(), style, escape);
        Ok(vec![argument(parameter, location, schema)])
    }

    fn whole_query(&self, converter: &mut Converter<'a>, parameter: &Parameter<'a>) -> Result<Argument, ImportError> {
        let is_credential = |_: &Format, field: &str| self.credentials.in_query(field);
        let (form, schema) = request_body::read(converter, self.signature, parameter.definition, is_credential)?;
        if matches!(form.format, Format::Multipart(_)) {
            return Err(ImportError::MultipartQuery(parameter.name.into()));
        }
        Ok(argument(parameter, Location::WholeQuery(form), schema))
    }

    /// A header is an argument only by the application's choice. A model that could set any could choose who it is.
    fn header(
        &self,
        converter: &mut Converter<'a>,
        parameter: &Parameter<'a>,
    ) -> Result<Option<Argument>, ImportError> {
        let Parameter {
            location,
            name,
            definition,
        } = *parameter;
        let sent_as = if location == "cookie" { "cookie" } else { name };
        if let Some(header) = self.header_arguments.iter().find(|header| *header == sent_as) {
            let schema = converter.argument(&definition["schema"], definition)?;
            let is_simple = definition.get("style").is_none_or(|style| style == "simple");
            if !is_simple || definition.get("content").is_some() || has_type(&schema, "object") {
                return Err(ImportError::HeaderStyle(name.into()));
            }
            return Ok(Some(argument(parameter, Location::Header(header.clone()), schema)));
        }
        let is_ignored = IGNORED_HEADERS
            .iter()
            .any(|ignored| sent_as.eq_ignore_ascii_case(ignored));
        let is_forwarded = self.forwarded_headers.iter().any(|header| header == sent_as);
        if is_required(definition) && !is_ignored && !is_forwarded {
            converter.warn(format!(
                "requires the {location} `{name}`, which is not an argument; send it with `before_send` or \
                 `forward_header`, or, unless it is a credential, name it with `header_argument`"
            ));
        }
        Ok(None)
    }

    fn body(&self, converter: &mut Converter<'a>) -> Result<Option<Argument>, ImportError> {
        let body = self.signature.body;
        let required = is_required(body);
        if body["content"].as_object().is_none_or(Map::is_empty) {
            if required || body.get("schema").is_some() || !(body.is_object() || body.is_null()) {
                converter.warn("has a `requestBody` with no `content`, so none is sent".into());
            }
            return Ok(None);
        }
        let method = self.operation.method();
        if method.is_safe() && method != "QUERY" && !required {
            let offered = self.signature.content(body).unwrap_or_default();
            if !offered.iter().all(|media| is_empty_object(&media.definition["schema"])) {
                converter.warn("has an optional body, which is not sent with a method that only reads".into());
            }
            return Ok(None);
        }
        let is_credential = |format: &Format, field: &str| format.is_credential(self.credentials, field);
        let (form, schema) = request_body::read(converter, self.signature, body, is_credential)?;
        if !required && is_empty_object(&schema) {
            return Ok(None);
        }
        Ok(Some(Argument {
            name: "body".into(),
            location: Location::Body(form),
            required,
            schema,
        }))
    }
}

fn argument(parameter: &Parameter<'_>, location: Location, schema: Value) -> Argument {
    Argument {
        name: parameter.name.into(),
        location,
        required: is_required(parameter.definition),
        schema,
    }
}

fn path<'a>(converter: &mut Converter<'a>, parameter: &Parameter<'a>) -> Result<Argument, ImportError> {
    let Parameter { name, definition, .. } = *parameter;
    if definition.get("style").is_some_and(|style| style != "simple") || definition.get("content").is_some() {
        return Err(ImportError::PathStyle(name.into()));
    }
    let schema = converter.argument(&definition["schema"], definition)?;
    expect_scalar(name, &schema)?;
    let escape = match converter.version {
        Version::OpenApi32 => encoding::escape(definition),
        _ => Escape::All,
    };
    Ok(argument(parameter, Location::Path(name.into(), escape), schema))
}

fn is_empty_object(schema: &Value) -> bool {
    let fields = || fields(schema, |name| Location::Path(name, Escape::All));
    schema["additionalProperties"] == false && fields().is_some_and(|fields| fields.is_empty())
}
