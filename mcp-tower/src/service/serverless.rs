//! Refuses to serve, on a host that runs many short-lived instances, what works in only one process.

use http::StatusCode;
use http::request::Parts;

use super::rejection::Rejection;
use super::settings::Settings;
use crate::transport::Invocation;

pub(super) fn check(settings: &Settings, request: &Parts) -> Result<(), Rejection> {
    let counts_in_memory = settings.rate_limit.as_ref().is_some_and(|limit| limit.is_per_process);
    let mistake = if counts_in_memory {
        "the rate limit is in memory, so each instance would admit the whole allowance; use `RateLimit::store`"
    } else if settings.sessions.is_some() {
        "sessions are in memory, so a client would get 404 whenever it reached another instance; turn them off"
    } else {
        return Ok(());
    };
    match request.extensions.get::<Invocation>() {
        Some(_) => Err(Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, mistake)),
        None => Ok(()),
    }
}
