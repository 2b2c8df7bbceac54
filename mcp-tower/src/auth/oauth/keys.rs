//! The issuer's signing keys, and when they are fetched again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::fetch::with_timeout;
use super::issuer::Issuer;
use super::jwk::Key;
use crate::support::util::lock;

/// How long a key that the issuer has withdrawn is still trusted.
const MAX_AGE: Duration = Duration::from_secs(300);
/// The pause after a refetch, since anyone can invent a key id.
const PAUSE: Duration = Duration::from_secs(10);
/// The pause after a failure while there are no keys, and so nobody can sign in.
const SHORT_PAUSE: Duration = Duration::from_secs(1);

/// Clones share their keys.
#[derive(Clone, Default)]
pub(super) struct KeyCache {
    state: Arc<Mutex<KeyCacheState>>,
    /// Held by the one fetch in flight.
    fetching: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Clone, Default)]
struct KeyCacheState {
    /// The last set that was fetched, and when.
    keys: Option<(Arc<[Key]>, Instant)>,
    fetches: u64,
    last_failed: bool,
    paused_until: Option<Instant>,
}

impl KeyCacheState {
    fn has(&self, wanted: impl Fn(&Key) -> bool) -> bool {
        self.keys.as_ref().is_some_and(|(keys, _)| keys.iter().any(wanted))
    }

    fn is_fresh(&self) -> bool {
        self.keys
            .as_ref()
            .is_some_and(|(_, fetched)| fetched.elapsed() < MAX_AGE)
    }

    fn is_paused(&self) -> bool {
        self.paused_until.is_some_and(|until| Instant::now() < until)
    }

    fn record(&mut self, fetched: Option<Arc<[Key]>>) {
        let now = Instant::now();
        self.paused_until = match (&self.keys, &fetched) {
            (None, Some(_)) => None,
            (None, None) => Some(now + SHORT_PAUSE),
            (Some(_), _) => Some(now + PAUSE),
        };
        self.fetches += 1;
        self.last_failed = fetched.is_none();
        if let Some(keys) = fetched {
            self.keys = Some((keys, now));
        }
    }
}

impl KeyCache {
    /// The keys, which are fetched first if they are old or lack a `wanted` one. `None` if they still lack it and the
    /// last fetch failed, so that nobody knows whether the issuer has it.
    pub(super) async fn get(&self, issuer: &Issuer, wanted: impl Fn(&Key) -> bool) -> Option<Arc<[Key]>> {
        let mut state = lock(&self.state).clone();
        let has_key = state.has(&wanted);
        let needs_fetch = !has_key || !state.is_fresh();
        if needs_fetch && !state.is_paused() {
            // A request that an old key will do for does not queue behind another's fetch.
            let fetching = self.fetching.clone();
            let turn = if has_key {
                fetching.try_lock_owned().ok()
            } else {
                Some(fetching.lock_owned().await)
            };
            // A fetch that ended while this request waited for its turn serves it too.
            if let Some(turn) = turn
                && lock(&self.state).fetches == state.fetches
            {
                self.refresh(issuer.clone(), turn).await;
            }
            state = lock(&self.state).clone();
        }
        if state.last_failed && !state.has(&wanted) {
            return None;
        }
        state.keys.map(|(keys, _)| keys)
    }

    /// Fetches in a task, so that a client cannot abort the fetch by leaving. The task is awaited, because a host such
    /// as Lambda freezes whatever is still running once the reply has gone.
    async fn refresh(&self, issuer: Issuer, turn: OwnedMutexGuard<()>) {
        let state = self.state.clone();
        let task = tokio::spawn(async move {
            let fetched = fetch(&issuer).await;
            lock(&state).record(fetched);
            drop(turn);
        });
        let _ = task.await;
    }
}

async fn fetch(issuer: &Issuer) -> Option<Arc<[Key]>> {
    let members = match with_timeout(issuer.fetch_keys()).await {
        Ok(members) => members,
        Err(error) => {
            tracing::warn!(
                issuer = issuer.name(),
                cause = error.to_string(),
                "the OAuth issuer's keys could not be fetched"
            );
            return None;
        }
    };
    let keys: Arc<[Key]> = members.into_iter().filter_map(Key::parse).collect();
    if keys.is_empty() {
        tracing::warn!(issuer = issuer.name(), "the OAuth issuer has no usable signing key");
    }
    Some(keys)
}
