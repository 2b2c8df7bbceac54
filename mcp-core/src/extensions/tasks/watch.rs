//! Tells those who wait on a task at once when this process changes it. Other changes are found by polling.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use crate::support::util::lock;

#[derive(Default)]
pub(super) struct Watchers(Mutex<HashMap<String, Vec<Arc<Signal>>>>);

/// Wakes the one future that waits for it, or else the next to do so.
#[derive(Default)]
pub(super) struct Signal(Mutex<SignalState>);

#[derive(Default)]
struct SignalState {
    is_raised: bool,
    waker: Option<Waker>,
}

pub(super) struct Watch<'a> {
    watchers: &'a Watchers,
    id: &'a str,
    signal: Arc<Signal>,
}

impl Watchers {
    /// Has `signal` raised at each change of the task, until the result is dropped.
    pub(super) fn watch<'a>(&'a self, id: &'a str, signal: &Arc<Signal>) -> Watch<'a> {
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
            signal.raise();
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

impl Signal {
    pub(super) fn raise(&self) {
        let mut state = lock(&self.0);
        state.is_raised = true;
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    pub(super) async fn raised(&self) {
        poll_fn(|cx| {
            let mut state = lock(&self.0);
            if std::mem::take(&mut state.is_raised) {
                return Poll::Ready(());
            }
            state.waker = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}
