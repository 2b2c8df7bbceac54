//! The forms that a response takes.

use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderName, HeaderValue, StatusCode};
use mcp_core::transport::Message;

use super::body::ResponseBody;
use super::error::{self, HttpError};
use super::media::{self, Accepts};

pub(super) type Response = http::Response<ResponseBody>;

/// Tells nginx to pass each event on as it comes.
const X_ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

impl From<HttpError> for Response {
    #[cold]
    fn from(HttpError { status, cause }: HttpError) -> Self {
        error::record(status, &cause);
        reply(Message::http_error(status, cause), Accepts::JSON, Duration::ZERO)
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn typed(status: StatusCode, media_type: HeaderValue, body: ResponseBody) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}

pub(super) fn json(status: StatusCode, json: impl IntoIterator<Item = Bytes>) -> Response {
    let media_type = const { HeaderValue::from_static(media::JSON) };
    typed(status, media_type, ResponseBody::whole(json))
}

/// The response that consists of this reply alone. `retry_after` is for a 429 or a 503.
pub(super) fn reply(reply: Message, accepts: Accepts, retry_after: Duration) -> Response {
    let status = reply.status();
    let header = if status.is_success() {
        None
    } else {
        remedy(&reply, retry_after)
    };
    let mut response = if accepts.json {
        json(status, reply.into_chunks())
    } else {
        events(status, ResponseBody::event(reply))
    };
    if let Some((name, value)) = header {
        response.headers_mut().insert(name, value);
    }
    response
}

/// The header that says when to try again, or how to sign in.
#[cold]
fn remedy(reply: &Message, retry_after: Duration) -> Option<(HeaderName, HeaderValue)> {
    if let StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE = reply.status() {
        let seconds = reply.retry_after().unwrap_or(retry_after).as_secs_f64().ceil().max(1.0);
        return Some((RETRY_AFTER, (seconds as u64).into()));
    }
    Some((WWW_AUTHENTICATE, reply.challenge()?.try_into().ok()?))
}

pub(super) fn events(status: StatusCode, body: ResponseBody) -> Response {
    let mut response = typed(status, HeaderValue::from_static(media::EVENTS), body);
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert(X_ACCEL_BUFFERING, HeaderValue::from_static("no"));
    response
}
