//! How a file's path is written in a URI.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// All but the slash and what RFC 3986 calls unreserved.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Percent-encodes a path whose parts are joined by `/`.
pub(crate) fn encode_path(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// A URI with its path spelled as [`encode_path`] spells it.
pub(crate) fn respell(uri: &str) -> Option<String> {
    let (scheme, path) = uri.split_once("://")?;
    let path = percent_decode_str(path).decode_utf8().ok()?;
    Some(format!("{}://{}", scheme.to_ascii_lowercase(), encode_path(&path)))
}
