//! How a call ended.

use std::time::Duration;

use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Level};

use super::Error;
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
    pub(crate) fn log(&self, message: &str, method: &str, item: Option<&str>, reference: Option<&str>) {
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
                Panic::catch_and_log("writing to standard error", || {
                    eprintln!("internal error (reference {reference}): {cause:?}")
                });
            }
            Some(_) => log!(Level::ERROR),
            None if item.is_some() || self.error.is_some() => log!(Level::INFO),
            None => log!(Level::DEBUG),
        }
    }
}

macro_rules! outcome_kinds {
    ($($(#[$docs:meta])* $kind:ident = $label:literal,)*) => {
        /// The ways a call can end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum OutcomeKind {
            $($(#[$docs])* $kind,)*
        }

        impl OutcomeKind {
            /// The label used in logs and metrics, such as `timed_out`.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$kind => $label,)*
                }
            }
        }
    };
}

outcome_kinds! {
    /// The handler's result was sent.
    Ok = "ok",
    /// A modern client was asked something. Its retry is a call of its own.
    InputRequired = "input_required",
    /// The handler reported a failure on purpose.
    Failed = "failed",
    /// The item does not exist or is hidden, or the handler found nothing.
    NotFound = "not_found",
    /// The request, its arguments or an answer were not valid.
    Invalid = "invalid",
    /// The caller has no valid credential.
    Unauthenticated = "unauthenticated",
    /// A scope, authorizer, interceptor, the handler or the user said no.
    Denied = "denied",
    /// A guard blocked the arguments or the result.
    Blocked = "blocked",
    /// The caller is over its rate limit.
    RateLimited = "rate_limited",
    /// The server is at a cap, or something that it admits requests with is down.
    Unavailable = "unavailable",
    /// The result was over the size cap.
    TooLarge = "too_large",
    /// The deadline passed.
    TimedOut = "timed_out",
    /// The client cancelled or went away.
    Cancelled = "cancelled",
    /// An unexpected error, or a result that broke its schema.
    InternalError = "internal_error",
    /// The handler or a hook panicked.
    Panicked = "panicked",
    /// The work goes on as a task. Each run of that task is a call of its own.
    Task = "task",
}
