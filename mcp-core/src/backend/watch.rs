//! Wakes those in this process who wait on a job or a topic. What they are not told of, they find by polling.

use std::collections::HashMap;
use std::sync::Mutex;

use tokio::sync::watch;

use crate::support::util::lock;

/// The latest value under each key that is watched.
#[derive(Default)]
pub(crate) struct Watchers<T>(Mutex<HashMap<String, watch::Sender<T>>>);

pub(crate) struct Watch<'a, T: Default> {
    watchers: &'a Watchers<T>,
    key: String,
    receiver: watch::Receiver<T>,
}

impl<T: Default> Watchers<T> {
    pub(crate) fn watch(&self, key: &str) -> Watch<'_, T> {
        Watch {
            watchers: self,
            key: key.to_owned(),
            receiver: lock(&self.0).entry(key.to_owned()).or_default().subscribe(),
        }
    }

    pub(crate) fn notify(&self, key: &str, value: T) {
        if let Some(sender) = lock(&self.0).get(key) {
            sender.send_replace(value);
        }
    }
}

impl<T: Copy + Default> Watch<'_, T> {
    /// Waits for the next value, and returns it.
    pub(crate) async fn changed(&mut self) -> T {
        // The sender outlives every watch.
        let _ = self.receiver.changed().await;
        *self.receiver.borrow_and_update()
    }
}

impl<T: Default> Drop for Watch<'_, T> {
    fn drop(&mut self) {
        let mut watchers = lock(&self.watchers.0);
        // Let go of under the lock, so that of two that end together one sees that it is the last.
        self.receiver = watch::Sender::default().subscribe();
        if watchers.get(&self.key).is_some_and(watch::Sender::is_closed) {
            watchers.remove(&self.key);
        }
    }
}
