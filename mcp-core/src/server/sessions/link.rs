//! How the instances that serve one session reach each other: by records for what must arrive, and by news for the rest.
//!
//! The JSON of [`SessionState`], [`QuestionRecord`] and [`News`] is format 1 of each.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::backend::changes::Channel;
use crate::backend::{RecordKey, RecordStore, Versioned};
use crate::handler::caller::Caller;
use crate::handler::error::{Error, OutcomeKind};
use crate::handler::questions::KeyRing;
use crate::protocol::LogLevel;
use crate::support::time::{millis, now_millis};
use crate::support::unwind::describe;

/// How often a question's record is read, in case the news of its answer was lost.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// What a session remembers beyond its handshake.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
pub(super) struct SessionState {
    pub(super) log_level: Option<LogLevel>,
    /// A digest of each URI.
    pub(super) subscriptions: BTreeSet<String>,
    pub(super) is_closed: bool,
}

/// The record of a question. Its asker makes it, so a client can store nothing that it was not asked for.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum QuestionRecord {
    Open,
    /// The result as JSON text.
    Answered(String),
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum News {
    Changed {
        version: u64,
        state: SessionState,
    },
    Answered,
    /// With the request's id, as a session keys it.
    Cancelled(String),
    /// A stream of notifications has opened with this number, so any other ends.
    Listening(u64),
}

/// What all the shared sessions of one server use.
pub(super) struct Fleet {
    pub(super) records: RecordStore,
    pub(super) channel: Arc<Channel>,
    pub(super) keys: Arc<KeyRing>,
    pub(super) server: String,
}

impl Fleet {
    /// `what` keeps one kind of value from being taken for another.
    pub(super) fn seal(&self, what: &str, value: &impl Serialize) -> Result<String, Error> {
        self.keys.seal_value(value, &self.binding(what))
    }

    pub(super) fn open<T: DeserializeOwned>(&self, what: &str, sealed: &str) -> Option<T> {
        self.keys.open_value(sealed, &self.binding(what))
    }

    fn binding(&self, what: &str) -> String {
        format!("session {what} v1 {}", self.server)
    }
}

pub(super) struct Link {
    pub(super) fleet: Arc<Fleet>,
    pub(super) name: String,
    pub(super) caller: Option<Caller>,
    /// `None` if the session is only for questions and cancellation, and so has no [`SessionState`].
    pub(super) expires: Option<u64>,
    /// Notified when another instance has stored an answer.
    pub(super) answered: Notify,
}

impl Link {
    fn state_key(&self) -> RecordKey {
        RecordKey::new("session", &self.name, self.caller.as_ref(), self.expires.unwrap_or(0))
    }

    fn question_key(&self, id: u64, expires: u64) -> RecordKey {
        RecordKey::new(
            "question",
            &format!("{}.{id}", self.name),
            self.caller.as_ref(),
            expires,
        )
    }

    pub(super) async fn read_state(&self) -> Result<Option<Versioned<SessionState>>, Error> {
        self.fleet.records.read(&self.state_key()).await
    }

    /// Returns the new state, unless it is the same as before.
    pub(super) async fn change_state(
        &self,
        mut change: impl FnMut(&mut SessionState),
    ) -> Result<Option<Versioned<SessionState>>, Error> {
        let change = |before: Option<SessionState>| {
            let before = before.unwrap_or_default();
            let mut state = before.clone();
            change(&mut state);
            (state != before).then_some(state)
        };
        let changed = self.fleet.records.update(&self.state_key(), change).await?;
        if let Some(Versioned { version, value }) = &changed {
            let (version, state) = (*version, value.clone());
            self.tell(News::Changed { version, state }).await;
        }
        Ok(changed)
    }

    pub(super) async fn open_question(&self, id: u64, lifetime: Duration) -> Result<(), Error> {
        let key = self.question_key(id, now_millis().saturating_add(millis(lifetime)));
        let opened = self
            .fleet
            .records
            .update(&key, |record| record.is_none().then_some(QuestionRecord::Open));
        opened.await?.map(drop).ok_or("two questions drew the same id".into())
    }

    /// An answer to a question that is not open is ignored. One that is too large is stored as `null`, which fails it.
    pub(super) async fn store_answer(&self, id: u64, json: &str) -> Result<(), Error> {
        // Being written as a string at most doubles it.
        let json = if json.len() < self.fleet.records.max_size() / 2 {
            json
        } else {
            "null"
        };
        let answer =
            |record| matches!(record, Some(QuestionRecord::Open)).then(|| QuestionRecord::Answered(json.to_owned()));
        let stored = self.fleet.records.update(&self.question_key(id, 0), answer).await?;
        if stored.is_some() {
            self.tell(News::Answered).await;
        }
        Ok(())
    }

    /// Waits until another instance has been sent the answer. An outage is waited out.
    pub(super) async fn stored_answer(&self, id: u64) -> Result<String, Error> {
        let key = self.question_key(id, 0);
        loop {
            let answered = self.answered.notified();
            match self.fleet.records.read(&key).await {
                Ok(Some(Versioned {
                    value: QuestionRecord::Answered(json),
                    ..
                })) => return Ok(json),
                Err(error) if error.kind() != OutcomeKind::Unavailable => return Err(error),
                _ => _ = timeout(POLL_INTERVAL, answered).await,
            }
        }
    }

    /// If this fails, the channel ends every stream, and each reads its session again when its client comes back.
    pub(super) async fn tell(&self, news: News) {
        let sent = match self.fleet.seal("news", &(&self.name, news)) {
            Ok(sealed) => self.fleet.channel.publish_session_news(sealed).await,
            Err(error) => Err(error.to_string().into()),
        };
        if let Err(error) = sent {
            let cause = describe(&*error);
            tracing::warn!(target: "mcp_tower::backend", cause, "other instances could not be told about a session");
        }
    }
}
