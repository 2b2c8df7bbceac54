//! Decides whose due jobs are looked at next, and which of them get a worker.

use std::collections::HashMap;

use crate::backend::owner::owner_of;
use crate::backend::{Job, Status};
use crate::support::limits::{Owner, Shares};

/// How many jobs one process runs at once. Most of their time is spent waiting for an endpoint.
const WORKERS: usize = 256;

/// Endpoints that have failed may hang, so they leave half the workers to the rest.
const RETRYING_WORKERS: usize = WORKERS / 2;

/// Who holds the workers.
#[derive(Default)]
pub(super) struct Workers {
    all: Shares,
    retrying: Shares,
}

pub(super) struct Worker {
    owner: Owner,
    is_retrying: bool,
}

impl Workers {
    pub(super) fn take(&mut self, job: &Job) -> Option<Worker> {
        let (owner, is_retrying) = (owner_of(job), job.failures > 0);
        let has_room = |shares: &Shares, max: usize| shares.room(&owner, max - shares.total()) > 0;
        if !has_room(&self.all, WORKERS) || (is_retrying && !has_room(&self.retrying, RETRYING_WORKERS)) {
            return None;
        }
        self.all.add(&owner, 1);
        self.retrying.add(&owner, is_retrying.into());
        Some(Worker { owner, is_retrying })
    }

    pub(super) fn give_back(&mut self, Worker { owner, is_retrying }: Worker) {
        self.all.remove(&owner, 1);
        self.retrying.remove(&owner, is_retrying.into());
    }
}

/// Goes round the lanes a page at a time. A tenant that fills a page goes on from there in the next lap, so that a lap
/// takes no longer for all that it has waiting.
#[derive(Default)]
pub(super) struct Lap {
    /// The lane after which the next page begins. It is empty between laps.
    pub(super) after: String,
    /// The lane at which each such tenant was left in the lap before, and in this one.
    left_before: HashMap<String, String>,
    left_now: HashMap<String, String>,
}

impl Lap {
    /// Whether the job's lane is behind the point at which its tenant goes on. A log's news never is.
    pub(super) fn has_had_turn(&self, job: &Job) -> bool {
        !job.caller.is_empty()
            && self
                .left_before
                .get(job.group())
                .is_some_and(|left| job.lane() <= *left)
    }

    pub(super) fn has_left_any(&self) -> bool {
        !self.left_before.is_empty()
    }

    /// Moves past a page. `last` is its last job, if it was full.
    pub(super) fn advance(&mut self, last: Option<&Job>) {
        let Some(last) = last.filter(|job| job.status != Status::Running) else {
            self.after.clear();
            self.left_before = std::mem::take(&mut self.left_now);
            return;
        };
        let (tenant, lane) = (last.group(), last.lane());
        self.after = match self.left_before.get(tenant) {
            Some(left) if lane <= *left => left.clone(),
            _ if self.after.starts_with(tenant) => {
                self.left_now.insert(tenant.to_owned(), lane);
                last.after_its_group()
            }
            _ => lane,
        };
    }
}
