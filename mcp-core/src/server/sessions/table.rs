//! The sessions of a server that has no backend, which live in its process.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use http::HeaderValue;
use tokio::time::Instant;

use super::session::Session;
use super::token;
use crate::backend::owner::caller_digest;
use crate::handler::caller::Caller;
use crate::protocol::AdmissionError;
use crate::support::limits::{Owner, Shares};
use crate::support::util::lock;

/// Idle sessions are swept out when a new one opens, at most this often.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub(super) max: usize,
    pub(super) idle_timeout: Duration,
}

#[derive(Default)]
pub(super) struct Table(Mutex<Slots>);

#[derive(Default)]
struct Slots {
    slots: HashMap<HeaderValue, Slot>,
    shares: Shares,
    swept: Option<Instant>,
}

struct Slot {
    session: Session,
    /// The digest of the caller that opened it.
    caller: String,
    owner: Owner,
    /// How many requests and streams are using the session.
    leases: usize,
    last_used: Instant,
}

impl Slot {
    fn is_live(&self, limits: Limits) -> bool {
        self.leases > 0 || self.last_used.elapsed() < limits.idle_timeout
    }
}

impl Table {
    /// The new session is leased once.
    pub(super) fn open(
        &self,
        caller: Option<&Caller>,
        limits: Limits,
    ) -> Result<(HeaderValue, Session), AdmissionError> {
        let owner = Caller::owner(caller);
        let id = token::random_name().ok().and_then(token::header);
        let id = id.ok_or(AdmissionError::Unavailable)?;
        let mut table = lock(&self.0);
        table.sweep(limits);
        if table.shares.room(owner, limits.max.saturating_sub(table.slots.len())) == 0 {
            let displaced = table.displace_for(owner).ok_or(AdmissionError::Unavailable)?;
            displaced.session.close();
        }
        let session = Session::new();
        let slot = Slot {
            session: session.clone(),
            caller: caller_digest(caller),
            owner: owner.clone(),
            leases: 1,
            last_used: Instant::now(),
        };
        table.shares.add(owner, 1);
        table.slots.insert(id.clone(), slot);
        Ok((id, session))
    }

    pub(super) fn lease(
        &self,
        id: &HeaderValue,
        caller: Option<&Caller>,
        limits: Limits,
    ) -> Result<Session, AdmissionError> {
        let mut table = lock(&self.0);
        let slot = table.slots.get_mut(id).filter(|slot| slot.is_live(limits));
        let slot = slot.ok_or(AdmissionError::UnknownSession)?;
        token::check_caller(&slot.caller, caller)?;
        slot.leases += 1;
        Ok(slot.session.clone())
    }

    pub(super) fn release(&self, id: &HeaderValue) {
        if let Some(slot) = lock(&self.0).slots.get_mut(id) {
            slot.leases -= 1;
            slot.last_used = Instant::now();
        }
    }

    pub(super) fn remove(&self, id: &HeaderValue) {
        lock(&self.0).remove(id);
    }

    pub(super) fn close_all(&self) {
        let table = std::mem::take(&mut *lock(&self.0));
        table.slots.into_values().for_each(|slot| slot.session.close());
    }
}

impl Slots {
    /// Closes the sessions that have been idle for too long, unless that was done a moment ago.
    fn sweep(&mut self, limits: Limits) {
        let interval = SWEEP_INTERVAL.min(limits.idle_timeout);
        if self.swept.is_some_and(|swept| swept.elapsed() < interval) {
            return;
        }
        for (_, slot) in self.slots.extract_if(|_, slot| !slot.is_live(limits)) {
            self.shares.remove(&slot.owner, 1);
            slot.session.close();
        }
        self.swept = Some(Instant::now());
    }

    /// Removes a session to make room for one of `newcomer`'s. One that is idle goes before one in use.
    fn displace_for(&mut self, newcomer: &Owner) -> Option<Slot> {
        let owners = self.slots.values().map(|slot| &slot.owner);
        let loser = self.shares.who_gives_way(newcomer, owners)?;
        let candidates = self.slots.iter().filter(|(_, slot)| slot.owner == *loser);
        let (id, _) = candidates.min_by_key(|(_, slot)| (slot.leases > 0, slot.last_used))?;
        self.remove(&id.clone())
    }

    fn remove(&mut self, id: &HeaderValue) -> Option<Slot> {
        self.slots.remove(id).inspect(|slot| self.shares.remove(&slot.owner, 1))
    }
}
