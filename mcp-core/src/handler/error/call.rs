//! Every way that a call can fail, and what a client may be told of each.

use std::borrow::Cow;
use std::time::Duration;

use super::{AnswerError, OutcomeKind};
use crate::protocol::{AdmissionError, Capability, Obstacle, RpcError};
use crate::schema::ArgumentsError;
use crate::support::unwind::Panic;

#[derive(Debug)]
pub(crate) enum CallError {
    /// The cause is in the `Error` around this.
    Internal,
    Panic(Panic),
    Tool(String),
    /// A JSON-RPC error of the application's.
    Rpc {
        code: i32,
        message: String,
    },
    QuotaSpent {
        message: String,
        wait: Duration,
    },
    NotFound,
    Denied(String),
    /// The item does not exist, as far as this caller may know.
    Unknown,
    InvalidArguments(ArgumentsError),
    InvalidAnswer(AnswerError),
    Blocked(String),
    Unconfirmed,
    CannotAsk(Capability, Obstacle),
    MissingScopes(Vec<String>),
    Refused(AdmissionError),
    /// The caller has as many calls running as one caller may.
    CallerBusy,
    TooManyTasks {
        limit: usize,
    },
    /// The caller holds its share of the backend's bytes.
    NoStorage,
    /// The memory budget cannot hold the request, or else its reply.
    NoMemory {
        has_run: bool,
    },
    TimedOut {
        after: Duration,
        still_running: bool,
    },
    TooLarge {
        size: usize,
        limit: usize,
    },
    Protocol(RpcError),
}

impl CallError {
    pub(crate) fn kind(&self) -> OutcomeKind {
        match self {
            Self::Internal => OutcomeKind::InternalError,
            Self::Panic(_) => OutcomeKind::Panicked,
            Self::Tool(_) | Self::Rpc { .. } | Self::CannotAsk(..) => OutcomeKind::Failed,
            Self::NotFound | Self::Unknown | Self::Refused(AdmissionError::UnknownSession) => OutcomeKind::NotFound,
            Self::Denied(_) | Self::MissingScopes(_) | Self::Unconfirmed => OutcomeKind::Denied,
            Self::InvalidArguments(_) | Self::InvalidAnswer(_) | Self::Protocol(_) => OutcomeKind::Invalid,
            Self::Blocked(_) => OutcomeKind::Blocked,
            Self::Refused(AdmissionError::Unauthenticated) => OutcomeKind::Unauthenticated,
            Self::Refused(AdmissionError::RateLimited)
            | Self::QuotaSpent { .. }
            | Self::CallerBusy
            | Self::TooManyTasks { .. }
            | Self::NoStorage => OutcomeKind::RateLimited,
            Self::Refused(AdmissionError::Unavailable) | Self::NoMemory { .. } => OutcomeKind::Unavailable,
            Self::TimedOut { .. } => OutcomeKind::TimedOut,
            Self::TooLarge { .. } => OutcomeKind::TooLarge,
        }
    }

    /// Whether the application chose the words, which may then be of any length and must pass the guards.
    pub(crate) fn has_own_words(&self) -> bool {
        matches!(self, Self::Tool(_) | Self::Rpc { .. } | Self::QuotaSpent { .. })
    }

    pub(crate) fn own_words_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Tool(message) | Self::Rpc { message, .. } | Self::QuotaSpent { message, .. } => Some(message),
            _ => None,
        }
    }

    /// Like the public message, with nothing that the client sent or the handler returned.
    pub(super) fn reason(&self) -> Cow<'_, str> {
        match self {
            Self::Tool(_) | Self::Rpc { .. } | Self::QuotaSpent { .. } => "the handler reported a failure".into(),
            Self::Unknown => "there is no such item, or it is hidden from the caller".into(),
            Self::InvalidArguments(error) => error.reason().into(),
            Self::InvalidAnswer(_) => "an answer is not valid".into(),
            Self::Blocked(_) => "a guard refused some text".into(),
            Self::Protocol(error) => error.reason().into(),
            _ => self.public_message().into(),
        }
    }

    /// What a client may be told.
    pub(crate) fn public_message(&self) -> String {
        match self {
            Self::Internal | Self::Panic(_) => "internal error".into(),
            Self::Tool(message) | Self::Rpc { message, .. } | Self::QuotaSpent { message, .. } => message.clone(),
            Self::InvalidAnswer(error) => error.to_string(),
            Self::NotFound | Self::Unknown => "not found".into(),
            Self::Denied(_) => "not permitted".into(),
            Self::InvalidArguments(violations) => format!("invalid arguments:\n{violations}"),
            Self::Blocked(reason) => format!("Blocked: {reason}"),
            Self::Unconfirmed => "the user did not confirm this call, so it was not run".into(),
            Self::CannotAsk(capability, obstacle) => format!("this needs {}, {obstacle}", capability.name()),
            Self::MissingScopes(scopes) => format!("insufficient scope; this requires: {}", scopes.join(" ")),
            Self::Refused(AdmissionError::Unauthenticated) => "a valid credential is required".into(),
            Self::Refused(AdmissionError::RateLimited) => "rate limit exceeded; try again later".into(),
            Self::Refused(AdmissionError::Unavailable) => {
                "the server cannot take this request now; try again later".into()
            }
            Self::Refused(AdmissionError::UnknownSession) => "no such session; initialize a new one".into(),
            Self::CallerBusy => "you have too many calls running; try again when one has ended".into(),
            Self::TooManyTasks { limit } => {
                format!("you have {limit} unfinished tasks, which is the limit; wait for one, or cancel it")
            }
            Self::NoStorage => "you hold your share of the server's storage; wait for some of it to expire".into(),
            Self::NoMemory { has_run: false } => {
                "the server has no memory to spare for a request this large; try again later".into()
            }
            Self::NoMemory { has_run: true } => "the server has no memory to spare for a reply this large".into(),
            Self::TimedOut { after, still_running } => {
                let after = Duration::from_millis(after.as_millis() as u64);
                let note = if *still_running {
                    "; it is still running, so check its effect before retrying"
                } else {
                    ""
                };
                format!("timed out after {after:?}{note}")
            }
            Self::TooLarge { size, limit } => format!("the result is too large ({size} bytes; the limit is {limit})"),
            Self::Protocol(error) => error.message.to_string(),
        }
    }
}
