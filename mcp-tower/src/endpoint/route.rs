//! How a tool's arguments become a request. Typed and imported endpoints both end up here.

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use http::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method, Request};
use mcp_core::internal::Relay;
use mcp_core::{Error, Tool};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::body::{Body, Format};
use super::clearing::Clearable;
use super::credentials::Credentials;
use super::error::{ArgumentError, EndpointError};
use super::query::{Pairs, Style, TakenNames, decode, scalar};
use super::template::{Escape, Template};

/// `http::Uri` holds a little more, and most servers take far less.
const MAX_URI: usize = 65_000;

/// The longest header that an argument may become, which is about what most servers take.
const MAX_HEADER: usize = 8000;

type PathCheck = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(super) struct Route {
    method: Method,
    template: Template,
    arguments: Vec<Argument>,
    clearable: Option<Arc<Clearable>>,
    pub(super) credentials: Arc<Credentials>,
    /// What every request's query begins with, encoded.
    pub(super) fixed_query: String,
    /// The names that have a meaning of their own in the query.
    pub(super) query_names: TakenNames,
    /// The 3xx and 5xx statuses that the model is told of, each with what it means. The first that fits counts.
    pub(super) described_statuses: Vec<(RangeInclusive<u16>, String)>,
    /// The headers of a successful response that the model is shown.
    pub(super) shown_headers: Vec<HeaderName>,
    /// Says whether a path that fits the template belongs to another endpoint.
    pub(super) is_other_endpoint: Option<PathCheck>,
}

pub(super) struct Argument {
    /// What the model calls it.
    pub(super) name: String,
    pub(super) location: Location,
    pub(super) required: bool,
    /// Moved into the tool's input schema.
    pub(super) schema: Value,
}

impl Argument {
    /// The argument that fills the placeholder of its own name.
    pub(super) fn path(name: &str, schema: Value) -> Self {
        Self {
            name: name.into(),
            location: Location::Path(name.into(), Escape::All),
            required: true,
            schema,
        }
    }
}

/// Where an argument goes, and under what name.
#[cfg_attr(not(feature = "openapi"), expect(dead_code))]
pub(super) enum Location {
    Path(String, Escape),
    Query(String, Style, Escape),
    /// As the whole query, written like a body.
    WholeQuery(Body),
    Header(HeaderName),
    Body(Body),
}

impl Location {
    pub(super) fn noun(&self) -> &'static str {
        match self {
            Self::Path(..) => "path",
            Self::Query(..) | Self::WholeQuery(_) => "query",
            Self::Header(_) => "header",
            Self::Body(_) => "body",
        }
    }
}

impl Route {
    /// Also returns the tool's defaults: its hints, and an input schema that has `definitions` as its `$defs`.
    ///
    /// With `clears`, a JSON body that has nullable optional fields gets an argument that clears them.
    pub(super) fn new(
        method: Method,
        template: Template,
        mut arguments: Vec<Argument>,
        definitions: Map<String, Value>,
        clears: bool,
    ) -> Result<(Self, Tool), EndpointError> {
        let mut input = json!({ "type": "object" });
        input["$defs"] = definitions.into();
        let clearable = if clears { clearable(&input, &arguments) } else { None };
        let mut properties = Map::new();
        let mut required = Vec::new();
        let mut locations = HashMap::new();
        let mut query_names = TakenNames::default();
        for argument in &mut arguments {
            let (name, second) = (argument.name.clone(), argument.location.noun());
            if let Some(first) = locations.insert(name.clone(), second) {
                return Err(EndpointError::DuplicateArgument { name, first, second });
            }
            match &argument.location {
                Location::Path(placeholder, _) if !template.names().contains(placeholder) => {
                    let placeholder = placeholder.clone();
                    return Err(EndpointError::NoPlaceholder { name, placeholder });
                }
                Location::Path(..) => argument.required = true,
                Location::Query(key, ..) => query_names.add(key),
                _ => {}
            }
            if argument.required {
                required.push(name.clone());
            }
            properties.insert(name, argument.schema.take());
        }
        if let Some(clearable) = &clearable {
            properties.insert(clearable.argument.clone(), clearable.schema());
        }
        input["properties"] = properties.into();
        if !required.is_empty() {
            input["required"] = required.into();
        }
        let route = Self {
            method,
            template,
            arguments,
            clearable: clearable.map(Arc::new),
            credentials: Arc::default(),
            fixed_query: String::new(),
            query_names,
            described_statuses: Vec::new(),
            shown_headers: Vec::new(),
            is_other_endpoint: None,
        };
        let placeholders = route.template.names();
        if let Some(name) = placeholders.iter().find(|name| route.path_argument(name).is_none()) {
            return Err(EndpointError::NoPathArgument(name.clone()));
        }
        let defaults = hints(&route.method).input_schema(input).rewrite_given_schemas();
        Ok((route, defaults))
    }

    pub(super) fn changes_data(&self) -> bool {
        !only_reads(&self.method)
    }

    /// What the core must know to answer for the endpoint.
    pub(super) fn relay(&self) -> Relay {
        self.clearable.clone().map_or_else(Relay::default, |clearable| {
            let (body, list) = (clearable.body.clone(), clearable.argument.clone());
            Relay::clearing(body, list, move |arguments| clearable.apply(arguments).is_ok())
        })
    }

    /// The name of the argument that fills a placeholder, and how it is written.
    fn path_argument(&self, placeholder: &str) -> Option<(&str, Escape)> {
        self.arguments.iter().find_map(|argument| match &argument.location {
            Location::Path(name, escape) if name == placeholder => Some((argument.name.as_str(), *escape)),
            _ => None,
        })
    }

