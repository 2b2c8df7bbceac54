//! What the legacy revisions remember between requests.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};

use super::link::{Link, News, SessionState};
use crate::backend::Versioned;
use crate::backend::owner::short_digest;
use crate::handler::error::Error;
use crate::handler::origin::Origin;
use crate::handler::questions::random;
use crate::protocol::{LogLevel, Revision};
use crate::support::json;
use crate::support::util::{lock, opaque_debug};

/// One client's connection: the outcome of its handshake, its log level and subscriptions, its calls in flight and
/// the questions that it has yet to answer. Cloning is cheap.
///
/// Only a transport needs this type. Modern requests use a session for nothing but cancellation.
#[derive(Clone, Default)]
pub struct Session(pub(super) Arc<Inner>);

opaque_debug!(Session);

#[derive(Default)]
pub(super) struct Inner {
    /// Set if other instances serve the session too.
    pub(super) link: Option<Link>,
    connection: Mutex<Connection>,
}

#[derive(Default)]
struct Connection {
    revision: Option<Revision>,
    /// As JSON text, since few requests read them.
    capabilities: Option<Arc<str>>,
    state: SessionState,
    /// The version of the record that `state` is from.
    version: u64,
    /// The state's, for the calls in flight.
    log_level: Arc<Mutex<Option<LogLevel>>>,
    /// Keyed by request id. The notification stream, which has none, is under the empty key.
    calls: HashMap<String, Weak<Origin>>,
    /// The numbers of this instance's streams, until their news comes back.
    announced_streams: Vec<u64>,
    questions: HashMap<u64, (Weak<Origin>, String)>,
    last_question: u64,
    closed: bool,
}

/// The same short key for any spelling of one id.
fn key(id: Option<&str>) -> String {
    const MAX_PLAIN: usize = 64;

    let Some(id) = id else {
        return String::new();
    };
    let id = serde_json::from_str(id).unwrap_or_else(|_| Value::from(id));
    let plain = id.to_string();
    if plain.len() <= MAX_PLAIN {
        plain
    } else {
        short_digest(id)
    }
}

impl Session {
    /// A session whose handshake is yet to come.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says that the client will send no more. Streams end and open questions fail; other calls go on to their reply.
    pub fn close(&self) {
        let calls: Vec<_> = {
            let mut connection = self.connection();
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

    pub(super) fn linked(link: Link) -> Self {
        Self(Arc::new(Inner {
            link: Some(link),
            connection: Mutex::default(),
        }))
    }

    fn connection(&self) -> std::sync::MutexGuard<'_, Connection> {
        lock(&self.0.connection)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.connection().closed
    }

    pub(crate) fn initialize(&self, revision: Revision, capabilities: &str) {
        let mut connection = self.connection();
        connection.revision = Some(revision);
        connection.capabilities = Some(capabilities.into());
    }

    pub(crate) fn revision(&self) -> Option<Revision> {
        self.connection().revision
    }

    pub(crate) fn capabilities(&self) -> Option<Arc<str>> {
        self.connection().capabilities.clone()
    }
}

/// # The log level and the subscriptions
impl Session {
    /// Whether it can remember them.
    pub(crate) fn has_state(&self) -> bool {
        self.0.link.as_ref().is_none_or(|link| link.expires.is_some())
    }

    pub(crate) fn log_level(&self) -> Arc<Mutex<Option<LogLevel>>> {
        self.connection().log_level.clone()
    }

    pub(crate) async fn set_log_level(&self, level: LogLevel) -> Result<(), Error> {
        self.change(|state| state.log_level = Some(level)).await
    }

    /// Returns `false` if it follows `max` others already.
    pub(crate) async fn subscribe(&self, uri: &str, max: usize) -> Result<bool, Error> {
        let (digest, mut has_room) = (short_digest(json!(uri)), false);
        let subscribing = self.change(|SessionState { subscriptions, .. }| {
            has_room = subscriptions.len() < max || subscriptions.contains(&digest);
            subscriptions.extend(has_room.then(|| digest.clone()));
        });
        subscribing.await?;
        Ok(has_room)
    }

    pub(crate) async fn unsubscribe(&self, uri: &str) -> Result<(), Error> {
        let digest = short_digest(json!(uri));
        self.change(|state| _ = state.subscriptions.remove(&digest)).await
    }

    pub(crate) fn is_subscribed(&self, uri: &str) -> bool {
        let subscriptions = &self.connection().state.subscriptions;
        !subscriptions.is_empty() && subscriptions.contains(&short_digest(json!(uri)))
    }

    /// Closes it on every instance.
    pub(super) async fn end(&self) -> Result<(), Error> {
        self.change(|state| state.is_closed = true).await
    }

    async fn change(&self, mut change: impl FnMut(&mut SessionState)) -> Result<(), Error> {
        let changed = match &self.0.link {
            Some(link) => link.change_state(change).await?,
            None => {
                let mut connection = self.connection();
                change(&mut connection.state);
                connection.version += 1;
                Some(Versioned {
                    version: connection.version,
                    value: connection.state.clone(),
                })
            }
        };
        changed.into_iter().for_each(|state| self.adopt(state));
        Ok(())
    }

