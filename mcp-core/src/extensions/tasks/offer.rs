//! What a request for a task's tool can do: become a task, or do the work itself within the limits of one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::select;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::engine::{Engine, raised};
use super::workers::{CountedRequest, Worker, Workers};
use crate::backend::owner::{caller_digest, owner, tenant_digest};
use crate::backend::queue::unavailable;
use crate::handler::caller::Caller;
use crate::handler::error::{CallError, Error};
use crate::handler::origin::{Origin, TaskOffer};
use crate::support::util::{BoxFuture, lock};

pub(super) struct Offer {
    has_workers: bool,
    can_follow: bool,
    workers: Arc<Workers>,
    max_per_caller: usize,
    shutdown_timeout: Duration,
    is_shut_down: watch::Receiver<bool>,
    /// The worker that the request stands for, and the task that cuts it short at a shutdown.
    held: Mutex<Option<(Worker, CountedRequest, JoinSet<()>)>>,
}

impl Offer {
    pub(super) fn new(engine: &Engine, has_workers: bool, can_follow: bool) -> Self {
        Self {
            has_workers,
            can_follow,
            workers: engine.workers.clone(),
            max_per_caller: engine.options.max_per_caller,
            shutdown_timeout: engine.options.shutdown_timeout,
            is_shut_down: engine.is_shut_down.subscribe(),
            held: Mutex::default(),
        }
    }

    async fn take(&self, origin: &Arc<Origin>) -> Result<(), Error> {
        if lock(&self.held).is_some() {
            return Ok(());
        }
        let (tenant, caller) = (origin.caller().and_then(Caller::tenant), caller_digest(origin.caller()));
        let owner = owner(&tenant_digest(tenant), &caller, origin.owner().is_sole());
        let limit = origin.caller().map_or(usize::MAX, |_| self.max_per_caller);
        let counted = self.workers.count_request(caller, limit);
        let counted = counted.ok_or(CallError::TooManyTasks { limit })?;
        let worker = select! {
            biased;
            () = raised(self.is_shut_down.clone()) => return Err(unavailable()),
            worker = self.workers.take(&owner) => worker,
        };
        let shutdown = raised(self.is_shut_down.clone());
        let (patience, origin) = (self.shutdown_timeout, Arc::downgrade(origin));
        let cut_short = async move {
            shutdown.await;
            if let Some((origin, end)) = origin.upgrade().zip(Instant::now().checked_add(patience))
                && origin.control.deadline().is_none_or(|deadline| end < deadline)
            {
                origin.control.allow(patience);
                origin.control.wake();
            }
        };
        *lock(&self.held) = Some((worker, counted, JoinSet::from_iter([cut_short])));
        Ok(())
    }
}

impl TaskOffer for Offer {
    fn has_workers(&self) -> bool {
        self.has_workers
    }

    fn can_follow(&self) -> bool {
        self.can_follow
    }

    fn take_worker<'a>(&'a self, origin: &'a Arc<Origin>) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(self.take(origin))
    }

    fn release_worker(&self) {
        lock(&self.held).take();
    }
}
