//! Where a request may come from: its peer, its `Host`, and the web page that sent it.

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS, HOST, ORIGIN, VARY,
};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, StatusCode};

use super::error::HttpError;
use super::locality::Locality;
use super::response::{self, Response};
use super::settings::ServiceSettings;
use super::unauthenticated;
use crate::support::util::{is_loopback, normalize_origin};

/// How many seconds a browser may keep the answer to a preflight request.
const PREFLIGHT_MAX_AGE: &str = "7200";

/// The headers of a response that a page's script may read.
const EXPOSED_HEADERS: &str = "mcp-session-id, retry-after, www-authenticate";

fn forbid<T>(cause: &'static str) -> Result<T, HttpError> {
    Err(HttpError::new(StatusCode::FORBIDDEN, cause))
}

/// Checks the peer and the `Host`, which even a request for a public document must pass.
pub(super) fn check_addresses(settings: &ServiceSettings, request: &Parts) -> Result<(), HttpError> {
    if settings.loopback_only {
        match Locality::of(settings, request) {
            Locality::Loopback => {}
            Locality::Remote => return forbid("this server answers only its own machine"),
            Locality::Unknown => {
                return forbid("this server answers only its own machine, and cannot tell this request's address");
            }
        }
    }
    unauthenticated::check(settings, request)?;
    if let Some(allowed) = &settings.allowed_hosts
        && !host(request).is_some_and(|host| is_listed(&host, allowed))
    {
        return forbid("the Host header is not one of this server's allowed hosts");
    }
    Ok(())
}

/// Whether a host is in the list, with its port or without.
fn is_listed(host: &Authority, list: &[String]) -> bool {
    list.iter()
        .any(|listed| host == listed.as_str() || host.host().eq_ignore_ascii_case(listed))
}

/// Checks the `Origin` header, and returns it if the response needs CORS headers.
pub(super) fn check(settings: &ServiceSettings, request: &Parts) -> Result<Option<HeaderValue>, HttpError> {
    let header = request.headers.get(ORIGIN);
    header.map_or(Ok(None), |header| check_page(settings, request, header))
}

#[cold]
fn check_page(
    settings: &ServiceSettings,
    request: &Parts,
    header: &HeaderValue,
) -> Result<Option<HeaderValue>, HttpError> {
    let origin = normalize_origin(header.to_str().unwrap_or_default());
    if origin.is_empty() {
        return forbid("the Origin header is not an origin");
    }
    let allowed = &settings.allowed_origins;
    if allowed.iter().any(|listed| *listed == origin || listed == "*") {
        return Ok(Some(header.clone()));
    }
    // Only on loopback, because after DNS rebinding the origin and the host also agree, on the attacker's name.
    if let Some(host) = host(request)
        && is_loopback(&host)
        && is_origin_of(&host, &origin)
    {
        return Ok(None);
    }
    forbid("the Origin header is not one of this server's allowed origins")
}

/// Whether a page that `host` served would have this origin.
fn is_origin_of(host: &Authority, origin: &str) -> bool {
    let with_scheme = |scheme| normalize_origin(&format!("{scheme}://{host}"));
    with_scheme("http") == origin || with_scheme("https") == origin
}

/// The host that a request addresses. HTTP/2 has it in the URI.
fn host(request: &Parts) -> Option<Authority> {
    match request.headers.get(HOST) {
        Some(host) => host.as_bytes().try_into().ok(),
        None => request.uri.authority().cloned(),
    }
}

/// The answer to a browser that asks whether its page may send a request.
#[cold]
pub(super) fn preflight(request: &Parts, methods: HeaderValue) -> Response {
    let mut response = response::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, methods);
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static(PREFLIGHT_MAX_AGE));
    // The `Mcp-Param-*` names depend on the tool, so no fixed list would do.
    if let Some(wanted) = request.headers.get(ACCESS_CONTROL_REQUEST_HEADERS) {
        headers.insert(ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
    }
    response
}

/// Lets pages from `origin` read the response.
#[cold]
pub(super) fn allow(response: &mut Response, origin: HeaderValue) {
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED_HEADERS));
    headers.insert(VARY, HeaderValue::from_static("origin"));
}
