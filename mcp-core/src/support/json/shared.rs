//! JSON text that several owners read, without copying it out of the message that it came in.

use std::ops::Deref;
use std::sync::Arc;

use super::{JsonError, Numbers, vet_exact};

/// Something that has JSON text in it.
pub(crate) trait HoldsJson: Send + Sync {
    fn json_text(&self) -> &str;

    /// What [`vet_exact`] says of the text, which a holder may know already.
    fn vet(&self) -> Result<Numbers, JsonError> {
        vet_exact(self.json_text())
    }
}

impl HoldsJson for String {
    fn json_text(&self) -> &str {
        self
    }
}

#[derive(Clone)]
pub(crate) struct SharedJson(Arc<dyn HoldsJson>);

impl SharedJson {
    pub(crate) fn within(holder: Arc<dyn HoldsJson>) -> Self {
        Self(holder)
    }

    pub(crate) fn vet(&self) -> Result<Numbers, JsonError> {
        self.0.vet()
    }
}

impl From<String> for SharedJson {
    fn from(text: String) -> Self {
        Self(Arc::new(text))
    }
}

impl Deref for SharedJson {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.json_text()
    }
}
