//! An endpoint described by Rust types.

use http::{HeaderValue, Method};
use mcp_core::internal::Relay;
use mcp_core::schemars::generate::SchemaSettings;
use mcp_core::schemars::{JsonSchema, Schema, SchemaGenerator};
use mcp_core::{Group, Tool};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::Api;
use super::body::{Body, Format};
use super::credentials::Credentials;
use super::error::EndpointError;
use super::payload::Payload;
use super::query::{ArrayStyle, Style};
use super::reference::{has_type, items, resolve};
use super::route::{Argument, Location, Route};
use super::shape::{properties, required};
use super::template::{Escape, Template};

type Generate = fn(&mut SchemaGenerator) -> Schema;

/// The keywords with which an object can have fields that its `properties` do not list.
const OPEN_KEYWORDS: [&str; 6] = [
    "anyOf",
    "oneOf",
    "allOf",
    "patternProperties",
    "additionalProperties",
    "unevaluatedProperties",
];

/// A method, a path template, and the types of what is sent and answered. [`Api::tool`] makes a tool of it.
///
/// The tool's arguments are the path's placeholders, the query's fields and the body, side by side. They are
/// validated against the types' schemas and then sent as they are, so the types are usually those that the endpoint's
/// handler extracts.
///
/// ```
/// # #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
/// # struct Line { quantity: u32 }
/// use mcp_tower::endpoint::Endpoint;
///
/// // Takes {"id": 7, "line": {"quantity": 2}}.
/// let endpoint = Endpoint::post("/orders/{id}/lines").path::<u64>().body::<Line>("line").returns::<Vec<Line>>();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Endpoint {
    method: Method,
    template: String,
    path: Option<Generate>,
    queries: Vec<Generate>,
    body: Option<(String, Generate)>,
    array_style: ArrayStyle,
    register: fn(&Api, Tool, Route) -> Group,
}

macro_rules! methods {
    ($($name:ident $method:ident),*) => {$(
        #[doc = concat!("A `", stringify!($method), "` endpoint.")]
        pub fn $name(path: impl Into<String>) -> Self {
            Self::new(Method::$method, path)
        }
    )*};
}

impl Endpoint {
    /// An endpoint at a path such as `/orders/{id}`. Each placeholder takes a string, unless
    /// [`path`](Self::path) says otherwise, and never reaches beyond its segment.
    pub fn new(method: Method, path: impl Into<String>) -> Self {
        Self {
            method,
            template: path.into(),
            path: None,
            queries: Vec::new(),
            body: None,
            array_style: ArrayStyle::default(),
            register: |api, tool, route| api.register(tool, route, Payload::into_result),
        }
    }

    methods!(get GET, head HEAD, post POST, put PUT, patch PATCH, delete DELETE);

    /// Types the placeholders: a struct with a field for each, a tuple of them in order, or the type of the only one.
    pub fn path<P: JsonSchema>(mut self) -> Self {
        self.path = Some(SchemaGenerator::subschema_for::<P>);
        self
    }

    /// Adds the fields of a struct as the query's parameters. A nested struct or map is written as `name[key]=…`.
    ///
    /// A credential, such as `access_token` or `api_key`, is not an argument. Add it with [`Api::before_send`].
    pub fn query<Q: JsonSchema>(mut self) -> Self {
        self.queries.push(SchemaGenerator::subschema_for::<Q>);
        self
    }

    /// Sets how the query's lists are written. The default is [`ArrayStyle::Repeat`].
    pub fn array_style(mut self, style: ArrayStyle) -> Self {
        self.array_style = style;
        self
    }

    /// Takes the JSON body as the argument `name`. With an `Option`, the model may leave it out.
    ///
    /// As in any tool, null for an optional field means that it is left out. A PATCH also gets the argument `clear`,
    /// which names the `Option` fields to send as null.
    pub fn body<B: JsonSchema>(mut self, name: impl Into<String>) -> Self {
        self.body = Some((name.into(), SchemaGenerator::subschema_for::<B>));
        self
    }

