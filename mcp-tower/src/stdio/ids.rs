//! Finds the ids in a line that cannot be served, so that nobody waits for an answer that will never come.
//!
//! A parser would not do. The line may be too long to keep, or malformed before its id, which some clients write last.

use serde_json::Value;

/// A longer key or value is no id.
const MAX_TOKEN: usize = 64 * 1024;

/// Bounds what one batch can make us keep and send.
const MAX_IDS: usize = 1000;
const MAX_ID_BYTES: usize = 1024 * 1024;

pub(super) enum Id {
    /// The client waits for an answer.
    Request(Value),
    /// A handler waits for this answer of the client's.
    Response(Value),
}

/// Takes a line in pieces, and follows only its strings and brackets.
#[derive(Default)]
pub(super) struct IdFinder {
    depth: usize,
    is_batch: bool,
    is_in_string: bool,
    is_escaped: bool,
    /// The key or the value so far, of a member of the message itself.
    token: Vec<u8>,
    /// That member's key, once it has been read.
    key: Option<String>,
    message: Members,
    ids: Vec<Id>,
    id_bytes: usize,
}

/// What one message has shown so far.
#[derive(Default)]
struct Members {
    id: Option<Value>,
    id_count: usize,
    has_method: bool,
    has_outcome: bool,
}

impl IdFinder {
    pub(super) fn ids_in(line: &[u8]) -> Vec<Id> {
        let mut finder = Self::default();
        finder.read(line);
        finder.finish()
    }

    pub(super) fn read(&mut self, piece: &[u8]) {
        for &byte in piece {
            let is_in_member = self.depth == 1 + usize::from(self.is_batch);
            if self.is_in_string {
                self.is_in_string = self.is_escaped || byte != b'"';
                self.is_escaped = !self.is_escaped && byte == b'\\';
            } else if self.read_structure(byte, is_in_member) {
                continue;
            }
            if is_in_member && self.token.len() <= MAX_TOKEN {
                self.token.push(byte);
            }
        }
    }

    pub(super) fn finish(mut self) -> Vec<Id> {
        self.end_message();
        self.ids
    }

    /// Takes a byte that is in no string. Returns whether it is between tokens.
    fn read_structure(&mut self, byte: u8, is_in_member: bool) -> bool {
        match byte {
            b'{' | b'[' => {
                if self.depth == 0 {
                    self.is_batch = byte == b'[';
                }
                self.depth += 1;
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                if is_in_member {
                    self.end_value();
                    self.end_message();
                }
            }
            b':' if is_in_member => self.end_key(),
            b',' if is_in_member => self.end_value(),
            _ => {
                self.is_in_string = byte == b'"';
                return byte.is_ascii_whitespace() && self.token.is_empty();
            }
        }
        true
    }

    fn end_key(&mut self) {
        self.key = serde_json::from_slice(&self.token).ok();
        self.token.clear();
        match self.key.as_deref() {
            Some("id") => self.message.id_count += 1,
            Some("method") => self.message.has_method = true,
            Some("result" | "error") => self.message.has_outcome = true,
            _ => {}
        }
    }

    fn end_value(&mut self) {
        if self.key.take().is_some_and(|key| key == "id") && self.id_bytes < MAX_ID_BYTES {
            self.id_bytes += self.token.len();
            let id = serde_json::from_slice(&self.token).ok();
            self.message.id = id.filter(|id: &Value| id.is_string() || id.is_i64() || id.is_u64());
        }
        self.token.clear();
    }

    fn end_message(&mut self) {
        let message = std::mem::take(&mut self.message);
        let Some(id) = message.id.filter(|_| message.id_count == 1 && self.ids.len() < MAX_IDS) else {
            return;
        };
        if message.has_method {
            self.ids.push(Id::Request(id));
        } else if message.has_outcome {
            self.ids.push(Id::Response(id));
        }
    }
}
