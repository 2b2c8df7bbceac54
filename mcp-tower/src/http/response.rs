//! The forms that a response takes.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use mcp_core::transport::Message;

use super::body::ResponseBody;
use super::error::{self, HttpError};
use super::media;

pub(super) type Response = http::Response<ResponseBody>;

/// Tells nginx to pass each event on as it comes.
const X_ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");

impl From<HttpError> for Response {
    fn from(HttpError { status, cause }: HttpError) -> Self {
        error::log(status, &cause);
        let mut response = message(Message::rejection(status, cause));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, 1.into());
        }
        response
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

fn typed(status: StatusCode, media_type: HeaderValue, body: ResponseBody) -> Response {
    let mut response = empty(status).map(|_| body);
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}

pub(super) fn json(status: StatusCode, json: impl IntoIterator<Item = Bytes>) -> Response {
    let media_type = const { HeaderValue::from_static(media::JSON) };
    typed(status, media_type, ResponseBody::whole(json))
}

pub(super) fn message(reply: Message) -> Response {
    json(reply.status(), reply.into_chunks())
}

/// A reply for a client that accepts only events.
pub(super) fn event(reply: Message) -> Response {
    events(reply.status(), ResponseBody::event(reply))
}

pub(super) fn events(status: StatusCode, body: ResponseBody) -> Response {
    let mut response = typed(status, HeaderValue::from_static(media::EVENTS), body);
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert(X_ACCEL_BUFFERING, HeaderValue::from_static("no"));
    response
}
