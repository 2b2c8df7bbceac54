//! Reads a JSON-RPC message in one pass. Large parts are not copied: only their position in the text is kept.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::rpc_error::code;
use super::skim::skim;
use super::wire::{FromObject, Params, Raw, WholeWire, Wire, WireMeta, object};
use super::{LogLevel, Op, Revision, RpcError};
use crate::support::json::{self, HoldsJson, JsonError, Numbers, container_limit};

/// Every reply repeats the id, even one that refuses the request. In bytes of JSON, without a string's quotes.
const MAX_ID: usize = 64 * 1024;

/// Every progress report repeats the token. Measured as an id is.
const MAX_PROGRESS_TOKEN: usize = 1024;

/// Stands for params that cannot be read. Nothing takes it for an object, so whatever needs them fails.
const UNREADABLE: &str = "null";

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Kind {
    Request,
    Notification,
    /// The client's answer to a question of ours.
    Response,

    #[default]
    Invalid,
}

/// Where a part of the message is in its text. Empty if it has no such part.
type Span = Range<usize>;

#[derive(Default)]
pub(crate) struct Envelope {
    text: String,
    pub(crate) kind: Kind,
    pub(crate) op: Op,
    pub(crate) method: Cow<'static, str>,
    /// The tool's or prompt's name, or the resource's URI.
    pub(crate) target: Option<String>,
    pub(crate) meta: Meta,
    /// What is wrong with the message, or else with its params.
    pub(crate) error: Option<Box<RpcError>>,
    id: Span,
    arguments: Span,
    /// The numbers in the arguments, if reading the message has vetted those.
    vetted_numbers: Option<Numbers>,
    task_id: Span,
    cursor: Span,
    input_responses: Span,
    request_state: Span,
}

/// The parts of `_meta` that the protocol defines.
#[derive(Default)]
pub(crate) struct Meta {
    pub(crate) protocol_version: Option<Cow<'static, str>>,
    client_capabilities: Span,
    progress_token: Span,
    pub(crate) log_level: Option<LogLevel>,
    pub(crate) traceparent: Option<String>,
}

