//! How the body of a successful response becomes a tool's result.

use std::borrow::Cow;
use std::fmt::Display;

use encoding_rs::{Encoding, UTF_8};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use mcp_core::internal::Relay;
use mcp_core::{BoxError, Content, Error, Json, ToolResult};
use mediatype::{MediaType, MediaTypeBuf, ReadParams, names};
use serde::de::DeserializeOwned;

use super::integers::quote_inexact;
use super::reserved::has_reserved_key;

/// A response's body, or its beginning, with what says how to read it.
pub(super) struct Payload {
    status: StatusCode,
    /// Whether the request may have changed data, so that a model must not be led to repeat it.
    changes_data: bool,
    media_type: Option<MediaTypeBuf>,
    pub(super) location: Option<String>,
    /// The headers that the model is shown, a line for each.
    pub(super) headers: Vec<String>,
    pub(super) bytes: Vec<u8>,
}

pub(super) fn describe(status: StatusCode) -> String {
    match status.canonical_reason() {
        Some(reason) => format!("{} {reason}", status.as_str()),
        None => status.as_str().into(),
    }
}

pub(super) fn is_json(media_type: &MediaType<'_>) -> bool {
    media_type.subty == names::JSON || media_type.suffix == Some(names::JSON)
}

/// Whether a type is text, whatever it is filed under, as an SVG or a playlist is.
pub(super) fn is_text(media_type: &MediaType<'_>) -> bool {
    let subtype = media_type.subty.as_str().to_ascii_lowercase();
    media_type.ty == names::TEXT
        || media_type.suffix == Some(names::XML)
        || ["mpegurl", "scpls"].iter().any(|playlist| subtype.ends_with(playlist))
}

impl Payload {
    /// With no bytes or headers yet.
    pub(super) fn new(head: &Parts, changes_data: bool) -> Self {
        let media_type = head.headers.get(CONTENT_TYPE);
        Self {
            status: head.status,
            changes_data,
            media_type: media_type.and_then(|value| value.to_str().ok()?.parse().ok()),
            location: None,
            headers: Vec::new(),
            bytes: Vec::new(),
        }
    }

    pub(super) fn text(&self) -> Cow<'_, str> {
        self.decode().0
    }

    /// The body as text, in the encoding that its media type names, and whether any bytes had to be replaced.
    fn decode(&self) -> (Cow<'_, str>, bool) {
        let charset = self.media_type.as_ref().and_then(|kind| kind.get_param(names::CHARSET));
        let encoding = charset.and_then(|charset| Encoding::for_label(charset.unquoted_str().as_bytes()));
        let (text, _, is_malformed) = encoding.unwrap_or(UTF_8).decode(&self.bytes);
        (text, is_malformed)
    }

    /// Ends an error about a request that succeeded.
    pub(super) fn advice(&self) -> &'static str {
        if self.changes_data {
            ". Do not repeat the request"
        } else {
            ""
        }
    }

    /// The error for a body that the model does not get, for a reason that it may know.
    pub(super) fn withheld(&self, reason: impl Display) -> Error {
        let advice = self.advice();
        Error::tool(format_args!(
            "the request succeeded, but its response cannot be returned: {reason}{advice}"
        ))
    }

    /// The error for a body that could not be read. Only the log gets the cause.
    pub(super) fn unreadable(&self, cause: BoxError) -> Error {
        if !self.changes_data {
            return cause.into();
        }
        tracing::error!(%cause, "an endpoint succeeded, but its response could not be read");
        self.withheld("it is not what was expected")
    }

    /// The outer error is for JSON that must not be parsed at all.
    fn parse<R: DeserializeOwned>(&self) -> Result<serde_json::Result<R>, Error> {
        let text = if self.bytes.is_empty() {
            "null".into()
        } else {
            self.text()
        };
        if has_reserved_key(&text) {
            return Err(self.withheld("it has a key that is reserved by serde_json"));
        }
        let parsed = serde_json::from_str(&text);
        // A `Value` would round a wide integer. A type that has a number there takes no string, and keeps what it has read.
        let exact = parsed.is_ok().then(|| quote_inexact(&text)).flatten();
        Ok(exact
            .and_then(|json| serde_json::from_str(&json).ok())
            .map_or(parsed, Ok))
    }

    /// The result of an endpoint that declares its response's type. An empty body is read as null.
    pub(super) fn into_json<R: DeserializeOwned>(self) -> Result<Json<R>, Error> {
        if self.status == StatusCode::NOT_MODIFIED {
            return Err(Error::tool(self.summary()));
        }
        self.parse()?.map(Json).map_err(|error| {
            let cause = without_data(&error);
            self.unreadable(format!("the endpoint's response is not the JSON expected: {cause}").into())
        })
    }

    /// The result of any other endpoint, which follows the response's media type.
    pub(super) fn into_result(self) -> Result<ToolResult, Error> {
        let result = self.body_result()?;
        if self.headers.is_empty() {
            return Ok(result);
        }
        let note = format!("\nResponse headers:\n{}", self.headers.join("\n"));
        Ok(Relay::add_note(result, note))
    }

    fn body_result(&self) -> Result<ToolResult, Error> {
        let block = match self.media_type.as_ref().map(MediaTypeBuf::to_ref) {
            _ if self.bytes.is_empty() => Content::text(self.summary()),
            Some(kind) if is_json(&kind) => match self.parse()? {
                Ok(value) => return Ok(ToolResult::new().structured(value)),
                // A model can read lines of JSON, or whatever else was sent under that name.
                Err(_) => self.text_block(Some(&kind))?,
            },
            Some(kind) if is_text(&kind) => self.text_block(Some(&kind))?,
            Some(kind) if kind.ty == names::IMAGE => Content::image(&self.bytes, essence(&kind)),
            Some(kind) if kind.ty == names::AUDIO => Content::audio(&self.bytes, essence(&kind)),
            kind => self.text_block(kind.as_ref())?,
        };
        Ok(ToolResult::new().content(block))
    }

    /// What there is to say of a response with no body.
    fn summary(&self) -> String {
        let status = describe(self.status);
        match (self.status, &self.location) {
            (StatusCode::CREATED | StatusCode::ACCEPTED, Some(location)) => format!("{status}\nLocation: {location}"),
            (StatusCode::NOT_MODIFIED, _) => format!("{status}: the request succeeded, and nothing has changed"),
            _ => "ok".into(),
        }
    }

    /// The body as text, if it says that it is text or reads like text.
    fn text_block(&self, kind: Option<&MediaType<'_>>) -> Result<Content, Error> {
        let (text, is_malformed) = self.decode();
        let is_declared = kind.is_some_and(|kind| kind.ty == names::TEXT);
        let is_readable = !is_malformed && !text.contains('\0');
        if is_declared || is_readable {
            return Ok(Content::text(text));
        }
        let size = self.bytes.len();
        let kind = kind.map_or("binary data".into(), essence);
        Err(Error::tool(format!(
            "the request succeeded, but a tool cannot return its {size} bytes of {kind}{}",
            self.advice()
        )))
    }
}

/// Words an error for the log. serde's own messages about a value quote it, so those give only its position.
fn without_data(error: &serde_json::Error) -> String {
    let message = error.to_string();
    if !error.is_data() || message.starts_with("missing field") {
        return message;
    }
    format!("a wrong value at line {} column {}", error.line(), error.column())
}

fn essence(media_type: &MediaType<'_>) -> String {
    media_type.essence().to_string().to_ascii_lowercase()
}
