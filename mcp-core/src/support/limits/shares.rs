//! The rule for whatever can run out: an owner may hold three quarters of what the others leave.
//!
//! It applies first to the tenant, and then to the caller within the tenant's share.

use std::collections::HashMap;
use std::sync::Arc;

/// Whose use is being counted. No tenant has the same name here as any caller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    tenant: Option<Arc<str>>,
    caller: Option<Arc<str>>,
}

impl Owner {
    /// The only caller that a server can have. It leaves nothing for others.
    pub(crate) const SOLE: Self = Self {
        tenant: None,
        caller: None,
    };

    /// Anonymous callers have no `key`, and count as one.
    pub(crate) fn new(tenant: Option<&str>, key: Option<Arc<str>>) -> Self {
        Self {
            tenant: tenant.map(|tenant| ["all of:", tenant].concat().into()),
            caller: key.or_else(|| Some(["anonymous:", tenant.unwrap_or_default()].concat().into())),
        }
    }

    pub(crate) fn is_sole(&self) -> bool {
        self.caller.is_none()
    }

    /// The owner of what a tenant's callers have in common. A caller without a tenant stands for itself.
    pub(crate) fn whole_tenant(&self) -> Self {
        Self {
            tenant: None,
            caller: self.levels().next().cloned(),
        }
    }

    fn levels(&self) -> impl Iterator<Item = &Arc<str>> {
        self.tenant.iter().chain(&self.caller)
    }
}

/// How much of one thing each tenant and each caller holds.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shares {
    total: usize,
    held: HashMap<Arc<str>, usize>,
}

impl Shares {
    /// How much more `owner` may take, when `free` is held by nobody.
    pub(crate) fn room(&self, owner: &Owner, free: usize) -> usize {
        owner.levels().fold(free, |free, level| {
            let own = self.held(level);
            let left = free.saturating_add(own);
            // The last one cannot be divided.
            let share = if left == 1 { 1 } else { left - left.div_ceil(4) };
            share.saturating_sub(own)
        })
    }

    /// Of the owners that could give up one of something, the one that must do so for a newcomer that has no room.
    ///
    /// That is whoever is furthest over its share, and so holds most. It must hold two more than the newcomer, or they
    /// would only take turns at displacing each other.
    pub(crate) fn who_gives_way<'a>(
        &self,
        newcomer: &Owner,
        owners: impl Iterator<Item = &'a Owner>,
    ) -> Option<&'a Owner> {
        let holds_more = |owner: &&Owner| {
            let parting = owner.levels().zip(newcomer.levels()).find(|(a, b)| a != b);
            parting.is_some_and(|(theirs, ours)| self.held(theirs) > self.held(ours) + 1)
        };
        owners
            .filter(holds_more)
            .max_by_key(|owner| (owner.levels().next().map(|level| self.held(level)), self.held_by(owner)))
    }

    /// Counts `amount` more for `owner`, whether or not it has room.
    pub(crate) fn add(&mut self, owner: &Owner, amount: usize) {
        self.total += amount;
        for level in owner.levels().filter(|_| amount > 0) {
            *self.held.entry(level.clone()).or_default() += amount;
        }
    }

    /// Takes back what was added.
    pub(crate) fn remove(&mut self, owner: &Owner, amount: usize) {
        self.total -= amount;
        for level in owner.levels() {
            match self.held.get_mut(level) {
                Some(held) if *held > amount => *held -= amount,
                _ => drop(self.held.remove(level)),
            }
        }
    }

    pub(crate) fn total(&self) -> usize {
        self.total
    }

    pub(crate) fn held_by(&self, owner: &Owner) -> usize {
        owner.caller.as_ref().map_or(self.total, |caller| self.held(caller))
    }

    fn held(&self, level: &str) -> usize {
        self.held.get(level).copied().unwrap_or(0)
    }
}
