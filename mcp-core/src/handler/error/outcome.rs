//! How a call ended.

use std::time::Duration;

use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level};

use super::{Error, OutcomeKind};
use crate::support::unwind::Panic;

/// The target of the span and the last event of each request. Users filter by it, so it does not follow the modules.
pub(crate) const LOG_TARGET: &str = "mcp_tower::request";

/// How a call ended, as told to [`Interceptor::after`](crate::Interceptor::after).
#[derive(Debug)]
pub struct Outcome {
    pub(crate) kind: OutcomeKind,
    pub(crate) duration: Duration,
    pub(crate) error: Option<Error>,
}

impl Outcome {
    /// The way it ended.
    pub fn kind(&self) -> OutcomeKind {
        self.kind
    }

    /// The time from the request reaching the server to its end.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// What went wrong, including any cause that the client was not shown.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Writes the log line. `item` must be a name that the server defined, and `reference` is that of an internal error.
    pub(crate) fn log(
        &self,
        message: &str,
        method: &str,
        item: Option<&str>,
        task_id: Option<&str>,
        reference: Option<&str>,
    ) {
        // Any other error's text may repeat the arguments or the result.
        let has_cause = matches!(
            self.kind,
            OutcomeKind::InternalError | OutcomeKind::Panicked | OutcomeKind::Denied
        );
        let cause = || {
            if has_cause {
                self.error().map(ToString::to_string)
            } else {
                None
            }
        };
        macro_rules! log {
            ($level:expr) => {
                tracing::event!(
                    target: LOG_TARGET,
                    $level,
                    method,
                    item,
                    task_id,
                    outcome = self.kind.as_str(),
                    duration_ms = self.duration.as_micros() as f64 / 1e3,
                    reference,
                    cause = cause(),
                    "{message}"
                )
            };
}
        match reference {
            // The client is told nothing, so with no subscriber the cause would be lost.
            Some(reference) if tracing::dispatcher::get_default(Dispatch::is::<NoSubscriber>) => {
                let cause = cause().unwrap_or_default();
                let task = task_id.map(|id| format!(" in task {id}")).unwrap_or_default();
                Panic::catch_and_log("writing to standard error", || {
                    eprintln!("internal error (reference {reference}){task}: {cause:?}")
                });
            }
            Some(_) => log!(Level::ERROR),
            None if item.is_some() || self.error.is_some() => log!(Level::INFO),
            None => log!(Level::DEBUG),
        }
    }
}
