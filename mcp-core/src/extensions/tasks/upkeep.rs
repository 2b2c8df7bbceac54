//! What keeps tasks moving with no client's help: lapsed leases, records to import, and the gauges.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::engine::{Engine, is_id};
use super::metrics;
use super::store::Edit;
use crate::backend::queue::{WriteId, is_outage};
use crate::backend::{BEFORE_RUNNING_LANE, Job, Status};
use crate::handler::error::{Error, OutcomeKind};
use crate::support::unwind::describe;

/// How often lapsed leases are looked for, and how many are taken at once.
const RECLAIM_INTERVAL: Duration = Duration::from_millis(500);
const RECLAIM_BATCH: usize = 100;

/// Records are looked for this often while there are some to move, and ever less often otherwise.
const IMPORT_INTERVAL: Duration = Duration::from_secs(5);
const MAX_IMPORT_INTERVAL: Duration = Duration::from_secs(600);

/// How many lanes a walk over all of them reads at once.
const LANES: usize = 100;

impl Engine {
    /// Acts on the job's lease if that has lapsed. Returns whether it had, with the job.
    pub(super) async fn reclaim(&self, job: Job) -> Result<Option<(bool, Job)>, Error> {
        let reclaim = |edit: &mut Edit<'_>, now| Ok(edit.job.reclaim(now, self.options.max_attempts));
        let reclaimed = self.store.update(job, Some(WriteId::new()?), reclaim).await?;
        if let Some((true, job)) = &reclaimed
            && job.status != Status::Running
        {
            let (task_id, status) = (&job.id, job.status.as_str());
            tracing::warn!(target: "mcp_tower::tasks", task_id, status, "a task's worker has stopped");
            metrics::count_attempt(job, OutcomeKind::InternalError);
            self.tell_end(job);
            self.workers.changed.notify_one();
        }
        Ok(reclaimed)
    }

    /// This takes no worker and needs no tool, so it goes on however busy the process is.
    pub(super) async fn keep_reclaiming(&self) -> Infallible {
        loop {
            let lapsed = self.store.queue.due(BEFORE_RUNNING_LANE, 1, RECLAIM_BATCH).await;
            let reclaiming = lapsed.into_iter().flatten().map(|job| self.reclaim(job));
            let results = join_all(reclaiming).await;
            let reclaimed = results.iter().filter(|result| matches!(result, Ok(Some((true, _)))));
            if reclaimed.count() < RECLAIM_BATCH {
                sleep(RECLAIM_INTERVAL).await;
            }
        }
    }

    /// Imports the records that are not `settled`, and adds them to it. Returns whether there was anything to do.
    pub(super) async fn import_all(&self, settled: &mut HashSet<String>) -> bool {
        let Some(importer) = &self.importer else {
            return false;
        };
        // Listing a large store may take longer than any other call.
        let keys = match importer.records.keys().await {
            Ok(keys) => keys,
            Err(error) => {
                let cause = describe(&*error);
                tracing::warn!(target: "mcp_tower::tasks", cause, "the tasks to import could not be listed");
                return false;
            }
        };
        let mut was_busy = false;
        for task_id in keys.into_iter().filter(|key| is_id(key)) {
            if settled.contains(&task_id) {
                continue;
            }
            was_busy = true;
            // Two servers may have shared the store, so each takes only the tasks of its own tools.
            match self.find_or_import(&task_id, |job| self.can_run(job)).await {
                Ok(Some(job)) if job.version == 0 => continue,
                Ok(_) => {}
                Err(error) if is_outage(&error) => break,
                Err(error) => {
                    let cause = error.to_string();
                    tracing::error!(target: "mcp_tower::tasks", task_id, cause, "a task cannot be imported");
                }
            }
            settled.insert(task_id);
        }
        was_busy
    }

    /// During a rolling deploy, instances of the earlier release go on making records.
    pub(super) async fn keep_importing(&self) {
        let (mut settled, mut pause) = (HashSet::new(), Duration::ZERO);
        while self.importer.is_some() {
            let was_busy = self.import_all(&mut settled).await;
            pause = if was_busy { Duration::ZERO } else { pause * 2 }.clamp(IMPORT_INTERVAL, MAX_IMPORT_INTERVAL);
            sleep(pause).await;
        }
    }

    /// The first `per_lane` due jobs of the next few lanes, if there are any. It moves `after` past them.
    pub(super) async fn next_lanes(&self, after: &mut String, per_lane: usize) -> Result<Option<Vec<Job>>, Error> {
        let jobs = self.store.queue.due(after, LANES, per_lane).await?;
        let last = jobs.iter().map(Job::lane).max().filter(|last| last > after);
        Ok(last.map(|last| {
            *after = last;
            jobs
        }))
    }
}

#[cfg(feature = "metrics")]
impl Engine {
    pub(super) async fn measure(&self) -> Result<(), Error> {
        let (queue, now) = (&self.store.queue, crate::support::time::now_millis());
        for &status in Status::ALL {
            let total = queue.backend.total(&queue.name, status, now);
            metrics::set_total(status, queue.call("total", None, total).await?);
        }
        let (mut after, mut oldest) = (String::new(), now);
        while let Some(jobs) = self.next_lanes(&mut after, 1).await? {
            let waiting = jobs.iter().filter(|job| job.status != Status::Running);
            oldest = waiting.filter_map(|job| job.due).fold(oldest, u64::min);
        }
        metrics::set_oldest_wait(now - oldest);
        Ok(())
    }

    /// Counting takes longer as tasks pile up, so it gets no more than a hundredth of the time.
    pub(super) async fn keep_measuring(&self) -> Infallible {
        loop {
            let began = tokio::time::Instant::now();
            let took = self.measure().await.map_or(Duration::ZERO, |()| began.elapsed());
            sleep((took * 100).clamp(Duration::from_secs(5), Duration::from_secs(300))).await;
        }
    }
}
