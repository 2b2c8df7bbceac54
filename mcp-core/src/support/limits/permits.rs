//! A cap on how many calls or listeners there are at once.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::{Either, poll_immediate, select};
use tokio::sync::oneshot;

use super::{Owner, Shares};
use crate::support::util::lock;

pub(crate) struct Permits {
    pub(crate) max: usize,
    /// For a caller who has signed in.
    pub(crate) max_per_caller: usize,
    taken: AtomicUsize,
    /// A sole owner is not among these, so that its calls take no lock.
    holders: Mutex<Holders>,
}

#[derive(Default)]
struct Holders {
    shares: Shares,
    /// The permits that only wait, and so can be taken away, oldest first. Dropping a sender tells its holder.
    idle: HashMap<Owner, BTreeMap<u64, oneshot::Sender<()>>>,
    last_ticket: u64,
}

pub(crate) enum PermitError {
    Full,
    CallerAtLimit,
}

/// The permit went to a caller who held fewer.
pub(crate) struct Displaced;

pub(crate) struct Permit<'a> {
    permits: &'a Permits,
    owner: &'a Owner,
    /// Set while idle. If it is not listed among the idle, the permit is someone else's.
    ticket: Option<u64>,
}

impl Permits {
    pub(crate) fn new(max: usize) -> Self {
        Self {
            max,
            max_per_caller: usize::MAX,
            taken: AtomicUsize::new(0),
            holders: Mutex::default(),
        }
    }

    pub(crate) fn take<'a>(&'a self, owner: &'a Owner, is_signed_in: bool) -> Result<Permit<'a>, PermitError> {
        let cap = if is_signed_in { self.max_per_caller } else { usize::MAX };
        if owner.is_sole() {
            match self.take_if(|taken| taken < self.max.min(cap)) {
                Ok(_) => {}
                Err(taken) if taken >= cap => return Err(PermitError::CallerAtLimit),
                Err(_) => return Err(PermitError::Full),
            }
        } else {
            let mut holders = lock(&self.holders);
            if holders.shares.held_by(owner) >= cap {
                return Err(PermitError::CallerAtLimit);
            }
            let has_room = |taken| holders.shares.room(owner, self.max.saturating_sub(taken)) > 0;
            if self.take_if(has_room).is_err() {
                holders.displace_for(owner).ok_or(PermitError::Full)?;
            }
            holders.shares.add(owner, 1);
        }
        Ok(Permit {
            permits: self,
            owner,
            ticket: None,
        })
    }

    pub(crate) fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    fn take_if(&self, has_room: impl Fn(usize) -> bool) -> Result<usize, usize> {
        self.taken
            .fetch_update(Relaxed, Relaxed, |taken| has_room(taken).then(|| taken + 1))
    }
}

impl Holders {
    fn displace_for(&mut self, newcomer: &Owner) -> Option<()> {
        let loser = self.shares.who_gives_way(newcomer, self.idle.keys())?.clone();
        let oldest = *self.idle.get(&loser)?.keys().next()?;
        self.shares.remove(&loser, 1);
        self.unlist(&loser, oldest)
    }

    fn unlist(&mut self, owner: &Owner, ticket: u64) -> Option<()> {
        let idle = self.idle.get_mut(owner)?;
        idle.remove(&ticket)?;
        if idle.is_empty() {
            self.idle.remove(owner);
        }
        Some(())
    }
}

impl Permit<'_> {
    /// Awaits something that only waits, and gives way if the permit is needed meanwhile.
    pub(crate) async fn while_idle<T>(&mut self, waiting: impl Future<Output = T>) -> Result<T, Displaced> {
        let mut waiting = pin!(waiting);
        if self.owner.is_sole() {
            return Ok(waiting.await);
        }
        if let Some(value) = poll_immediate(&mut waiting).await {
            return Ok(value);
        }
        let Either::Right((value, _)) = select(self.offer()?, waiting).await else {
            return Err(Displaced);
        };
        self.withdraw(&mut lock(&self.permits.holders))?;
        Ok(value)
    }

    /// Lists the permit as idle. The result is ready once it has been taken.
    fn offer(&mut self) -> Result<oneshot::Receiver<()>, Displaced> {
        let mut holders = lock(&self.permits.holders);
        self.withdraw(&mut holders)?;
        holders.last_ticket += 1;
        let ticket = *self.ticket.insert(holders.last_ticket);
        let (sender, taken) = oneshot::channel();
        let idle = holders.idle.entry(self.owner.clone()).or_default();
        idle.insert(ticket, sender);
        Ok(taken)
    }

    fn withdraw(&mut self, holders: &mut Holders) -> Result<(), Displaced> {
        if let Some(ticket) = self.ticket {
            holders.unlist(self.owner, ticket).ok_or(Displaced)?;
            self.ticket = None;
        }
        Ok(())
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if !self.owner.is_sole() {
            let mut holders = lock(&self.permits.holders);
            if let Err(Displaced) = self.withdraw(&mut holders) {
                return;
            }
            holders.shares.remove(self.owner, 1);
        }
        self.permits.taken.fetch_sub(1, Relaxed);
    }
}
