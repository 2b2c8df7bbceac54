//! Tells those who wait on a task at once when this process changes it. Other changes are found by polling.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::sync::watch;

use crate::support::util::lock;

/// The version that this process last wrote, of each task that is watched.
#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<String, watch::Sender<u64>>>);

pub(super) struct Watch<'a> {
    watchers: &'a Watchers,
    id: String,
    written: watch::Receiver<u64>,
}

impl Watchers {
    pub(super) fn watch(&self, id: &str) -> Watch<'_> {
        Watch {
            watchers: self,
            id: id.to_owned(),
            written: lock(&self.0).entry(id.to_owned()).or_default().subscribe(),
        }
    }

    pub(super) fn notify(&self, id: &str, version: u64) {
        if let Some(written) = lock(&self.0).get(id) {
            written.send_replace(version);
        }
    }
}

impl Watch<'_> {
    /// Waits for the next write, and returns its version.
    pub(super) async fn written(&mut self) -> u64 {
        // The sender outlives every watch.
        let _ = self.written.changed().await;
        *self.written.borrow_and_update()
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watchers = lock(&self.watchers.0);
        // Let go of under the lock, so that of two that end together one sees that it is the last.
        self.written = watch::Sender::default().subscribe();
        if watchers.get(&self.id).is_some_and(watch::Sender::is_closed) {
            watchers.remove(&self.id);
        }
    }
}
