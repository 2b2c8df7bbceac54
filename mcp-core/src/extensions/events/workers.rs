//! Runs the jobs that are due: in a long-running process, and on a host that is woken for each.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::select;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::delivery::{Claim, SENDING};
use super::engine::Engine;
use super::scan::Scan;
use super::store::LOG_TARGET;
use super::webhook::Sender;
use super::{log, subscription};
use crate::backend::owner::owner_of;
use crate::backend::{Job, Status};
use crate::extensions::tasks::{Worker, Workers};
use crate::handler::error::Error;
use crate::items::catalogs::Catalogs;
use crate::support::time::now_millis;

/// How many jobs one process runs at once. Most of their time is spent waiting for an endpoint.
const WORKERS: usize = 256;

/// Endpoints that have failed may hang, so they leave half the workers to the rest.
const RETRYING_WORKERS: usize = WORKERS / 2;

/// How often idle workers look for jobs that are due, unless this process has just made one so.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How often they look while a tenant has more jobs than one scan reaches.
const BACKLOG_INTERVAL: Duration = Duration::from_millis(25);

/// How long they wait after the backend has failed.
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

/// How many lanes are read at once, and how many jobs of each.
const LANES: usize = 64;
const PER_LANE: usize = 16;

/// How many jobs of one lane a sweep wakes.
const SWEPT_PER_LANE: usize = 1000;

/// How long a message that is on its way may take, with the write that follows it.
const LAST_MESSAGE: Duration = Duration::from_secs(6);

/// A job that this worker has taken.
enum Taken {
    News(Job),
    Delivery(Claim, Arc<Sender>),
}

struct Pool {
    engine: Arc<Engine>,
    catalogs: Arc<Catalogs>,
    running: JoinSet<()>,
    workers: Arc<Workers>,
    /// A job that has failed needs one of these too.
    retrying: Arc<Workers>,
    scan: Scan,
}

impl Engine {
    /// Whether a wake-up names one of its jobs, and not a task.
    pub(crate) fn has_job(&self, id: &str) -> bool {
        let is_ours = id.starts_with(log::PREFIX) || id.starts_with(subscription::PREFIX);
        is_ours && id.contains('.') && id.len() < 64 && id.bytes().all(|byte| byte.is_ascii_graphic())
    }

    /// `None` if the job is not this worker's to run. A process that cannot send webhooks leaves them to others.
    async fn take(&self, job: Job) -> Result<Option<Taken>, Error> {
        if job.id.starts_with(log::PREFIX) {
            return Ok(self.take_news(job).await?.map(Taken::News));
        }
        let Some(sender) = self.sender() else {
            return Ok(None);
        };
        Ok(self.claim(&job).await?.map(|claim| Taken::Delivery(claim, sender)))
    }

    async fn run(&self, catalogs: &Catalogs, taken: Taken, until: Instant) -> Result<(), Error> {
        match taken {
            Taken::News(segment) => self.fan_out(&segment).await,
            Taken::Delivery(claim, sender) => {
                // One that sleeps is left to the sweep. Each run would otherwise begin another chain of wake-ups.
                let left = self.deliver(catalogs, &sender, claim, until).await?;
                if let Some(job) = left.filter(|job| job.status == Status::Queued) {
                    self.wake(&job).await;
                }
                Ok(())
            }
        }
    }

    /// Returns whether the wake-up has done its job.
    pub(crate) async fn on_wake_up(&self, catalogs: &Catalogs, id: &str, deadline: Instant) -> bool {
        let running = async {
            let Some(job) = self.store.queue.head(id).await? else {
                return Ok(true);
            };
            if job.status == Status::Running && !job.is_due(now_millis()) {
                return Ok(false);
            }
            // A wake-up may come a little early, by another instance's clock.
            if let Some(wait @ 1..=2000) = job.due.map(|due| due.saturating_sub(now_millis())) {
                sleep(Duration::from_millis(wait)).await;
            }
            if let Some(taken) = self.take(job).await? {
                let until = (Instant::now() + SENDING).min(deadline.checked_sub(LAST_MESSAGE).unwrap_or(deadline));
                self.run(catalogs, taken, until).await?;
            }
            Ok(true)
        };
        running.await.inspect_err(log_failure).unwrap_or(false)
    }

