//! Tells those who wait on a task at once when this process changes it. Other changes are found by polling.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::support::util::lock;

#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<String, Vec<Arc<Notify>>>>);

pub(super) struct Watch<'a> {
    watchers: &'a Watchers,
    id: &'a str,
    signal: Arc<Notify>,
}

impl Watchers {
    /// Notifies `signal` at each change of the task, until the result is dropped.
    pub(super) fn watch<'a>(&'a self, id: &'a str, signal: &Arc<Notify>) -> Watch<'a> {
        lock(&self.0).entry(id.to_owned()).or_default().push(signal.clone());
        Watch {
            watchers: self,
            id,
            signal: signal.clone(),
        }
    }

    pub(super) fn notify(&self, id: &str) {
        let signals = lock(&self.0).get(id).cloned().unwrap_or_default();
        for signal in signals {
            signal.notify_one();
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watchers = lock(&self.watchers.0);
        if let Some(signals) = watchers.get_mut(self.id) {
            signals.retain(|other| !Arc::ptr_eq(other, &self.signal));
            if signals.is_empty() {
                watchers.remove(self.id);
            }
        }
    }
}
