//! What is stored of a webhook's subscription.
//!
//! It is a job with no parts, which sleeps until there is news or under a minute has passed, and then delivers a page.
//!
//! ```text
//!             news, or a minute           claim
//!  Sleeping --------------------> Queued -------> Running --- caught up --> Sleeping
//!                                   ^                |
//!                                   +-- more, or ----+------- ended ------> Cancelled
//!                                       a retry
//! ```
//!
//! Format 1 of the job's note is `1.`, and then the JSON of a [`Subscription`], sealed and bound to the job.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::dialect::Dialect;
use super::limits::MAX_LIFETIME;
use super::store::Store;
use super::webhook::{Endpoint, Secret, SendError, Sender};
use crate::backend::{Job, Status};
use crate::handler::caller::StoredCaller;
use crate::handler::error::Error;
use crate::support::time::now_millis;

const FORMAT: &str = "1.";

/// What a subscription's id begins with, and so that of its job.
pub(super) const PREFIX: &str = "sub_";

/// A job's expiry is fixed, so a subscription moves to a new job when it is first renewed in each period of this length.
pub(super) const PERIOD: u64 = MAX_LIFETIME.as_secs() * 1000 + 24 * 3600 * 1000;

/// Names what let a caller in, where an authenticator can tell later whether that is still in force. It is an extra of
/// the caller.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Grant(pub Value);

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Subscription {
    pub(super) id: String,
    pub(super) arguments: String,
    pub(super) url: String,
    /// Random text, from which the ids of its messages are made. It is new whenever the subscription starts afresh.
    pub(super) salt: String,
    pub(super) terms: Terms,
    /// The secret that was last replaced, and until when messages are signed with it too.
    pub(super) old_secret: Option<(Secret, u64)>,
    pub(super) progress: Progress,
}

/// What a renewal replaces.
#[derive(Clone, Deserialize, Serialize)]
pub(super) struct Terms {
    pub(super) caller: StoredCaller,
    pub(super) grant: Option<Grant>,
    pub(super) path: Option<String>,
    pub(super) dialect: Dialect,
    pub(super) secret: Secret,
    pub(super) expires: u64,
}

/// What a worker replaces.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(super) struct Progress {
    /// The watermark: nothing before it is owed.
    pub(super) cursor: String,
    /// The messages beyond that which are not owed either.
    pub(super) settled: BTreeSet<String>,
    /// Those that have failed, each with the first later one that the endpoint took, and when.
    pub(super) failed: BTreeMap<String, Option<(String, u64)>>,
    /// Whether there has been a gap of which the endpoint was not told. The next renewal says so.
    pub(super) has_untold_gap: bool,
    pub(super) last_delivery: Option<u64>,
    /// The latest error, and since when there have been errors.
    pub(super) last_error: Option<(SendError, u64)>,
}

pub(super) fn job_id(subscription_id: &str, period: u64) -> String {
    format!("{subscription_id}.{period}")
}

fn binding(job: &Job) -> String {
    format!("subscription v1 {} {}", job.queue, job.id)
}

/// Ends a subscription, and forgets all about it.
pub(super) fn cancel(job: &mut Job, now: u64) -> bool {
    let is_open = !job.status.has_ended();
    job.note.clear();
    job.size = 0;
    job.enter(Status::Cancelled, None, now);
    is_open
}

impl Subscription {
    /// `None` if it has ended, no state key opens it, or it has a later format.
    pub(super) fn open(store: &Store, job: &Job) -> Option<Self> {
        store.keys.open_value(job.note.strip_prefix(FORMAT)?, &binding(job))
    }

    pub(super) fn seal(&self, store: &Store, job: &mut Job) -> Result<(), Error> {
        job.note = [FORMAT, &store.keys.seal_value(self, &binding(job))?].concat();
        Ok(())
    }

    pub(super) fn is_live(&self) -> bool {
        now_millis() < self.terms.expires
    }

    pub(super) fn endpoint<'a>(&'a self, sender: &'a Sender) -> Endpoint<'a> {
        let old = self.old_secret.iter().filter(|(_, until)| now_millis() < *until);
        Endpoint {
            sender,
            url: &self.url,
            subscription_id: &self.id,
            secrets: [&self.terms.secret]
                .into_iter()
                .chain(old.map(|(secret, _)| secret))
                .collect(),
        }
    }
}
