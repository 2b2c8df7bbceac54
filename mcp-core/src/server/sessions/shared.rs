//! The sessions of a server that has a backend, which any instance serves.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use http::HeaderValue;
use tokio::sync::Notify;

use super::link::{Fleet, Link};
use super::session::{Inner, Session};
use super::token::{self, Token};
use crate::backend::RecordStore;
use crate::backend::changes::Channel;
use crate::backend::owner::caller_digest;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::questions::KeyRing;
use crate::protocol::{AdmissionError, Capability, Revision};
use crate::support::time::{millis, now_millis};
use crate::support::util::lock;

/// How long a session that has a state lasts.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub(crate) struct SharedSessions {
    fleet: Arc<Fleet>,
    /// Those that this instance has a request or a stream of, by name.
    in_use: Mutex<HashMap<String, Weak<Inner>>>,
}

pub(super) fn unavailable(error: Error) -> AdmissionError {
    let cause = error.cause().map_or_else(|| error.to_string(), ToString::to_string);
    tracing::warn!(target: "mcp_tower::backend", cause, "a session is out of reach");
    AdmissionError::Unavailable
}

impl SharedSessions {
    pub(crate) fn new(records: RecordStore, channel: Arc<Channel>, keys: Arc<KeyRing>, server: &str) -> Arc<Self> {
        let sessions = Arc::new(Self {
            fleet: Arc::new(Fleet {
                records,
                channel: channel.clone(),
                keys,
                server: server.to_owned(),
            }),
            in_use: Mutex::default(),
        });
        let weak = Arc::downgrade(&sessions);
        channel.on_session_news(move |sealed| _ = weak.upgrade().and_then(|sessions| sessions.hear(sealed)));
        sessions
    }

    fn hear(&self, sealed: &str) -> Option<()> {
        let (name, news): (String, _) = self.fleet.open("news", sealed)?;
        let session = lock(&self.in_use).get(&name)?.upgrade()?;
        Session(session).hear(news);
        Some(())
    }

    fn session(&self, name: String, caller: Option<&Caller>, expires: Option<u64>) -> Session {
        Session::linked(Link {
            fleet: self.fleet.clone(),
            name,
            caller: caller.cloned(),
            expires,
            answered: Notify::new(),
        })
    }

    pub(super) fn open(&self, caller: Option<&Caller>, has_state: bool) -> Result<Session, AdmissionError> {
        let expires = has_state.then(|| now_millis() + millis(LIFETIME));
        Ok(self.session(token::random_name().map_err(unavailable)?, caller, expires))
    }

    /// `None` if the handshake failed, or the session would be good for nothing.
    pub(super) fn id_of(&self, session: &Session) -> Option<HeaderValue> {
        let (link, revision) = (session.0.link.as_ref()?, session.revision()?);
        let token = Token {
            name: link.name.clone(),
            caller: caller_digest(link.caller.as_ref()),
            revision: revision.as_str().to_owned(),
            capabilities: token::fit_capabilities(&session.capabilities()?),
            expires: link.expires,
        };
        let can_ask = |capability: &Capability| capability.exists_in(revision) && capability.is_in(&token.capabilities);
        if !session.has_state() && !Capability::ALL.iter().any(can_ask) {
            return None;
        }
        token::header([token::PREFIX, &self.fleet.seal("id", &token).ok()?].concat())
    }

    pub(super) async fn resume(&self, id: &HeaderValue, caller: Option<&Caller>) -> Result<Session, AdmissionError> {
        let sealed = id.to_str().ok().and_then(|id| id.strip_prefix(token::PREFIX));
        let token = sealed.and_then(|sealed| self.fleet.open::<Token>("id", sealed));
        let token = token.filter(|token| token.expires.is_none_or(|expires| now_millis() < expires));
        let token = token.ok_or(AdmissionError::UnknownSession)?;
        token::check_caller(&token.caller, caller)?;
        let session = self.use_session(token, caller)?;
        self.fleet.channel.start();
        if let Some(link) = session.0.link.as_ref().filter(|_| session.has_state()) {
            // In this order, so that no change falls between the record and the news.
            self.fleet.channel.follow().await;
            if let Some(state) = link.read_state().await.map_err(unavailable)? {
                session.adopt(state);
            }
        }
        if session.is_closed() {
            return Err(AdmissionError::UnknownSession);
        }
        Ok(session)
    }

    fn use_session(&self, token: Token, caller: Option<&Caller>) -> Result<Session, AdmissionError> {
        let mut in_use = lock(&self.in_use);
        if let Some(session) = in_use.get(&token.name).and_then(Weak::upgrade) {
            return Ok(Session(session));
        }
        if in_use.len() == in_use.capacity() {
            in_use.retain(|_, session| session.strong_count() > 0);
            let kept = in_use.len();
            in_use.reserve(kept);
        }
        let revision = Revision::parse(&token.revision).ok_or(AdmissionError::UnknownSession)?;
        let session = self.session(token.name.clone(), caller, token.expires);
        session.initialize(revision, &token.capabilities.to_string());
        in_use.insert(token.name, Arc::downgrade(&session.0));
        Ok(session)
    }

    /// Ends what this instance holds open. The sessions go on elsewhere.
    pub(super) fn close_all(&self) {
        let in_use = std::mem::take(&mut *lock(&self.in_use));
        let sessions = in_use.values().filter_map(Weak::upgrade);
        sessions.for_each(|session| Session(session).close());
    }
}
