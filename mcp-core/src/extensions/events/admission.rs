//! What a new subscription must pass: its caller's limits, and its endpoint's consent.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::engine::Engine;
use super::error::EventError;
use super::key::Key;
use super::limits::DAY;
use super::subscription::Subscription;
use super::webhook::Sender;
use crate::backend::counts::Allowance;
use crate::backend::owner::{caller_digest, short_digest};
use crate::backend::{Job, Listing, RecordKey, Status};
use crate::handler::error::Error;
use crate::support::time::now_millis;

/// An ended subscription's head stays for days, so in one day a caller may begin only this many times its limit.
const TURNOVER: u64 = 10;

/// An endpoint's consent is remembered until the end of the day, in milliseconds.
const CONSENT_PERIOD: u64 = 24 * 3600 * 1000;

/// How many challenges one host is sent in a minute: for one caller, for one tenant, and for all.
const CHALLENGES_PER_CALLER: u64 = 30;
const CHALLENGES_PER_TENANT: u64 = CHALLENGES_PER_HOST / 4 * 3;
const CHALLENGES_PER_HOST: u64 = 3000;

/// A popular client has one host for all of its users, so a tenant may send it this many whatever the others have.
const RESERVED_CHALLENGES: u64 = 3;

impl Engine {
    pub(super) async fn admit(&self, key: &Key<'_>, subscription: &Subscription, sender: &Sender) -> Result<(), Error> {
        self.check_quota(key).await?;
        self.verify(key, subscription, sender).await?;
        let max = (self.limits.max_subscriptions as u64).saturating_mul(TURNOVER);
        self.count(key, "new subscriptions per day", json!(key.caller.who()), max, DAY)
            .await
            .map(drop)
    }

    /// Counts toward a limit that `whose` has to itself, and returns the count.
    async fn count(
        &self,
        key: &Key<'_>,
        limit: &'static str,
        whose: Value,
        max: u64,
        window: Duration,
    ) -> Result<u64, Error> {
        let queue = &self.store.queue;
        let name = format!("events:{}", short_digest(json!([queue.name, limit, whose])));
        let counting = queue.backend.count(Allowance::new(&name, max, window));
        let usage = queue.call("count", None, counting).await?;
        if usage.requests() > max {
            return Err(key.error(EventError::Exhausted { limit, max: Some(max) }));
        }
        Ok(usage.requests())
    }

    pub(super) fn too_many(&self, key: &Key<'_>) -> Error {
        key.error(EventError::Exhausted {
            limit: "subscriptions",
            max: Some(self.limits.max_subscriptions as u64),
        })
    }

    /// The backend's own count is exact, but comes only once the endpoint has been troubled.
    pub(super) async fn check_quota(&self, key: &Key<'_>) -> Result<(), Error> {
        let (caller, max) = (caller_digest(Some(key.caller)), self.limits.max_subscriptions);
        let (label, mut ids) = (Job::caller_label(&caller), HashSet::new());
        for status in [Status::Queued, Status::Running, Status::Sleeping] {
            let listing = Listing {
                caller: Some(&caller),
                label: Some(&label),
                ..self.store.queue.listing(status, max.max(1))
            };
            let others = self.store.queue.list(listing).await?.into_iter().map(|job| job.id);
            ids.extend(others.filter(|id| !id.starts_with(&key.id)));
        }
        if ids.len() >= max {
            Err(self.too_many(key))
        } else {
            Ok(())
        }
    }

    /// Makes sure that the endpoint wants this caller's deliveries.
    async fn verify(&self, key: &Key<'_>, subscription: &Subscription, sender: &Sender) -> Result<(), Error> {
        let day = now_millis() / CONSENT_PERIOD;
        let name = json!([key.caller.who(), key.delivery.url, day]).to_string();
        let consent = RecordKey::new("webhook", &name, Some(key.caller), (day + 2) * CONSENT_PERIOD).expendable();
        if self.records.read::<bool>(&consent).await?.is_some() {
            return Ok(());
        }
        self.count_challenge(key).await?;
        if let Some(error) = subscription.endpoint(sender).challenge().await? {
            return Err(key.error(EventError::Callback(error)));
        }
        self.records.update(&consent, |_| Some(true)).await.map(drop)
    }

    async fn count_challenge(&self, key: &Key<'_>) -> Result<(), Error> {
        let host = key.url.host().unwrap_or_default();
        let (host, minute) = (host.trim_end_matches('.').to_ascii_lowercase(), Duration::from_secs(60));
        let count = |whose: Value, max| self.count(key, "verifications per minute", json!([host, whose]), max, minute);
        let mut own = count(json!(key.caller.who()), CHALLENGES_PER_CALLER).await?;
        if let Some(tenant) = key.caller.tenant() {
            own = count(json!({ "tenant": tenant }), CHALLENGES_PER_TENANT).await?;
        }
        if own > RESERVED_CHALLENGES {
            count(Value::Null, CHALLENGES_PER_HOST).await?;
        }
        Ok(())
    }
}
