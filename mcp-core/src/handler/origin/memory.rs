//! A request's part of the server's memory budget.

use std::sync::Mutex;

use crate::protocol::Message;
use crate::support::limits::{self, Budget, FREE, Hold, Owner};
use crate::support::util::lock;

pub(crate) struct Memory {
    budget: Budget,
    pub(crate) owner: Owner,
    /// `None` if the budget had no room for the request, and so nothing more of it may be parsed.
    held: Option<Mutex<Held>>,
}

struct Held {
    hold: Hold,
    bytes: usize,
}

impl Memory {
    pub(crate) fn reserve(budget: &Budget, owner: Owner, bytes: usize) -> Self {
        let mut held = Held {
            hold: Hold::default(),
            bytes,
        };
        let fits = budget.resize(&mut held.hold, held.bytes, &owner);
        Self {
            budget: budget.clone(),
            owner,
            held: fits.then(|| Mutex::new(held)),
        }
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.held.is_none()
    }

    /// Counts more JSON that the request will keep parsed. Returns whether there was room.
    pub(crate) fn add(&self, json: &[u8]) -> bool {
        let Some(mut held) = self.held.as_ref().map(lock) else {
            return false;
        };
        let bytes = held.bytes + limits::weight(json);
        let fits = self.budget.resize(&mut held.hold, bytes, &self.owner);
        if fits {
            held.bytes = bytes;
        }
        fits
    }

    /// Makes `hold` cover something that outlasts the request. Returns whether there was room.
    pub(crate) fn resize(&self, hold: &mut Hold, bytes: usize) -> bool {
        self.budget.resize(hold, bytes, &self.owner)
    }

    /// Counts a message until it has been sent. Returns whether there was room.
    pub(crate) fn cover(&self, message: &mut Message) -> bool {
        let bytes = message.own_size();
        self.budget.resize(&mut message.hold, bytes, &self.owner)
    }

    /// Makes sure that a reply of this size will be covered. Returns whether there was room.
    pub(crate) fn make_room_for_reply(&self, size: usize) -> bool {
        self.held.as_ref().is_some_and(|held| {
            let Held { hold, bytes } = &mut *lock(held);
            self.budget.resize(hold, size.max(*bytes), &self.owner)
        })
    }

    /// Like [`cover`](Self::cover), for the reply, which takes over the request's own part.
    pub(crate) fn cover_reply(&self, reply: &mut Message) -> bool {
        let Some(held) = self.held.as_ref().filter(|_| reply.own_size() > FREE) else {
            return true;
        };
        let Held { hold, bytes } = &mut *lock(held);
        let fits = self.budget.resize(hold, reply.own_size().max(*bytes), &self.owner);
        if fits {
            reply.hold = std::mem::take(hold);
        }
        fits
    }
}
