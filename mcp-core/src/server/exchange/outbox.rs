//! Where a handler, and any task that it spawned, leaves messages for the client.

use std::collections::VecDeque;
use std::mem::discriminant;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::protocol::Message;
use crate::support::util::lock;

/// How many log messages may wait for a slow client. Beyond this the oldest are dropped.
const MAX_LOGS: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Post {
    /// Replaces any progress that has not been sent. The protocol requires each value to exceed the one before.
    Progress(f64),
    Log,
    /// Never dropped; whoever posts these bounds their number.
    Essential,
}

/// The flags let a call that posts nothing finish without taking the lock.
#[derive(Default)]
pub(crate) struct Outbox {
    used: AtomicBool,
    closed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<(Post, Message)>,
    last_progress: Option<f64>,
    keeps_all: bool,
}

impl Outbox {
    /// Returns whether the message was queued.
    pub(super) fn post(&self, post: Post, message: Message) -> bool {
        self.used.store(true, SeqCst);
        let mut state = lock(&self.state);
        // Checked under the lock, or another thread's message could follow the reply.
        if self.is_closed() {
            return false;
        }
        match post {
            Post::Progress(done) if !done.is_finite() || state.last_progress.is_some_and(|last| done <= last) => {
                return false;
            }
            Post::Progress(done) => {
                state.last_progress = Some(done);
                state.make_room(post, 1);
            }
            Post::Log => state.make_room(post, MAX_LOGS),
            Post::Essential => {}
        }
        state.queue.push_back((post, message));
        true
    }

    /// Lifts the bounds on the queue, so that a unit test sees everything that its handler sent.
    pub(crate) fn keep_all(&self) {
        lock(&self.state).keeps_all = true;
    }

    pub(super) fn take(&self) -> Option<Message> {
        if !self.used.load(SeqCst) {
            return None;
        }
        lock(&self.state).queue.pop_front().map(|(_, message)| message)
    }

    /// How many messages are waiting to be taken.
    pub(super) fn waiting(&self) -> usize {
        lock(&self.state).queue.len()
    }

    /// Takes no more messages. Those already posted can still be taken.
    pub(super) fn close(&self) {
        self.closed.store(true, SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(super) fn discard(&self) {
        self.close();
        lock(&self.state).queue.clear();
    }
}

impl State {
    /// Drops the oldest message of this kind, if there are already `limit` of them.
    fn make_room(&mut self, post: Post, limit: usize) {
        let is_alike = |(other, _): &(Post, Message)| discriminant(other) == discriminant(&post);
        if !self.keeps_all
            && self.queue.iter().filter(|queued| is_alike(queued)).count() >= limit
            && let Some(oldest) = self.queue.iter().position(is_alike)
        {
            self.queue.remove(oldest);
        }
    }
}
