//! The extensions of the protocol, each whole in its folder. A server knows them only as an [`Extension`].

pub(crate) mod apps;
mod extension;
#[cfg(feature = "search")]
pub(crate) mod search;
#[cfg(feature = "skills")]
pub(crate) mod skills;
pub(crate) mod tasks;

pub(crate) use extension::{Extension, Feed, Host, Incoming};
