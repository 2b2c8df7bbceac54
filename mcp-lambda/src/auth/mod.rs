//! The identity that AWS has verified.

pub(crate) mod authenticator;
pub(crate) mod identity;
