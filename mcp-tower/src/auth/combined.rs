//! Weighs the decisions of several authenticators, to the same result in any order.

use mcp_core::Caller;

use super::authenticator::Decision;

/// The combined decision of the authenticators that have been asked. A later variant outweighs an earlier one.
pub(super) enum Combined {
    Absent,
    /// Kept for its extras. It neither excuses a wrong credential nor hides a right one.
    Anonymous(Caller),
    Invalid,
    Unavailable,
    /// By the authenticator with this index.
    Admitted(usize, Caller),
    /// It was admitted as two different callers.
    Ambiguous,
}

impl Combined {
    pub(super) fn of(link: usize, decision: Decision) -> Self {
        match decision {
            Decision::Admit(caller) if caller.subject().is_some() => Self::Admitted(link, caller),
            Decision::Admit(caller) => Self::Anonymous(caller),
            Decision::Absent => Self::Absent,
            Decision::Invalid => Self::Invalid,
            Decision::Unavailable => Self::Unavailable,
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Admitted(link, one), Self::Admitted(_, other)) if one.key() == other.key() => {
                Self::Admitted(link, one.limit_scopes(other.scopes()))
            }
            (Self::Admitted(..), Self::Admitted(..)) => {
                tracing::info!("a request is refused, as two authenticators take it for different callers");
                Self::Ambiguous
            }
            (one, other) if one.weight() >= other.weight() => one,
            (_, other) => other,
        }
    }

    fn weight(&self) -> u8 {
        match self {
            Self::Absent => 0,
            Self::Anonymous(_) => 1,
            Self::Invalid => 2,
            Self::Unavailable => 3,
            Self::Admitted(..) => 4,
            Self::Ambiguous => 5,
        }
    }
}
