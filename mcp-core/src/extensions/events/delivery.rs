//! One run of a subscription's job: it checks access again, reads a page and sends it.
//!
//! A run is short enough to need no renewal of its lease, and long subscriptions so take turns with the others.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout};

use super::budget::fit;
use super::engine::Engine;
use super::error::EventError;
use super::page::Batch;
use super::read::{PAGE, Reader, TIMEOUT, is_hidden};
use super::round::{Remaining, Round};
use super::store::{LOG_TARGET, Stored};
use super::subscription::{Progress, Subscription, cancel};
use super::webhook::{Sender, random_text};
use crate::backend::owner::owner_of;
use crate::backend::{Job, Status};
use crate::handler::error::Error;
use crate::handler::origin::{Memory, Origin};
use crate::handler::questions::random;
use crate::items::catalogs::Catalogs;
use crate::protocol::Envelope;
use crate::support::limits::Hold;
use crate::support::time::now_millis;
use crate::support::unwind::Panic;

/// A run begins no message later than this, and one takes up to 5 seconds.
pub(super) const SENDING: Duration = Duration::from_secs(8);

/// For how many milliseconds a run has its job.
const LEASE: u64 = 20_000;

/// How often a subscription with no news reads its source and checks access. A sweep each minute then always finds it due.
const RECHECK: u64 = 45_000;

/// A run reads beyond its page only past this many failed events.
const MAX_READ_ON: usize = 10;

const FIRST_BACKOFF: u64 = 1000;
const MAX_BACKOFF: u64 = 120_000;

/// After this many runs in a row, which take five minutes, a type that is gone or has changed is not one that a deploy is
/// bringing.
const MAX_POSTPONEMENTS: u32 = 12;

/// A subscription that no instance could open in this many runs, which take an hour, has lost its state key.
const MAX_UNOPENED: u32 = 120;

/// A subscription that one worker has.
pub(super) struct Claim {
    job: Job,
    worker: u32,
}

enum Ending {
    Sent(Progress, Remaining),
    Postponed,
    Cancelled,
}

impl Engine {
    /// `None` if the job is not due, or another worker was first. A lapsed lease is as good as none, since a message may be
    /// sent twice.
    pub(super) async fn claim(&self, previous: &Job) -> Result<Option<Claim>, Error> {
        let (mut job, worker, now) = (previous.clone(), u32::from_le_bytes(random()?), now_millis());
        job.status = Status::Queued;
        if previous.status.has_ended() || !job.claim(worker, now) {
            return Ok(None);
        }
        (job.due, job.woken) = (Some(now + LEASE), 0);
        Ok(match self.store.write(job, Some(previous), &[], None).await? {
            Stored::As(job) => Some(Claim { job: *job, worker }),
            _ => None,
        })
    }

    /// Returns the job as it is left, unless it is no longer this worker's.
    pub(super) async fn deliver(
        &self,
        catalogs: &Catalogs,
        sender: &Sender,
        Claim { job, worker }: Claim,
        until: Instant,
    ) -> Result<Option<Job>, Error> {
        let ending = match Subscription::open(&self.store, &job) {
            Some(subscription) if subscription.is_live() => {
                self.send_page(catalogs, sender, &job, &subscription, until).await
            }
            None if job.postponements < MAX_UNOPENED => Ending::Postponed,
            _ => Ending::Cancelled,
        };
        let claimed_note = job.note.clone();
        let finish = |job: &mut Job, now| {
            if !job.is_held_by(worker) {
                return Ok(false);
            }
            match (&ending, Subscription::open(&self.store, job)) {
                (Ending::Sent(progress, remaining), Some(mut subscription)) => {
                    subscription.progress = progress.clone();
                    subscription.seal(&self.store, job)?;
                    schedule(job, *remaining, subscription.terms.expires, now);
                }
                (Ending::Cancelled, _) if job.note == claimed_note => _ = cancel(job, now),
                // It has been renewed meanwhile.
                (Ending::Cancelled, _) => job.release(now),
                _ => job.postpone(now),
            }
            Ok(true)
        };
        self.store.update(job, finish).await
    }

