//! Connections to other machines.

#[cfg(feature = "__http")]
pub(crate) mod client;
#[cfg(any(feature = "events", feature = "sign-in"))]
pub(crate) mod guarded;
pub(crate) mod tls;
#[cfg(feature = "events")]
pub(crate) mod webhooks;
