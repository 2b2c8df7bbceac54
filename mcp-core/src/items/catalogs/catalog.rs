//! What a source answers with.

use crate::handler::error::Error;
use crate::items::compile::{BuildError, Draft, Report};
use crate::items::group::Group;
use crate::support::util::{BoxFuture, opaque_debug};

type Loader = Box<dyn FnOnce() -> BoxFuture<'static, Result<(Vec<Draft>, Report), Error>> + Send>;

/// Names the items that a caller has beside the fixed ones, and says how to load them.
/// See [`Builder::catalogs`](crate::Builder::catalogs).
#[must_use]
pub struct Catalog {
    pub(super) key: String,
    pub(super) version: u64,
    pub(super) load: Loader,
    pub(super) on_mistakes: Option<Box<dyn FnOnce(BuildError) + Send>>,
}

opaque_debug!(Catalog);

impl Catalog {
    /// `load` runs only if this instance has not kept this `version` of `key`, and once however many requests wait.
    ///
    /// Each tenant has keys of its own. Callers of one tenant that name the same key share what was loaded, so the key
    /// must tell apart everything else that `load` depends on. The version is any number that changes with the items.
    pub fn new<S, F, Fut>(key: impl Into<String>, version: u64, load: F) -> Self
    where
        F: FnOnce() -> Fut + Send + 'static,
        Fut: Future<Output = Result<Group<S>, Error>> + Send + 'static,
    {
        Self {
            key: key.into(),
            version,
            load: Box::new(|| {
                let loading = load();
                Box::pin(async { Ok(loading.await?.finish()) })
            }),
            on_mistakes: None,
        }
    }

    /// Hears of the definitions that a load left out, each with its mistake. They are logged in any case.
    pub fn on_mistakes(mut self, report: impl FnOnce(BuildError) + Send + 'static) -> Self {
        self.on_mistakes = Some(Box::new(report));
        self
    }
}
