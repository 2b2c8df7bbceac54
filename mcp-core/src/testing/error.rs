//! What a test learns of a request that failed.

use std::fmt;

use http::{HeaderMap, StatusCode};
use serde_json::Value;

/// A refusal, a JSON-RPC error, or a tool's result with `isError`.
#[derive(Clone, Debug)]
pub struct TestError {
    code: Option<i64>,
    message: String,
    data: Option<Box<Value>>,
    cause: Option<String>,
    status: StatusCode,
    headers: Box<HeaderMap>,
}

impl TestError {
    pub(super) fn new(message: impl fmt::Display) -> Self {
        Self {
            code: None,
            message: message.to_string(),
            data: None,
            cause: None,
            status: StatusCode::OK,
            headers: Box::default(),
        }
    }

    pub(super) fn of_rpc(error: &Value) -> Self {
        Self {
            code: error["code"].as_i64(),
            data: error.get("data").cloned().map(Box::new),
            ..Self::new(error["message"].as_str().unwrap_or_default())
        }
    }

    pub(super) fn another_type(error: &serde_json::Error) -> Self {
        Self::new(format!("the result has another type: {error}"))
    }

    pub(super) fn caused_by(self, cause: Option<String>) -> Self {
        Self { cause, ..self }
    }

    pub(super) fn in_response(self, status: StatusCode, headers: HeaderMap) -> Self {
        Self {
            status,
            headers: Box::new(headers),
            ..self
        }
    }

    /// The JSON-RPC error's code. `None` for a tool's `isError`.
    pub fn code(&self) -> Option<i64> {
        self.code
    }

    /// The JSON-RPC error's `data`.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_deref()
    }

    /// What the client was told.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// What only the log was told: the cause of an internal error, or the reason for a denial.
    pub fn cause(&self) -> Option<&str> {
        self.cause.as_deref()
    }

    /// The response's HTTP status, such as 401 or 429. A tool that ran and failed has 200.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The response's HTTP headers, such as `www-authenticate` and `retry-after`. Only the client of a service gets any.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }
}

impl fmt::Display for TestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.cause
            .iter()
            .try_for_each(|cause| write!(f, ", caused by: {cause}"))
    }
}

impl std::error::Error for TestError {}
