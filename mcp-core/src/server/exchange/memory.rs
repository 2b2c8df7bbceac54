//! A request's part of the server's memory budget.

use std::sync::Mutex;

use super::request::Request;
use crate::handler::caller::Caller;
use crate::protocol::Message;
use crate::support::limits::{self, Budget, FREE, Hold, Owner};
use crate::support::util::lock;

pub(super) struct Memory {
    budget: Budget,
    owner: Owner,
    /// `None` if the budget had no room for the request, and so nothing more of it may be parsed.
    held: Option<Mutex<Held>>,
}

struct Held {
    hold: Hold,
    bytes: usize,
}

impl Memory {
    pub(super) fn reserve(budget: &Budget, request: &Request) -> Self {
        let owner = Caller::owner(request.caller.as_ref()).clone();
        let mut held = Held {
            hold: Hold::default(),
            bytes: request.weight,
        };
        let fits = budget.resize(&mut held.hold, held.bytes, &owner);
        Self {
            budget: budget.clone(),
            owner,
            held: fits.then(|| Mutex::new(held)),
        }
    }

    pub(super) fn is_refused(&self) -> bool {
        self.held.is_none()
    }

    /// Counts more JSON that the request will keep parsed. Returns whether there was room.
    pub(super) fn add(&self, json: &[u8]) -> bool {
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
    pub(super) fn resize(&self, hold: &mut Hold, bytes: usize) -> bool {
        self.budget.resize(hold, bytes, &self.owner)
    }

    /// Counts a message until it has been sent. Returns whether there was room.
    pub(super) fn cover(&self, message: &mut Message) -> bool {
        let bytes = message.own_size();
        self.budget.resize(&mut message.hold, bytes, &self.owner)
    }

    /// Like [`cover`](Self::cover), for the reply, which takes over the request's own part.
    pub(super) fn cover_reply(&self, reply: &mut Message) -> bool {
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
