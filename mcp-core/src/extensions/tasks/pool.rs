//! The workers of a long-running process. They take due tasks, owner by owner in turn, and each runs in a task of tokio's.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::select;
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::engine::{Engine, raised};
use super::lease::Lease;
use super::run::Stop;
use super::workers::Worker;
use crate::backend::owner::owner_of;
use crate::backend::{Job, Status};
use crate::items::catalogs::Catalogs;
use crate::support::limits::Owner;
use crate::support::util::BoxFuture;

/// How often idle workers look for tasks that are due, unless this process has just queued one.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How many lanes are read at once.
const LANES: usize = 64;

/// How many jobs of a lane are read beyond the free workers, since other instances may get to some first.
const SPARE: usize = 4;
const MAX_PER_LANE: usize = 16;

/// How many owners' last turns are remembered.
const MAX_TURNS: usize = 10_000;

/// How long a run has, once it is cut short, to store that.
const LAST_WRITE: Duration = Duration::from_secs(2);

struct Pool {
    engine: Arc<Engine>,
    catalogs: Arc<Catalogs>,
    /// The pool and each run hold a clone, so that its sender can wait for them all.
    stopping: watch::Receiver<bool>,
    /// The lane after which the next page begins.
    cursor: String,
    /// When each tenant and each caller last got a worker, by a clock that counts turns.
    turns: HashMap<Owner, u64>,
    turn: u64,
}

/// The due jobs of one lane.
struct Lane {
    tenant: Owner,
    caller: Owner,
    jobs: VecDeque<Job>,
}

pub(super) fn start(
    engine: Arc<Engine>,
    catalogs: Arc<Catalogs>,
    stopping: watch::Receiver<bool>,
) -> BoxFuture<'static, ()> {
    let serving = (engine.options.workers > 0).then(|| engine.pools.subscribe());
    Box::pin(async move {
        let mut pool = Pool {
            engine: engine.clone(),
            catalogs,
            stopping: stopping.clone(),
            cursor: String::new(),
            turns: HashMap::new(),
            turn: 0,
        };
        let working = async {
            if serving.is_some() {
                tokio::join!(pool.keep_taking(), engine.keep_reclaiming());
            }
        };
        let measuring = async {
            #[cfg(feature = "metrics")]
            engine.keep_measuring().await;
        };
        select! {
            biased;
            () = raised(stopping) => {}
            _ = async { tokio::join!(working, measuring, engine.keep_importing()) } => {}
        }
        drop(serving);
    })
}

/// Is ready this long after the workers are told to stop, or their server is dropped.
async fn stop_signal(stopping: watch::Receiver<bool>, delay: Duration) {
    raised(stopping).await;
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

impl Pool {
    async fn keep_taking(&mut self) -> Infallible {
        let workers = self.engine.workers.clone();
        loop {
            let has_more = workers.free() > 0 && self.take_page().await;
            if !has_more {
                let _ = timeout(POLL_INTERVAL, workers.changed.notified()).await;
            }
        }
    }

    /// Starts what it can of the next page of due jobs. Returns whether to read another at once.
    async fn take_page(&mut self) -> bool {
        let engine = self.engine.clone();
        let per_lane = (engine.workers.free() + SPARE).min(MAX_PER_LANE);
        let Ok(jobs) = engine.store.queue.due(&self.cursor, LANES, per_lane).await else {
            return false;
        };
        let page: Vec<_> = jobs.chunk_by(|a, b| a.lane() == b.lane()).collect();
        let has_full_lane = page.iter().any(|jobs| jobs.len() == per_lane);
        let mut lanes: Vec<_> = page.iter().map(|jobs| self.lane(jobs)).collect();
        let mut has_claimed = false;
        loop {
            let claims: Vec<_> = std::iter::from_fn(|| self.start_next(&mut lanes)).collect();
            if claims.is_empty() {
                break;
            }
            // Until these are settled, the next page would have them again.
            has_claimed |= join_all(claims).await.contains(&Ok(()));
        }

        let began_midway = !std::mem::take(&mut self.cursor).is_empty();
        let Some(last) = jobs.last().filter(|_| page.len() == LANES) else {
            return has_claimed && (has_full_lane || began_midway);
        };
        let is_tenant_busy = engine.workers.free() > 0 && !engine.workers.has_room(&owner_of(last).whole_tenant());
        self.cursor = if is_tenant_busy {
            last.after_its_group()
        } else {
            last.lane()
        };
        true
    }

    fn lane(&self, jobs: &[Job]) -> Lane {
        let caller = owner_of(&jobs[0]);
        let runnable = |job: &&Job| job.status != Status::Running && self.engine.can_run(job);
        Lane {
            tenant: caller.whole_tenant(),
            caller,
            jobs: jobs.iter().filter(runnable).cloned().collect(),
        }
    }

    /// Gives a worker to the tenant that holds fewest and has waited longest, and within it to the caller that does.
    /// The result says when the job is claimed, or fails if it is not.
    fn start_next(&mut self, lanes: &mut [Lane]) -> Option<oneshot::Receiver<()>> {
        let workers = &self.engine.workers;
        let rank = |owner: &Owner| (workers.held_by(owner), self.turns.get(owner).copied());
        let lane = lanes
            .iter_mut()
            .filter(|lane| !lane.jobs.is_empty() && workers.has_room(&lane.caller))
            .min_by_key(|lane| (rank(&lane.tenant), rank(&lane.caller), lane.jobs[0].due))?;
        let (worker, job) = (workers.try_take(&lane.caller)?, lane.jobs.pop_front()?);
        if self.turns.len() >= MAX_TURNS {
            self.turns.clear();
        }
        self.turn += 1;
        self.turns
            .extend([&lane.tenant, &lane.caller].map(|owner| (owner.clone(), self.turn)));

        let (claimed, claim) = oneshot::channel();
        let (engine, catalogs, stopping) = (self.engine.clone(), self.catalogs.clone(), self.stopping.clone());
        tokio::spawn(async move {
            let patience = engine.options.shutdown_timeout.saturating_add(LAST_WRITE);
            select! {
                biased;
                () = work(&engine, &catalogs, job, worker, claimed, stopping.clone()) => {}
                // While the backend is down, a run would wait for it for much longer than a shutdown may take.
                () = stop_signal(stopping, patience) => {}
            }
        });
        Some(claim)
    }
}

async fn work(
    engine: &Engine,
    catalogs: &Catalogs,
    job: Job,
    worker: Worker,
    claimed: oneshot::Sender<()>,
    stopping: watch::Receiver<bool>,
) {
    let Ok(Some(lease)) = Lease::claim(&engine.store, job, false).await else {
        return worker.leave_unused();
    };
    let _ = claimed.send(());
    // A task in this process's own memory has nobody to be handed to, so it gets the time to finish.
    let (can_hand_over, is_stopping) = (engine.is_shared, stopping.clone());
    let hand_over = move |_| can_hand_over && (*is_stopping.borrow() || is_stopping.has_changed().is_err());
    let (patience, is_cut_short) = (engine.options.shutdown_timeout, engine.is_cut_short.subscribe());
    let abandon = async move {
        select! {
            () = stop_signal(stopping, patience) => {}
            () = raised(is_cut_short) => {}
        }
    };
    engine.run(catalogs, lease, Stop::new(hand_over, abandon)).await;
    drop(worker);
}
