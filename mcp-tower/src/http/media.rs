//! The media types that a request sends and accepts.

use http::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use mediatype::{MediaType, MediaTypeList, ReadParams, names};

use super::error::HttpError;

pub(super) const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";

/// The `Accept` header that nearly every client sends, which is worth recognising without parsing it.
const USUAL_ACCEPT: &str = "application/json, text/event-stream";

/// Which of the two forms of a response a client can read.
#[derive(Clone, Copy)]
pub(super) struct Accepts {
    pub(super) json: bool,
    pub(super) events: bool,
}

impl Accepts {
    pub(super) const JSON: Self = Self {
        json: true,
        events: false,
    };

    pub(super) fn of(headers: &HeaderMap) -> Result<Self, HttpError> {
        let values = || headers.get_all(ACCEPT).iter().filter(|value| !value.is_empty());
        if values().all(|value| value == USUAL_ACCEPT) {
            return Ok(Self {
                json: true,
                events: true,
            });
        }
        let ranges: Vec<_> = values()
            .filter_map(|value| value.to_str().ok())
            .flat_map(MediaTypeList::new)
            .flatten()
            .collect();
        let json = allows(&ranges, "application", "json");
        let events = allows(&ranges, "text", "event-stream");
        if !json && !events {
            return Err(not_acceptable(
                "the Accept header must allow application/json or text/event-stream",
            ));
        }
        Ok(Self { json, events })
    }

    pub(super) fn expect_events(self) -> Result<Self, HttpError> {
        if self.events {
            Ok(self)
        } else {
            Err(not_acceptable("the Accept header must allow text/event-stream"))
        }
    }
}

fn not_acceptable(cause: &'static str) -> HttpError {
    HttpError::new(StatusCode::NOT_ACCEPTABLE, cause)
}

/// The most specific range that covers a type decides, and `q=0` refuses it (RFC 9110, section 12.5.1).
fn allows(ranges: &[MediaType<'_>], kind: &str, subtype: &str) -> bool {
    let covering = [(kind, subtype), (kind, "*"), ("*", "*")]
        .into_iter()
        .find_map(|(kind, subtype)| ranges.iter().find(|range| range.ty == kind && range.subty == subtype));
    let Some(range) = covering else {
        return false;
    };
    let quality = range.get_param(names::Q);
    quality.is_none_or(|quality| quality.as_str().parse() != Ok(0.0))
}

/// Checks that the request's body is plain JSON.
pub(super) fn expect_json(headers: &HeaderMap) -> Result<(), HttpError> {
    if !headers.get(CONTENT_TYPE).is_some_and(is_json) {
        return Err(unsupported("the Content-Type header must be application/json"));
    }
    if headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        return Err(unsupported(
            "the body must be plain application/json, with no Content-Encoding",
        ));
    }
    Ok(())
}

fn is_json(content_type: &HeaderValue) -> bool {
    // The usual spelling needs no parsing.
    if content_type == JSON {
        return true;
    }
    let Ok(content_type) = content_type.to_str() else {
        return false;
    };
    MediaType::parse(content_type).is_ok_and(|kind| kind.ty == names::APPLICATION && kind.subty == names::JSON)
}

fn unsupported(cause: &'static str) -> HttpError {
    HttpError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause)
}
