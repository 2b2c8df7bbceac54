//! Reads a request's body, within its limits of size, time and memory.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut};
use futures_util::future::poll_immediate;
use http::StatusCode;
use http_body::{Body, Frame};
use http_body_util::BodyExt;
use mcp_core::Caller;
use mcp_core::transport::Reservation;
use tokio::time::timeout;

use super::error::HttpError;
use super::settings::ServiceSettings;
use crate::support::util::out_of_line;

/// A declared length is only a claim, so at most this many times what has arrived is reserved on the strength of it.
const MAX_RESERVE_FACTOR: usize = 16;

/// How much of a refused request's body is read, and for how long, so that its id can be echoed and its call audited.
const REFUSED_SIZE: usize = 64 * 1024;
const REFUSED_TIME: Duration = Duration::from_secs(1);

/// The limits on one request's body, and the caller whose memory budget it uses.
pub(super) struct Upload<'a> {
    settings: &'a ServiceSettings,
    caller: Option<&'a Caller>,
    limit: usize,
    timeout: Duration,
}

impl<'a> Upload<'a> {
    pub(super) fn new(settings: &'a ServiceSettings, caller: Option<&'a Caller>) -> Self {
        Self {
            settings,
            caller,
            limit: settings.max_body_size,
            timeout: settings.upload_timeout,
        }
    }

    /// The upload of a request that will be refused whatever it says.
    pub(super) fn refused(self) -> Self {
        Self {
            limit: self.limit.min(REFUSED_SIZE),
            timeout: self.timeout.min(REFUSED_TIME),
            ..self
        }
    }

    pub(super) fn at_most(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// The length that the body declares, if that is within the limit.
    pub(super) fn declared_size(&self, body: &impl Body) -> Result<usize, HttpError> {
        match usize::try_from(body.size_hint().lower()) {
            Ok(size) if size <= self.limit => Ok(size),
            _ => Err(self.too_large()),
        }
    }

    pub(super) async fn read(&self, body: impl Body + Send) -> Result<Vec<u8>, HttpError> {
        let mut buffer = Buffer {
            declared: self.declared_size(&body)?,
            bytes: Vec::new(),
            reservation: self.settings.server.reservation(self.caller),
        };
        let mut body = pin!(body);
        let cut_off = |_| HttpError::new(StatusCode::BAD_REQUEST, "the body was cut off");
        let mut reading = pin!(async {
            // Trailers are followed by no data.
            while let Some(Ok(data)) = body.frame().await.transpose().map_err(cut_off)?.map(Frame::into_data) {
                self.append(&mut buffer, data)?;
                if body.is_end_stream() {
                    break;
                }
            }
            Ok(buffer.bytes)
        });
        match poll_immediate(&mut reading).await {
            Some(read) => read,
            None => out_of_line(timeout(self.timeout, reading))
                .await
                .map_err(|_| self.too_slow())?,
        }
    }

    fn append(&self, buffer: &mut Buffer<'_>, data: impl Buf) -> Result<(), HttpError> {
        let needed = buffer.bytes.len().saturating_add(data.remaining());
        if needed > self.limit {
            return Err(self.too_large());
        }
        if needed > buffer.bytes.capacity() {
            let capacity = if needed <= buffer.declared {
                needed.saturating_mul(MAX_RESERVE_FACTOR).min(buffer.declared)
            } else {
                needed.saturating_mul(2).min(self.limit)
            };
            if !buffer.reservation.resize(capacity) {
                let cause = "the server has no memory to spare for a request this large; try again later";
                return Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, cause));
            }
            buffer.bytes.reserve_exact(capacity - buffer.bytes.len());
        }
        buffer.bytes.put(data);
        Ok(())
    }

    #[cold]
    fn too_large(&self) -> HttpError {
        HttpError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over the limit of {} bytes", self.limit),
        )
    }

    #[cold]
    fn too_slow(&self) -> HttpError {
        HttpError::new(
            StatusCode::REQUEST_TIMEOUT,
            format!("the body did not arrive within {:?}", self.timeout),
        )
    }
}

/// The body so far.
struct Buffer<'a> {
    /// The length that the body claims to have.
    declared: usize,
    bytes: Vec<u8>,
    /// The part of the memory budget that `bytes` takes up.
    reservation: Reservation<'a>,
}
