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
pub(crate) enum Post {
    /// Replaces any progress that has not been sent. The protocol requires each value to exceed the one before.
    Progress(f64),
    Log,
    /// Never dropped; whoever posts these bounds their number.
    Essential,
}

/// The flags let a call that posts nothing finish without taking the lock.
#[derive(Default)]
pub(crate) struct Mailbox {
    used: AtomicBool,
    closed: AtomicBool,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<(Post, Message)>,
    last_progress: Option<f64>,
    keeps_all: bool,
}

impl Mailbox {
    /// Returns whether the message was queued.
    pub(crate) fn post(&self, post: Post, message: Message) -> bool {
        self.used.store(true, SeqCst);
        let mut queue = lock(&self.queue);
        // Checked under the lock, or another thread's message could follow the reply.
        if self.is_closed() {
            return false;
        }
        match post {
            Post::Progress(done) if !done.is_finite() || queue.last_progress.is_some_and(|last| done <= last) => {
                return false;
            }
            Post::Progress(done) => {
                queue.last_progress = Some(done);
                queue.make_room(post, 1);
            }
            Post::Log => queue.make_room(post, MAX_LOGS),
            Post::Essential => {}
        }
        queue.messages.push_back((post, message));
        true
    }

    /// Lifts the bounds on the queue, so that a unit test sees everything that its handler sent.
    pub(crate) fn keep_all(&self) {
        lock(&self.queue).keeps_all = true;
    }

    pub(crate) fn take(&self) -> Option<Message> {
        if !self.used.load(SeqCst) {
            return None;
        }
        lock(&self.queue).messages.pop_front().map(|(_, message)| message)
    }

    /// How many messages are waiting to be taken.
    pub(crate) fn waiting(&self) -> usize {
        lock(&self.queue).messages.len()
    }

    /// Takes no more messages. Those already posted can still be taken.
    pub(crate) fn close(&self) {
        self.closed.store(true, SeqCst);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub(crate) fn discard(&self) {
        self.close();
        lock(&self.queue).messages.clear();
    }
}

impl Queue {
    /// Drops the oldest message of this kind, if there are already `limit` of them.
    fn make_room(&mut self, post: Post, limit: usize) {
        let is_alike = |(other, _): &(Post, Message)| discriminant(other) == discriminant(&post);
        if !self.keeps_all
            && self.messages.iter().filter(|queued| is_alike(queued)).count() >= limit
            && let Some(oldest) = self.messages.iter().position(is_alike)
        {
            self.messages.remove(oldest);
        }
    }
}
