//! Checks the headers that mirror parts of the body, so that a proxy and the server never act on different requests.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::requested::REVISION_HEADER;
use super::rpc_error::code;
use super::{Envelope, Kind, Op, Revision, RpcError};
use crate::schema::SchemaError;
use crate::schema::walk::{self, Keywords};
use crate::support::util::cut;

static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");

/// How much of a value an error repeats.
const MAX_QUOTED: usize = 128;

impl Envelope {
    /// The revision that the message names or implies, or else the one in its header.
    pub(crate) fn revision(&self, headers: Option<&HeaderMap>) -> Result<Option<Revision>, RpcError> {
        let revision = match self.meta.protocol_version.as_deref() {
            Some(name) => {
                if let Some(headers) = headers
                    && self.kind == Kind::Request
                {
                    Mirror::plain(&REVISION_HEADER).check_text(headers, name, Presence::Required)?;
                }
                Some(Revision::supported(name)?)
            }
            // The handshake negotiates in its body, whatever the client hoped for in the header.
            None if self.op == Op::Initialize => Some(Revision::V2025_11_25),
            None => {
                let is_modern = matches!(self.op, Op::Discover | Op::Listen | Op::StreamEvents)
                    || self.client_capabilities().is_some();
                Revision::in_header(headers)?.or(is_modern.then_some(Revision::V2026_07_28))
            }
        };
        if revision.is_some_and(Revision::is_modern) && self.kind == Kind::Request {
            self.expect_modern_meta()?;
        }
        Ok(revision)
    }
}

/// Checks the headers that repeat a message's method and the name of its item.
pub(crate) fn check_envelope(headers: &HeaderMap, envelope: &Envelope, revision: Revision) -> Result<(), RpcError> {
    let presence = Presence::in_revision(revision);
    Mirror::plain(&METHOD).check_text(headers, &envelope.method, presence)?;
    match (envelope.op, envelope.target.as_deref()) {
        (Op::CallTool | Op::GetPrompt | Op::ReadResource, Some(target)) => check_name(headers, target, revision),
        _ => Ok(()),
    }
}

/// Checks the header that names what a request is about.
pub(crate) fn check_name(headers: &HeaderMap, name: &str, revision: Revision) -> Result<(), RpcError> {
    Mirror::encodable(&NAME).check_text(headers, name, Presence::in_revision(revision))
}

/// The headers that a client sends with a method and the name of its item.
pub(crate) fn envelope_headers(method: &str, name: Option<&str>) -> HeaderMap {
    let values = [(&METHOD, Some(method)), (&NAME, name)].into_iter();
    values
        .filter_map(|(header, text)| Some((header.clone(), encode(text?)?)))
        .collect()
}

/// Whether a header must be sent when the body has its value. One that is sent must be right in either case.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Required,
    Optional,
}

impl Presence {
    fn in_revision(revision: Revision) -> Self {
        if revision.is_modern() {
            Self::Required
        } else {
            Self::Optional
        }
    }
}

/// A header that repeats a value of the body.
struct Mirror<'a> {
    name: &'a HeaderName,
    allows_base64: bool,
}

impl<'a> Mirror<'a> {
    fn plain(name: &'a HeaderName) -> Self {
        Self {
            name,
            allows_base64: false,
        }
    }

    /// A header whose value may be written as `=?base64?…?=`.
    fn encodable(name: &'a HeaderName) -> Self {
        Self {
            name,
            allows_base64: true,
        }
    }

    fn check_text(&self, headers: &HeaderMap, body: &str, presence: Presence) -> Result<(), RpcError> {
        self.check(headers, Some(body), presence, |header| header == body)
    }

    fn check(
        &self,
        headers: &HeaderMap,
        body: Option<&str>,
        presence: Presence,
        matches: impl Fn(&str) -> bool,
    ) -> Result<(), RpcError> {
        let mut is_missing = presence == Presence::Required && body.is_some();
        for value in headers.get_all(self.name) {
            let Some(text) = self.read(value) else {
                return Err(self.mismatch("is neither ASCII nor valid `=?base64?…?=`", body));
            };
            if body.is_none() || !matches(&text) {
                return Err(self.mismatch(&format!("is {:?}", cut(&text, MAX_QUOTED)), body));
            }
            is_missing = false;
        }
        if is_missing {
            return Err(self.mismatch("is missing", body));
        }
        Ok(())
    }