    /// Only declared arguments are read, whatever else the tool's schema lets through.
    pub(super) fn request(&self, base_url: &str, mut values: Value) -> Result<Request<String>, Error> {
        if let Some(clearable) = &self.clearable {
            let refuse = |error| invalid(&clearable.argument, error);
            clearable.apply(&mut values).map_err(refuse)?;
        }
        let path = self.path(&values)?;
        let mut request = Request::builder()
            .method(self.method.clone())
            .header(ACCEPT, "application/json, */*;q=0.5");
        let mut query = Pairs(self.fixed_query.clone());
        let mut body = String::new();
        for argument in &self.arguments {
            let name = &argument.name;
            let Some(value) = values.get(name).filter(|value| argument.required || !value.is_null()) else {
                continue;
            };
            let refuse = |error| invalid(name, error);
            let written = query.0.len();
            match &argument.location {
                Location::Path(..) => {}
                Location::Query(key, style, escape) => query
                    .write(key, value, *style, *escape, &self.query_names)
                    .map_err(refuse)?,
                Location::WholeQuery(form) => form.write_query(value, &self.query_names, &mut query).map_err(refuse)?,
                Location::Header(header) => request = request.header(header, header_value(value).map_err(refuse)?),
                Location::Body(form) => {
                    let (content_type, text) = form.write(value).map_err(refuse)?;
                    let is_credential = |key: &str| form.format.is_credential(&self.credentials, key);
                    refuse_credentials(name, form.format.keys(value), is_credential)?;
                    request = request.header(CONTENT_TYPE, content_type);
                    body = text;
                }
            }
            // A free-form object can have any key, whatever its schema leaves out.
            let keys = decode(&query.0[written..]).map(|(key, _)| key);
            refuse_credentials(name, keys, |key| self.credentials.in_query(key))?;
        }
        // Some servers refuse a POST of unknown length, even an empty one.
        if !body.is_empty() || [Method::POST, Method::PUT, Method::PATCH].contains(&self.method) {
            request = request.header(CONTENT_LENGTH, body.len());
        }
        let uri = [base_url, &path, if query.0.is_empty() { "" } else { "?" }, &query.0].concat();
        if uri.len() > MAX_URI {
            return Err(invalid(
                "arguments",
                format_args!("the path and query take over {MAX_URI} bytes"),
            ));
        }
        Ok(request.uri(uri).body(body)?)
    }

    fn path(&self, values: &Value) -> Result<String, Error> {
        let path = self.template.expand(|placeholder| {
            let (name, escape) = self.path_argument(placeholder).unwrap_or((placeholder, Escape::All));
            let text = scalar(&values[name]).ok_or_else(|| invalid(name, "expected a string, number or boolean"))?;
            let segment = escape.in_path(&text);
            // A proxy that decodes the path before normalizing it would see each part as a segment.
            let decoded = percent_decode_str(&segment).decode_utf8_lossy();
            if text.is_empty() || decoded.split(['/', '\\']).any(|part| part == "." || part == "..") {
                return Err(invalid(
                    name,
                    "must not be empty, `.` or `..`, nor have either between slashes",
                ));
            }
            Ok(segment)
        })?;
        if self.is_other_endpoint.as_ref().is_some_and(|check| check(&path)) {
            let path = percent_decode_str(&path).decode_utf8_lossy();
            return Err(invalid(
                "arguments",
                format_args!("`{path:.200}` is the path of another operation"),
            ));
        }
        Ok(path)
    }
}

/// What can be cleared in the JSON body among `arguments`, whose references point into `document`.
fn clearable(document: &Value, arguments: &[Argument]) -> Option<Clearable> {
    let is_json = |body: &Body| matches!(body.format, Format::Json);
    let is_json_body = |argument: &&Argument| matches!(&argument.location, Location::Body(body) if is_json(body));
    let body = arguments.iter().find(is_json_body)?;
    let mut name = "clear".to_owned();
    while arguments.iter().any(|argument| argument.name == name) {
        name += "_fields";
    }
    Clearable::of(document, &body.schema, body.name.clone(), name)
}

fn refuse_credentials(
    argument: &str,
    keys: impl IntoIterator<Item: AsRef<str>>,
    is_credential: impl Fn(&str) -> bool,
) -> Result<(), Error> {
    let Some(key) = keys.into_iter().find(|key| is_credential(key.as_ref())) else {
        return Ok(());
    };
    let key = key.as_ref();
    let error = format!("`{key:.64}` is a credential, which the server supplies; leave it out");
    Err(invalid(argument, error))
}

/// A string, number or boolean, or a list of them with commas between.
fn header_value(value: &Value) -> Result<HeaderValue, ArgumentError> {
    let text = match value {
        Value::Array(items) => {
            let item = |item| scalar(item).filter(|text| !text.contains(','));
            let items: Option<Vec<_>> = items.iter().map(item).collect();
            items.ok_or(ArgumentError::BadHeaderItem)?.join(",")
        }
        other => scalar(other).ok_or(ArgumentError::Expected("a string, number or boolean"))?,
    };
    if text.len() > MAX_HEADER || !text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) {
        return Err(ArgumentError::BadHeader { max_length: MAX_HEADER });
    }
    Ok(text.try_into()?)
}

/// Whether a method is safe. Not every version of the `http` crate knows that `QUERY` is.
pub(super) fn only_reads(method: &Method) -> bool {
    method.is_safe() || method == "QUERY"
}

/// A PUT replaces what was there, so it too is destructive.
fn hints(method: &Method) -> Tool {
    let tool = Tool::new("", "");
    if only_reads(method) {
        return tool.read_only();
    }
    tool.destructive(true).idempotent(method.is_idempotent())
}

/// Worded as the schema's own errors are.
fn invalid(name: &str, error: impl Display) -> Error {
    Error::tool(format_args!("invalid arguments:\n{name}: {error}"))
}
