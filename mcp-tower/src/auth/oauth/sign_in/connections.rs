//! What is stored of a user's connections. The JSON of these types is format 1 of each.
//!
//! All that a user began in one period are in one record, so that listing and ending them is atomic and none can be
//! missed. A connection lasts no longer than a period, so two records have every one that is live.

use std::collections::BTreeMap;

use mcp_core::transport::{RecordKey, RecordStore};
use mcp_core::{Caller, Error};
use serde::{Deserialize, Serialize};
use serde_json::json;

const DAY: u64 = 24 * 3600 * 1000;

/// How long a connection lasts at most, and how long with no refresh.
const LIFETIME: u64 = 90 * DAY;
const IDLE_TIMEOUT: u64 = 30 * DAY;

/// How long a code may wait to be redeemed.
const CODE_LIFETIME: u64 = 60_000;

/// How many connections one record holds. The one that has been idle longest gives way.
const MAX_CONNECTIONS: usize = 32;

/// A user, as the application's handlers see them.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(super) struct UserId(Option<String>, String);

impl UserId {
    /// `None` if the caller is anonymous.
    pub(super) fn of(caller: &Caller) -> Option<Self> {
        Some(Self(caller.tenant().map(str::to_owned), caller.subject()?.to_owned()))
    }

    pub(super) fn to_caller(&self) -> Caller {
        self.0.iter().fold(Caller::new(&self.1), Caller::with_tenant)
    }
}

/// Says which connection a code or a token is of.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Locator {
    pub(super) owner: UserId,
    pub(super) period: u64,
    pub(super) id: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct StoredConnection {
    /// The user as their tokens name them, before the service's hooks.
    pub(super) user: UserId,
    /// The user as the login named them, if `check_user` changed that.
    pub(super) login: Option<UserId>,
    pub(super) client_digest: String,
    pub(super) client_name: String,
    pub(super) redirect_host: String,
    /// Those that were asked for, agreed to, and allowed when the user was last checked.
    pub(super) scopes: Vec<String>,
    pub(super) created: u64,
    pub(super) refreshed: u64,
    /// Which refresh token is the current one. It is 0 until the code is redeemed.
    pub(super) generation: u64,
    /// When each of the latest refresh tokens was replaced, the last first.
    pub(super) rotations: Vec<u64>,
    /// When a legacy client was last refused for lack of a scope.
    pub(super) lacked_scope: u64,
    pub(super) upstream: Option<Upstream>,
}

/// The user's own tokens at the provider.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Upstream {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    pub(super) expires: Option<u64>,
    /// Until when one instance is refreshing them.
    pub(super) locked_until: u64,
}

impl StoredConnection {
    fn is_live(&self, now: u64) -> bool {
        let idle_timeout = if self.generation == 0 {
            CODE_LIFETIME
        } else {
            IDLE_TIMEOUT
        };
        now < (self.created + LIFETIME).min(self.refreshed + idle_timeout)
    }
}

/// By id.
type Record = BTreeMap<String, StoredConnection>;

/// The connections to one resource.
#[derive(Clone, Copy)]
pub(super) struct Connections<'a> {
    pub(super) records: &'a RecordStore,
    pub(super) resource: &'a str,
}

fn live_periods() -> [u64; 2] {
    let period = RecordStore::now() / LIFETIME;
    [period, period.saturating_sub(1)]
}

fn live(record: Option<Record>) -> Record {
    let (mut record, now) = (record.unwrap_or_default(), RecordStore::now());
    record.retain(|_, connection| connection.is_live(now));
    record
}

impl Connections<'_> {
    fn key(self, owner: &UserId, period: u64) -> RecordKey {
        let name = json!([self.resource, owner, period]).to_string();
        RecordKey::new("connections", &name, Some(&owner.to_caller()), (period + 2) * LIFETIME).expendable()
    }

    async fn read(self, owner: &UserId, period: u64) -> Result<Record, Error> {
        let record = self.records.read(&self.key(owner, period)).await?;
        Ok(live(record.map(|record| record.value)))
    }

    /// `None` if there is one with this id already.
    pub(super) async fn add(
        self,
        owner: UserId,
        id: String,
        connection: StoredConnection,
    ) -> Result<Option<Locator>, Error> {
        let period = connection.created / LIFETIME;
        let add = |record| {
            let mut record = live(record);
            if record.len() >= MAX_CONNECTIONS {
                let idlest = record
                    .iter()
                    .min_by_key(|(_, other)| (other.generation > 0, other.refreshed));
                record.remove(&idlest?.0.clone());
            }
            record
                .insert(id.clone(), connection.clone())
                .is_none()
                .then_some(record)
        };
        let added = self.records.update(&self.key(&owner, period), add).await?;
        Ok(added.map(|_| Locator { owner, period, id }))
    }

    pub(super) async fn get(self, at: &Locator) -> Result<Option<StoredConnection>, Error> {
        Ok(self.read(&at.owner, at.period).await?.remove(&at.id))
    }

    /// Those whose code has been redeemed.
    pub(super) async fn list(self, owner: &UserId) -> Result<Vec<(Locator, StoredConnection)>, Error> {
        let mut all = Vec::new();
        for period in live_periods() {
            for (id, connection) in self.read(owner, period).await? {
                let owner = owner.clone();
                all.extend((connection.generation > 0).then_some((Locator { owner, period, id }, connection)));
            }
        }
        all.sort_by_key(|(_, connection)| std::cmp::Reverse(connection.refreshed));
        Ok(all)
    }

    /// Changes a connection atomically, if it is live and `change` says so. Returns it if it was changed.
    pub(super) async fn change(
        self,
        at: &Locator,
        mut change: impl FnMut(&mut StoredConnection) -> bool,
    ) -> Result<Option<StoredConnection>, Error> {
        let change = |record| {
            let mut record = live(record);
            change(record.get_mut(&at.id)?).then_some(record)
        };
        let changed = self.records.update(&self.key(&at.owner, at.period), change).await?;
        Ok(changed.and_then(|mut record| record.value.remove(&at.id)))
    }

    /// Ends the one with this id, or else all. Returns whether there was any.
    pub(super) async fn end(self, owner: &UserId, id: Option<&str>) -> Result<bool, Error> {
        let mut has_ended_any = false;
        for period in live_periods() {
            let end = |record| {
                let mut record = live(record);
                let before = record.len();
                record.retain(|other, _| id.is_some_and(|id| id != other));
                (record.len() < before).then_some(record)
            };
            has_ended_any |= self.records.update(&self.key(owner, period), end).await?.is_some();
        }
        Ok(has_ended_any)
    }
}
