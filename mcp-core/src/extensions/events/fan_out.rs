//! Tells the subscribers of a log that it has news.
//!
//! This is only to be quick. If it is cut short, each of them reads within a minute by itself.

use std::collections::HashMap;

use futures_util::future::join_all;

use super::audience::Audience;
use super::engine::Engine;
use super::log::subject_of;
use crate::backend::{Job, Listing, Status};
use crate::handler::error::Error;

/// How many subscriptions are listed, and woken, at once.
const PAGE: usize = 256;
const BATCH: usize = 16;

impl Engine {
    /// Takes a segment's news. `None` if another worker was first.
    pub(super) async fn take_news(&self, segment: Job) -> Result<Option<Job>, Error> {
        let take = |job: &mut Job, now| {
            job.woken = now;
            Ok(job.due.take().is_some())
        };
        self.store.update(segment, take).await
    }

    pub(super) async fn fan_out(&self, segment: &Job) -> Result<(), Error> {
        let (name, to) = subject_of(segment).ok_or("a log's head has no audience")?;
        self.news.tell_everywhere(to.topic(name)).await;
        // An event for everyone first wakes a few of each tenant's, so that none waits behind another's thousands.
        let mut early = HashMap::<String, Vec<String>>::new();
        if to.is_everyone() {
            let choose = |job: &Job| {
                let ids = early.entry(job.group().to_owned()).or_default();
                let has_room = ids.len() < BATCH;
                ids.extend(has_room.then(|| job.id.clone()));
                has_room
            };
            self.wake_all(name, &to, Status::Sleeping, choose).await?;
        }
        let is_left = |job: &Job| early.get(job.group()).is_none_or(|ids| !ids.contains(&job.id));
        // In this order, one that changes its status between the lists is in the second, or has yet to read.
        self.wake_all(name, &to, Status::Running, is_left).await?;
        self.wake_all(name, &to, Status::Sleeping, is_left).await
    }

    async fn wake_all(
        &self,
        name: &str,
        audience @ Audience(to): &Audience,
        status: Status,
        mut is_chosen: impl FnMut(&Job) -> bool,
    ) -> Result<(), Error> {
        let (label, mut before) = (audience.label(name), "~".to_owned());
        loop {
            let listing = Listing {
                tenant: Some(&*to.tenant).filter(|tenant| !tenant.is_empty()),
                caller: Some(&*to.caller).filter(|caller| !caller.is_empty()),
                tool: Some(name),
                label: Some(&label),
                before: &before,
                ..self.store.queue.listing(status, PAGE)
            };
            let mut jobs = self.store.queue.list(listing).await?;
            let next = jobs.get(PAGE - 1).map(Job::position);
            jobs.retain(&mut is_chosen);
            for batch in jobs.chunks(BATCH) {
                let woken = join_all(batch.iter().map(|job| self.wake_subscription(job.clone()))).await;
                woken.into_iter().collect::<Result<(), _>>()?;
            }
            match next {
                Some(position) => before = position,
                None => return Ok(()),
            }
        }
    }

    /// One that waits to retry is left to wait, and one that is running is told to run again.
    async fn wake_subscription(&self, job: Job) -> Result<(), Error> {
        let wake = |job: &mut Job, now| {
            match job.status {
                Status::Sleeping => job.release(now),
                Status::Running if job.woken == 0 => job.woken = now,
                _ => return Ok(false),
            }
            Ok(true)
        };
        let woken = self.store.update(job, wake).await?;
        if let Some(job) = woken.filter(|job| job.status == Status::Queued) {
            self.wake(&job).await;
        }
        Ok(())
    }
}