    /// Takes this state, unless it has a later one.
    pub(super) fn adopt(&self, Versioned { version, value }: Versioned<SessionState>) {
        let is_closed = value.is_closed;
        let mut connection = self.connection();
        if version >= connection.version {
            *lock(&connection.log_level) = value.log_level;
            (connection.version, connection.state) = (version, value);
        }
        drop(connection);
        if is_closed {
            self.close();
        }
    }
}

/// # Calls in flight
impl Session {
    /// Notes a call. A new notification stream ends the one before it.
    pub(crate) fn enter(&self, call: &Arc<Origin>) {
        let id = call.id();
        let replaced = self.connection().calls.insert(key(id), Arc::downgrade(call));
        if let (None, Some(stream)) = (id, replaced.as_ref().and_then(Weak::upgrade)) {
            stream.control.cancel();
        }
    }

    /// Ends the notification stream on any other instance.
    pub(crate) async fn announce_stream(&self) -> Result<(), Error> {
        /// News that is lost never comes back.
        const MAX_ANNOUNCED: usize = 8;

        if let Some(link) = &self.0.link {
            let number = u64::from_le_bytes(random()?);
            {
                let announced = &mut self.connection().announced_streams;
                announced.insert(0, number);
                announced.truncate(MAX_ANNOUNCED);
            }
            link.tell(News::Listening(number)).await;
        }
        Ok(())
    }

    /// Returns the ids of the questions that the call leaves unanswered.
    pub(crate) fn leave(&self, call: &Origin) -> Vec<u64> {
        let key = key(call.id());
        let mut connection = self.connection();
        let is_it = |other: &Weak<Origin>| std::ptr::eq(other.as_ptr(), call);
        if connection.calls.get(&key).is_some_and(is_it) {
            connection.calls.remove(&key);
        }
        let questions = connection.questions.extract_if(|_, (asker, _)| is_it(asker));
        questions.map(|(id, _)| id).collect()
    }

    /// Cancels the request with this id, on whichever instance it is.
    pub(crate) async fn cancel(&self, id: &str) {
        let key = key(Some(id));
        if !self.cancel_here(&key)
            && let Some(link) = &self.0.link
        {
            link.tell(News::Cancelled(key)).await;
        }
    }

    fn cancel_here(&self, key: &str) -> bool {
        let call = self.connection().calls.get(key).and_then(Weak::upgrade);
        call.inspect(|call| call.control.cancel()).is_some()
    }

    /// Acts on what an instance has said of this session. That may be this one.
    pub(super) fn hear(&self, news: News) {
        match news {
            News::Changed { version, state } => self.adopt(Versioned { version, value: state }),
            News::Answered => self.0.link.iter().for_each(|link| link.answered.notify_waiters()),
            News::Cancelled(key) => _ = self.cancel_here(&key),
            News::Listening(number) => {
                let mut connection = self.connection();
                let announced = &mut connection.announced_streams;
                // Every instance hears of streams in one order, and the last of them stays.
                let is_latest = announced.is_empty();
                announced.truncate(announced.iter().position(|own| *own == number).unwrap_or(usize::MAX));
                drop(connection);
                if is_latest {
                    self.cancel_here(&key(None));
                }
            }
        }
    }
}

/// # Questions
impl Session {
    /// The id under which to send the question `key` of `call`, which waits for `timeout`.
    pub(crate) async fn expect_answer(&self, call: &Arc<Origin>, key: &str, timeout: Duration) -> Result<u64, Error> {
        let id = match &self.0.link {
            Some(link) => {
                // Other instances ask too, and some clients keep an id in 32 bits with a sign.
                let id = u64::from(u32::from_le_bytes(random()?) >> 1).max(1);
                link.open_question(id, timeout).await?;
                id
            }
            None => {
                let mut connection = self.connection();
                connection.last_question += 1;
                connection.last_question
            }
        };
        self.connection()
            .questions
            .insert(id, (Arc::downgrade(call), key.to_owned()));
        Ok(id)
    }

    /// Hands a response to the call that asked for it, on whichever instance that is. `result` gives its result.
    pub(crate) async fn receive(
        &self,
        id: u64,
        response: &str,
        result: impl Fn() -> Option<Value>,
    ) -> Result<(), Error> {
        match &self.0.link {
            _ if self.answer_here(id, response, &result) => Ok(()),
            Some(link) => {
                let json = result().unwrap_or_default().to_string();
                link.store_answer(id, &json).await
            }
            None => Ok(()),
        }
    }

    /// Hands on the answer to this question, if and when it reaches another instance.
    pub(crate) async fn fetch_answer(&self, id: u64) -> Result<(), Error> {
        let Some(link) = &self.0.link else {
            return pending().await;
        };
        let json = link.stored_answer(id).await?;
        self.answer_here(id, &json, || json::parse(&json).ok());
        Ok(())
    }

    fn answer_here(&self, id: u64, text: &str, result: impl FnOnce() -> Option<Value>) -> bool {
        let Some((asker, key)) = self.connection().questions.remove(&id) else {
            return false;
        };
        if let Some(asker) = asker.upgrade() {
            // An error, or a result that cannot be read or kept, fails the question as any other unusable answer does.
            let answer = asker.memory.add(text.as_bytes()).then(result).flatten();
            asker.conversation.answer(&key, answer.unwrap_or_default());
            asker.control.wake();
        }
        true
    }
}