    #[inline]
    fn read<'v>(&self, value: &'v HeaderValue) -> Option<Cow<'v, str>> {
        let text = value.to_str().ok()?.trim_ascii();
        if self.allows_base64 {
            decode(text)
        } else {
            Some(text.into())
        }
    }

    #[cold]
    fn mismatch(&self, found: &str, body: Option<&str>) -> RpcError {
        let body = match body {
            Some(body) => format!("{:?}", cut(body, MAX_QUOTED)),
            None => "no such value".into(),
        };
        let message = format!("the {} header {found}, but the body has {body}", self.name);
        RpcError::bad_request(code::HEADER_MISMATCH, message)
    }
}

#[inline]
fn decode(header: &str) -> Option<Cow<'_, str>> {
    match header
        .strip_prefix("=?base64?")
        .and_then(|rest| rest.strip_suffix("?="))
    {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(header.into()),
    }
}

fn encode(text: &str) -> Option<HeaderValue> {
    if text.bytes().all(|byte| byte.is_ascii_graphic()) && !text.starts_with("=?") {
        text.parse().ok()
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text)).parse().ok()
    }
}

/// An argument that its schema marks with `x-mcp-header`.
pub(crate) struct Mirrored {
    header: HeaderName,
    path: Vec<String>,
}

impl Mirrored {
    pub(crate) fn find(schema: &Value) -> Result<Vec<Self>, SchemaError> {
        let mut found = Vec::new();
        let mut marked = 0;
        walk::each(schema, &mut |schema| {
            marked += usize::from(schema.contains_key("x-mcp-header"))
        });
        if marked > 0 {
            Self::collect(schema, &[], &mut found)?;
        }
        if found.len() < marked {
            return Err(SchemaError::NestedHeader);
        }
        Ok(found)
    }

    fn collect(schema: &Value, path: &[String], found: &mut Vec<Self>) -> Result<(), SchemaError> {
        for (name, field) in schema.properties() {
            let path = [path, std::slice::from_ref(name)].concat();
            Self::collect(field, &path, found)?;
            let Some(mark) = field.get("x-mcp-header") else {
                continue;
            };
            let header = match mark.as_str() {
                None | Some("") => None,
                Some(mark) => HeaderName::try_from(format!("mcp-param-{mark}")).ok(),
            };
            let is_free = |header: &HeaderName| found.iter().all(|other| other.header != *header);
            let Some(header) = header.filter(is_free) else {
                return Err(SchemaError::BadHeaderName {
                    field: name.clone(),
                    header: mark.clone(),
                });
            };
            if !matches!(field["type"].as_str(), Some("string" | "integer" | "boolean")) {
                return Err(SchemaError::BadHeaderType { field: name.clone() });
            }
            found.push(Self { header, path });
        }
        Ok(())
    }

    /// The argument, and its text unless it is absent.
    fn argument<'a>(&self, arguments: &'a Value) -> (&'a Value, Option<String>) {
        let value = self.path.iter().fold(arguments, |value, name| &value[name]);
        let text = match value {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        (value, text)
    }

    /// The header that a client sends with these arguments.
    pub(crate) fn header_for(&self, arguments: &Value) -> Option<(HeaderName, HeaderValue)> {
        let (_, text) = self.argument(arguments);
        Some((self.header.clone(), encode(&text?)?))
    }

    #[cold]
    pub(crate) fn check(&self, headers: &HeaderMap, arguments: &Value, revision: Revision) -> Result<(), RpcError> {
        let (value, body) = self.argument(arguments);
        let matches = |header: &str| {
            let header = if value.is_number() {
                without_zero_fraction(header)
            } else {
                header
            };
            Some(header) == body.as_deref()
        };
        Mirror::encodable(&self.header).check(headers, body.as_deref(), Presence::in_revision(revision), matches)
    }
}

/// `42.0` is the integer 42. Comparing digits avoids rounding a large one into a match.
fn without_zero_fraction(number: &str) -> &str {
    match number.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => number,
    }
}
