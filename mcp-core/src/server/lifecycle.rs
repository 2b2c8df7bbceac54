//! What a server runs beside its requests, and how that ends.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::support::util::{BoxFuture, lock};

/// Counts the calls that are finishing after their clients have gone. Each holds a receiver, and nothing is ever sent.
pub(crate) type DetachedCalls = watch::Sender<()>;

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// Spares each call the lock.
    has_started: AtomicBool,
    workers: Mutex<Workers>,
    pub(super) detached: DetachedCalls,
    pub(super) is_shut_down: watch::Sender<bool>,
    /// These two follow, if the shutdown has a deadline.
    pub(super) refuses_calls: AtomicBool,
    pub(super) is_cut_short: watch::Sender<bool>,
}

#[derive(Default)]
struct Workers {
    transports: usize,
    /// True once the workers that were last started must stop. Each of them holds a receiver.
    stopping: watch::Sender<bool>,
}

impl Lifecycle {
    /// Spawns what `work` gives, unless it is running, the server is shut down, or there is no runtime yet.
    pub(super) fn start(&self, work: impl FnOnce(&watch::Sender<bool>) -> Vec<BoxFuture<'static, ()>>) {
        if self.has_started.load(Relaxed) {
            return;
        }
        let mut workers = lock(&self.workers);
        if let Ok(runtime) = Handle::try_current()
            && !self.has_started.swap(true, Relaxed)
            && !*self.is_shut_down.borrow()
        {
            workers.stopping = watch::Sender::default();
            work(&workers.stopping)
                .into_iter()
                .for_each(|work| drop(runtime.spawn(work)));
        }
    }

    pub(super) fn add_transport(&self) {
        lock(&self.workers).transports += 1;
    }

    pub(super) fn remove_transport(&self) {
        let mut workers = lock(&self.workers);
        workers.transports -= 1;
        if workers.transports == 0 {
            workers.stopping.send_replace(true);
            self.has_started.store(false, Relaxed);
        }
    }

    pub(super) fn shut_down(&self) {
        self.is_shut_down.send_replace(true);
        lock(&self.workers).stopping.send_replace(true);
    }

    pub(super) async fn finished(&self) {
        let stopping = lock(&self.workers).stopping.clone();
        if *stopping.borrow() {
            stopping.closed().await;
        }
        self.detached.closed().await;
    }
}
