//! A request's part of the server's memory budget.

use std::sync::Mutex;

use crate::handler::error::{CallError, Error};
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
        let mut hold = Hold::default();
        let fits = budget.resize(&mut hold, bytes, &owner);
        Self {
            budget: budget.clone(),
            owner,
            held: fits.then(|| Mutex::new(Held { hold, bytes })),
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
        let fits = self.resize(&mut held.hold, bytes);
        if fits {
            held.bytes = bytes;
        }
        fits
    }

    /// Makes `hold` cover this many bytes, which may outlast the request. Returns whether there was room.
    pub(crate) fn resize(&self, hold: &mut Hold, bytes: usize) -> bool {
        self.budget.resize(hold, bytes, &self.owner)
    }

    /// Counts a message until it has been sent. Returns whether there was room.
    pub(crate) fn cover(&self, message: &mut Message) -> bool {
        let bytes = message.own_size();
        self.resize(&mut message.hold, bytes)
    }

    /// Makes sure that a reply of this size will be covered.
    pub(crate) fn make_room_for_reply(&self, size: usize) -> Result<(), Error> {
        if let Some(Held { hold, bytes }) = self.held.as_ref().map(lock).as_deref_mut()
            && self.resize(hold, size.max(*bytes))
        {
            return Ok(());
        }
        Err(CallError::NoMemory { has_run: true }.into())
    }

    /// Like [`cover`](Self::cover), for the reply, which takes over the request's own part.
    pub(crate) fn cover_reply(&self, reply: &mut Message) -> Result<(), Error> {
        if let Some(held) = self.held.as_ref().filter(|_| reply.own_size() > FREE) {
            let Held { hold, bytes } = &mut *lock(held);
            if !self.resize(hold, reply.own_size().max(*bytes)) {
                return Err(CallError::NoMemory { has_run: true }.into());
            }
            reply.hold = std::mem::take(hold);
        }
        Ok(())
    }
}