    /// Sends a wake-up for each job that is due.
    pub(crate) async fn sweep(&self) -> Result<(), Error> {
        let mut after = String::new();
        loop {
            let jobs = self.store.queue.due(&after, LANES, SWEPT_PER_LANE).await?;
            for batch in jobs.chunks(PER_LANE) {
                join_all(batch.iter().map(|job| self.wake(job))).await;
            }
            match jobs.last().map(Job::lane).filter(|last| *last > after) {
                Some(last) => after = last,
                None => return Ok(()),
            }
        }
    }
}

fn log_failure(error: &Error) {
    tracing::warn!(target: LOG_TARGET, cause = error.to_string(), "the delivery of events is held up");
}

/// Takes jobs until it is told to stop, and then gives those that are running a moment to end.
pub(super) async fn work(engine: Arc<Engine>, catalogs: Arc<Catalogs>, mut stopping: watch::Receiver<bool>) {
    let mut pool = Pool {
        engine,
        catalogs,
        running: JoinSet::new(),
        workers: Workers::new(WORKERS),
        retrying: Workers::new(RETRYING_WORKERS),
        scan: Scan::default(),
    };
    let (mut has_failed, stopped) = (false, stopping.clone());
    // A page that has been begun is finished, or the jobs that it has claimed would wait for their leases to lapse.
    while !*stopped.borrow() && stopped.has_changed().is_ok() {
        let taken = pool.take_page().await;
        let pause = match &taken {
            Ok(true) => Duration::ZERO,
            Ok(false) if pool.scan.has_left_any() => BACKLOG_INTERVAL,
            Ok(false) => POLL_INTERVAL,
            Err(_) => OUTAGE_PAUSE,
        };
        if let (Err(error), false) = (&taken, std::mem::replace(&mut has_failed, taken.is_err())) {
            log_failure(error);
        }
        if !pause.is_zero() {
            select! {
                _ = stopping.wait_for(|is_stopping| *is_stopping) => {}
                _ = timeout(pause, pool.engine.changed.notified()) => {}
            }
        }
    }
    let _ = timeout(SENDING + LAST_MESSAGE, pool.running.join_all()).await;
}

impl Pool {
    /// Starts what it can of the next page of due jobs. Returns whether to read another at once.
    async fn take_page(&mut self) -> Result<bool, Error> {
        while self.running.try_join_next().is_some() {}
        let engine = self.engine.clone();
        let jobs = engine.store.queue.due(&self.scan.after, LANES, PER_LANE).await?;
        let lanes: Vec<_> = jobs.chunk_by(|a, b| a.lane() == b.lane()).collect();
        let mut has_full_lane = false;
        // The first job of every lane, then the second, and so on.
        for turn in 0..PER_LANE {
            let mut taking = Vec::new();
            for job in lanes.iter().filter_map(|lane| lane.get(turn)) {
                if !self.scan.has_had_turn(job)
                    && let Some(workers) = self.take_workers(job)
                {
                    taking.push(async { (workers, engine.take(job.clone()).await) });
                }
            }
            for (workers, taken) in join_all(taking).await {
                if let Ok(Some(taken)) = taken {
                    has_full_lane |= turn == PER_LANE - 1;
                    self.start(workers, taken);
                }
            }
        }
        self.scan.advance(jobs.last().filter(|_| lanes.len() == LANES));
        Ok(!self.scan.after.is_empty() || has_full_lane)
    }

    /// `None` if the job's owner has its share of either kind.
    fn take_workers(&self, job: &Job) -> Option<Vec<Worker>> {
        let owner = owner_of(job);
        let mut workers = vec![self.workers.try_take(&owner)?];
        if job.failures > 0 {
            workers.push(self.retrying.try_take(&owner)?);
        }
        Some(workers)
    }

    fn start(&mut self, workers: Vec<Worker>, taken: Taken) {
        let (engine, catalogs) = (self.engine.clone(), self.catalogs.clone());
        self.running.spawn(async move {
            let ran = engine.run(&catalogs, taken, Instant::now() + SENDING).await;
            ran.unwrap_or_else(|error| log_failure(&error));
            drop(workers);
        });
    }
}
