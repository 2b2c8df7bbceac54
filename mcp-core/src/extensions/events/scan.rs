//! Decides whose due jobs are looked at next.

use std::collections::HashMap;

use crate::backend::{Job, Status};

/// Goes round the lanes a page at a time. A tenant that fills a page goes on from there in the next scan, so that a scan
/// takes no longer for all that it has waiting.
#[derive(Default)]
pub(super) struct Scan {
    /// The lane after which the next page begins. It is empty between scans.
    pub(super) after: String,
    /// The lane at which each such tenant was left in the scan before, and in this one.
    left_before: HashMap<String, String>,
    left_now: HashMap<String, String>,
}

impl Scan {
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
