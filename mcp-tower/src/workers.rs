//! Takes messages from a server's queue, and runs each one's task in a task of tokio's.

use std::sync::{Arc, Once};
use std::time::Duration;

use mcp_core::Server;
use mcp_core::internal::{Handled, Serving, Stop, TaskRunner};
use mcp_core::tasks::Delivery;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;

use crate::clock;
use crate::support::util::race;

/// How long the queue is left alone after it fails or has no message.
const PAUSE: Duration = Duration::from_millis(500);

/// How long a run has, once it is cut short, to store that.
const LAST_WRITE: Duration = Duration::from_secs(2);

/// The workers of one server in this process, if it has tasks. They stop when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Workers(Option<Arc<Pool>>);

struct Pool {
    runner: TaskRunner,
    started: Once,
    /// True once shutdown has begun. The loop and each run hold a receiver.
    stopping: watch::Sender<bool>,
}

impl Workers {
    pub(crate) fn new(server: &Server) -> Self {
        let pool = |runner| {
            Arc::new(Pool {
                runner,
                started: Once::new(),
                stopping: watch::Sender::new(false),
            })
        };
        Self(server.task_runner(&clock::TOKIO).map(pool))
    }

    pub(crate) fn runner(&self) -> Option<&TaskRunner> {
        self.0.as_ref().map(|pool| &pool.runner)
    }

    /// Does nothing outside a runtime, or a second time.
    pub(crate) fn start(&self) {
        if let Some(pool) = &self.0
            && !pool.started.is_completed()
            && pool.runner.workers() > 0
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            pool.started.call_once(|| {
                runtime.spawn(take_messages(
                    pool.runner.clone(),
                    pool.runner.serve(),
                    pool.stopping.subscribe(),
                ));
            });
        }
    }

    /// Takes no more tasks, and waits for those that are running to end, hand over or be cut short.
    pub(crate) async fn shutdown(&self) {
        if let Some(pool) = &self.0 {
            pool.started.call_once(|| {});
            pool.stopping.send_replace(true);
            pool.stopping.closed().await;
        }
    }
}

async fn stop_signal(mut stopping: watch::Receiver<bool>) {
    // An error means that the workers were dropped, which stops them too.
    let _ = stopping.wait_for(|is_stopping| *is_stopping).await;
}

async fn take_messages(runner: TaskRunner, _serving: Serving, stopping: watch::Receiver<bool>) {
    let idle = Arc::new(Semaphore::new(runner.workers().min(Semaphore::MAX_PERMITS)));
    let taking = async {
        while let Ok(worker) = idle.acquire().await {
            // Only this loop takes permits, so those that are counted here are still free when the messages come.
            drop(worker);
            for delivery in receive(&runner, idle.available_permits()).await {
                if let Ok(worker) = idle.clone().acquire_owned().await {
                    tokio::spawn(run(runner.clone(), delivery, worker, stopping.clone()));
                }
            }
        }
    };
    race(stop_signal(stopping.clone()), taking).await;
}

/// Waits for at least one message, through any failure of the queue. Each cause is logged once.
async fn receive(runner: &TaskRunner, max: usize) -> Vec<Delivery> {
    let mut logged = None;
    loop {
        match runner.receive(max).await {
            Ok(deliveries) if deliveries.is_empty() => logged = None,
            Ok(deliveries) => return deliveries,
            Err(cause) if logged.as_ref() == Some(&cause) => {}
            Err(cause) => {
                tracing::warn!(cause, "no task can be taken from the queue");
                logged = Some(cause);
            }
        }
        sleep(PAUSE).await;
    }
}

async fn run(runner: TaskRunner, delivery: Delivery, _worker: OwnedSemaphorePermit, stopping: watch::Receiver<bool>) {
    let patience = runner.shutdown_timeout();
    let cut_short = |extra: Duration| {
        let stopping = stopping.clone();
        async move {
            stop_signal(stopping).await;
            sleep(patience.saturating_add(extra)).await;
        }
    };
    // A task in this process's own store has nobody to be handed to, so it gets the time to finish.
    let can_hand_over = runner.has_shared_store();
    let is_stopping = stopping.clone();
    let hand_over = move |_| can_hand_over && (*is_stopping.borrow() || is_stopping.has_changed().is_err());
    let running = async {
        if runner
            .run(delivery.task_id(), Stop::new(hand_over, cut_short(Duration::ZERO)))
            .await
            == Handled::Done
        {
            runner.finish(delivery).await;
        }
    };
    // While the store is down, a run would wait for it for much longer than a shutdown may take.
    race(running, cut_short(LAST_WRITE)).await;
}
