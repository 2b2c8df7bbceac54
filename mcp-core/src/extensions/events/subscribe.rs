//! `events/subscribe` and `events/unsubscribe`.

use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::engine::Engine;
use super::error::EventError;
use super::page::timestamp;
use super::params::{Delivery, Params, suggested};
use super::read::check_mirrored;
use super::store::{LOG_TARGET, MAX_CONFLICTS, OPERATION, Stored, too_busy};
use super::subscription::{PERIOD, PREFIX, Progress, Subscription, Terms, cancel, job_id};
use super::webhook::{Secret, Sender, random_text};
use crate::backend::counts::Allowance;
use crate::backend::owner::{caller_digest, short_digest, tenant_digest};
use crate::backend::records::call;
use crate::backend::{Job, Listing, RecordKey, Status};
use crate::extensions::{Host, Incoming};
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::protocol::{Message, RpcError};
use crate::support::json;
use crate::support::time::{millis, now_millis};

const MAX_URL_BYTES: usize = 2048;
const MAX_ARGUMENT_BYTES: usize = 8 << 10;

/// A client that asks for less would only renew in a storm.
const MIN_LIFETIME: u64 = 10_000;

/// For how many milliseconds messages are signed with a replaced secret too.
const ROTATION: u64 = 300_000;

/// An endpoint's consent is remembered until the end of the day, in milliseconds.
const CONSENT_PERIOD: u64 = 24 * 3600 * 1000;

/// How many challenges one host is sent in a minute: for one caller, and for all.
const CHALLENGES_PER_CALLER: u64 = 30;
const CHALLENGES_PER_HOST: u64 = 3000;

/// The parts of a request that name a subscription.
struct Key<'a> {
    request: Incoming<'a>,
    params: &'a Params<'a>,
    delivery: &'a Delivery,
    caller: &'a Caller,
    url: Uri,
    dialect: Dialect,
    id: String,
}

pub(super) fn dialect_of(request: Incoming<'_>, params: &Params<'_>) -> Dialect {
    let url = params.delivery.as_ref().and_then(|delivery| delivery.url.parse().ok());
    Dialect::of(request.origin, url.as_ref())
}

impl<'a> Key<'a> {
    fn of(request: Incoming<'a>, params: &'a Params<'a>) -> Result<Self, Error> {
        let caller = request.origin.caller();
        let Some(caller) = caller.filter(|caller| caller.key().is_some()) else {
            let entry = request.inventory.registry.find(ItemKind::Event, &params.name);
            let must_sign_in = caller.is_some() && entry.is_none_or(|entry| !entry.is_visible_to(caller));
            return Err(if must_sign_in {
                Error::unknown_item(caller)
            } else {
                Error::denied("a webhook needs a caller who has signed in")
            });
        };
        let delivery = params.delivery.as_ref();
        let delivery = delivery.ok_or_else(|| RpcError::invalid_params("`params.delivery` is required"))?;
        let url = delivery.url.parse::<Uri>().ok().filter(|url| {
            delivery.url.len() <= MAX_URL_BYTES
                && url.scheme().is_some()
                && url.authority().is_some_and(|host| !host.as_str().contains('@'))
        });
        let url = url.ok_or_else(|| {
            RpcError::invalid_params(format!(
                "`delivery.url` must be a URL with no user or password, of at most {MAX_URL_BYTES} bytes"
            ))
        })?;
        if params.arguments().len() > MAX_ARGUMENT_BYTES {
            return Err(RpcError::invalid_params(format!(
                "a webhook's `arguments` may have at most {MAX_ARGUMENT_BYTES} bytes"
            ))
            .into());
        }
        let arguments = json::parse(params.arguments())
            .map_err(|error| RpcError::invalid_params(format!("invalid arguments: {error}")))?;
        let digest = short_digest(json!([caller.who(), delivery.url, params.name, arguments]));
        Ok(Self {
            request,
            params,
            delivery,
            caller,
            url,
            dialect: dialect_of(request, params),
            id: [PREFIX, &digest].concat(),
        })
    }

    fn error(&self, error: EventError) -> Error {
        error.in_dialect(self.dialect).into()
    }

    /// The subscription as this request would begin it.
    fn subscription(&self, max_lifetime: Duration) -> Result<Subscription, Error> {
        let secret = self.delivery.secret.as_deref().and_then(Secret::parse);
        let secret = secret.ok_or_else(|| {
            RpcError::invalid_params("`delivery.secret` must be `whsec_` and then 24 to 64 bytes in base64")
        })?;
        let asked = suggested(self.params.ttl_ms.as_ref()).unwrap_or(u64::MAX);
        Ok(Subscription {
            id: self.id.clone(),
            arguments: self.params.arguments().to_owned(),
            url: self.delivery.url.clone(),
            salt: random_text()?,
            terms: Terms {
                caller: StoredCaller::of(self.caller),
                grant: self.caller.extra().cloned(),
                path: self.request.origin.uri.as_ref().map(|uri| uri.path().to_owned()),
                dialect: self.dialect,
                secret,
                expires: now_millis() + asked.min(millis(max_lifetime)).max(MIN_LIFETIME),
            },
            old_secret: None,
            progress: Progress::default(),
        })
    }
}

