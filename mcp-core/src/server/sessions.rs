//! The sessions of legacy clients over HTTP.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderValue;
use tokio::time::Instant;

use super::exchange::Session;
use crate::handler::caller::Caller;
use crate::protocol::AdmissionError;
use crate::support::limits::{Owner, Shares};
use crate::support::util::{lock, opaque_debug};

const DEFAULT_MAX: usize = 1024;
const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// How many random bytes a session's id has.
const ID_BYTES: usize = 24;

/// Idle sessions are swept out when a new one opens, at most this often.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The settings and the table of legacy sessions, for `McpService::sessions`.
///
/// A session's id is random, and works only for the caller that opened it. A legacy request without one is still
/// answered, statelessly.
#[derive(Clone)]
#[must_use]
pub struct Sessions {
    max: usize,
    idle_timeout: Duration,
    table: Arc<Mutex<Table>>,
}

#[derive(Default)]
struct Table {
    slots: HashMap<HeaderValue, Slot>,
    shares: Shares,
    swept: Option<Instant>,
}

struct Slot {
    session: Session,
    /// The caller's key, or `None` if it is anonymous.
    key: Option<Arc<str>>,
    owner: Owner,
    /// How many requests and streams are using the session.
    leases: usize,
    last_used: Instant,
}

impl Sessions {
    /// At most 1,024 sessions, each ending after 30 idle minutes.
    pub fn new() -> Self {
        Self {
            max: DEFAULT_MAX,
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
            table: Arc::default(),
        }
    }

    /// How many sessions there may be. They are shared out as the server's [limits](crate::Builder#limits) are. One
    /// beyond a caller's share ends a session of whoever holds most, or else its `initialize` gets 503.
    pub fn max(mut self, sessions: usize) -> Self {
        self.max = sessions;
        self
    }

    /// How long a session lasts with no request in flight and no stream open.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.idle_timeout = timeout;
        self
    }

    fn is_live(&self, slot: &Slot) -> bool {
        slot.leases > 0 || slot.last_used.elapsed() < self.idle_timeout
    }

    /// Closes the sessions that have been idle for too long, unless that was done a moment ago.
    fn sweep(&self, table: &mut Table) {
        let interval = SWEEP_INTERVAL.min(self.idle_timeout);
        if table.swept.is_some_and(|swept| swept.elapsed() < interval) {
            return;
        }
        for (_, slot) in table.slots.extract_if(|_, slot| !self.is_live(slot)) {
            table.shares.remove(&slot.owner, 1);
            slot.session.close();
        }
        table.swept = Some(Instant::now());
    }

    /// For a transport: begins a session, whose handshake is the request at hand.
    pub fn open(&self, caller: Option<&Caller>) -> Result<SessionLease, AdmissionError> {
        let owner = Caller::owner(caller);
        let id = new_id().ok_or(AdmissionError::Unavailable)?;
        let mut table = lock(&self.table);
        self.sweep(&mut table);
        if table.shares.room(owner, self.max.saturating_sub(table.slots.len())) == 0 {
            table
                .displace_for(owner)
                .ok_or(AdmissionError::Unavailable)?
                .session
                .close();
        }
        let session = Session::new();
        let slot = Slot {
            session: session.clone(),
            key: caller.and_then(Caller::key).cloned(),
            owner: owner.clone(),
            leases: 1,
            last_used: Instant::now(),
        };
        table.shares.add(owner, 1);
        table.slots.insert(id.clone(), slot);
        Ok(SessionLease {
            table: self.table.clone(),
            id,
            session,
        })
    }

    /// For a transport: finds a session.
    ///
    /// Someone else's session is like one that never was, except that its id is no substitute for a credential: a
    /// request without one is refused as unauthenticated.
    pub fn resume(&self, id: &HeaderValue, caller: Option<&Caller>) -> Result<SessionLease, AdmissionError> {
        let key = caller.and_then(Caller::key);
        let mut table = lock(&self.table);
        let slot = match table.slots.get_mut(id).filter(|slot| self.is_live(slot)) {
            Some(slot) if slot.key.as_ref() == key => slot,
            Some(_) if key.is_none() => return Err(AdmissionError::Unauthenticated),
            _ => return Err(AdmissionError::UnknownSession),
        };
        slot.leases += 1;
        Ok(SessionLease {
            table: self.table.clone(),
            id: id.clone(),
            session: slot.session.clone(),
        })
    }

    /// For a transport: ends every session.
    pub fn close_all(&self) {
        let table = std::mem::take(&mut *lock(&self.table));
        for slot in table.slots.into_values() {
            slot.session.close();
        }
    }
}

impl Table {
    /// Removes a session to make room for one of `newcomer`'s. One that is idle goes before one in use.
    fn displace_for(&mut self, newcomer: &Owner) -> Option<Slot> {
        let owners = self.slots.values().map(|slot| &slot.owner);
        let loser = self.shares.who_gives_way(newcomer, owners)?;
        let candidates = self.slots.iter().filter(|(_, slot)| slot.owner == *loser);
        let (id, _) = candidates.min_by_key(|(_, slot)| (slot.leases > 0, slot.last_used))?;
        self.remove(&id.clone())
    }

    fn remove(&mut self, id: &HeaderValue) -> Option<Slot> {
        self.slots.remove(id).inspect(|slot| self.shares.remove(&slot.owner, 1))
    }
}

fn new_id() -> Option<HeaderValue> {
    let mut random = [0; ID_BYTES];
    getrandom::fill(&mut random).ok()?;
    let mut id = HeaderValue::try_from(URL_SAFE_NO_PAD.encode(random)).ok()?;
    id.set_sensitive(true);
    Some(id)
}

impl Default for Sessions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Sessions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sessions")
            .field("max", &self.max)
            .field("idle_timeout", &self.idle_timeout)
            .finish_non_exhaustive()
    }
}

/// One request's use of a session, which is not idle meanwhile.
pub struct SessionLease {
    table: Arc<Mutex<Table>>,
    id: HeaderValue,
    session: Session,
}

opaque_debug!(SessionLease);

impl SessionLease {
    /// The session, for [`Request::session`](crate::transport::Request::session).
    pub fn session(&self) -> Session {
        self.session.clone()
    }

    /// The id to tell the client, unless its handshake failed.
    pub fn established_id(&self) -> Option<HeaderValue> {
        self.session.is_initialized().then(|| self.id.clone())
    }

    /// Ends the session.
    pub fn close(&self) {
        lock(&self.table).remove(&self.id);
        self.session.close();
    }
}

impl Drop for SessionLease {
    fn drop(&mut self) {
        if !self.session.is_initialized() {
            // The handshake failed, so no client knows this session's id.
            self.close();
            return;
        }
        if let Some(slot) = lock(&self.table).slots.get_mut(&self.id) {
            slot.leases -= 1;
            slot.last_used = Instant::now();
        }
    }
}
