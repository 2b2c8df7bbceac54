//! A cap on the requests that strangers have the server make.

use super::{Owner, Permits};

/// Shares out requests among the addresses that ask for them, and within each among the sites that they go to.
pub struct Errands(Permits);

crate::support::util::opaque_debug!(Errands);

impl Errands {
    /// Runs up to `max` at once.
    pub fn new(max: usize) -> Self {
        Self(Permits::new(max))
    }

    /// `None` if there is no room for it, or it has had to give way to one whose owner had fewer.
    pub async fn run<T>(&self, address: &str, site: &str, errand: impl Future<Output = T>) -> Option<T> {
        let owner = Owner::new(Some(address), Some(format!("{address} {site}").into()));
        let mut permit = self.0.take(&owner, false).ok()?;
        permit.while_idle(errand).await.ok()
    }
}
