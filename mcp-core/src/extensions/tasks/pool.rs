//! Takes messages from the queue, and runs each one's task in a task of tokio's.

use std::sync::Arc;
use std::time::Duration;

use tokio::select;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::sleep;

use super::engine::Engine;
use super::worker::{Handled, Stop};
use crate::backend::store::Delivery;
use crate::handler::error::Error;
use crate::items::catalogs::Catalogs;
use crate::support::unwind::Panic;
use crate::support::util::BoxFuture;

/// How long the queue is left alone after it fails or has no message.
const PAUSE: Duration = Duration::from_millis(500);

/// How long a run has, once it is cut short, to store that.
const LAST_WRITE: Duration = Duration::from_secs(2);

/// The loop and each run hold a clone of `stopping`, so that its sender can wait for them all.
pub(super) fn start(
    engine: Arc<Engine>,
    catalogs: Arc<Catalogs>,
    stopping: watch::Receiver<bool>,
) -> BoxFuture<'static, ()> {
    let serving = engine.pools.subscribe();
    Box::pin(async move {
        let idle = Arc::new(Semaphore::new(engine.options.workers.min(Semaphore::MAX_PERMITS)));
        let taking = async {
            while let Ok(worker) = idle.acquire().await {
                // Only this loop takes permits, so those that are counted here are still free when the messages come.
                drop(worker);
                for delivery in receive(&engine, idle.available_permits()).await {
                    if let Ok(worker) = idle.clone().acquire_owned().await {
                        tokio::spawn(run(
                            engine.clone(),
                            catalogs.clone(),
                            delivery,
                            worker,
                            stopping.clone(),
                        ));
                    }
                }
            }
        };
        select! {
            biased;
            () = stop_signal(stopping.clone(), Duration::ZERO) => {}
            () = taking => {}
        }
        drop(serving);
    })
}

/// Is ready this long after the workers are told to stop, or their server is dropped.
async fn stop_signal(mut stopping: watch::Receiver<bool>, delay: Duration) {
    let _ = stopping.wait_for(|is_stopping| *is_stopping).await;
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

/// Waits for at least one message, through any error of the queue. Each cause is logged once.
async fn receive(engine: &Engine, max: usize) -> Vec<Delivery> {
    let mut logged = None;
    loop {
        let received = Panic::catch_future(engine.options.queue.receive(max)).await;
        match received
            .unwrap_or_else(|panic| Err(panic.into()))
            .map_err(|error| Error::from(error).to_string())
        {
            Ok(deliveries) if deliveries.is_empty() => logged = None,
            Ok(deliveries) => return deliveries,
            Err(cause) if logged.as_ref() == Some(&cause) => {}
            Err(cause) => {
                tracing::warn!(target: "mcp_tower::tasks", cause, "no task can be taken from the queue");
                logged = Some(cause);
            }
        }
        sleep(PAUSE).await;
    }
}

async fn run(
    engine: Arc<Engine>,
    catalogs: Arc<Catalogs>,
    delivery: Delivery,
    _worker: OwnedSemaphorePermit,
    stopping: watch::Receiver<bool>,
) {
    let patience = engine.options.shutdown_timeout;
    // A task in this process's own store has nobody to be handed to, so it gets the time to finish.
    let can_hand_over = engine.options.has_shared_store;
    let is_stopping = stopping.clone();
    let hand_over = move |_| can_hand_over && (*is_stopping.borrow() || is_stopping.has_changed().is_err());
    let stop = Stop::new(hand_over, stop_signal(stopping.clone(), patience));
    let running = async {
        if engine.run(&catalogs, delivery.task_id(), stop).await == Handled::Done {
            // A message that stays is delivered again, and then finds nothing to do.
            let _ = engine
                .records
                .call("queue", engine.options.queue.finish(delivery))
                .await;
        }
    };
    select! {
        biased;
        () = running => {}
        // While the store is down, a run would wait for it for much longer than a shutdown may take.
        () = stop_signal(stopping.clone(), patience.saturating_add(LAST_WRITE)) => {}
    }
}
