//! A worker's hold on a task. Every write goes through here, so none is made once another worker has it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::attempt::Attempt;
use super::records::{Records, Stored};
use super::task::{Claim, LEASE, Status, Task};
use crate::handler::error::{CallError, Error};
use crate::handler::questions::random;
use crate::protocol::AdmissionError;
use crate::support::time::now_millis;
use crate::support::util::lock;

/// A lease is renewed when it is this many milliseconds old, which leaves time for two failures.
const RENEW_AFTER: u64 = LEASE / 3;

/// A worker stops this many milliseconds before its lease ends, in case another's clock is ahead.
const CLOCK_ERROR: u64 = 2000;

/// How often a changed status message is stored.
const TICK: Duration = Duration::from_secs(1);

/// How often, and for how long, a worker tries again while the store is down.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const MAX_RETRIES: usize = 1200;

pub(super) struct Lease<'a> {
    records: &'a Records,
    id: &'a str,
    worker: u64,
    until: AtomicU64,
    /// The task as this worker last wrote it.
    known: Mutex<Option<Stored>>,
}

/// Why a worker can store no more.
pub(super) enum LeaseError {
    /// The task was cancelled, expired, or went to another worker.
    Taken,
    /// The store stayed down, or the task cannot take the change.
    Failed(Error),
}

impl<'a> Lease<'a> {
    pub(super) fn new(records: &'a Records, id: &'a str) -> Result<Self, Error> {
        let worker = u64::from_le_bytes(random()?);
        Ok(Self {
            records,
            id,
            worker,
            until: AtomicU64::new(0),
            known: Mutex::default(),
        })
    }

    /// `None` if there is no such task.
    pub(super) async fn claim(&self, max_attempts: u32) -> Result<Option<(Claim, Task)>, Error> {
        self.persist(|task, now| Ok(task.claim(self.worker, now, max_attempts)))
            .await
    }

    /// Whether no other worker can have the task.
    pub(super) fn is_safe(&self) -> bool {
        now_millis() + CLOCK_ERROR < self.until.load(Relaxed)
    }

    /// Changes the task if it is still this worker's.
    pub(super) async fn write(
        &self,
        mut change: impl FnMut(&mut Task, u64) -> Result<(), Error>,
    ) -> Result<Task, LeaseError> {
        let fenced = |task: &mut Task, now| {
            if task.is_held_by(self.worker) {
                change(task, now).map(|()| true)
            } else {
                Ok(false)
            }
        };
        match self.persist(fenced).await {
            Ok(Some((true, task))) => Ok(task),
            Ok(_) => Err(LeaseError::Taken),
            Err(error) => Err(LeaseError::Failed(error)),
        }
    }

    /// Renews the lease, and stores the attempt's steps and progress as they come, until it cannot.
    pub(super) async fn keep(&self, attempt: &Attempt, max_size: usize) -> LeaseError {
        let _watch = self.records.watchers.watch(self.id, &attempt.signal);
        loop {
            let is_signalled = timeout(TICK, attempt.signal.notified()).await.is_ok();
            let (steps, message) = {
                let steps = attempt.steps.borrow();
                (steps.unstored.clone(), steps.message.clone())
            };
            if is_signalled && steps.is_empty() {
                // Something in this process wrote the task, which may have been a cancellation.
                *lock(&self.known) = None;
            }
            let written = self.write(|task, now| {
                for (key, value) in &steps {
                    task.store_step(key, value)?;
                }
                if let Some(message) = &message {
                    task.report(message, now);
                }
                if task.is_changed || now + LEASE >= self.until.load(Relaxed) + RENEW_AFTER {
                    task.renew(self.worker, now);
                }
                task.check_size(max_size)
            });
            match written.await {
                Ok(_) => attempt.confirm(steps),
                Err(loss) => return loss,
            }
        }
    }

    /// Updates the task, waiting out an outage of the store. A write that failed may still have arrived, so giving up
    /// at once would leave the task with a worker that is not running it.
    async fn persist<T>(
        &self,
        mut change: impl FnMut(&mut Task, u64) -> Result<T, Error>,
    ) -> Result<Option<(T, Task)>, Error> {
        let mut retries = 0;
        let updated = loop {
            let known = lock(&self.known)
                .take()
                .filter(|known| now_millis() < known.task.expires);
            match self.records.update(self.id, known, &mut change).await {
                Err(error) if is_outage(&error) && retries < MAX_RETRIES => retries += 1,
                updated => break updated?,
            }
            sleep(RETRY_PAUSE).await;
        };
        let Some((value, stored)) = updated else {
            return Ok(None);
        };
        if let Status::Running { worker, until } = stored.task.state
            && worker == self.worker
        {
            self.until.store(until, Relaxed);
        }
        let task = stored.task.clone();
        *lock(&self.known) = Some(stored);
        Ok(Some((value, task)))
    }
}

pub(super) fn is_outage(error: &Error) -> bool {
    matches!(error.inner(), CallError::Refused(AdmissionError::Unavailable))
}