fn span(text: &str, part: Option<Raw<'_>>) -> Span {
    let Some(Raw(part)) = part else { return 0..0 };
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Some versions of serde_json fail on such a key in a part that is only kept as text, and others let it through.
fn refuse_reserved_keys(text: &str) -> Result<(), RpcError> {
    json::refuse_reserved_keys(text)
        .map_err(|error| RpcError::invalid_params(format!("`params` cannot be read: {error}")))
}

/// Keeps the name of a revision, which takes no allocation if the revision is a known one.
fn revision_name(name: Cow<'_, str>) -> Cow<'static, str> {
    match Revision::parse(&name) {
        Some(known) => Cow::Borrowed(known.as_str()),
        None => Cow::Owned(name.into_owned()),
    }
}

impl Envelope {
    pub(crate) fn parse(mut bytes: Vec<u8>) -> Self {
        if bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        let mut envelope = Self::default();
        let Ok(text) = String::from_utf8(bytes) else {
            envelope.error = Some(Box::new(RpcError::parse("it is not UTF-8")));
            return envelope;
        };
        let mut read = envelope.read(&text);
        if envelope.kind != Kind::Invalid && container_limit::is_exceeded(&text) {
            // Nothing but a request's id is kept, so nothing else of the message is ever parsed.
            let id = if envelope.kind == Kind::Request {
                envelope.id
            } else {
                0..0
            };
            envelope = Self { id, ..Self::default() };
            read = Err(RpcError::invalid_request(container_limit::too_many()));
        }
        envelope.text = text;
        envelope.error = read.err().map(Box::new);
        envelope
    }

    fn read(&mut self, text: &str) -> Result<(), RpcError> {
        match &skim(text) {
            Ok(wire) => self.read_whole(text, wire),
            Err(_) => self.read_unusual(text),
        }
    }

    /// Reads the message again, expecting less of it each time, which shows what is wrong with it if anything is.
    #[cold]
    fn read_unusual(&mut self, text: &str) -> Result<(), RpcError> {
        let error = match object::<WholeWire>(text) {
            Ok(wire) => return self.read_whole(text, &wire),
            Err(error) => error,
        };
        if let Ok(wire) = object::<Wire<IgnoredAny>>(text) {
            self.read_head(text, &wire)?;
            refuse_reserved_keys(text)?;
            return Err(RpcError::invalid_params(
                "`params` and its `_meta` must be objects that give each field once",
            ));
        }
        serde_json::from_str::<IgnoredAny>(text).map_err(RpcError::parse)?;
        Err(RpcError::invalid_request(match text.trim_start().as_bytes().first() {
            Some(b'[') => "batches are not supported; send one request at a time".into(),
            Some(b'{') => format!("the message is ambiguous: {error}"),
            _ => "the message must be a JSON-RPC request object".into(),
        }))
    }

    fn read_whole(&mut self, text: &str, wire: &WholeWire<'_>) -> Result<(), RpcError> {
        self.read_head(text, wire)?;
        if let Some(FromObject(params)) = &wire.params {
            self.read_params(text, params)?;
        }
        match self.op.target_field() {
            Some(field) if self.target.is_none() => Err(RpcError::invalid_params(format!(
                "`params.{field}` is required, and must be a string"
            ))),
            _ => Ok(()),
        }
    }

    /// Reads all but the params.
    fn read_head<P>(&mut self, text: &str, wire: &Wire<'_, P>) -> Result<(), RpcError> {
        if wire.id.is_some_and(|id| id.is_longer_than(MAX_ID)) {
            return Err(RpcError::invalid_request(format!(
                "`id` may be at most {MAX_ID} bytes long"
            )));
        }
        self.id = span(text, wire.id.filter(|id| id.is_id()));
        if wire.jsonrpc.and_then(Raw::into_string).as_deref() != Some("2.0") {
            return Err(RpcError::invalid_request(r#"`jsonrpc` must be "2.0""#));
        }
        if wire.method.is_none() && (wire.result.is_some() || wire.error.is_some()) {
            self.kind = Kind::Response;
            return Ok(());
        }
        if wire.id.is_some() && self.id.is_empty() {
            return Err(RpcError::invalid_request(
                "`id` must be a string or an integer; a notification leaves it out",
            ));
        }
        let Some(method) = wire.method.and_then(Raw::into_string) else {
            return Err(RpcError::invalid_request("`method` must be a string"));
        };
        self.op = Op::of(&method);
        self.method = match self.op.method() {
            Some(known) => Cow::Borrowed(known),
            None => Cow::Owned(method.into_owned()),
        };
        self.kind = if self.id.is_empty() {
            Kind::Notification
        } else {
            Kind::Request
        };
        Ok(())
    }

    fn read_params(&mut self, text: &str, params: &Params<'_>) -> Result<(), RpcError> {
        self.arguments = span(text, params.arguments);
        self.vetted_numbers = params.vetted_numbers;
        self.task_id = span(text, params.task_id);
        self.cursor = span(text, params.cursor);
        self.input_responses = span(text, params.input_responses);
        self.request_state = span(text, params.request_state);
        let target = match self.op.target_field() {
            Some("name") => params.name,
            Some("uri") => params.uri,
            _ => None,
        };
        self.target = target.and_then(Raw::into_string).map(Cow::into_owned);
        match &params.meta {
            Some(meta) => self.read_meta(text, meta),
            None => Ok(()),
        }
    }

    fn read_meta(&mut self, text: &str, meta: &WireMeta<'_>) -> Result<(), RpcError> {
        // A null level counts as no level. The other parts need no such rule, since a wrong type makes them absent.
        let log_level = meta.log_level.and_then(Raw::unless_null);
        self.meta = Meta {
            protocol_version: meta.protocol_version.and_then(Raw::into_string).map(revision_name),
            client_capabilities: span(text, meta.client_capabilities.filter(|raw| raw.0.starts_with('{'))),
            progress_token: span(text, meta.progress_token.filter(|token| token.is_id())),
            log_level: log_level.and_then(|level| serde_json::from_str(level.0).ok()),
            traceparent: meta.traceparent.and_then(Raw::into_string).map(Cow::into_owned),
        };
        if log_level.is_some() && self.meta.log_level.is_none() {
            return Err(LogLevel::invalid());
        }
        if meta
            .progress_token
            .is_some_and(|token| token.is_longer_than(MAX_PROGRESS_TOKEN))
        {
            self.meta.progress_token = 0..0;
            return Err(RpcError::invalid_params(format!(
                "`params._meta.progressToken` may be at most {MAX_PROGRESS_TOKEN} bytes long"
            )));
        }
        if let Some(error) = &meta.error {
            return Err(RpcError::invalid_params(format!(
                "`params._meta` cannot be read: {error}"
            )));
        }
        Ok(())
    }

    pub(super) fn expect_modern_meta(&self) -> Result<(), RpcError> {
        let missing = match (&self.meta.protocol_version, self.meta.client_capabilities.is_empty()) {
            (None, _) => "the string `io.modelcontextprotocol/protocolVersion`",
            (_, true) => "the object `io.modelcontextprotocol/clientCapabilities`",
            _ => return Ok(()),
        };
        Err(RpcError::bad_request(
            code::INVALID_PARAMS,
            format!("`params._meta` must hold {missing}"),
        ))
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn client_capabilities(&self) -> Option<&str> {
        self.json(&self.meta.client_capabilities)
    }

    pub(crate) fn progress_token(&self) -> Option<&RawValue> {
        serde_json::from_str(self.json(&self.meta.progress_token)?).ok()
    }

    fn json(&self, span: &Span) -> Option<&str> {
        (!span.is_empty()).then(|| &self.text[span.clone()])
    }

    /// The id exactly as it was written.
    pub(crate) fn id(&self) -> Option<&str> {
        self.json(&self.id)
    }

    pub(crate) fn cursor(&self) -> Result<Option<String>, RpcError> {
        self.string_field(&self.cursor, "`params.cursor` must be a string")
    }

    pub(crate) fn request_state(&self) -> Result<Option<String>, RpcError> {
        self.string_field(&self.request_state, "`params.requestState` must be a string")
    }

    pub(crate) fn input_responses(&self) -> Result<Option<Map<String, Value>>, RpcError> {
        match self.json(&self.input_responses).map(json::parse) {
            None => Ok(None),
            Some(Ok(Value::Object(responses))) => Ok(Some(responses)),
            Some(Ok(_)) => Err(RpcError::invalid_params("`params.inputResponses` must be an object")),
            Some(Err(error)) => Err(RpcError::invalid_params(format!(
                "`params.inputResponses` cannot be read: {error}"
            ))),
        }
    }

    /// The `taskId`, if the first pass found one and nothing else that a task's methods read.
    pub(crate) fn lone_task_id(&self) -> Option<Cow<'_, str>> {
        if !self.input_responses.is_empty() {
            return None;
        }
        Raw(self.json(&self.task_id)?).into_string()
    }

    /// Whether this request continues one that asked the client something.
    pub(crate) fn is_retry(&self) -> bool {
        !self.input_responses.is_empty() || !self.request_state.is_empty()
    }

    fn string_field(&self, span: &Span, expected: &'static str) -> Result<Option<String>, RpcError> {
        self.json(span)
            .map(serde_json::from_str)
            .transpose()
            .map_err(|_| RpcError::invalid_params(expected))
    }

    /// Reads the params of a method that is too rare to have its fields in the first pass.
    pub(crate) fn params<'a, T: Deserialize<'a>>(&'a self, expected: &str) -> Result<T, RpcError> {
        refuse_reserved_keys(&self.text)?;
        object(self.raw_params()).map_err(|_| RpcError::invalid_params(format!("`params` must hold {expected}")))
    }

    /// All of `_meta`, of which the first pass keeps only the parts that the protocol defines.
    ///
    /// A `_meta` that cannot be read is empty here. It is also the message's `error`, so the request is never served.
    pub(crate) fn whole_meta(&self) -> Map<String, Value> {
        #[derive(Deserialize)]
        struct WithMeta<'a> {
            #[serde(borrow)]
            _meta: &'a RawValue,
        }
        // The other params are skipped as in the first pass, so nothing in them can make this one fail.
        let params = object::<Wire<FromObject<WithMeta>>>(&self.text)
            .ok()
            .and_then(|wire| wire.params);
        match params.map(|FromObject(WithMeta { _meta })| json::parse(_meta.get())) {
            Some(Ok(Value::Object(meta))) => meta,
            _ => Map::new(),
        }
    }

    /// The params without `_meta`, as JSON. A repeated field is kept, for validation to refuse.
    pub(crate) fn own_params(&self) -> String {
        struct Members(Vec<String>);

        impl<'de> Visitor<'de> for Members {
            type Value = String;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<String, A::Error> {
                while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
                    if name != "_meta" {
                        self.0.push(format!("{}:{value}", Value::String(name)));
                    }
                }
                Ok(format!("{{{}}}", self.0.join(",")))
            }
        }

        let members = serde_json::Deserializer::from_str(self.raw_params()).deserialize_map(Members(Vec::new()));
        members.unwrap_or_else(|_| UNREADABLE.into())
    }

    fn raw_params(&self) -> &str {
        match object::<Wire<&RawValue>>(&self.text) {
            Ok(wire) => wire.params.map_or("{}", RawValue::get),
            Err(_) => UNREADABLE,
        }
    }

    /// The `result` of a response. `None` if the client answered with an error, or with JSON that cannot be read.
    pub(crate) fn result(&self) -> Option<Value> {
        let wire = object::<Wire<IgnoredAny>>(&self.text).ok()?;
        json::parse(wire.result?.0).ok()
    }
}

/// The part of a message that a run keeps is its arguments.
impl HoldsJson for Envelope {
    fn json_text(&self) -> &str {
        self.json(&self.arguments).unwrap_or("{}")
    }

    fn vet(&self) -> Result<Numbers, JsonError> {
        match self.vetted_numbers {
            Some(numbers) => Ok(numbers),
            None => json::vet_exact(self.json_text()),
        }
    }
}
