//! Refuses to serve, on a host that runs many short-lived instances, what works in only one process.

use std::io::Write;

use http::StatusCode;
use http::request::Parts;
use tracing::Dispatch;
use tracing::subscriber::NoSubscriber;

use super::error::HttpError;
use super::settings::Settings;
use crate::transport::Invocation;

/// Fails every request, and not only those that the setting would harm, so that the first one after a deploy shows it.
pub(super) fn check(settings: &Settings, request: &Parts) -> Result<(), HttpError> {
    let mut fixes = in_memory(settings).peekable();
    if fixes.peek().is_none() || request.extensions.get::<Invocation>().is_none() {
        return Ok(());
    }
    let fixes = fixes.collect::<Vec<_>>().join(" ");
    let cause = format!("this server cannot run as a serverless function. {fixes}");
    if tracing::dispatcher::get_default(Dispatch::is::<NoSubscriber>) {
        let _ = writeln!(std::io::stderr(), "{cause}");
    } else {
        tracing::error!("{cause}");
    }
    Err(HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, cause))
}

/// Each thing that the service keeps in memory, with what to do instead.
fn in_memory(settings: &Settings) -> impl Iterator<Item = &'static str> {
    [
        (
            settings.rate_limit.as_ref().is_some_and(|limit| limit.is_per_process),
            "Its rate limit is in memory, so each instance would admit the whole allowance: count it in DynamoDB or \
             Redis with `RateLimit::store`.",
        ),
        (
            settings.sessions.is_some(),
            "Its sessions are in memory, so a client would get 404 from every other instance: remove \
             `McpService::sessions` or `MCP_SESSIONS`.",
        ),
        (
            settings.workers.runner().is_some_and(|tasks| !tasks.has_shared_queue()),
            "Its tasks' queue is in memory, so no task would outlive its request: use `Sqs::tasks` or `Redis::tasks`.",
        ),
    ]
    .into_iter()
    .filter_map(|(is_in_memory, fix)| is_in_memory.then_some(fix))
}
