//! The backend of one process.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::sync::broadcast;
use tokio::time::Instant;

use super::counts::{Allowance, RateStore, Usage};
use super::interface::{Backend, Due, Listing, Signal, Signals, Write, Written};
use super::job::{Job, Status};
use super::lanes::Lanes;
use crate::handler::error::BoxError;
use crate::support::util::{lock, opaque_debug};

const CAPACITY: u64 = 256 << 20;

/// How many windows one generation of counts holds.
const GENERATION_SIZE: usize = 50_000;

/// How many messages a subscriber may be behind.
const MAX_BACKLOG: usize = 1024;

/// A backend in this process's memory, which is what a server has if it is given none.
///
/// Clones share what they hold, so in a test several servers can stand for the instances of a fleet.
#[derive(Clone, Default)]
pub struct Memory(Arc<Shared>);

opaque_debug!(Memory);

#[derive(Default)]
struct Shared {
    queues: Mutex<HashMap<String, Queue>>,
    hasher: RandomState,
    windows: Mutex<Generations>,
    channel: Mutex<Option<broadcast::Sender<String>>>,
}

#[derive(Default)]
struct Queue {
    jobs: HashMap<String, Stored>,
    /// The id at each position.
    by_status: BTreeMap<Status, BTreeMap<String, String>>,
    by_label: HashMap<(String, Status), BTreeMap<String, String>>,
    lanes: Lanes,
    /// How many jobs of each caller have not ended.
    open: HashMap<String, u64>,
    accounts: HashMap<String, u64>,
    /// What each account is charged until each time.
    charges: BTreeMap<(u64, String), u64>,
}

struct Stored {
    job: Job,
    parts: BTreeMap<u32, Bytes>,
}

fn add(sums: &mut HashMap<String, u64>, key: &str, amount: i64) {
    match sums.get(key).unwrap_or(&0).saturating_add_signed(amount) {
        0 => sums.remove(key),
        sum => sums.insert(key.to_owned(), sum),
    };
}

impl Queue {
    fn insert(&mut self, stored: Stored) {
        let job = &stored.job;
        let positions = self.by_status.entry(job.status).or_default();
        positions.insert(job.position(), job.id.clone());
        for label in job.labels() {
            let positions = self.by_label.entry((label, job.status)).or_default();
            positions.insert(job.position(), job.id.clone());
        }
        self.lanes.insert(job);
        add(&mut self.open, &job.caller, (!job.status.has_ended()).into());
        self.jobs.insert(job.id.clone(), stored);
    }

    fn remove(&mut self, id: &str) -> Option<Stored> {
        let stored = self.jobs.remove(id)?;
        let job = &stored.job;
        self.by_status.entry(job.status).or_default().remove(&job.position());
        for label in job.labels() {
            if let Entry::Occupied(mut positions) = self.by_label.entry((label, job.status)) {
                positions.get_mut().remove(&job.position());
                if positions.get().is_empty() {
                    positions.remove();
                }
            }
        }
        self.lanes.remove(job);
        add(&mut self.open, &job.caller, -i64::from(!job.status.has_ended()));
        Some(stored)
    }

    fn sweep(&mut self, now: u64) {
        let first = Job::first_position(now);
        let expired = self.by_status.values().flat_map(|ids| ids.range::<String, _>(..&first));
        for id in expired.map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.remove(&id);
        }
        while let Some(charge) = self.charges.first_entry().filter(|charge| charge.key().0 <= now) {
            let ((_, account), bytes) = charge.remove_entry();
            add(&mut self.accounts, &account, -bytes.cast_signed());
        }
    }

    fn write(&mut self, write: Write<'_>) -> Written {
        let job = write.job;
        if self.jobs.get(&job.id).map(|stored| stored.job.version) != write.previous.map(|job| job.version) {
            return Written::Conflict;
        }
        let open = self.open.get(&job.caller).unwrap_or(&0);
        if write.quota.is_some_and(|quota| *open >= quota) {
            return Written::OverQuota;
        }
        let mut parts = self.remove(&job.id).map(|stored| stored.parts).unwrap_or_default();
        parts.extend((write.first_part()..).zip(write.parts.iter().cloned()));
        let parts = parts.split_off(&job.parts.start);
        self.insert(Stored {
            job: job.clone(),
            parts,
        });
        if write.growth() != 0 {
            for account in job.accounts() {
                add(&mut self.accounts, &account, write.growth());
                let charge = self.charges.entry((job.charged_until(), account)).or_default();
                *charge = charge.saturating_add_signed(write.growth());
            }
        }
        Written::Stored
    }

    fn head(&self, id: &str) -> Option<Bytes> {
        Some(self.jobs.get(id)?.job.to_bytes().into())
    }
}

