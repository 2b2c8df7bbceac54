//! Writes a successful reply straight into the buffer that is sent.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::Revision;
use super::message::{Message, Splice, open, write};

/// From this length on, escaping with SIMD is quicker than serde_json's.
const LONG_TEXT: usize = 64;

/// How much more than its length a reply's buffer may keep.
const MAX_SPARE: usize = 64 * 1024;

/// About how many bytes of a reply are not its result's own fields.
const FRAME: usize = 192;

/// Whom a reply is written for.
#[derive(Clone, Copy)]
pub(crate) struct Recipient<'a> {
    /// The request's id, exactly as it was written.
    pub(crate) id: Option<&'a str>,
    pub(crate) revision: Revision,
    /// The server's name and version as a member of `_meta`.
    pub(crate) server_info: &'a str,
}

impl<'a> Recipient<'a> {
    /// Begins the reply. `size` is about how much will be written.
    pub(crate) fn reply(self, size: usize) -> Writer<'a> {
        let mut json = open(self.id, size + self.server_info.len() + FRAME);
        json.extend_from_slice(br#""result":{"#);
        Writer {
            json,
            splice: None,
            revision: self.revision,
            server_info: self.server_info,
        }
    }
}

/// How long a modern client may keep a result, and whether it may share it between callers.
#[derive(Clone, Copy)]
pub(crate) struct Cache {
    pub(crate) ttl: Duration,
    pub(crate) public: bool,
}

/// A successful reply being written, one field of its result at a time.
pub(crate) struct Writer<'a> {
    json: Vec<u8>,
    splice: Splice,
    revision: Revision,
    /// The server's name and version as a member of `_meta`.
    server_info: &'a str,
}

impl Writer<'_> {
    /// Begins a result that is part of no reply.
    pub(crate) fn bare(revision: Revision) -> Self {
        Self {
            json: b"{".to_vec(),
            splice: None,
            revision,
            server_info: "",
        }
    }

    /// Ends what [`bare`](Self::bare) began.
    pub(crate) fn finish_bare(mut self) -> Result<String, std::string::FromUtf8Error> {
        self.raw("}");
        String::from_utf8(self.json)
    }

    pub(crate) fn revision(&self) -> Revision {
        self.revision
    }

    /// Begins a field. The name needs no escaping.
    #[inline(never)]
    pub(crate) fn key(&mut self, name: &str) -> &mut Self {
        self.separate().raw("\"").raw(name).raw("\":")
    }

    /// Writes a comma, unless this is the start of an object or a list.
    #[inline]
    pub(crate) fn separate(&mut self) -> &mut Self {
        if matches!(self.json.last(), Some(b'{' | b'[')) {
            self
        } else {
            self.raw(",")
        }
    }

    #[inline]
    pub(crate) fn raw(&mut self, json: &str) -> &mut Self {
        self.json.extend_from_slice(json.as_bytes());
        self
    }

    /// Like [`raw`](Self::raw), without copying. A reply can have one such part.
    pub(crate) fn splice(&mut self, json: Bytes) -> &mut Self {
        self.splice = Some(Box::new((self.json.len(), json)));
        self
    }

    pub(crate) fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        write(&mut self.json, value);
        self
    }

    /// Writes a string as [`value`](Self::value) does, but several times faster for a long one.
    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        if text.len() < LONG_TEXT {
            return self.value(text);
        }
        json_escape_simd::escape_into(text, &mut self.json);
        self
    }

    /// Takes back the `}` of the object just written, so that more fields can follow.
    pub(crate) fn reopen(&mut self) -> &mut Self {
        self.json.pop();
        self
    }

    pub(crate) fn cache(&mut self, cache: Cache) -> &mut Self {
        if self.revision.is_modern() {
            self.key("ttlMs")
                .value(&u64::try_from(cache.ttl.as_millis()).unwrap_or(u64::MAX));
            self.key("cacheScope")
                .value(if cache.public { "public" } else { "private" });
        }
        self
    }

    pub(crate) fn finish(self) -> Message {
        self.finish_with("complete", "")
    }

    /// `meta` is more members for `_meta`, without the braces.
    pub(crate) fn finish_with(mut self, result_type: &str, meta: &str) -> Message {
        let mut server_info = "";
        if self.revision.is_modern() {
            self.key("resultType").raw("\"").raw(result_type).raw("\"");
            server_info = self.server_info;
        }
        if !meta.is_empty() || !server_info.is_empty() {
            self.key("_meta").raw("{").raw(server_info);
            if !meta.is_empty() {
                self.separate().raw(meta);
            }
            self.raw("}");
        }
        self.raw("}}");
        // Escaping reserves room for the worst case, six times the text, which a slow reader must not hold on to.
        if self.json.capacity() - self.json.len() > MAX_SPARE {
            self.json.shrink_to_fit();
        }
        Message::success(self.json, self.splice)
    }
}
