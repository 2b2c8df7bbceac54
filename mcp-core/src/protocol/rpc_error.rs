//! JSON-RPC errors, each with the HTTP status that it travels under.

use std::borrow::Cow;
use std::num::NonZero;
use std::time::Duration;

use http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json};

use super::Revision;
use crate::support::util::cut;

/// The codes that JSON-RPC and MCP define.
pub(super) mod code {
    pub(crate) const PARSE_ERROR: i32 = -32700;
    pub(crate) const INVALID_REQUEST: i32 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
    pub(crate) const INVALID_PARAMS: i32 = -32602;
    pub(crate) const INTERNAL_ERROR: i32 = -32603;
    pub(crate) const RESOURCE_NOT_FOUND: i32 = -32002;
    pub(crate) const HEADER_MISMATCH: i32 = -32020;
    pub(crate) const UNSUPPORTED_REVISION: i32 = -32022;
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct RpcError {
    pub(crate) code: i32,
    /// Only one that is owned can hold what the client sent.
    pub(crate) message: Cow<'static, str>,
    #[serde(skip_serializing_if = "Data::is_empty")]
    pub(super) data: Box<Data>,
    #[serde(skip)]
    pub(crate) status: StatusCode,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Data {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) challenge: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) required_scopes: Vec<String>,
    /// In seconds, since a client cannot always read the header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retry_after: Option<NonZero<u32>>,
    /// An object of any other fields.
    #[serde(flatten)]
    other: Option<Value>,
}

impl Data {
    fn is_empty(&self) -> bool {
        self.challenge.is_none()
            && self.required_scopes.is_empty()
            && self.retry_after.is_none()
            && self.other.is_none()
    }
}

impl RpcError {
    #[cold]
    pub(crate) fn new(status: StatusCode, code: i32, message: impl Into<Cow<'static, str>>) -> Self {
        Self {
            code,
            message: message.into(),
            data: Box::default(),
            status,
        }
    }

    pub(crate) fn with_data(mut self, fields: Value) -> Self {
        self.data.other = Some(fields);
        self
    }

    /// The challenge is repeated in the body, because some gateways rename the header.
    pub(crate) fn with_challenge(mut self, challenge: Option<String>) -> Self {
        self.data.challenge = challenge;
        self
    }

    pub(crate) fn retry_after(mut self, wait: Duration) -> Self {
        self.data.retry_after = NonZero::new(wait.as_secs_f64().ceil().max(1.0) as u32);
        self
    }

    /// What is wrong, with nothing that the client sent.
    pub(crate) fn reason(&self) -> &'static str {
        match (&self.message, self.code) {
            (Cow::Borrowed(message), _) => message,
            (_, code::PARSE_ERROR) => "the message is not JSON",
            (_, code::METHOD_NOT_FOUND) => "there is no such method",
            (_, code::INVALID_PARAMS) => "the params are not what the method takes",
            (_, code::HEADER_MISMATCH) => "a routing header is missing, or does not match the message",
            (_, code::UNSUPPORTED_REVISION) => "the protocol revision is not supported",
            _ => "the message is not a valid request",
        }
    }

    pub(crate) fn missing_scopes(required: &[String], message: &str) -> Self {
        let mut error = Self::http(StatusCode::FORBIDDEN, message.to_owned());
        error.data.required_scopes = required.to_vec();
        error
    }

    #[cold]
    pub(crate) fn bad_request(code: i32, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    /// An error that JSON-RPC has no code for, which takes its HTTP status as its code.
    #[cold]
    pub(crate) fn http(status: StatusCode, message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(status, status.as_u16().into(), message)
    }

    #[cold]
    pub(crate) fn parse(cause: impl std::fmt::Display) -> Self {
        Self::bad_request(code::PARSE_ERROR, format!("the message is not JSON: {cause}"))
    }

    #[cold]
    pub(crate) fn invalid_request(message: impl Into<Cow<'static, str>>) -> Self {
        Self::bad_request(code::INVALID_REQUEST, message)
    }

    pub(crate) fn unknown_method(method: &str, revision: Revision) -> Self {
        let status = if revision.is_modern() {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::OK
        };
        Self::new(
            status,
            code::METHOD_NOT_FOUND,
            format!("method not found: {}", cut(method, 128)),
        )
    }

    #[cold]
    pub(crate) fn invalid_params(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::OK, code::INVALID_PARAMS, message)
    }

    pub(crate) fn internal(message: impl Into<Cow<'static, str>>) -> Self {
        Self::new(StatusCode::OK, code::INTERNAL_ERROR, message)
    }

    pub(crate) fn resource_not_found(uri: &str, revision: Revision) -> Self {
        let code = if revision.is_modern() {
            code::INVALID_PARAMS
        } else {
            code::RESOURCE_NOT_FOUND
        };
        Self::new(StatusCode::OK, code, "resource not found").with_data(json!({ "uri": cut(uri, 2048) }))
    }
}
