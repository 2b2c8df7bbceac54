//! What the legacy revisions remember between requests.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;

use super::memory::Memory;
use super::state::Exchange;
use crate::protocol::{LogLevel, Revision};
use crate::support::limits::Hold;
use crate::support::util::{lock, opaque_debug};

/// One client's connection: the outcome of its handshake, its log level and subscriptions, its calls in flight and
/// the questions that it has yet to answer. Cloning is cheap.
///
/// Only a transport needs this type. Modern requests use a session for nothing but cancellation.
#[derive(Clone, Default)]
pub struct Session(Arc<Mutex<State>>);

opaque_debug!(Session);

#[derive(Default)]
struct State {
    revision: Option<Revision>,
    /// As JSON text, since few requests read them.
    capabilities: String,
    log_level: Option<LogLevel>,
    subscriptions: HashSet<String>,
    /// The part of the memory budget that the subscriptions take.
    hold: Hold,
    /// Keyed by request id. The notification stream, which has none, is under the empty key.
    calls: HashMap<String, Weak<Exchange>>,
    questions: HashMap<u64, (Weak<Exchange>, String)>,
    last_question: u64,
    closed: bool,
}

pub(super) enum NotSubscribed {
    TooMany,
    NoMemory,
}

fn size(uris: &HashSet<String>) -> usize {
    uris.iter().map(String::len).sum()
}

/// The same key for any spelling of one id.
fn key(id: Option<&str>) -> String {
    let Some(id) = id else {
        return String::new();
    };
    serde_json::from_str::<Value>(id).map_or_else(|_| id.into(), |id| id.to_string())
}

impl Session {
    /// A session whose handshake is yet to come.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says that the client will send no more. Streams end and open questions fail; other calls go on to their reply.
    pub fn close(&self) {
        let calls: Vec<_> = {
            let mut state = lock(&self.0);
            state.closed = true;
            // A call whose id the client has reused is no longer in `calls`.
            let askers = state.questions.values().map(|(asker, _)| asker);
            state.calls.values().chain(askers).filter_map(Weak::upgrade).collect()
        };
        calls.iter().for_each(|call| call.control.wake());
    }

    /// Whether an `initialize` has succeeded.
    pub fn is_initialized(&self) -> bool {
        self.revision().is_some()
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.0).closed
    }

    pub(crate) fn initialize(&self, revision: Revision, capabilities: &str) {
        let mut state = lock(&self.0);
        state.revision = Some(revision);
        state.capabilities = capabilities.to_owned();
    }

    pub(crate) fn revision(&self) -> Option<Revision> {
        lock(&self.0).revision
    }

    pub(crate) fn capabilities(&self) -> Option<Value> {
        crate::support::json::parse(&lock(&self.0).capabilities).ok()
    }

    pub(crate) fn log_level(&self) -> Option<LogLevel> {
        lock(&self.0).log_level
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        lock(&self.0).log_level = Some(level);
    }

    pub(super) fn subscribe(&self, uri: &str, max: usize, memory: &Memory) -> Result<(), NotSubscribed> {
        let State {
            subscriptions, hold, ..
        } = &mut *lock(&self.0);
        if subscriptions.contains(uri) {
            return Ok(());
        }
        if subscriptions.len() >= max {
            return Err(NotSubscribed::TooMany);
        }
        if !memory.resize(hold, size(subscriptions) + uri.len()) {
            return Err(NotSubscribed::NoMemory);
        }
        subscriptions.insert(uri.to_owned());
        Ok(())
    }

    pub(super) fn unsubscribe(&self, uri: &str, memory: &Memory) {
        let State {
            subscriptions, hold, ..
        } = &mut *lock(&self.0);
        subscriptions.remove(uri);
        memory.resize(hold, size(subscriptions));
    }

    pub(crate) fn is_subscribed(&self, uri: &str) -> bool {
        lock(&self.0).subscriptions.contains(uri)
    }

    /// Notes a call in flight. A new notification stream ends the one before it.
    pub(crate) fn enter(&self, call: &Arc<Exchange>) {
        let id = call.id();
        let replaced = lock(&self.0).calls.insert(key(id), Arc::downgrade(call));
        if let (None, Some(stream)) = (id, replaced.as_ref().and_then(Weak::upgrade)) {
            stream.control.cancel();
        }
    }

    /// Returns the ids of the questions that the call leaves unanswered.
    pub(crate) fn leave(&self, call: &Exchange) -> Vec<u64> {
        let key = key(call.id());
        let mut state = lock(&self.0);
        let is_it = |other: &Weak<Exchange>| std::ptr::eq(other.as_ptr(), call);
        if state.calls.get(&key).is_some_and(is_it) {
            state.calls.remove(&key);
        }
        state
            .questions
            .extract_if(|_, (asker, _)| is_it(asker))
            .map(|(id, _)| id)
            .collect()
    }

    pub(crate) fn cancel(&self, id: &str) {
        let call = lock(&self.0).calls.get(&key(Some(id))).and_then(Weak::upgrade);
        if let Some(call) = call {
            call.control.cancel();
        }
    }

    /// The id under which to send the question `key` of `call`.
    pub(crate) fn expect_answer(&self, call: &Arc<Exchange>, key: &str) -> u64 {
        let mut state = lock(&self.0);
        state.last_question += 1;
        let id = state.last_question;
        state.questions.insert(id, (Arc::downgrade(call), key.to_owned()));
        id
    }

    /// The call and question that a response with this id answers.
    pub(crate) fn take_question(&self, id: &str) -> Option<(Arc<Exchange>, String)> {
        let (call, key) = lock(&self.0).questions.remove(&id.parse().ok()?)?;
        Some((call.upgrade()?, key))
    }
}
