//! Reads the application's response body, within the invocation's limits of time and size.

use bytes::Bytes;
use http_body::Body;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use mcp_tower::BoxError;
use mcp_tower::internal::Panic;
use tokio::time::Instant;

use crate::gateway::error::{GatewayError, run_until};

pub(crate) type AnyBody = UnsyncBoxBody<Bytes, BoxError>;

pub(crate) struct Reader {
    body: AnyBody,
    deadline: Instant,
    limit: usize,
    read: usize,
}

impl Reader {
    pub(crate) fn new(body: AnyBody, deadline: Instant, limit: usize) -> Self {
        Self {
            body,
            deadline,
            limit,
            read: 0,
        }
    }

    /// The next bytes, of which there is at least one. No front door carries trailers, so they are skipped.
    pub(crate) async fn next(&mut self) -> Result<Option<Bytes>, GatewayError> {
        loop {
            let next = async {
                if self.body.is_end_stream() {
                    Ok(None)
                } else {
                    self.body.frame().await.transpose()
                }
            };
            let Some(frame) = run_until(self.deadline, next).await? else {
                return Ok(None);
            };
            let bytes = frame.into_data().unwrap_or_default();
            self.read += bytes.len();
            if self.read > self.limit {
                return Err(GatewayError::TooLarge { limit: self.limit });
            }
            if !bytes.is_empty() {
                return Ok(Some(bytes));
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let body = std::mem::take(&mut self.body);
        Panic::catch_and_log("a body's destructor", || drop(body));
    }
}
