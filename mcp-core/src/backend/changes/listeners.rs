//! The open streams of one process.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::Change;
use crate::handler::caller::Caller;
use crate::support::util::{lock, opaque_debug};

/// The clients that are listening to this instance, as a [`Broadcast`](crate::Broadcast) sees them.
#[derive(Clone, Default)]
pub struct Listeners(Arc<Mutex<Table>>);

opaque_debug!(Listeners);

#[derive(Default)]
struct Table {
    open: HashMap<u64, Listener>,
    last_id: u64,
    suspended: bool,
}

struct Listener {
    caller: Caller,
    interest: Interest,
    can_resubscribe: bool,
    /// Never holds a change twice, so it is no longer than the interest.
    pending: VecDeque<Change>,
    changed: Arc<Notify>,
}

/// Whether a listener asked for a change.
pub(crate) type Interest = Box<dyn Fn(&Change) -> bool + Send>;

impl Listeners {
    /// Queues a change for those that asked for it.
    pub fn deliver(&self, change: &Change) {
        let mut table = lock(&self.0);
        for listener in table.open.values_mut() {
            if let Some(change) = change.as_heard_by(&listener.caller)
                && (listener.interest)(change)
                && !listener.pending.contains(change)
            {
                listener.pending.push_back(change.clone());
                listener.changed.notify_one();
            }
        }
    }

    /// Says that changes may be getting lost. Streams end, so that clients know to fetch and subscribe again, and
    /// new ones are refused with 503 until [`resume`](Self::resume).
    pub fn suspend(&self) {
        let mut table = lock(&self.0);
        table.suspended = true;
        let ended: Vec<_> = table.open.extract_if(|_, listener| listener.can_resubscribe).collect();
        drop(table);
        for (_, listener) in ended {
            listener.changed.notify_one();
        }
    }

    /// Says that changes are arriving again.
    pub fn resume(&self) {
        lock(&self.0).suspended = false;
    }

    /// `None` while suspended.
    pub(crate) fn subscribe(&self, caller: Caller, interest: Interest, can_resubscribe: bool) -> Option<Subscription> {
        let mut table = lock(&self.0);
        if table.suspended && can_resubscribe {
            return None;
        }
        table.last_id += 1;
        let id = table.last_id;
        let listener = Listener {
            caller,
            interest,
            can_resubscribe,
            pending: VecDeque::new(),
            changed: Arc::default(),
        };
        table.open.insert(id, listener);
        Some(Subscription {
            listeners: self.clone(),
            id,
        })
    }
}

pub(crate) struct Subscription {
    listeners: Listeners,
    id: u64,
}

impl Subscription {
    /// `None` once the subscription has ended.
    pub(crate) async fn next(&self) -> Option<Change> {
        loop {
            let changed = {
                let mut table = lock(&self.listeners.0);
                let listener = table.open.get_mut(&self.id)?;
                if let Some(change) = listener.pending.pop_front() {
                    return Some(change);
                }
                listener.changed.clone()
            };
            changed.notified().await;
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.listeners.0).open.remove(&self.id);
    }
}