impl Engine {
    /// `None` where a webhook would never be sent.
    pub(super) fn sender_for(&self, request: Incoming<'_>) -> Option<Arc<dyn Sender>> {
        let has_workers = request.host != Host::Serverless || self.waker.is_some();
        self.sender()
            .filter(|_| has_workers && request.origin.caller().is_some())
    }

    pub(super) async fn subscribe(&self, request: Incoming<'_>, params: &Params<'_>) -> Result<Message, Error> {
        let key = Key::of(request, params)?;
        let mode = key.delivery.mode.as_deref().unwrap_or("webhook");
        let Some(sender) = self.sender_for(request).filter(|_| mode == "webhook") else {
            if mode == "webhook" && request.host == Host::Serverless {
                tracing::error!(target: LOG_TARGET, "a function sends no webhooks unless a queue wakes it; use `Sqs::wakes`");
            }
            return Err(key.error(EventError::UnsupportedMode(mode.chars().take(32).collect())));
        };
        let refused = |cause| RpcError::invalid_params(format!("`delivery.url` is refused, as {cause}"));
        sender.check(&key.url).map_err(refused)?;
        let mut fresh = key.subscription(self.limits.subscription_lifetime)?;

        let period = now_millis() / PERIOD;
        let (current, earlier) = (job_id(&key.id, period), job_id(&key.id, period - 1));
        let (mut current, earlier) = tokio::try_join!(self.store.head(&current), self.store.head(&earlier))?;
        let live = |job: Option<&Job>| Subscription::open(&self.store, job?).filter(Subscription::is_live);
        let known = live(current.as_ref()).or_else(|| live(earlier.as_ref()));

        // A live subscription goes on from its own cursor, which the client's cannot be ahead of.
        let cursor = params.cursor().filter(|_| known.is_none());
        let start = params.reader(self, request).start(cursor, params.floor()).await?;
        // Policy that needs what only a request has would otherwise end the subscription unseen.
        let as_worker = self.read_as_subscriber(request.catalogs, &params.name, &fresh, None);
        as_worker.await.inspect_err(|error| {
            let (event, cause) = (&params.name, error.reason());
            tracing::error!(target: LOG_TARGET, event, %cause, "a subscriber's events cannot be read without its request; see `Tasks::restore_caller`");
        })?;
        match &known {
            Some(known) => fresh.progress.clone_from(&known.progress),
            None => {
                self.check_quota(&key).await?;
                self.verify(&key, &fresh, &*sender).await?;
                fresh.progress.cursor = start.cursor;
            }
        }

        for _ in 0..MAX_CONFLICTS {
            let renewed = live(current.as_ref()).or_else(|| known.clone());
            let subscription = renewed.map_or_else(|| fresh.clone(), |known| renew(known, &fresh.terms));
            let quota = known.is_none().then_some(self.limits.max_subscriptions as u64);
            match self.save(&key, period, current.as_ref(), &subscription, quota).await? {
                Stored::As(job) => {
                    if let Some(earlier) = earlier {
                        self.store.update(earlier, |job, now| Ok(cancel(job, now))).await?;
                    }
                    if job.status == Status::Queued {
                        self.wake(&job).await;
                    }
                    return Ok(reply(request, &subscription, start.truncated, known.is_some()));
                }
                Stored::OverQuota => return Err(self.too_many(&key)),
                Stored::Conflict => current = self.store.head(&job_id(&key.id, period)).await?,
            }
        }
        Err(too_busy())
    }

    async fn save(
        &self,
        key: &Key<'_>,
        period: u64,
        previous: Option<&Job>,
        subscription: &Subscription,
        quota: Option<u64>,
    ) -> Result<Stored, Error> {
        let (store, now) = (&self.store, now_millis());
        let mut job = previous.cloned().unwrap_or_else(|| {
            let mut job = Job::new(
                &store.queue,
                job_id(&key.id, period),
                &key.params.name,
                now,
                (period + 2) * PERIOD,
            );
            (job.tenant, job.caller) = (tenant_digest(key.caller.tenant()), caller_digest(Some(key.caller)));
            job.is_sole = key.request.origin.owner().is_sole();
            job
        });
        let is_same = Subscription::open(store, &job).is_some_and(|stored| stored.salt == subscription.salt);
        // A renewal shows that the client is there, so it ends a wait to retry.
        if !is_same || job.status == Status::Queued {
            job.retry(now);
        }
        subscription.seal(store, &mut job)?;
        job.size = job.size.max(job.note.len() as u64);
        if previous.is_none() && quota.is_some() && !store.has_room(&job, None).await? {
            return Err(CallError::NoStorage.into());
        }
        store
            .write(job, previous, &[], quota.filter(|_| previous.is_none()))
            .await
    }

