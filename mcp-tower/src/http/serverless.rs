//! Refuses to serve, on a host that runs many short-lived instances, what works in only one process.

use std::io::Write;

use http::StatusCode;
use http::request::Parts;
use mcp_core::Sessions;
use mcp_core::transport::Invocation;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::error::HttpError;
use super::settings::ServiceSettings;

/// Fails every request, and not only those that the setting would harm, so that the first one after a deploy shows it.
#[inline]
pub(super) fn check(settings: &ServiceSettings, request: &Parts) -> Result<(), HttpError> {
    if request.extensions.get::<Invocation>().is_none() || in_memory(settings).next().is_none() {
        return Ok(());
    }
    Err(misconfigured(settings))
}

#[cold]
fn misconfigured(settings: &ServiceSettings) -> HttpError {
    let fixes = in_memory(settings).collect::<Vec<_>>().join(" ");
    let cause = format!("this server cannot run as a serverless function. {fixes}");
    if tracing::dispatcher::get_default(Dispatch::is::<NoSubscriber>) {
        let _ = writeln!(std::io::stderr(), "{cause}");
    } else {
        tracing::error!("{cause}");
    }
    HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
}

/// Each thing that the service keeps in memory, with what to do instead.
fn in_memory(settings: &ServiceSettings) -> impl Iterator<Item = &'static str> {
    [
        (
            settings.rate_limits.iter().flatten().any(|limit| limit.is_per_process),
            "Its rate limit is in memory, so each instance would admit the whole allowance: give the server a backend, or \
             call `RateLimit::store`.",
        ),
        (
            settings.auth_endpoints.as_ref().is_some_and(|endpoints| endpoints.0.is_per_process()),
            "Its users' connections are in memory, so no other instance would take their tokens: give the server a backend.",
        ),
        (
            settings.sessions.as_ref().is_some_and(Sessions::is_per_process),
            "Its sessions are in memory, so a client would get 404 from every other instance: give the server a \
             backend, or remove `McpService::sessions` or `MCP_SESSIONS`.",
        ),
    ]
    .into_iter()
    .filter_map(|(is_in_memory, fix)| is_in_memory.then_some(fix))
    .chain(settings.server.serverless_mistakes())
}
