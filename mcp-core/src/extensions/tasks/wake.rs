//! Runs tasks on a host that has no workers of its own, and is woken for each.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep_until};

use super::engine::{Engine, is_id};
use super::lease::Lease;
use super::run::Stop;
use super::store::Edit;
use crate::backend::owner::owner_of;
use crate::backend::queue::is_outage;
use crate::backend::{Job, Status};
use crate::handler::error::Error;
use crate::items::catalogs::Catalogs;
use crate::support::limits::Shares;
use crate::support::time::now_millis;

/// A step starts only if there is time for this many of the longest so far.
const STEP_MARGIN: u32 = 2;

/// How long a task is put off whose owner has its share of the workers.
const TURN: Duration = Duration::from_secs(5);

/// How many tasks of one lane a sweep looks at, and how many it wakes at once.
const PER_LANE: usize = 100;
const BATCH: usize = 16;

impl Engine {
    /// Returns whether the wake-up has done its job.
    pub(crate) async fn on_wake_up(&self, catalogs: &Catalogs, task_id: &str, deadline: Instant) -> bool {
        if !is_id(task_id) {
            tracing::warn!(target: "mcp_tower::tasks", "a wake-up does not name a task");
            return true;
        }
        self.try_wake_up(catalogs, task_id, deadline)
            .await
            .unwrap_or_else(|error| {
                if !is_outage(&error) {
                    let cause = error.to_string();
                    tracing::error!(target: "mcp_tower::tasks", task_id, cause, "a task cannot be read");
                }
                false
            })
    }

    /// A task that has more to do gets a new wake-up before its old one goes.
    async fn try_wake_up(&self, catalogs: &Catalogs, id: &str, deadline: Instant) -> Result<bool, Error> {
        let Some(job) = self.find(id).await?.filter(|job| job.due.is_some()) else {
            return Ok(true);
        };
        let job = match self.reclaim(job).await? {
            Some((false, job)) if job.status == Status::Running => return Ok(false),
            Some((_, job)) if job.due.is_some() => job,
            _ => return Ok(true),
        };
        if !job.is_due(now_millis()) {
            return Ok(self.wake(&job).await);
        }
        if !self.can_run(&job) {
            return Ok(false);
        }
        if !self.has_turn(&job).await {
            return Ok(self.wake_after(&job, TURN).await);
        }
        let Some(lease) = Lease::claim(&self.store, job, false).await? else {
            return Ok(false);
        };
        let hand_over = move |longest_step: Duration| Instant::now() + longest_step * STEP_MARGIN >= deadline;
        let stop = Stop::new(hand_over, sleep_until(deadline));
        Ok(match self.run(catalogs, lease, stop).await {
            Some(job) => job.due.is_none() || self.wake(&job).await,
            // Whoever has the task now may have got it through this very wake-up.
            None => false,
        })
    }

    /// Whether the job's owner has less than its share of the tasks that run on all instances. In doubt, it has.
    async fn has_turn(&self, job: &Job) -> bool {
        let workers = self.options.workers;
        if job.is_sole || workers == 0 {
            return true;
        }
        let (queue, now) = (&self.store.queue, now_millis());
        let running = queue.list(queue.listing(Status::Running, workers)).await;
        let mut shares = Shares::default();
        for other in running.iter().flatten().filter(|other| !other.is_due(now)) {
            shares.add(&owner_of(other), 1);
        }
        // This invocation shows that at least one is free.
        shares.room(&owner_of(job), workers.saturating_sub(shares.total()).max(1)) > 0
    }

    /// Sends the wake-ups that seem lost, and does what a long-running process would do in the background.
    pub(crate) async fn sweep(&self) -> Result<(), Error> {
        let woken = self.wake_all_lost().await;
        self.import_all(&mut HashSet::new()).await;
        #[cfg(feature = "metrics")]
        self.measure().await?;
        woken
    }

    async fn wake_all_lost(&self) -> Result<(), Error> {
        let mut after = String::new();
        while let Some(jobs) = self.next_lanes(&mut after, PER_LANE).await? {
            for batch in jobs.chunks(BATCH) {
                let woken = join_all(batch.iter().map(|job| self.wake_if_lost(job.clone()))).await;
                woken.into_iter().collect::<Result<(), _>>()?;
            }
        }
        Ok(())
    }

    async fn wake_if_lost(&self, job: Job) -> Result<(), Error> {
        let note_wake_up = |edit: &mut Edit<'_>, now| {
            let seems_lost = edit.job.seems_forgotten(edit.job.woken, now);
            edit.job.woken = now;
            Ok(seems_lost)
        };
        if let Some((true, job)) = self.store.update(job, None, note_wake_up).await? {
            self.wake(&job).await;
        }
        Ok(())
    }
}
