//! Keeps a service whose authenticator was forgotten from serving everyone.
//!
//! This waits for a request, because an authenticator may be added at any time before one.

use http::StatusCode;
use http::request::Parts;
use mcp_core::Caller;

use super::error::HttpError;
use super::locality::Locality;
use super::settings::ServiceSettings;

const REMOTE: &str = "this server has no authenticator, so it answers only its own machine; set `MCP_API_KEYS` or \
    `MCP_OAUTH_ISSUER`, or `MCP_ALLOW_UNAUTHENTICATED=true` to serve anyone";

const UNKNOWN: &str = "this server has no authenticator, so it answers only its own machine, and it cannot tell this \
    request's address; set `MCP_API_KEYS` or `MCP_OAUTH_ISSUER`, call `McpService::peer_address`, or set \
    `MCP_ALLOW_UNAUTHENTICATED=true` to serve anyone";

const NO_WAY_IN: &str = "sign-in is required, and this server has no authenticator; set `MCP_API_KEYS` or \
    `MCP_OAUTH_ISSUER`, or call `McpService::authenticator`";

const IGNORED_CALLER: &str = "a layer named the caller, and this server has no authenticator to take it from there; add \
    `auth::FromExtensions`";

pub(super) fn check(settings: &ServiceSettings, request: &Parts) -> Result<(), HttpError> {
    if !settings.authenticators.is_empty() {
        return Ok(());
    }
    let (status, mistake) = if settings.requires_sign_in() {
        (StatusCode::INTERNAL_SERVER_ERROR, NO_WAY_IN)
    } else if settings.allow_unauthenticated {
        return Ok(());
    } else if request.extensions.get::<Caller>().is_some() {
        // To trust it would look like authentication, while a request without one was let in to everything.
        (StatusCode::INTERNAL_SERVER_ERROR, IGNORED_CALLER)
    } else if settings.expects_authenticator {
        match Locality::of(settings, request) {
            Locality::Loopback => return Ok(()),
            Locality::Remote => (StatusCode::FORBIDDEN, REMOTE),
            Locality::Unknown => (StatusCode::FORBIDDEN, UNKNOWN),
        }
    } else {
        return Ok(());
    };
    // Few clients show their user the body of a refusal.
    settings.has_logged_mistake.get_or_init(|| tracing::error!("{mistake}"));
    Err(HttpError::new(status, mistake))
}
