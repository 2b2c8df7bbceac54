//! A request that is turned away before its message is read.

use std::borrow::Cow;

use http::StatusCode;

/// What is wrong with a request as HTTP. Unlike a `AdmissionError`, it never reaches the core, so its answer has no id.
pub(super) struct HttpError {
    pub(super) status: StatusCode,
    pub(super) cause: Cow<'static, str>,
}

impl HttpError {
    pub(super) fn new(status: StatusCode, cause: impl Into<Cow<'static, str>>) -> Self {
        Self {
            status,
            cause: cause.into(),
        }
    }
}

pub(super) fn log(status: StatusCode, cause: &str) {
    tracing::debug!(status = status.as_u16(), cause, "request rejected");
}
