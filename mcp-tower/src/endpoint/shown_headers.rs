//! What the model is told of a response's headers.

use http::header::{LINK, RETRY_AFTER};
use http::{HeaderMap, HeaderName};

use super::credentials::Credentials;
use super::headers::shapes_request;

/// The longest value that is shown, which is about what most servers send. A part of a cursor would be of no use.
const MAX_VALUE: usize = 8000;

/// The length of a date in the longest form that HTTP has (RFC 9110, section 5.6.7).
const MAX_DATE: usize = 33;

/// The headers that are for browsers, caches and HTTP clients begin so, once an `x-` is taken off.
const PLUMBING: [&str; 13] = [
    "access-control-",
    "cache-control",
    "content-",
    "date",
    "expires",
    "frame-options",
    "pragma",
    "rate-limit",
    "ratelimit",
    "server",
    "strict-transport-security",
    "vary",
    "xss-protection",
];

/// A line for each of the `documented` headers that a response has, and for a `Link` to its next page.
pub(super) fn lines(
    headers: &HeaderMap,
    documented: &[HeaderName],
    credentials: &Credentials,
    redact: impl Fn(&str) -> String,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, value) in headers {
        let text = String::from_utf8_lossy(value.as_bytes());
        let is_wanted = documented.contains(name) || (name == LINK && leads_to_next_page(&text));
        let is_secret = || value.is_sensitive() || credentials.in_header(name);
        if is_wanted && text.len() <= MAX_VALUE && !is_plumbing(name) && !is_secret() {
            lines.push(format!("{name}: {}", redact(&text)));
        }
    }
    lines
}

fn leads_to_next_page(links: &str) -> bool {
    let mut parameters = links.split([';', ',']).filter_map(|part| part.split_once('='));
    parameters.any(|(name, relations)| {
        let mut relations = relations.split([' ', '"']);
        name.trim().eq_ignore_ascii_case("rel") && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
    })
}

fn is_plumbing(name: &HeaderName) -> bool {
    let stem = name.as_str().trim_start_matches("x-");
    stem != "content-range" && (shapes_request(name) || PLUMBING.iter().any(|start| stem.starts_with(start)))
}

/// A sentence that says how long `Retry-After` asks to wait.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<String> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse::<f32>() {
        return (seconds.is_finite() && seconds >= 0.0).then(|| format!("Retry after {seconds} seconds"));
    }
    let is_date = text.len() <= MAX_DATE && text.ends_with(" GMT");
    is_date.then(|| format!("Retry after {text}"))
}
