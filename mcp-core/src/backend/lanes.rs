//! Finds the jobs in memory that are due, at no cost for those that are not.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use super::interface::Due;
use super::job::Job;

/// A job is listed by its time until a look finds that come, and then by its lane.
#[derive(Default)]
pub(super) struct Lanes {
    /// The lane of each time and id.
    waiting: BTreeMap<(u64, String), String>,
    /// The times and ids of each lane.
    ready: BTreeMap<String, BTreeSet<(u64, String)>>,
}

impl Lanes {
    pub(super) fn insert(&mut self, job: &Job) {
        if let Some(due) = job.due {
            self.waiting.insert((due, job.id.clone()), job.lane());
        }
    }

    pub(super) fn remove(&mut self, job: &Job) {
        let Some(entry) = job.due.map(|due| (due, job.id.clone())) else {
            return;
        };
        if self.waiting.remove(&entry).is_some() {
            return;
        }
        let lane = job.lane();
        if let Some(jobs) = self.ready.get_mut(&lane) {
            jobs.remove(&entry);
            if jobs.is_empty() {
                self.ready.remove(&lane);
            }
        }
    }

    pub(super) fn due(&mut self, due: Due<'_>) -> Vec<String> {
        while let Some(first) = self.waiting.first_entry().filter(|first| first.key().0 <= due.now) {
            let (entry, lane) = first.remove_entry();
            self.ready.entry(lane).or_default().insert(entry);
        }
        // The clock may have gone back.
        let is_due = |(time, _): &&(u64, String)| *time <= due.now;
        self.ready
            .range::<str, _>((Excluded(due.after), Unbounded))
            .filter(|(_, jobs)| jobs.first().as_ref().is_some_and(is_due))
            .take(due.lanes)
            .flat_map(|(_, jobs)| jobs.iter().take_while(is_due).take(due.per_lane))
            .map(|(_, id)| id.clone())
            .collect()
    }
}
