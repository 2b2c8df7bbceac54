//! Shares out the workers of one process, among tasks and the requests that do a task's work. Events have a set of
//! their own.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::support::limits::{Owner, Shares};
use crate::support::util::lock;

pub(crate) struct Workers {
    count: usize,
    busy: Mutex<Shares>,
    /// How many requests of each caller have a worker or wait for one.
    requests: Mutex<HashMap<String, usize>>,
    /// For the requests that wait.
    freed: Notify,
    /// For the pool: a worker is free, or a task has become due.
    pub(super) changed: Notify,
}

/// Is free again when dropped.
pub(crate) struct Worker {
    workers: Arc<Workers>,
    owner: Owner,
    wakes_pool: bool,
}

/// Counts a request toward its caller's quota, until it is dropped.
pub(super) struct CountedRequest {
    workers: Arc<Workers>,
    caller: String,
}

impl Workers {
    pub(crate) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self {
            count,
            busy: Mutex::default(),
            requests: Mutex::default(),
            freed: Notify::new(),
            changed: Notify::new(),
        })
    }

    pub(super) fn free(&self) -> usize {
        self.count - lock(&self.busy).total()
    }

    pub(super) fn held_by(&self, owner: &Owner) -> usize {
        lock(&self.busy).held_by(owner)
    }

    pub(super) fn has_room(&self, owner: &Owner) -> bool {
        let busy = lock(&self.busy);
        busy.room(owner, self.count - busy.total()) > 0
    }

    /// `None` if the owner has its share.
    pub(crate) fn try_take(self: &Arc<Self>, owner: &Owner) -> Option<Worker> {
        let mut busy = lock(&self.busy);
        (busy.room(owner, self.count - busy.total()) > 0).then(|| {
            busy.add(owner, 1);
            Worker {
                workers: self.clone(),
                owner: owner.clone(),
                wakes_pool: true,
            }
        })
    }

    pub(super) async fn take(self: &Arc<Self>, owner: &Owner) -> Worker {
        loop {
            let freed = self.freed.notified();
            match self.try_take(owner) {
                Some(worker) => return worker,
                None => freed.await,
            }
        }
    }

    /// `None` if the caller has `quota` already.
    pub(super) fn count_request(self: &Arc<Self>, caller: String, quota: usize) -> Option<CountedRequest> {
        let mut requests = lock(&self.requests);
        (*requests.get(&caller).unwrap_or(&0) < quota).then(|| {
            *requests.entry(caller.clone()).or_default() += 1;
            CountedRequest {
                workers: self.clone(),
                caller,
            }
        })
    }
}

impl Worker {
    /// Frees it without waking the pool, which would only be offered the same job again.
    pub(super) fn leave_unused(mut self) {
        self.wakes_pool = false;
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        lock(&self.workers.busy).remove(&self.owner, 1);
        self.workers.freed.notify_waiters();
        if self.wakes_pool {
            self.workers.changed.notify_one();
        }
    }
}

impl Drop for CountedRequest {
    fn drop(&mut self) {
        let mut requests = lock(&self.workers.requests);
        match requests.get_mut(&self.caller) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(requests.remove(&self.caller)),
        }
    }
}
