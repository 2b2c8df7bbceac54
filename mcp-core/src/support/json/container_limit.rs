//! The limit on how many objects and arrays a client may send at once.
//!
//! As a `Value`, `{"":0}` takes over 600 bytes and `[0]` over 100, so a message within the limit on size could
//! otherwise take half a gigabyte.

use memchr::memchr2_iter;

pub(crate) const MAX: usize = 100_000;

pub(crate) fn too_many() -> String {
    format!("a message may hold at most {MAX} objects and arrays; send less at once")
}

/// Most messages are cleared by their length, and most others by a fast search that does not know about strings.
pub(crate) fn is_exceeded(json: &str) -> bool {
    json.len() > 2 * MAX && memchr2_iter(b'{', b'[', json.as_bytes()).nth(MAX).is_some() && count(json) > MAX
}

/// How many objects and arrays the text has.
pub(crate) fn count(json: &str) -> usize {
    let mut bytes = json.bytes();
    let mut in_string = false;
    let mut count = 0;
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'{' | b'[' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}
