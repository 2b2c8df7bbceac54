//! Why a step of signing in fails, as OAuth words it.

use std::borrow::Cow;

use http::StatusCode;
use mcp_core::{Error, OutcomeKind};

pub(super) const LOG_TARGET: &str = "mcp_tower::sign_in";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Code {
    InvalidRequest,
    InvalidClient,
    InvalidClientMetadata,
    InvalidRedirectUri,
    InvalidGrant,
    InvalidScope,
    InvalidTarget,
    UnsupportedGrantType,
    UnsupportedResponseType,
    AccessDenied,
    TemporarilyUnavailable,
}

/// The description is for the user or the client's developer, and repeats nothing that either sent.
#[derive(Clone, Debug, serde::Serialize)]
pub(super) struct FlowError {
    #[serde(rename = "error")]
    pub(super) code: Code,
    #[serde(rename = "error_description")]
    pub(super) description: Cow<'static, str>,
}

impl Code {
    pub(super) fn because(self, description: impl Into<Cow<'static, str>>) -> FlowError {
        FlowError {
            code: self,
            description: description.into(),
        }
    }

    pub(super) fn status(self) -> StatusCode {
        match self {
            Self::AccessDenied => StatusCode::FORBIDDEN,
            Self::TemporarilyUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub(super) fn outcome(self) -> OutcomeKind {
        match self {
            Self::AccessDenied => OutcomeKind::Denied,
            Self::InvalidClient | Self::InvalidGrant => OutcomeKind::Unauthenticated,
            Self::TemporarilyUnavailable => OutcomeKind::Unavailable,
            _ => OutcomeKind::Invalid,
        }
    }
}

impl FlowError {
    pub(super) fn denied() -> Self {
        Code::AccessDenied.because("This account may not use this server.")
    }

    pub(super) fn unavailable() -> Self {
        Code::TemporarilyUnavailable.because("The server cannot sign anyone in at the moment.")
    }
}

/// Only a denial is about the user. The cause goes to the log.
impl From<Error> for FlowError {
    fn from(error: Error) -> Self {
        if error.kind() == OutcomeKind::Denied {
            tracing::info!(target: LOG_TARGET, cause = error.to_string(), "a user is refused");
            return Self::denied();
        }
        tracing::error!(target: LOG_TARGET, cause = error.to_string(), "signing in failed");
        Self::unavailable()
    }
}
