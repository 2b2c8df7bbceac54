//! Connections to other machines.

#[cfg(feature = "oauth")]
pub(crate) mod client;
#[cfg(feature = "sign-in")]
pub(crate) mod guarded;
pub(crate) mod tls;
