//! Outgoing messages, written straight into the buffer that is sent.

use bytes::Bytes;
use http::StatusCode;
use serde::Serialize;

use super::RpcError;
use crate::support::limits::Hold;
use crate::support::util::opaque_debug;

/// One JSON-RPC message for the client: compact JSON with no line break in it.
pub struct Message {
    json: Vec<u8>,
    splice: Splice,
    /// `None` unless this is the reply.
    status: Option<StatusCode>,
    /// The memory budget that the JSON takes up until it has been sent.
    pub(crate) hold: Hold,
    /// The id and the error, for a transport to add its challenge to.
    refusal: Option<Box<(Option<String>, RpcError)>>,
}

opaque_debug!(Message);

/// JSON that the server keeps, with the place in the message where it belongs.
pub(super) type Splice = Option<Box<(usize, Bytes)>>;

impl Message {
    /// Whether this answers the request. Any other message is a notification or a question that comes first.
    pub fn is_reply(&self) -> bool {
        self.status.is_some()
    }

    /// The status for an HTTP response that begins with this message.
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
    pub fn into_chunks(self) -> impl Iterator<Item = Bytes> + Send {
        let mut json = held(self.json, self.hold);
        let mut chunks = [None, None, None];
        if let Some(splice) = self.splice {
            let (at, spliced) = *splice;
            chunks[1] = Some(spliced);
            chunks[2] = Some(json.split_off(at));
        }
        chunks[0] = Some(json);
        Chunks { chunks, taken: 0 }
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
            refusal: None,
        }
    }

    /// The `result` of a reply that has no id.
    pub(crate) fn into_result(self) -> Option<String> {
        let json = self
            .json
            .strip_prefix(br#"{"jsonrpc":"2.0","result":"#)?
            .strip_suffix(b"}")?;
        String::from_utf8(json.to_vec()).ok()
    }

    pub(crate) fn notification(method: &str, params: &impl Serialize) -> Self {
        Self::outgoing(None, method, params)
    }

    pub(crate) fn outgoing(id: Option<u64>, method: &str, params: &impl Serialize) -> Self {
        let mut json = br#"{"jsonrpc":"2.0","#.to_vec();
        if let Some(id) = id {
            json.extend_from_slice(format!(r#""id":{id},"#).as_bytes());
        }
        json.extend_from_slice(br#""method":"#);
        write(&mut json, method);
        json.extend_from_slice(br#","params":"#);
        write(&mut json, params);
        json.push(b'}');
        Self {
            json,
            splice: None,
            status: None,
            hold: Hold::default(),
            refusal: None,
        }
    }

    /// An id that could not be read is left out, since no revision's schema allows a null one.
    pub(crate) fn error(id: Option<&str>, error: &RpcError) -> Self {
        let mut json = open(id, 128);
        json.extend_from_slice(br#""error":"#);
        write(&mut json, error);
        json.push(b'}');
        let is_refusal = matches!(error.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let refusal = is_refusal.then(|| Box::new((id.map(str::to_owned), error.clone())));
        Self {
            json,
            splice: None,
            status: Some(error.status),
            hold: Hold::default(),
            refusal,
        }
    }
}

/// For `mcp-tower` and `mcp-lambda`, which pin this crate's version.
#[doc(hidden)]
impl Message {
    /// The error for a request that was turned away unread. Its code is its HTTP status.
    pub fn rejection(status: StatusCode, cause: impl Into<String>) -> Self {
        Self::error(None, &RpcError::http(status, cause))
    }

    /// The error for a message that could not be taken in.
    pub fn unreadable(cause: impl Into<String>) -> Self {
        Self::error(None, &RpcError::invalid_request(cause))
    }

    /// All the scopes that the item requires, if this says that the caller lacks one.
    pub fn required_scopes(&self) -> Vec<String> {
        match self.refusal.as_deref() {
            Some((_id, error)) => error.data.required_scopes.clone(),
            None => Vec::new(),
        }
    }

    /// The same refusal, with an HTTP challenge in its data.
    #[must_use]
    pub fn with_challenge(mut self, challenge: String) -> Self {
        let Some((id, mut error)) = self.refusal.take().map(|refusal| *refusal) else {
            return self;
        };
        error.data.challenge = Some(challenge);
        Self::error(id.as_deref(), &error)
    }
}

/// The pieces of a message. A chain of standard iterators costs a small reply several times as much.
struct Chunks {
    chunks: [Option<Bytes>; 3],
    taken: usize,
}

impl Iterator for Chunks {
    type Item = Bytes;

    #[inline]
    fn next(&mut self) -> Option<Bytes> {
        let chunk = self.chunks.get_mut(self.taken)?.take();
        self.taken += 1;
        chunk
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