    /// Reads a successful response as this type, which gives the tool its output schema. Fields that the type lacks
    /// are dropped, and an empty response is read as null. One that does not fit is never shown: it is an internal
    /// error or, if the request changed data, an error which says that it succeeded.
    pub fn returns<R: DeserializeOwned + Serialize + JsonSchema + 'static>(mut self) -> Self {
        self.register = |api, tool, route| api.register(tool, route, Payload::into_json::<R>);
        self
    }

    #[track_caller]
    fn register(self, api: &Api, tool: Tool) -> Result<Group, EndpointError> {
        api.check()?;
        let template = Template::parse(&self.template)?;
        let mut generator = SchemaSettings::draft2020_12().into_generator();
        let mut schema_of = |generate: Generate| generate(&mut generator).to_value();
        let path = self.path.map(&mut schema_of);
        let queries: Vec<_> = self.queries.into_iter().map(&mut schema_of).collect();
        let body = self.body.map(|(name, generate)| (name, schema_of(generate)));
        let definitions = generator.take_definitions(true);
        let document = json!({ "$defs": definitions });

        let mut arguments = path_arguments(&document, path.as_ref(), template.names())?;
        for query in &queries {
            let fields = fields(resolve(&document, query)?, |name| {
                Location::Query(name, Style::Nested(self.array_style), Escape::All)
            });
            arguments.extend(fields.ok_or(EndpointError::QueryNotStruct)?);
        }
        let credentials = Credentials::default();
        let is_credential =
            |each: &Argument| matches!(&each.location, Location::Query(name, ..) if credentials.in_query(name));
        let (left_out, mut arguments): (Vec<_>, Vec<_>) = arguments.into_iter().partition(is_credential);
        let mut group = Group::new();
        for Argument { name, .. } in left_out.iter().filter(|each| each.required) {
            group = group.warning(format_args!(
                "tool `{}` requires `{name}` in its query, which is a credential and so not an argument; send it \
                 with `before_send`",
                tool.name()
            ));
        }
        if let Some((name, schema)) = body {
            if name.is_empty() {
                return Err(EndpointError::UnnamedBody);
            }
            let required = !is_nullable(&schema);
            let location = Location::Body(Body {
                format: Format::Json,
                content_type: HeaderValue::from_static("application/json"),
            });
            arguments.push(Argument {
                name,
                location,
                required,
                schema,
            });
        }
        // Every `Option` is nullable, but only a PATCH tells null from a field that is left out.
        let clears = self.method == Method::PATCH && Relay::drops_nulls(&tool);
        let (route, defaults) = Route::new(self.method, template, arguments, definitions, clears)?;
        let tool = route.relay().attach(tool, defaults);
        Ok(group.merge((self.register)(api, tool, route)))
    }
}

impl Api {
    /// A tool that calls an endpoint, for [`Builder::merge`](crate::Builder::merge).
    ///
    /// The endpoint supplies the schemas, and its method the hints, unless `tool` sets them:
    ///
    /// | Method | Read-only | Destructive | Idempotent |
    /// |---|---|---|---|
    /// | GET, HEAD, OPTIONS, TRACE, QUERY | yes | no | yes |
    /// | PUT, DELETE | no | yes | yes |
    /// | POST, PATCH | no | yes | no |
    #[track_caller]
    pub fn tool(&self, tool: Tool, endpoint: Endpoint) -> Group {
        let name = tool.name().to_owned();
        match endpoint.register(self, tool) {
            Ok(group) => group,
            Err(error) => Group::new().mistake(format_args!("tool `{name}` {error}")),
        }
    }
}

fn is_nullable(schema: &Value) -> bool {
    has_type(schema, "null") || items(&schema["anyOf"]).iter().any(|form| has_type(form, "null"))
}

/// An argument for each placeholder, with the schema at the same position.
fn by_position(names: &[String], schemas: &[Value]) -> Result<Vec<Argument>, EndpointError> {
    let values = schemas.len();
    let placeholders = names.len();
    if values != placeholders {
        return Err(EndpointError::PathTypeLength { values, placeholders });
    }
    let argument = |(name, schema): (&String, &Value)| Argument::path(name, schema.clone());
    Ok(names.iter().zip(schemas).map(argument).collect())
}

fn path_arguments(document: &Value, schema: Option<&Value>, names: &[String]) -> Result<Vec<Argument>, EndpointError> {
    let Some(schema) = schema else {
        return by_position(names, &vec![json!({ "type": "string" }); names.len()]);
    };
    let schema = resolve(document, schema)?;
    let arguments = if let Some(tuple) = schema["prefixItems"].as_array() {
        by_position(names, tuple)?
    } else if let Some(fields) = fields(schema, |name| Location::Path(name, Escape::All)) {
        fields
    } else {
        by_position(names, std::slice::from_ref(schema))?
    };
    for Argument { name, schema, .. } in &arguments {
        expect_scalar(name, resolve(document, schema)?)?;
    }
    Ok(arguments)
}

pub(super) fn expect_scalar(name: &str, schema: &Value) -> Result<(), EndpointError> {
    if has_type(schema, "object") || has_type(schema, "array") {
        return Err(EndpointError::PathNotScalar(name.into()));
    }
    Ok(())
}

/// An argument for each field, if `schema` is an object that lists them all.
pub(super) fn fields(schema: &Value, location: impl Fn(String) -> Location) -> Option<Vec<Argument>> {
    let is_open = OPEN_KEYWORDS
        .iter()
        .any(|keyword| schema.get(keyword).is_some_and(|value| value != false));
    if !has_type(schema, "object") || is_open {
        return None;
    }
    let arguments = properties(schema).map(|(name, field)| Argument {
        name: name.clone(),
        location: location(name.clone()),
        required: required(schema).any(|required| required == name),
        schema: field.clone(),
    });
    Some(arguments.collect())
}
