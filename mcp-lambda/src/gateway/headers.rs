//! A response's headers in the form that every front door passes on whole.

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderName, HeaderValue};

/// Each header once, with its values joined, because a function URL keeps only the first of several. Cookies cannot
/// be joined, and are left out.
pub(crate) fn joined(headers: &HeaderMap) -> impl Iterator<Item = (&HeaderName, String)> {
    let names = headers.keys().filter(|name| *name != SET_COOKIE);
    names.map(|name| (name, values(headers, name).join(", ")))
}

/// The value of each `Set-Cookie` header.
pub(crate) fn cookies(headers: &HeaderMap) -> Vec<String> {
    values(headers, &SET_COOKIE)
}

fn values(headers: &HeaderMap, name: &HeaderName) -> Vec<String> {
    headers.get_all(name).iter().map(text).collect()
}

fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into_owned()
}
