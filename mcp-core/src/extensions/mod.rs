//! The extensions of the protocol, each whole in its folder. A server knows them only as an [`Extension`].

pub(crate) mod apps;
#[cfg(feature = "events")]
pub(crate) mod events;
mod extension;
#[cfg(feature = "search")]
pub(crate) mod search;
#[cfg(feature = "skills")]
pub(crate) mod skills;
pub(crate) mod tasks;

/// The methods of extensions, which are fit to be labels whether or not the server has them.
pub(crate) fn methods() -> impl Iterator<Item = &'static str> {
    let methods = tasks::METHODS.into_iter();
    #[cfg(feature = "events")]
    let methods = methods.chain(events::METHODS);
    methods
}

pub(crate) use extension::{Extension, Feed, Host, Incoming};
