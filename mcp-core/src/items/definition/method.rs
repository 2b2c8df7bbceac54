//! The definition of an extension's method.

use super::common::{Common, access_methods};
use crate::support::util::opaque_debug;

/// Describes a JSON-RPC method of your own. Register it through [`Builder::method`](crate::Builder::method).
#[derive(Clone)]
#[must_use]
pub struct Method {
    pub(crate) common: Common,
}

opaque_debug!(Method);

impl Method {
    /// A method such as `com.example/search`. It may not be one of the protocol's own.
    #[track_caller]
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            common: Common::new(name.into(), String::new()),
        }
    }

    access_methods!();
}
