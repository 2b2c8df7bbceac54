//! The extensions of the protocol, each whole in its folder.

#[cfg(feature = "search")]
pub(crate) mod search;
pub(crate) mod tasks;
