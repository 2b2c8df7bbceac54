//! The sessions of legacy clients over HTTP: in a `table` of this process, or `shared` through a backend.

mod link;
mod session;
mod shared;
mod table;
mod token;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;

pub use self::session::Session;
pub(crate) use self::shared::SharedSessions;
use self::table::{Limits, Table};
use crate::handler::caller::Caller;
use crate::protocol::AdmissionError;
use crate::support::util::opaque_debug;

/// The settings of legacy sessions, for `McpService::sessions`.
///
/// A session's id works only for the caller that opened it. A legacy request without one is still answered, statelessly.
///
/// If the server has a [backend](crate::Builder::backend), any instance serves a session, for seven days. One that is
/// idle then takes no memory, so [`max`](Self::max) and [`idle_timeout`](Self::idle_timeout) have nothing to limit.
#[derive(Clone)]
#[must_use]
pub struct Sessions {
    limits: Limits,
    location: Location,
}

#[derive(Clone)]
enum Location {
    Process(Arc<Table>),
    Backend {
        sessions: Arc<SharedSessions>,
        has_state: bool,
    },
}

impl Sessions {
    /// At most 1,024 sessions in this process, each ending after 30 idle minutes.
    pub fn new() -> Self {
        Self {
            limits: Limits {
                max: 1024,
                idle_timeout: Duration::from_secs(30 * 60),
            },
            location: Location::Process(Arc::default()),
        }
    }

    /// How many sessions there may be. They are shared out as the server's [limits](crate::Builder#limits) are. One
    /// beyond a caller's share ends a session of whoever holds most, or else its `initialize` gets 503.
    pub fn max(mut self, sessions: usize) -> Self {
        self.limits.max = sessions;
        self
    }

    /// How long a session lasts with no request in flight and no stream open.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.idle_timeout = timeout;
        self
    }

    pub(super) fn shared(sessions: Arc<SharedSessions>, has_state: bool) -> Self {
        Self {
            location: Location::Backend { sessions, has_state },
            ..Self::new()
        }
    }
}

/// # For a transport
impl Sessions {
    /// Whether only this process knows them.
    pub fn is_per_process(&self) -> bool {
        matches!(self.location, Location::Process(_))
    }

    /// Whether they remember a log level and subscriptions, have a stream of notifications, and can be ended. If not,
    /// they are only for questions and cancellation.
    pub fn have_state(&self) -> bool {
        !matches!(self.location, Location::Backend { has_state: false, .. })
    }

    /// Begins a session, whose handshake is the request at hand.
    pub fn open(&self, caller: Option<&Caller>) -> Result<SessionLease, AdmissionError> {
        Ok(match &self.location {
            Location::Process(table) => {
                let (id, session) = table.open(caller, self.limits)?;
                SessionLease(session, LeasedFrom::Table(table.clone(), id))
            }
            Location::Backend { sessions, has_state } => {
                SessionLease(sessions.open(caller, *has_state)?, LeasedFrom::Shared(sessions.clone()))
            }
        })
    }

    /// Finds a session.
    ///
    /// Someone else's session is like one that never was, except that its id is no substitute for a credential: a
    /// request without one is refused as unauthenticated.
    pub async fn resume(&self, id: &HeaderValue, caller: Option<&Caller>) -> Result<SessionLease, AdmissionError> {
        Ok(match &self.location {
            Location::Process(table) => SessionLease(
                table.lease(id, caller, self.limits)?,
                LeasedFrom::Table(table.clone(), id.clone()),
            ),
            Location::Backend { sessions, .. } => SessionLease(
                Box::pin(sessions.resume(id, caller)).await?,
                LeasedFrom::Shared(sessions.clone()),
            ),
        })
    }

    /// Ends what this process has of every session.
    pub fn close_all(&self) {
        match &self.location {
            Location::Process(table) => table.close_all(),
            Location::Backend { sessions, .. } => sessions.close_all(),
        }
    }
}

impl Default for Sessions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions")
            .field("max", &self.limits.max)
            .field("idle_timeout", &self.limits.idle_timeout)
            .finish_non_exhaustive()
    }
}

/// One request's use of a session, which is not idle meanwhile.
pub struct SessionLease(Session, LeasedFrom);

opaque_debug!(SessionLease);

enum LeasedFrom {
    Table(Arc<Table>, HeaderValue),
    Shared(Arc<SharedSessions>),
}

impl SessionLease {
    /// The session, for [`Request::session`](crate::transport::Request::session).
    pub fn session(&self) -> Session {
        self.0.clone()
    }

    /// The id to tell the client, unless its handshake failed or it needs none.
    pub fn established_id(&self) -> Option<HeaderValue> {
        match &self.1 {
            LeasedFrom::Table(_, id) => self.0.is_initialized().then(|| id.clone()),
            LeasedFrom::Shared(sessions) => sessions.id_of(&self.0),
        }
    }

    /// Ends the session. This fails only if the backend does.
    pub async fn close(&self) -> Result<(), AdmissionError> {
        if let LeasedFrom::Table(table, id) = &self.1 {
            table.remove(id);
        }
        // One from before the service had sessions with a state has nothing to end.
        if self.0.has_state() {
            self.0.end().await.map_err(shared::unavailable)?;
        }
        Ok(())
    }
}

impl Drop for SessionLease {
    fn drop(&mut self) {
        match &self.1 {
            LeasedFrom::Table(table, id) if self.0.is_initialized() => table.release(id),
            // The handshake failed, so no client knows this session's id.
            LeasedFrom::Table(table, id) => table.remove(id),
            LeasedFrom::Shared(_) => {}
        }
    }
}
