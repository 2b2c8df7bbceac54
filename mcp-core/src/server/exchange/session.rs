//! What the legacy revisions remember between requests.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};

use serde_json::Value;

use crate::handler::origin::{Memory, Origin};
use crate::protocol::{LogLevel, Revision};
use crate::support::limits::Hold;
use crate::support::util::{lock, opaque_debug};

/// One client's connection: the outcome of its handshake, its log level and subscriptions, its calls in flight and
/// the questions that it has yet to answer. Cloning is cheap.
///
/// Only a transport needs this type. Modern requests use a session for nothing but cancellation.
#[derive(Clone, Default)]
pub struct Session(Arc<Mutex<Connection>>);

opaque_debug!(Session);

#[derive(Default)]
struct Connection {
    revision: Option<Revision>,
    /// As JSON text, since few requests read them.
    capabilities: Option<Arc<str>>,
    log_level: Arc<Mutex<Option<LogLevel>>>,
    subscriptions: HashSet<String>,
    /// The part of the memory budget that the subscriptions take.
    hold: Hold,
    /// Keyed by request id. The notification stream, which has none, is under the empty key.
    calls: HashMap<String, Weak<Origin>>,
    questions: HashMap<u64, (Weak<Origin>, String)>,
    last_question: u64,
    closed: bool,
}

pub(super) enum SubscribeError {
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
            let mut connection = lock(&self.0);
            connection.closed = true;
            // A call whose id the client has reused is no longer in `calls`.
            let askers = connection.questions.values().map(|(asker, _)| asker);
            connection
                .calls
                .values()
                .chain(askers)
                .filter_map(Weak::upgrade)
                .collect()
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
        let mut connection = lock(&self.0);
        connection.revision = Some(revision);
        connection.capabilities = Some(capabilities.into());
    }

    pub(crate) fn revision(&self) -> Option<Revision> {
        lock(&self.0).revision
    }

    pub(crate) fn capabilities(&self) -> Option<Arc<str>> {
        lock(&self.0).capabilities.clone()
    }

    pub(crate) fn log_level(&self) -> Arc<Mutex<Option<LogLevel>>> {
        lock(&self.0).log_level.clone()
    }

    pub(crate) fn set_log_level(&self, level: LogLevel) {
        *lock(&self.log_level()) = Some(level);
    }

    pub(super) fn subscribe(&self, uri: &str, max: usize, memory: &Memory) -> Result<(), SubscribeError> {
        let Connection {
            subscriptions, hold, ..
        } = &mut *lock(&self.0);
        if subscriptions.contains(uri) {
            return Ok(());
        }
        if subscriptions.len() >= max {
            return Err(SubscribeError::TooMany);
        }
        if !memory.resize(hold, size(subscriptions) + uri.len()) {
            return Err(SubscribeError::NoMemory);
        }
        subscriptions.insert(uri.to_owned());
        Ok(())
    }

    pub(super) fn unsubscribe(&self, uri: &str, memory: &Memory) {
        let Connection {
            subscriptions, hold, ..
        } = &mut *lock(&self.0);
        subscriptions.remove(uri);
        memory.resize(hold, size(subscriptions));
    }

    pub(crate) fn is_subscribed(&self, uri: &str) -> bool {
        lock(&self.0).subscriptions.contains(uri)
    }

    /// Notes a call in flight. A new notification stream ends the one before it.
    pub(crate) fn enter(&self, call: &Arc<Origin>) {
        let id = call.id();
        let replaced = lock(&self.0).calls.insert(key(id), Arc::downgrade(call));
        if let (None, Some(stream)) = (id, replaced.as_ref().and_then(Weak::upgrade)) {
            stream.control.cancel();
        }
    }

    /// Returns the ids of the questions that the call leaves unanswered.
    pub(crate) fn leave(&self, call: &Origin) -> Vec<u64> {
        let key = key(call.id());
        let mut connection = lock(&self.0);
        let is_it = |other: &Weak<Origin>| std::ptr::eq(other.as_ptr(), call);
        if connection.calls.get(&key).is_some_and(is_it) {
            connection.calls.remove(&key);
        }
        connection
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
    pub(crate) fn expect_answer(&self, call: &Arc<Origin>, key: &str) -> u64 {
        let mut connection = lock(&self.0);
        connection.last_question += 1;
        let id = connection.last_question;
        connection.questions.insert(id, (Arc::downgrade(call), key.to_owned()));
        id
    }

    /// The call and question that a response with this id answers.
    pub(crate) fn take_question(&self, id: &str) -> Option<(Arc<Origin>, String)> {
        let (call, key) = lock(&self.0).questions.remove(&id.parse().ok()?)?;
        Some((call.upgrade()?, key))
    }
}
