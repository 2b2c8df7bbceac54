//! A request that is turned away before its message is read.

use std::borrow::Cow;

use http::StatusCode;

/// What is wrong with a request as HTTP. Unlike an `AdmissionError`, it never reaches the core, so its answer has no id.
pub(super) struct HttpError {
    pub(super) status: StatusCode,
    pub(super) cause: Cow<'static, str>,
}

impl HttpError {
    #[cold]
    pub(super) fn new(status: StatusCode, cause: impl Into<Cow<'static, str>>) -> Self {
        Self {
            status,
            cause: cause.into(),
        }
    }
}

/// Logs and counts a request that the core never sees.
pub(super) fn record(status: StatusCode, cause: &str) {
    tracing::debug!(status = status.as_u16(), cause, "request rejected");
    #[cfg(feature = "metrics")]
    {
        use mcp_core::OutcomeKind;

        let outcome = match status {
            StatusCode::FORBIDDEN => OutcomeKind::Denied,
            StatusCode::NOT_FOUND => OutcomeKind::NotFound,
            StatusCode::REQUEST_TIMEOUT => OutcomeKind::TimedOut,
            StatusCode::PAYLOAD_TOO_LARGE => OutcomeKind::TooLarge,
            StatusCode::INTERNAL_SERVER_ERROR => OutcomeKind::InternalError,
            StatusCode::SERVICE_UNAVAILABLE => OutcomeKind::Unavailable,
            _ => OutcomeKind::Invalid,
        };
        metrics::counter!("mcp_requests", "method" => "_OTHER", "outcome" => outcome.as_str()).increment(1);
    }
}
