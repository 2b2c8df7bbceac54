//! Outgoing messages, written straight into the buffer that is sent.

use std::num::NonZero;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use serde::Serialize;
use serde_json::value::RawValue;

use super::RpcError;
use crate::support::limits::Hold;
use crate::support::util::opaque_debug;

/// About how many bytes an error or a notification takes.
const SHORT_MESSAGE: usize = 128;

/// One JSON-RPC message for the client: compact JSON with no line break in it.
pub struct Message {
    json: Vec<u8>,
    splice: Splice,
    /// `None` unless this is the reply.
    status: Option<StatusCode>,
    /// The memory budget that the JSON takes up until it has been sent.
    pub(crate) hold: Hold,
    challenge: Option<Box<str>>,
    retry_after: Option<NonZero<u32>>,
}

opaque_debug!(Message);

/// JSON that the server keeps, with the place in the message where it belongs.
pub(super) type Splice = Option<Box<(usize, Bytes)>>;

impl Message {
    /// Whether this answers the request. Any other message is a notification or a question that comes first.
    #[inline]
    pub fn is_reply(&self) -> bool {
        self.status.is_some()
    }

    /// The status for an HTTP response that begins with this message.
    #[inline]
    pub fn status(&self) -> StatusCode {
        self.status.unwrap_or(StatusCode::OK)
    }

    /// The message's JSON.
    pub fn into_bytes(self) -> Bytes {
        if self.splice.is_some() {
            return self.parts().concat().into();
        }
        held(self.json, self.hold)
    }

    /// The same JSON in one or more pieces, which spares a copy of a long list.
    #[inline]
    pub fn into_chunks(self) -> impl Iterator<Item = Bytes> + Send {
        let mut json = held(self.json, self.hold);
        let rest = match self.splice {
            Some(splice) => vec![splice.1, json.split_off(splice.0)],
            None => Vec::new(),
        };
        std::iter::once(json).chain(rest)
    }

    /// How much memory this message alone keeps.
    pub(crate) fn own_size(&self) -> usize {
        self.json.len()
    }

    pub(crate) fn parts(&self) -> [&[u8]; 3] {
        match self.splice.as_deref() {
            Some((at, splice)) => [&self.json[..*at], splice, &self.json[*at..]],
            None => [&self.json, &[], &[]],
        }
    }

    pub(super) fn success(json: Vec<u8>, splice: Splice) -> Self {
        Self {
            json,
            splice,
            status: Some(StatusCode::OK),
            hold: Hold::default(),
            challenge: None,
            retry_after: None,
        }
    }

    /// A notification on the stream that the request with this id opened.
    pub(crate) fn on_stream(id: Option<&str>, method: &str, params: &impl Serialize) -> Self {
        #[derive(Serialize)]
        struct Params<'a, P> {
            #[serde(skip_serializing_if = "Option::is_none")]
            _meta: Option<Meta<'a>>,
            #[serde(flatten)]
            params: P,
        }

        #[derive(Serialize)]
        struct Meta<'a> {
            #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
            id: &'a RawValue,
        }

        let _meta = id.and_then(|id| serde_json::from_str(id).ok()).map(|id| Meta { id });
        Self::notification(method, &Params { _meta, params })
    }

    pub(crate) fn notification(method: &str, params: &impl Serialize) -> Self {
        Self::outgoing(None, method, params)
    }

    pub(crate) fn outgoing(id: Option<u64>, method: &str, params: &impl Serialize) -> Self {
        let mut json = open(id.map(|id| id.to_string()).as_deref(), SHORT_MESSAGE);
        json.extend_from_slice(br#""method":"#);
        write(&mut json, method);
        json.extend_from_slice(br#","params":"#);
        write(&mut json, params);
        json.push(b'}');
        Self {
            status: None,
            ..Self::success(json, None)
        }
    }

    /// An id that could not be read is left out, since no revision's schema allows a null one.
    pub(crate) fn error(id: Option<&str>, error: &RpcError) -> Self {
        let mut json = open(id, SHORT_MESSAGE);
        json.extend_from_slice(br#""error":"#);
        write(&mut json, error);
        json.push(b'}');
        Self {
            status: Some(error.status),
            challenge: error.data.challenge.as_deref().map(Box::from),
            retry_after: error.data.retry_after,
            ..Self::success(json, None)
        }
    }

    /// The error for a request that was turned away unread. Its code is its HTTP status.
    pub fn http_error(status: StatusCode, cause: impl Into<String>) -> Self {
        Self::error(None, &RpcError::http(status, cause.into()))
    }

    /// The error for a message that could not be taken in.
    pub fn unreadable(cause: impl Into<String>) -> Self {
        Self::error(None, &RpcError::invalid_request(cause.into()))
    }

    /// The `Retry-After` header of a 429, if the application gave one.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
            .map(|seconds| Duration::from_secs(seconds.get().into()))
    }

    /// The `WWW-Authenticate` header of a 401 or a 403, if the request had a [challenger](crate::transport::Request::challenger).
    pub fn challenge(&self) -> Option<&str> {
        self.challenge.as_deref()
    }
}

/// Bytes that give their part of the budget back when the last of them has been written and dropped.
fn held(json: Vec<u8>, hold: Hold) -> Bytes {
    struct Held {
        json: Vec<u8>,
        _hold: Hold,
    }

    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.json
        }
    }

    if hold.is_empty() {
        json.into()
    } else {
        Bytes::from_owner(Held { json, _hold: hold })
    }
}

pub(super) fn open(id: Option<&str>, capacity: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(capacity);
    json.extend_from_slice(br#"{"jsonrpc":"2.0","#);
    if let Some(id) = id {
        json.extend_from_slice(br#""id":"#);
        json.extend_from_slice(id.as_bytes());
        json.push(b',');
    }
    json
}

pub(super) fn write(json: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    serde_json::to_writer(json, value).expect("wire types have string keys, and a Vec takes any write");
}
