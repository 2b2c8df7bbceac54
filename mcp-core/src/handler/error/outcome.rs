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
    pub(crate) is_final: bool,
}

/// What a log line says of a call, beside its outcome.
#[derive(Clone, Copy)]
pub(crate) struct LogFields<'a> {
    pub(crate) method: &'a str,
    /// Only a name that the server defined.
    pub(crate) item: Option<&'a str>,
    /// The tenant and the subject.
    pub(crate) who: (Option<&'a str>, Option<&'a str>),
    pub(crate) task_id: Option<&'a str>,
    /// That of an internal error.
    pub(crate) reference: Option<&'a str>,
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

    /// Whether this is the end of something that a client asked for, which is true once for each call or task. So it is
    /// what to meter.
    ///
    /// It is false for a nested call, a round of questions, the request that starts a task, and a run that its task
    /// outlives. A failed task that the application [retries](crate::Server::retry_task) ends a second time.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    pub(crate) fn log(&self, message: &str, fields: LogFields<'_>) {
        let LogFields {
            method,
            item,
            who: (tenant, subject),
            task_id,
            reference,
        } = fields;
        let cause = || match (self.error(), self.kind) {
            (Some(error), _) => Some(error.reason().into_owned()),
            (None, OutcomeKind::Failed) => Some("the result is marked as an error".to_owned()),
            (None, _) => None,
        };
        macro_rules! log {
            ($level:expr) => {
                tracing::event!(
                    target: LOG_TARGET,
                    $level,
                    method,
                    item,
                    tenant,
                    subject,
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
