//! The spellings of a URI. Clients pass one through a URL parser, which escapes `é` and puts a scheme in lower case.

use percent_encoding::percent_encode_byte;

use crate::support::util::is_scheme;

/// The ASCII characters that a URL parser escapes in a path, of those that a registered URI can hold.
const ESCAPED_BY_PARSERS: [char; 2] = ['^', '`'];

/// The schemes in which a URL parser also puts the host in lower case, and adds `/` to an empty path.
const WEB_SCHEMES: [&str; 5] = ["http", "https", "ws", "wss", "ftp"];

/// The bytes of an escape such as `%C3`.
const ESCAPE: usize = 3;

/// Whether `text` has a scheme and nothing that a URI cannot hold.
pub(crate) fn is_uri(text: &str) -> bool {
    text.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme))
        && !text.contains(|c: char| c.is_whitespace() || c.is_control() || "{}<>\"\\".contains(c))
}

/// What all the spellings of a fixed resource's URI have in common.
pub(super) fn key(uri: &str) -> String {
    let uri = normal(uri);
    let Some((scheme, rest)) = uri.split_once("://").filter(|(scheme, _)| WEB_SCHEMES.contains(scheme)) else {
        return uri;
    };
    let (host, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let path = path.strip_prefix('/').unwrap_or(path);
    format!("{scheme}://{}/{path}", host.to_ascii_lowercase())
}

/// `uri` with its scheme in lower case, its escapes in upper case, and none for what only a URL parser escapes.
pub(super) fn normal(uri: &str) -> String {
    let scheme = uri.split_once(':').map_or("", |(scheme, _)| scheme);
    let scheme = if is_scheme(scheme) { scheme } else { "" };
    let mut respelled = scheme.to_ascii_lowercase();
    let mut rest = &uri[scheme.len()..];
    while let Some(at) = rest.find(['%', ' ']) {
        respelled.push_str(&rest[..at]);
        rest = &rest[at..];
        let length = match (escaped_byte(rest), escaped_character(rest)) {
            (_, Some(c)) if !c.is_ascii() || ESCAPED_BY_PARSERS.contains(&c) => {
                respelled.push(c);
                ESCAPE * c.len_utf8()
            }
            (Some(byte), _) => {
                respelled.push_str(percent_encode_byte(byte));
                ESCAPE
            }
            // A space, or a percent sign that begins no escape.
            (None, _) => {
                respelled.push_str(percent_encode_byte(rest.as_bytes()[0]));
                1
            }
        };
        rest = &rest[length..];
    }
    respelled + rest
}

/// The byte of the escape that `text` starts with.
fn escaped_byte(text: &str) -> Option<u8> {
    let mut digits = text.strip_prefix('%')?.chars().map(|digit| digit.to_digit(16));
    let high = digits.next()??;
    let low = digits.next()??;
    u8::try_from(high * 16 + low).ok()
}

/// The character whose escaped UTF-8 `text` starts with.
fn escaped_character(text: &str) -> Option<char> {
    let mut bytes = [0; 4];
    for at in 0..bytes.len() {
        bytes[at] = escaped_byte(text.get(at * ESCAPE..)?)?;
        if let Ok(decoded) = str::from_utf8(&bytes[..=at]) {
            return decoded.chars().next();
        }
    }
    None
}