    fn too_many(&self, key: &Key<'_>) -> Error {
        key.error(EventError::Exhausted {
            limit: "subscriptions",
            max: Some(self.limits.max_subscriptions as u64),
        })
    }

    /// The backend counts only a new job, and only once its endpoint has been troubled.
    async fn check_quota(&self, key: &Key<'_>) -> Result<(), Error> {
        let (caller, max) = (caller_digest(Some(key.caller)), self.limits.max_subscriptions);
        let mut ids = std::collections::HashSet::new();
        for status in [Status::Queued, Status::Running, Status::Sleeping] {
            let listing = Listing {
                caller: Some(&caller),
                ..Listing::new(&self.store.queue, status, max.max(1), now_millis())
            };
            let others = self.store.list(listing).await?.into_iter().map(|job| job.id);
            ids.extend(others.filter(|id| !id.starts_with(&key.id)));
        }
        if ids.len() >= max {
            Err(self.too_many(key))
        } else {
            Ok(())
        }
    }

    /// Makes sure that the endpoint wants this caller's deliveries.
    async fn verify(&self, key: &Key<'_>, subscription: &Subscription, sender: &dyn Sender) -> Result<(), Error> {
        let day = now_millis() / CONSENT_PERIOD;
        let name = json!([key.caller.who(), key.delivery.url, day]).to_string();
        let consent = RecordKey::new("webhook", &name, Some(key.caller), (day + 2) * CONSENT_PERIOD).expendable();
        if self.records.read::<bool>(&consent).await?.is_some() {
            return Ok(());
        }
        let host = key
            .url
            .host()
            .unwrap_or_default()
            .trim_end_matches('.')
            .to_ascii_lowercase();
        for (whose, max) in [
            (json!(key.caller.who()), CHALLENGES_PER_CALLER),
            (Value::Null, CHALLENGES_PER_HOST),
        ] {
            let name = format!("challenges:{}", short_digest(json!([self.store.queue, host, whose])));
            let allowance = Allowance::new(&name, max, Duration::from_secs(60));
            if call(OPERATION, self.store.backend.count(allowance)).await?.requests() > max {
                let (limit, max) = ("verifications per minute", Some(max));
                return Err(key.error(EventError::Exhausted { limit, max }));
            }
        }
        if let Some(error) = subscription.endpoint(sender).challenge().await? {
            return Err(key.error(EventError::Callback(error)));
        }
        self.records.update(&consent, |_| Some(true)).await.map(drop)
    }

    /// It needs no access to the event, so a caller who has lost that can still do it.
    pub(super) async fn unsubscribe(&self, request: Incoming<'_>, params: &Params<'_>) -> Result<Message, Error> {
        let key = Key::of(request, params)?;
        let entry = request.inventory.registry.find(ItemKind::Event, &params.name);
        if let Some(entry) = entry.filter(|entry| entry.is_visible_to(Some(key.caller))) {
            check_mirrored(
                entry,
                request.routing_headers,
                params.arguments(),
                request.origin.revision,
            )?;
        }
        let (period, mut has_found) = (now_millis() / PERIOD, false);
        // Another instance's clock may be ahead.
        for period in period - 1..=period + 1 {
            if let Some(job) = self.store.head(&job_id(&key.id, period)).await? {
                has_found |= Subscription::open(&self.store, &job).is_some_and(|known| known.is_live());
                self.store.update(job, |job, now| Ok(cancel(job, now))).await?;
            }
        }
        if !has_found && !key.dialect.can_unsubscribe_from_nothing() {
            return Err(key.error(EventError::NoSubscription));
        }
        Ok(request.recipient.reply(0).finish())
    }
}

fn renew(mut subscription: Subscription, terms: &Terms) -> Subscription {
    let old = std::mem::replace(&mut subscription.terms, terms.clone()).secret;
    if old != terms.secret {
        subscription.old_secret = Some((old, now_millis() + ROTATION));
    }
    subscription
}

fn reply(request: Incoming<'_>, subscription: &Subscription, truncated: bool, is_renewal: bool) -> Message {
    let (progress, mut reply) = (&subscription.progress, request.recipient.reply(256));
    reply.key("id").value(&subscription.id);
    reply.key("refreshBefore").value(&timestamp(subscription.terms.expires));
    reply.key("cursor").value(&progress.cursor);
    reply.key("truncated").value(&truncated);
    if is_renewal {
        let mut status = json!({
            "active": true,
            "lastDeliveryAt": progress.last_delivery.map(timestamp),
            "lastError": progress.last_error.map(|(error, _)| error),
        });
        if let Some((_, since)) = progress.last_error {
            status["failedSince"] = timestamp(since).into();
        }
        reply.key("deliveryStatus").value(&status);
    }
    reply.finish()
}
