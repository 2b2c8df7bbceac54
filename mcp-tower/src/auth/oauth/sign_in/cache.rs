//! What an instance has lately read of connections, so that a call need not wait for the backend.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::time::Instant;

use super::connections::UserId;

/// How long what was read is trusted, and so how long a connection that has ended still works on other instances.
const TRUSTED_FOR: Duration = Duration::from_secs(30);

const MAX_ENTRIES: usize = 10_000;

pub(super) struct ConnectionCache<K, V> {
    /// With whose each is, and until when it is trusted.
    values: Cache<K, (V, UserId, Instant)>,
    /// Counts the calls of [`invalidate`](Self::invalidate).
    invalidations: AtomicU64,
}

/// When a read of the backend began.
#[derive(Clone, Copy)]
pub(super) struct ReadStart(Instant, u64);

impl<K: Eq + Hash, V: Clone> Default for ConnectionCache<K, V> {
    fn default() -> Self {
        Self {
            values: Cache::new(MAX_ENTRIES),
            invalidations: AtomicU64::new(0),
        }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> ConnectionCache<K, V> {
    pub(super) fn get(&self, key: &K) -> Option<V> {
        let (value, _, until) = self.values.get(key)?;
        (Instant::now() < until).then_some(value)
    }

    pub(super) fn begin_read(&self) -> ReadStart {
        ReadStart(Instant::now(), self.invalidations.load(SeqCst))
    }

    /// `lasts` is how long the value is good for. It is not kept if its connection may have ended during the read.
    pub(super) fn insert(
        &self,
        key: K,
        value: V,
        owner: UserId,
        ReadStart(began, invalidations): ReadStart,
        lasts: Duration,
    ) {
        self.values
            .insert(key.clone(), (value, owner, began + lasts.min(TRUSTED_FOR)));
        if self.invalidations.load(SeqCst) != invalidations {
            self.values.remove(&key);
        }
    }

    pub(super) fn invalidate(&self, owner: &UserId) {
        self.invalidations.fetch_add(1, SeqCst);
        self.values.retain(|_, (_, other, _)| other != owner);
    }
}
