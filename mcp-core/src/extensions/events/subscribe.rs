//! `events/subscribe` and `events/unsubscribe`.

use std::sync::Arc;

use serde_json::json;

use super::engine::Engine;
use super::error::EventError;
use super::key::Key;
use super::params::Params;
use super::read::check_mirrored;
use super::store::{LOG_TARGET, MAX_CONFLICTS, Stored, too_busy};
use super::subscription::{PERIOD, Subscription, Terms, cancel, job_id};
use super::webhook::Sender;
use crate::backend::{Job, Status};
use crate::extensions::{Host, Incoming};
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::protocol::{Message, RpcError};
use crate::support::time::{now_millis, timestamp};

/// For how many milliseconds messages are signed with a replaced secret too.
const ROTATION: u64 = 300_000;

impl Engine {
    /// `None` where a webhook would never be sent.
    pub(super) fn sender_for(&self, request: Incoming<'_>) -> Option<Arc<Sender>> {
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
        (sender.check)(&key.url).map_err(refused)?;
        let mut fresh = key.subscription(self.limits.subscription_lifetime)?;

        let period = now_millis() / PERIOD;
        let (current, earlier) = (job_id(&key.id, period), job_id(&key.id, period - 1));
        let (mut current, earlier) =
            tokio::try_join!(self.store.queue.head(&current), self.store.queue.head(&earlier))?;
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
                self.admit(&key, &fresh, &sender).await?;
                fresh.progress.cursor = start.cursor;
            }
        }

        for _ in 0..MAX_CONFLICTS {
            let renewed = live(current.as_ref()).or_else(|| known.clone());
            let mut subscription = renewed.map_or_else(|| fresh.clone(), |known| renew(known, &fresh.terms));
            let truncated = std::mem::take(&mut subscription.progress.has_untold_gap) || start.truncated;
            // One that moves to a new period's job has its place already. Any other may have lost it since it was read.
            let begins = current.as_ref().map_or(known.is_none(), |job| job.status.has_ended());
            let quota = begins.then_some(self.limits.max_subscriptions as u64);
            match self.save(&key, period, current.as_ref(), &subscription, quota).await? {
                Stored::As(job) => {
                    let was_earlier_open = match earlier {
                        Some(earlier) => self.end(earlier).await?,
                        None => false,
                    };
                    // If the job that it moves from has ended meanwhile, another may have taken that place.
                    let has_moved = current.is_none() && !begins;
                    if has_moved
                        && !was_earlier_open
                        && let Err(error) = self.check_quota(&key).await
                    {
                        self.end(*job).await?;
                        return Err(error);
                    }
                    if job.status == Status::Queued {
                        self.wake(&job).await;
                    }
                    return Ok(reply(request, &subscription, truncated, known.is_some()));
                }
                Stored::OverQuota => return Err(self.too_many(&key)),
                Stored::Conflict => current = self.store.queue.head(&job_id(&key.id, period)).await?,
            }
        }
        Err(too_busy())
    }

    /// Returns whether it was open.
    async fn end(&self, job: Job) -> Result<bool, Error> {
        Ok(self.store.update(job, |job, now| Ok(cancel(job, now))).await?.is_some())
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
            let (id, expires) = (job_id(&key.id, period), (period + 2) * PERIOD);
            let mut job = store
                .queue
                .new_job(id, &key.params.name, Some(key.caller), now, expires);
            (job.is_sole, job.has_labels) = (key.request.origin.owner().is_sole(), true);
            job
        });
        let is_same = Subscription::open(store, &job).is_some_and(|stored| stored.salt == subscription.salt);
        // A renewal shows that the client is there, so it ends a wait to retry.
        if !is_same || job.status == Status::Queued {
            job.retry(now);
        }
        subscription.seal(store, &mut job)?;
        job.size = job.size.max(job.note.len() as u64);
        if quota.is_some() && !store.has_room(&job, None).await? {
            return Err(CallError::NoStorage.into());
        }
        store.write(job, previous, &[], quota).await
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
            if let Some(job) = self.store.queue.head(&job_id(&key.id, period)).await? {
                has_found |= Subscription::open(&self.store, &job).is_some_and(|known| known.is_live());
                self.end(job).await?;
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
