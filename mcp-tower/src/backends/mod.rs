//! Where instances keep what they share.

#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod rate_limit;
#[cfg(feature = "redis")]
pub(crate) mod redis;
