//! The errors that the extension defines.

use http::StatusCode;
use serde_json::json;

use super::dialect::Dialect;
use super::webhook::SendError;
use crate::handler::error::{CallError, Error};
use crate::protocol::{AdmissionError, RpcError};

pub(super) enum EventError {
    NoEvent,
    NoSubscription,
    Forbidden,
    Exhausted { limit: &'static str, max: Option<u64> },
    UnsupportedMode(String),
    SchemaChanged,
    Callback(SendError),
}

impl EventError {
    pub(super) fn in_dialect(self, dialect: Dialect) -> RpcError {
        let (code, message, data) = match self {
            Self::NoEvent => (-32023, "there is no such event", json!({ "kind": "event" })),
            Self::NoSubscription => (
                -32023,
                "there is no such subscription",
                json!({ "kind": "subscription" }),
            ),
            Self::Forbidden => (-32024, "not permitted", json!({})),
            Self::Exhausted { limit, max } => {
                let data = max.map_or(json!({ "limit": limit }), |max| json!({ "limit": limit, "max": max }));
                (-32025, "a limit has been reached", data)
            }
            Self::UnsupportedMode(mode) => (
                -32026,
                "this mode of delivery is not offered here",
                json!({ "feature": "deliveryMode", "value": mode }),
            ),
            Self::SchemaChanged => (
                -32026,
                "the event has changed, so list it and subscribe again",
                json!({ "feature": "inputSchema", "reason": "schema_changed" }),
            ),
            Self::Callback(reason) => (
                -32027,
                "the callback could not be verified",
                json!({ "reason": reason }),
            ),
        };
        RpcError::new(StatusCode::OK, dialect.code(code), message).with_data(data)
    }

    /// Why a subscription ends whose read fails like this. `None` if the failure may pass.
    pub(super) fn ending(error: &Error) -> Option<Self> {
        match error.inner() {
            CallError::Unknown | CallError::NotFound => Some(Self::NoEvent),
            CallError::Denied(_)
            | CallError::MissingScopes(_)
            | CallError::Blocked(_)
            | CallError::Refused(AdmissionError::Unauthenticated) => Some(Self::Forbidden),
            CallError::InvalidArguments(_) | CallError::Protocol(_) => Some(Self::SchemaChanged),
            _ => None,
        }
    }
}

/// Gives a request's error the extension's code, if it has one. A challenge to sign in or to get a scope stays one.
pub(super) fn for_request(error: Error, dialect: Dialect) -> Error {
    let own = match error.inner() {
        CallError::Unknown | CallError::NotFound => EventError::NoEvent,
        CallError::Denied(_) => EventError::Forbidden,
        CallError::NoStorage => EventError::Exhausted {
            limit: "storage",
            max: None,
        },
        _ => return error,
    };
    let reason = error.reason().into_owned();
    Error::from(own.in_dialect(dialect)).with_reason(reason)
}
