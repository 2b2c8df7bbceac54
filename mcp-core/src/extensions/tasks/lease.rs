//! A worker's hold on a task. Every write goes through here, so none is made once another worker has it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::select;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::attempt::Attempt;
use super::delegation;
use super::part::{History, Part};
use super::store::{Edit, Store};
use crate::backend::queue::{WriteId, is_outage};
use crate::backend::{Job, LEASE};
use crate::handler::error::Error;
use crate::handler::questions::{INCOMPLETE, Records, random};
use crate::support::time::now_millis;

/// A lease is renewed when it is this many milliseconds old.
const RENEW_AFTER: u64 = LEASE / 4;

/// How often a changed status message is stored.
const TICK: Duration = Duration::from_secs(1);

/// How often a worker tries again while the backend is down. It does so until the task expires.
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How many parts are read at once.
const PAGE: u32 = 500;

pub(super) struct Lease {
    store: Arc<Store>,
    worker: u32,
    /// When the task was due.
    pub(super) was_due: u64,
    until: AtomicU64,
    /// The head as this worker last saw it.
    job: Mutex<Job>,
}

/// Why a worker can store no more.
pub(super) enum LeaseError {
    /// The task was cancelled, expired, or went to another worker.
    Taken,
    /// The task cannot take the change.
    Failed(Error),
}

