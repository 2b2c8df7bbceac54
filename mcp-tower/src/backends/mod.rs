//! Where instances keep what they share.

pub(crate) mod rate_limit;
#[cfg(feature = "redis")]
pub(crate) mod redis;