impl Memory {
    /// An empty backend. It remembers the counts of the 50,000 to 100,000 most recent callers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks at a queue, without what has expired by `now`.
    fn with<T>(&self, queue: &str, now: u64, act: impl FnOnce(&mut Queue) -> T) -> Result<T, BoxError> {
        let mut queues = lock(&self.0.queues);
        let queue = queues.entry(queue.to_owned()).or_default();
        queue.sweep(now);
        Ok(act(queue))
    }
}

impl Backend for Memory {
    async fn write(&self, write: Write<'_>) -> Result<Written, BoxError> {
        self.with(&write.job.queue, write.now, |queue| queue.write(write))
    }

    async fn head(&self, queue: &str, id: &str) -> Result<Option<Bytes>, BoxError> {
        Ok(lock(&self.0.queues).get(queue).and_then(|queue| queue.head(id)))
    }

    async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, BoxError> {
        let queues = lock(&self.0.queues);
        let stored = queues.get(&job.queue).and_then(|queue| queue.jobs.get(&job.id));
        let parts = stored
            .into_iter()
            .flat_map(|stored| stored.parts.range(numbers.clone()));
        Ok(parts.map(|(_, part)| part.clone()).collect())
    }

    async fn due(&self, due: Due<'_>) -> Result<Vec<Bytes>, BoxError> {
        self.with(due.queue, due.now, |queue| {
            let ids = queue.lanes.due(due);
            ids.iter().filter_map(|id| queue.head(id)).collect()
        })
    }

    async fn list(&self, listing: Listing<'_>) -> Result<Vec<Bytes>, BoxError> {
        self.with(listing.queue, listing.now, |queue| {
            let ids = match listing.label {
                Some(label) => queue.by_label.get(&(label.to_owned(), listing.status)),
                None => queue.by_status.get(&listing.status),
            };
            ids.into_iter()
                .flat_map(|ids| ids.range::<str, _>((Unbounded, Excluded(listing.before))).rev())
                .filter_map(|(_, id)| Some(&queue.jobs.get(id)?.job))
                .filter(|job| listing.matches(&job.tenant, &job.caller, &job.tool))
                .take(listing.limit)
                .map(|job| job.to_bytes().into())
                .collect()
        })
    }

    async fn total(&self, queue: &str, status: Status, now: u64) -> Result<u64, BoxError> {
        self.with(queue, now, |queue| {
            queue.by_status.get(&status).map_or(0, |ids| ids.len() as u64)
        })
    }

    async fn stored_bytes(&self, job: &Job, now: u64) -> Result<[u64; 3], BoxError> {
        self.with(&job.queue, now, |queue| {
            job.accounts()
                .map(|account| *queue.accounts.get(&account).unwrap_or(&0))
        })
    }

    async fn publish(&self, message: &str) -> Result<(), BoxError> {
        if let Some(channel) = &*lock(&self.0.channel) {
            // It fails only if nobody listens.
            let _ = channel.send(message.to_owned());
        }
        Ok(())
    }

    async fn subscribe(&self, signals: Signals) -> Result<Infallible, BoxError> {
        let mut messages = lock(&self.0.channel)
            .get_or_insert_with(|| broadcast::Sender::new(MAX_BACKLOG))
            .subscribe();
        signals.send(Signal::Subscribed);
        loop {
            signals.send(Signal::Message(messages.recv().await?.as_bytes()));
        }
    }

    fn capacity(&self) -> u64 {
        CAPACITY
    }
}

/// Windows by the hash of their key. When the newer generation fills up, the older is forgotten.
#[derive(Default)]
struct Generations {
    newer: HashMap<u64, Window>,
    older: HashMap<u64, Window>,
}

#[derive(Clone, Copy)]
struct Window {
    opened: Instant,
    requests: u64,
}

impl RateStore for Memory {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        let key = self.0.hasher.hash_one((allowance.key(), allowance.window()));
        let now = Instant::now();
        let fresh = Window {
            opened: now,
            requests: 0,
        };

        let Generations { newer, older } = &mut *lock(&self.0.windows);
        if newer.len() >= GENERATION_SIZE {
            *older = std::mem::take(newer);
        }
        let window = newer.entry(key).or_insert_with(|| older.remove(&key).unwrap_or(fresh));
        if now.duration_since(window.opened) >= allowance.window() {
            *window = fresh;
        }
        window.requests += 1;
        let remaining = allowance.window().saturating_sub(now.duration_since(window.opened));
        Ok(Usage::new(window.requests, remaining))
    }
}
