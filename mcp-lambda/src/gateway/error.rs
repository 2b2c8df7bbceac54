//! What can go wrong outside an MCP call, which answers for its own errors.

use std::fmt;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use mcp_tower::BoxError;
use mcp_tower::internal::Panic;
use mcp_tower::transport::Message;
use tokio::time::{Instant, timeout_at};

/// Why an event cannot be answered with the application's own response.
pub(crate) enum GatewayError {
    /// The event's URL, headers or body cannot be decoded.
    Malformed,
    /// The application returned an error. Its text is for the log alone.
    Failed(String),
    /// The application panicked. The panic hook has printed the cause.
    Panicked,
    /// The invocation's time ran out.
    TimedOut,
    /// The response is more than the front door can carry.
    TooLarge { limit: usize },
}

/// Runs the application's code, which may fail, panic or hang.
pub(crate) async fn run_until<T>(
    deadline: Instant,
    run: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, GatewayError> {
    // Boxed, so that it can be dropped where a panic is caught.
    let mut run = Box::pin(run);
    let ended = match timeout_at(deadline, Panic::catch_future(&mut run)).await {
        Ok(Ok(result)) => result.map_err(GatewayError::failed),
        Ok(Err(_panic)) => Err(GatewayError::Panicked),
        Err(_elapsed) => Err(GatewayError::TimedOut),
    };
    Panic::catch_and_log("a future's destructor", || drop(run));
    ended
}

impl GatewayError {
    fn failed(error: BoxError) -> Self {
        let error = mcp_tower::Error::from(error);
        let text = error.to_string();
        Panic::catch_and_log("an error's destructor", || drop(error));
        Self::Failed(text)
    }

    /// Logs the error, and words it for the client as `McpService` words its own.
    pub(crate) fn report(self) -> Message {
        let status = match self {
            Self::Malformed => StatusCode::BAD_REQUEST,
            Self::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Self::Failed(_) | Self::Panicked | Self::TooLarge { .. } => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let message = self.to_string();
        let cause = match &self {
            Self::Failed(text) => text.as_str(),
            Self::Panicked => "panicked",
            _ => message.as_str(),
        };
        tracing::error!(target: "mcp_tower::lambda", status = status.as_u16(), cause, "request failed");
        Message::http_error(status, message)
    }

    /// Logs the error, and makes the response that stands in for the application's.
    pub(crate) fn response(self) -> Response<Bytes> {
        let message = self.report();
        let status = message.status();
        let mut response = Response::new(message.into_bytes());
        *response.status_mut() = status;
        let json = HeaderValue::from_static("application/json");
        response.headers_mut().insert(CONTENT_TYPE, json);
        response
    }
}

/// What the client is told.
impl fmt::Display for GatewayError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Malformed => f.write_str("the request's URL, a header or the body's encoding is malformed"),
            Self::Failed(_) | Self::Panicked => f.write_str("internal error"),
            Self::TimedOut => f.write_str("timed out: the function's time is up; the request may have taken effect"),
            Self::TooLarge { limit } => write!(
                f,
                "the response is too large: with its encoding it is over the limit of {limit} bytes"
            ),
        }
    }
}