impl Lease {
    /// `None` if the job is no longer there for the taking. A test does not wait until it is due.
    pub(super) async fn claim(store: &Arc<Store>, job: Job, skips_wait: bool) -> Result<Option<Arc<Self>>, Error> {
        let (worker, id) = (u32::from_le_bytes(random()?), WriteId::new()?);
        let mut was_due = 0;
        let mut claim = |edit: &mut Edit<'_>, now| {
            was_due = edit.job.due.unwrap_or(0);
            edit.job.due = edit.job.due.map(|due| if skips_wait { now } else { due });
            Ok(edit.job.claim(worker, now))
        };
        // A write that failed may still have arrived. Giving up would leave the task with a worker that is not running it.
        let claimed = loop {
            match store.update(job.clone(), Some(id), &mut claim).await {
                Err(error) if is_outage(&error) => sleep(RETRY_PAUSE).await,
                claimed => break claimed?,
            }
        };
        Ok(claimed.filter(|(_, job)| job.is_held_by(worker)).map(|(_, job)| {
            Arc::new(Self {
                store: store.clone(),
                worker,
                was_due,
                until: job.lease_of(worker).unwrap_or(0).into(),
                job: job.into(),
            })
        }))
    }

    pub(super) async fn job(&self) -> Job {
        self.job.lock().await.clone()
    }

    /// Whether no other worker can have the task. One that finds the lease lapsed waits out a grace, which covers the
    /// difference between their clocks.
    pub(super) fn is_safe(&self) -> bool {
        now_millis() < self.until.load(Relaxed)
    }

    /// Reads the task's parts, waiting out an outage.
    pub(super) async fn history(&self, job: &Job) -> Result<History, LeaseError> {
        let (mut parts, mut next) = (Vec::new(), job.parts.start);
        while next < job.parts.end {
            let end = job.parts.end.min(next + PAGE);
            match self.store.parts(job, next..end).await {
                Ok(page) => {
                    parts.extend(page);
                    next = end;
                }
                Err(error) if is_outage(&error) => sleep(RETRY_PAUSE).await,
                Err(error) => return Err(LeaseError::Failed(error)),
            }
            self.renew().await?;
        }
        History::of(parts).map_err(LeaseError::Failed)
    }

    /// Changes the task if it is still this worker's, waiting out an outage.
    pub(super) async fn write(
        &self,
        mut change: impl FnMut(&mut Edit<'_>, u64) -> Result<(), Error>,
    ) -> Result<Job, LeaseError> {
        let id = WriteId::new().map_err(LeaseError::Failed)?;
        loop {
            match self.try_write(Some(id), &mut change).await {
                Err(LeaseError::Failed(error)) if is_outage(&error) => {}
                written => return written,
            }
            // A backend that is full takes no part, but still takes a head. If the task is gone, the next try says so.
            let _ = self.renew().await;
            sleep(RETRY_PAUSE).await;
        }
    }

    /// Tries once to renew the lease, if it is time to. It fails only if the task is no longer this worker's.
    async fn renew(&self) -> Result<(), LeaseError> {
        match self.try_write(None, &mut |_, _| Ok(())).await {
            Err(LeaseError::Taken) => Err(LeaseError::Taken),
            _ => Ok(()),
        }
    }

    async fn try_write(
        &self,
        id: Option<WriteId>,
        change: &mut impl FnMut(&mut Edit<'_>, u64) -> Result<(), Error>,
    ) -> Result<Job, LeaseError> {
        let mut known = self.job.lock().await;
        let fenced = |edit: &mut Edit<'_>, now| {
            if !edit.job.is_held_by(self.worker) {
                return Ok(false);
            }
            // Most steps leave `due` alone, which spares the backend's index.
            if now + LEASE >= self.until.load(Relaxed) + RENEW_AFTER {
                edit.job.renew(now);
            }
            change(edit, now).map(|()| true)
        };
        let updated = self.store.update(known.clone(), id, fenced).await;
        let (is_written, job) = updated.map_err(LeaseError::Failed)?.ok_or(LeaseError::Taken)?;
        if let Some(until) = job.lease_of(self.worker) {
            self.until.store(until, Relaxed);
        }
        *known = job.clone();
        if is_written { Ok(job) } else { Err(LeaseError::Taken) }
    }

    /// Renews the lease, and stores the attempt's steps and progress as they come, until it cannot. It runs in a task
    /// of its own, so that a handler which blocks its thread does not seem dead.
    pub(super) async fn keep(self: Arc<Self>, attempt: Arc<Attempt>) -> LeaseError {
        let mut watch = self.store.watchers.watch(&attempt.job.id);
        let mut stored_message = None;
        loop {
            if !attempt.steps.borrow().has_unstored() {
                select! {
                    () = attempt.signal.notified() => {}
                    () = sleep(TICK) => {}
                    version = watch.changed() => self.catch_up(version).await,
                }
            }
            let (batch, message) = {
                let steps = attempt.steps.borrow();
                (steps.batch(), steps.message.clone())
            };
            let stored = match batch {
                Ok(batch) => self.store_progress(batch, message.as_ref().filter(|_| message != stored_message)),
                Err(error) => return LeaseError::Failed(error),
            };
            match stored.await {
                Ok(batch) => attempt.confirm(batch),
                Err(error) => return error,
            }
            stored_message = message;
        }
    }

    /// Something in this process wrote this version, which may have been a cancellation.
    async fn catch_up(&self, version: u64) {
        let mut known = self.job.lock().await;
        if version > known.version
            && let Ok(Some(job)) = self.store.queue.head(&known.id).await
        {
            *known = job;
        }
    }

    async fn store_progress(&self, batch: Records, message: Option<&String>) -> Result<Records, LeaseError> {
        let part = Part::Steps(batch.clone());
        let store = |edit: &mut Edit<'_>, now| {
            if !batch.is_empty() {
                edit.add(&part)?;
                let job = &mut edit.job;
                (job.failures, job.has_started) = (0, true);
                job.is_repeatable &= !batch.contains_key(INCOMPLETE);
                job.awaited_report = batch
                    .keys()
                    .find_map(|key| delegation::opened_by(key))
                    .or(job.awaited_report);
            }
            if let Some(message) = message
                && edit.change_note(|note| note.set_message(message, false))?
            {
                edit.job.updated = now;
            }
            Ok(())
        };
        self.write(store).await?;
        Ok(batch)
    }
}
