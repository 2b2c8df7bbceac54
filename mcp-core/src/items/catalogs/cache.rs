//! The catalogs that an instance has compiled: one version for each key, within a bound.
//!
//! The bound is on what is in memory, and not only on what is listed here. A catalog is charged to its tenant from
//! before it is compiled until the last request lets go of it. That, and evicting by tenant, is why this is not an
//! ordinary cache.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::items::inventory::Inventory;
use crate::support::limits::{Charge, Owner, Pool, Shares};
use crate::support::util::lock;

/// A slot has a weight of its own, so that empty and failed catalogs are bounded too.
const SLOT_WEIGHT: usize = 1;

/// How long a load that failed is not tried again. This doubles with each failure in a row.
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) tenant: Option<String>,
    pub(super) name: String,
}

pub(super) struct Cache {
    pub(super) pool: Arc<Pool>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    slots: HashMap<Key, Slot>,
    /// Counts loads, which are the measure of how long a slot has been idle.
    now: u64,
}

struct Slot {
    version: u64,
    load: Arc<Load>,
    last_used: u64,
    charge: Charge,
}

/// The loading of one version, which every request for it waits on.
pub(super) struct Load {
    pub(super) outcome: OnceCell<Loaded>,
    /// The weight for which an earlier attempt found no room.
    pub(super) needs: AtomicUsize,
    backoff: Duration,
}

pub(super) enum Loaded {
    Ready(Arc<Inventory>),
    /// It could never fit, so this version is not compiled again.
    TooLarge,
    Failed {
        at: Instant,
        cause: String,
    },
}

impl Cache {
    pub(super) fn new(max_weight: usize) -> Self {
        Self {
            pool: Pool::new(max_weight),
            table: Mutex::default(),
        }
    }

    /// The load of this version, which is new if there is none or it is time to try again.
    pub(super) fn load_of(&self, key: &Key, version: u64, owner: &Owner) -> Arc<Load> {
        let mut table = lock(&self.table);
        let mut backoff = FIRST_BACKOFF;
        let last_used = table.now;
        if let Some(slot) = table.slots.get_mut(key).filter(|slot| slot.version == version) {
            slot.last_used = last_used;
            match slot.load.outcome.get() {
                Some(Loaded::Failed { at, .. }) if Instant::now() >= *at + slot.load.backoff => {
                    backoff = MAX_BACKOFF.min(slot.load.backoff * 2);
                }
                _ => return slot.load.clone(),
            }
        }
        table.now += 1;
        let load = Arc::new(Load {
            outcome: OnceCell::new(),
            needs: AtomicUsize::new(0),
            backoff,
        });
        let owner = owner.whole_tenant();
        let replaced = table.slots.remove(key);
        if let Some(replaced) = replaced.as_ref().filter(|slot| !slot.is_in_use()) {
            replaced.refund();
        }
        // If nothing can go, the slots beyond the bound are no more than the requests in flight.
        let evicted = table.make_room(&self.pool, &owner, SLOT_WEIGHT, 0);
        let slot = Slot {
            version,
            load: load.clone(),
            last_used: table.now,
            charge: self.pool.charge(&owner, SLOT_WEIGHT),
        };
        table.slots.insert(key.clone(), slot);
        // Handlers' destructors are the application's code, and run without the lock.
        drop(table);
        drop((replaced, evicted));
        load
    }

    /// Makes `charge` cover a catalog of this weight, and returns whether there was room.
    pub(super) fn reserve(&self, charge: &Charge, weight: usize) -> bool {
        // One that is larger than any share is served, but the others keep their quarter.
        let largest_share = Shares::default().room(&charge.owner, self.pool.max);
        let weight = weight.min(largest_share.saturating_sub(SLOT_WEIGHT));
        let more = weight.saturating_sub(charge.amount());
        let mut table = lock(&self.table);
        let evicted = table.make_room(&self.pool, &charge.owner, more, SLOT_WEIGHT + charge.amount());
        if evicted.is_some() {
            charge.set(weight);
        }
        drop(table);
        evicted.is_some()
    }
}

impl Table {
    /// Takes out idle slots so that `owner` can add `more` to a catalog that has `so_far`. If that cannot be done, it
    /// takes out none.
    fn make_room(&mut self, pool: &Pool, owner: &Owner, more: usize, so_far: usize) -> Option<Vec<Slot>> {
        if more <= pool.room(owner) {
            return Some(Vec::new());
        }
        let mut shares = pool.shares().clone();
        let mut idle: Vec<_> = self.slots.iter().filter(|(_, slot)| !slot.is_in_use()).collect();
        // Whoever holds most gives way first. Idleness counts too, or tenants that have left would stay for ever.
        idle.sort_by_cached_key(|(_, slot)| {
            let held = shares.held_by(&slot.charge.owner) as u64;
            Reverse(held.saturating_mul(self.now - slot.last_used + 1))
        });
        let is_own = |slot: &Slot| slot.charge.owner == *owner;
        let others = idle.iter().filter(|(_, slot)| !is_own(slot));
        let spare: usize = others.map(|(_, slot)| slot.weight()).sum();
        let free = |shares: &Shares, spare| pool.max.saturating_sub(shares.total() - spare);
        // What the others are not using counts as left by them.
        let is_within_share = |shares: &Shares| more <= shares.room(owner, free(shares, spare));

        let mut victims = Vec::new();
        idle.retain(|(key, slot)| {
            let must_go = is_own(slot) && !is_within_share(&shares);
            if must_go {
                shares.remove(owner, slot.weight());
                victims.push((*key).clone());
            }
            !must_go
        });
        // A tenant cannot do with a part of its only catalog, so that one need only fit.
        if !is_within_share(&shares) && shares.held_by(owner) > so_far {
            return None;
        }
        let mut idle = idle.into_iter();
        while free(&shares, 0) < more {
            let (key, slot) = idle.next()?;
            shares.remove(&slot.charge.owner, slot.weight());
            victims.push(key.clone());
        }
        let evicted = victims.iter().filter_map(|key| self.slots.remove(key));
        Some(evicted.inspect(Slot::refund).collect())
    }
}

impl Slot {
    fn inventory(&self) -> Option<&Arc<Inventory>> {
        match self.load.outcome.get()? {
            Loaded::Ready(inventory) => Some(inventory),
            Loaded::TooLarge | Loaded::Failed { .. } => None,
        }
    }

    /// A slot comes into use only under the table's lock. A request holds the load until it has the inventory.
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.load) > 1 || self.inventory().is_some_and(|items| Arc::strong_count(items) > 1)
    }

    fn charges(&self) -> impl Iterator<Item = &Charge> {
        let items = self.inventory().and_then(|items| items.registry.charge.as_ref());
        items.into_iter().chain([&self.charge])
    }

    fn weight(&self) -> usize {
        self.charges().map(Charge::amount).sum()
    }

    /// Gives back the weight of a slot that is about to be dropped, so that nothing else is evicted for it meanwhile.
    fn refund(&self) {
        self.charges().for_each(|charge| charge.set(0));
    }
}
