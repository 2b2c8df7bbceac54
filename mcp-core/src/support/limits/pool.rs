//! An amount that is shared out in parts of any size, each of which comes back when it is dropped.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::{Owner, Shares};
use crate::support::util::lock;

pub(crate) struct Pool {
    pub(crate) max: usize,
    shares: Mutex<Shares>,
}

/// A part of a pool.
pub(crate) struct Charge {
    pool: Arc<Pool>,
    pub(crate) owner: Owner,
    /// Changes only under the pool's lock.
    amount: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(max: usize) -> Arc<Self> {
        Arc::new(Self {
            max,
            shares: Mutex::default(),
        })
    }

    /// A part that is counted whether or not its owner has room.
    pub(crate) fn charge(self: &Arc<Self>, owner: &Owner, amount: usize) -> Charge {
        self.shares().add(owner, amount);
        Charge {
            pool: self.clone(),
            owner: owner.clone(),
            amount: amount.into(),
        }
    }

    /// How much more `owner` may take.
    pub(crate) fn room(&self, owner: &Owner) -> usize {
        self.room_among(&self.shares(), owner)
    }

    fn room_among(&self, shares: &Shares, owner: &Owner) -> usize {
        shares.room(owner, self.max.saturating_sub(shares.total()))
    }

    pub(crate) fn shares(&self) -> MutexGuard<'_, Shares> {
        lock(&self.shares)
    }
}

impl Charge {
    pub(crate) fn amount(&self) -> usize {
        self.amount.load(Relaxed)
    }

    /// Changes the amount if the owner has room or this is the pool's only part, and returns whether it did.
    pub(crate) fn try_set(&self, amount: usize) -> bool {
        let mut shares = self.pool.shares();
        let more = amount.saturating_sub(self.amount());
        let fits = shares.total() == self.amount() || more <= self.pool.room_among(&shares, &self.owner);
        if fits {
            self.record(&mut shares, amount);
        }
        fits
    }

    /// Changes the amount whether or not the owner has room.
    pub(crate) fn set(&self, amount: usize) {
        self.record(&mut self.pool.shares(), amount);
    }

    fn record(&self, shares: &mut Shares, amount: usize) {
        shares.add(&self.owner, amount);
        shares.remove(&self.owner, self.amount.swap(amount, Relaxed));
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}
