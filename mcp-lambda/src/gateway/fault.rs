//! What can go wrong outside an MCP call, which answers for its own failures.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use mcp_tower::BoxError;
use mcp_tower::internal::Panic;
use mcp_tower::transport::Message;
use tokio::time::{Instant, timeout_at};

/// Why an event cannot be answered with the application's own response.
pub(crate) enum Fault {
    /// The event's URL or body cannot be decoded.
    Malformed,
    /// The application returned an error. Its text is for the log alone.
    Failed(String),
    /// The application panicked. The panic hook has printed the cause.
    Panicked,
    /// The invocation's time ran out.
    Late,
    /// The response is more than the front door can carry.
    TooLarge { limit: usize },
}

/// Runs the application's code, which may fail, panic or hang.
pub(crate) async fn contain<T>(deadline: Instant, run: impl Future<Output = Result<T, BoxError>>) -> Result<T, Fault> {
    // In an `Option`, so that it can be dropped where it is pinned.
    let mut slot = pin!(Some(timeout_at(deadline, run)));
    let ended = poll_fn(|cx| {
        let run = slot
            .as_mut()
            .as_pin_mut()
            .expect("the slot is emptied only after the last poll");
        match Panic::catch(|| run.poll(cx)) {
            Ok(Poll::Pending) => Poll::Pending,
            Ok(Poll::Ready(Ok(result))) => Poll::Ready(result.map_err(Fault::failed)),
            Ok(Poll::Ready(Err(_elapsed))) => Poll::Ready(Err(Fault::Late)),
            Err(_panic) => Poll::Ready(Err(Fault::Panicked)),
        }
    })
    .await;
    Panic::catch_and_log("a future's destructor", || slot.set(None));
    ended
}

impl Fault {
    fn failed(error: BoxError) -> Self {
        let error = mcp_tower::Error::from(error);
        let text = error.to_string();
        Panic::catch_and_log("an error's destructor", || drop(error));
        Self::Failed(text)
    }

    /// Logs the fault, and words it for the client as `McpService` words a rejection.
    pub(crate) fn report(self) -> Message {
        let (status, message) = match &self {
            Self::Malformed => (
                StatusCode::BAD_REQUEST,
                "the request's URL or body encoding is malformed".to_owned(),
            ),
            Self::Failed(_) | Self::Panicked => (StatusCode::INTERNAL_SERVER_ERROR, "internal error".to_owned()),
            Self::Late => (
                StatusCode::GATEWAY_TIMEOUT,
                "timed out: the function's time is up; the request may have taken effect".to_owned(),
            ),
            Self::TooLarge { limit } => (
                StatusCode::INTERNAL_SERVER_ERROR,
                format!("the response is too large: with its encoding it is over the limit of {limit} bytes"),
            ),
        };
        let cause = match &self {
            Self::Failed(text) => text.as_str(),
            Self::Panicked => "panicked",
            _ => message.as_str(),
        };
        tracing::error!(target: "mcp_tower::lambda", status = status.as_u16(), cause, "request failed");
        Message::rejection(status, message)
    }

    /// Logs the fault, and makes the response that stands in for the application's.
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
