//! The store and the queue of one process.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Mutex;
use std::time::SystemTime;

use tokio::sync::Notify;

use super::store::{Delivery, Record, TaskQueue, TaskStore};
use crate::handler::error::BoxError;
use crate::support::limits::Shares;
use crate::support::util::lock;

/// No new record is taken beyond this. Those that are there may still grow, since their tasks were accepted.
const MAX_BYTES: usize = 256 << 20;

/// About what a record costs besides its bytes.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub(crate) struct MemoryStore(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    records: HashMap<String, Kept>,
    by_expiry: BTreeSet<(SystemTime, String)>,
    /// What counts toward [`MAX_BYTES`].
    shares: Shares,
    /// What records have grown by beyond their owners' shares. It is held against those owners alone.
    excess: Shares,
}

struct Kept {
    record: Record,
    /// How much of it is among the excess.
    excess: usize,
}

fn size(record: &Record) -> usize {
    record.bytes().len() + OVERHEAD
}

impl Shelf {
    fn room_for(&self, record: &Record) -> usize {
        self.shares.room(&record.owner, MAX_BYTES - self.shares.total())
    }

    fn takes(&self, new: &Record) -> bool {
        // The slots that count every caller's tasks have no owner of their own, and must not pay for anyone's excess.
        let excess = if new.owner.is_sole() {
            0
        } else {
            self.excess.held_by(&new.owner)
        };
        excess + size(new) <= self.room_for(new)
    }

    fn insert(&mut self, key: &str, record: Record) {
        self.remove(key);
        let excess = size(&record).saturating_sub(self.room_for(&record));
        self.shares.add(&record.owner, size(&record) - excess);
        self.excess.add(&record.owner, excess);
        self.by_expiry.insert((record.expires_at(), key.to_owned()));
        self.records.insert(key.to_owned(), Kept { record, excess });
    }

    fn remove(&mut self, key: &str) {
        if let Some((key, Kept { record, excess })) = self.records.remove_entry(key) {
            self.shares.remove(&record.owner, size(&record) - excess);
            self.excess.remove(&record.owner, excess);
            self.by_expiry.remove(&(record.expires_at(), key));
        }
    }

    fn sweep(&mut self, now: SystemTime) {
        while let Some((_, key)) = self.by_expiry.first().filter(|(expiry, _)| *expiry < now) {
            self.remove(&key.clone());
        }
    }
}

impl TaskStore for MemoryStore {
    async fn read(&self, key: &str) -> Result<Option<Record>, BoxError> {
        Ok(lock(&self.0).records.get(key).map(|kept| kept.record.clone()))
    }

    async fn write(&self, key: &str, record: Record) -> Result<bool, BoxError> {
        let mut shelf = lock(&self.0);
        shelf.sweep(SystemTime::now());
        let stored = shelf.records.get(key).map_or(0, |kept| kept.record.version());
        if record.version() != stored + 1 {
            return Ok(false);
        }
        if stored == 0 && !shelf.takes(&record) {
            return Err(format!("the caller has no share left of the {MAX_BYTES} bytes for tasks in memory").into());
        }
        shelf.insert(key, record);
        Ok(true)
    }
}

/// Never delivers twice: its workers die only with it. A task that is dropped is queued again when its client polls.
#[derive(Default)]
pub(crate) struct MemoryQueue {
    line: Mutex<Line>,
    sent: Notify,
}

#[derive(Default)]
struct Line {
    waiting: VecDeque<String>,
    members: HashSet<String>,
}

impl Line {
    fn pop(&mut self) -> Option<String> {
        self.waiting
            .pop_front()
            .inspect(|task_id| _ = self.members.remove(task_id))
    }
}

impl TaskQueue for MemoryQueue {
    async fn send(&self, task_id: &str) -> Result<(), BoxError> {
        let mut line = lock(&self.line);
        if line.members.insert(task_id.to_owned()) {
            line.waiting.push_back(task_id.to_owned());
        }
        self.sent.notify_waiters();
        Ok(())
    }

    async fn receive(&self, _max: usize) -> Result<Vec<Delivery>, BoxError> {
        loop {
            let sent = self.sent.notified();
            if let Some(task_id) = lock(&self.line).pop() {
                return Ok(vec![Delivery::new(task_id, "")]);
            }
            sent.await;
        }
    }

    async fn finish(&self, _: Delivery) -> Result<(), BoxError> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bytes::Bytes;

    use super::*;
    use crate::handler::caller::Caller;

    #[tokio::test]
    async fn growth_beyond_a_share_is_held_against_its_owner_alone() {
        let (store, large) = (MemoryStore::default(), Bytes::from(vec![0; 4 << 20]));
        let write = async |key: &str, caller: Option<&str>, version, bytes| {
            let mut record = Record::new(version, bytes, SystemTime::now() + Duration::from_secs(3600));
            record.owner = Caller::owner(caller.map(Caller::new).as_ref()).clone();
            store.write(key, record).await.is_ok_and(|is_written| is_written)
        };
        for (version, bytes) in [(1, Bytes::new()), (2, large.clone())] {
            for task in 0..100 {
                assert!(write(&task.to_string(), Some("ada"), version, bytes.clone()).await);
            }
        }
        assert!(!write("hers", Some("ada"), 1, Bytes::new()).await);
        assert!(write("his slot", None, 1, Bytes::new()).await);
        assert!(write("his", Some("bob"), 1, large).await);
    }
}