    async fn send_page(
        &self,
        catalogs: &Catalogs,
        sender: &Sender,
        job: &Job,
        subscription: &Subscription,
        until: Instant,
    ) -> Ending {
        let sending = async {
            let batch = self.read_owed(catalogs, &job.tool, subscription, until).await?;
            let (memory, mut hold) = (Memory::reserve(&self.pages, owner_of(job), 0), Hold::default());
            let Ok(batch) = fit(batch, &memory, &mut hold) else {
                return Ok(Ending::Postponed);
            };
            let mut round = Round::new(&job.tool, subscription, sender);
            let remaining = round.run(batch, until).await?;
            Ok::<_, Error>(Ending::Sent(round.progress, remaining))
        };
        let error = match sending.await {
            Ok(ending) => return ending,
            Err(error) => error,
        };
        let (event, id, cause) = (&job.tool, &subscription.id, error.reason());
        let reason = match EventError::ending(&error) {
            Some(EventError::Forbidden) => EventError::Forbidden,
            Some(reason) if job.postponements >= MAX_POSTPONEMENTS => reason,
            _ => {
                tracing::warn!(target: LOG_TARGET, event, subscription = id, %cause, "a subscription's events could not be read");
                return Ending::Postponed;
            }
        };
        tracing::info!(target: LOG_TARGET, event, subscription = id, %cause, "a subscription is ended");
        let dialect = subscription.terms.dialect;
        if let Some(random) = random_text().ok().filter(|_| dialect.takes_notices()) {
            let body = json!({ "type": "terminated", "error": reason.in_dialect(dialect) });
            // A client that misses this learns of it when it renews.
            let _ = subscription
                .endpoint(sender)
                .post(&format!("msg_terminated_{random}"), &body)
                .await;
        }
        Ending::Cancelled
    }

    /// The page after the watermark. Where a filter leaves nothing in it but what has failed, this reads on, since only a
    /// later event can show that the endpoint takes any.
    async fn read_owed(
        &self,
        catalogs: &Catalogs,
        name: &str,
        subscription: &Subscription,
        until: Instant,
    ) -> Result<Batch, Error> {
        let Progress { cursor, failed, .. } = &subscription.progress;
        let mut batch = self
            .read_as_subscriber(catalogs, name, subscription, Some(cursor))
            .await?;
        let may_read_on =
            |rows: usize| (1..=failed.len().min(MAX_READ_ON)).contains(&rows) && Instant::now() + SENDING / 2 < until;
        while batch.has_more && may_read_on(batch.rows.len()) {
            let mut next = self
                .read_as_subscriber(catalogs, name, subscription, Some(&batch.end))
                .await?;
            next.rows.splice(..0, batch.rows);
            batch = next;
        }
        Ok(batch)
    }

    /// Reads for the subscriber as it is stored, with no request.
    pub(super) async fn read_as_subscriber(
        &self,
        catalogs: &Catalogs,
        name: &str,
        subscription: &Subscription,
        cursor: Option<&str>,
    ) -> Result<Batch, Error> {
        let reading = async {
            let origin = self.origin_of(subscription).await?;
            let mut reader = Reader {
                log: &self.log,
                catalogs,
                origin: &origin,
                name,
                arguments: &subscription.arguments,
                routing_headers: None,
                is_first: false,
            };
            match reader.read(cursor, PAGE).await {
                Err(error) if is_hidden(&error, catalogs, name) => {
                    Err(Error::denied("the event is hidden from its subscriber"))
                }
                batch => batch,
            }
        };
        let late = |_| format!("a subscriber's events were not read within {TIMEOUT:?}");
        timeout(TIMEOUT, Panic::catch_future(reading)).await.map_err(late)??
    }

    async fn origin_of(&self, Subscription { terms, .. }: &Subscription) -> Result<Origin, Error> {
        if let Some(grant) = &terms.grant {
            self.check_grant(grant).await?;
        }
        let caller = match &self.restore {
            Some(restore) => restore(terms.caller.restore()).await?,
            None => terms.caller.restore(),
        };
        if caller.who() != terms.caller.restore().who() {
            return Err(Error::denied("the subscriber is now another caller"));
        }
        let mut origin = Origin::unattended(Some(caller));
        origin.uri = terms.path.as_ref().and_then(|path| path.parse().ok());
        // So that hooks are told the method that this read is for.
        let request = br#"{"jsonrpc":"2.0","id":0,"method":"events/subscribe"}"#;
        origin.envelope = Some(Arc::new(Envelope::parse(request.to_vec())));
        Ok(origin)
    }
}

fn schedule(job: &mut Job, remaining: Remaining, expires: u64, now: u64) {
    job.postponements = 0;
    if remaining != (Remaining::Retries { has_advanced: false }) {
        job.failures = 0;
    }
    match remaining {
        Remaining::Nothing if job.woken == 0 => job.enter(Status::Sleeping, Some(expires.min(now + RECHECK)), now),
        Remaining::Nothing | Remaining::More => job.release(now),
        Remaining::Retries { .. } => {
            let delay = FIRST_BACKOFF.saturating_mul(2_u64.saturating_pow(job.failures));
            job.failures += 1;
            job.enter(Status::Queued, Some(expires.min(now + delay.min(MAX_BACKOFF))), now);
        }
    }
}
