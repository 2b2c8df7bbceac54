//! The open streams of one process.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use super::Change;
use crate::handler::caller::Caller;
use crate::support::util::{lock, opaque_debug};

/// The clients that are listening to this instance, as a [`Broadcast`](crate::Broadcast) sees them.
#[derive(Clone, Default)]
pub struct Listeners(Arc<Mutex<State>>);

opaque_debug!(Listeners);

#[derive(Default)]
struct State {
    open: HashMap<u64, Listener>,
    last_id: u64,
    suspended: bool,
    closed: bool,
}

struct Listener {
    caller: Caller,
    interest: Interest,
    can_resubscribe: bool,
    /// Never holds a change twice, so it is no longer than the interest.
    pending: VecDeque<Change>,
    waker: Option<Waker>,
}

/// Whether a listener asked for a change.
pub(crate) type Interest = Box<dyn Fn(&Change) -> bool + Send>;

impl Listeners {
    /// Queues a change for those that asked for it.
    pub fn deliver(&self, change: &Change) {
        let mut state = lock(&self.0);
        let mut wakers = Vec::new();
        for listener in state.open.values_mut() {
            if let Some(change) = change.as_heard_by(&listener.caller)
                && (listener.interest)(change)
                && !listener.pending.contains(change)
            {
                listener.pending.push_back(change.clone());
                wakers.extend(listener.waker.take());
            }
        }
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Says that changes may be getting lost. Streams end, so that clients know to fetch and subscribe again, and
    /// new ones are refused with 503 until [`resume`](Self::resume).
    pub fn suspend(&self) {
        self.end(|state| state.suspended = true, |listener| listener.can_resubscribe);
    }

    /// Says that changes are arriving again.
    pub fn resume(&self) {
        lock(&self.0).suspended = false;
    }

    pub(crate) fn close(&self) {
        self.end(|state| state.closed = true, |_| true);
    }

    fn end(&self, mark: impl FnOnce(&mut State), ends: impl Fn(&Listener) -> bool) {
        let mut state = lock(&self.0);
        mark(&mut state);
        let ended: Vec<_> = state.open.extract_if(|_, listener| ends(listener)).collect();
        drop(state);
        ended
            .into_iter()
            .filter_map(|(_, listener)| listener.waker)
            .for_each(Waker::wake);
    }

    /// `None` while suspended. After closing, the subscription has already ended.
    pub(crate) fn subscribe(&self, caller: Caller, interest: Interest, can_resubscribe: bool) -> Option<Subscription> {
        let mut state = lock(&self.0);
        if state.suspended && can_resubscribe {
            return None;
        }
        state.last_id += 1;
        let id = state.last_id;
        if !state.closed {
            state.open.insert(
                id,
                Listener {
                    caller,
                    interest,
                    can_resubscribe,
                    pending: VecDeque::new(),
                    waker: None,
                },
            );
        }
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
    pub(crate) fn poll_next(&self, waker: &Waker) -> Poll<Option<Change>> {
        let mut state = lock(&self.listeners.0);
        let Some(listener) = state.open.get_mut(&self.id) else {
            return Poll::Ready(None);
        };
        if let Some(change) = listener.pending.pop_front() {
            return Poll::Ready(Some(change));
        }
        listener.waker = Some(waker.clone());
        Poll::Pending
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        lock(&self.listeners.0).open.remove(&self.id);
    }
}
