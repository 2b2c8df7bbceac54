//! Runs a task that a worker has claimed: its tool from the top, with what earlier runs stored.

use std::future::{pending, poll_fn};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::attempt::{Attempt, MAX_STEPS, ShouldHandOver, Steps};
use super::ending::{Conclusion, Ending, Interruption};
use super::engine::Engine;
use super::lease::{Lease, LeaseError};
use super::metrics;
use super::part::Dialog;
use super::store::Edit;
use crate::backend::queue::unavailable;
use crate::backend::{Job, JobError, Status};
use crate::handler::caller::StoredCaller;
use crate::handler::error::{CallError, Error, LOG_TARGET, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::origin::{DeadlineTimer, Origin};
use crate::handler::questions::{Journal, Records};
use crate::items::catalogs::{Catalogs, SOURCE_DEADLINE};
use crate::run::{Target, Turn};
use crate::support::unwind::Panic;
use crate::support::util::BoxFuture;

/// When a worker must give a task up.
pub(super) struct Stop {
    hand_over: ShouldHandOver,
    abandon: BoxFuture<'static, ()>,
    /// For tests: die, with nothing written, once this many steps are stored.
    die_after_steps: Option<usize>,
}

impl Stop {
    /// `hand_over` is asked between steps, given the longest so far. Once `abandon` is ready the handler is dropped.
    pub(super) fn new(
        hand_over: impl Fn(Duration) -> bool + Send + Sync + 'static,
        abandon: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        Self {
            hand_over: Box::new(hand_over),
            abandon: Box::pin(abandon),
            die_after_steps: None,
        }
    }

    fn after_steps(steps: Option<usize>) -> Self {
        Self {
            die_after_steps: steps,
            ..Self::new(|_| false, pending())
        }
    }
}

/// What a handler runs beside.
struct Driver<'a> {
    lease: &'a Lease,
    attempt: &'a Attempt,
    /// The task that keeps the lease.
    keeper: JoinSet<LeaseError>,
    stop: Stop,
}

impl Engine {
    /// Returns the task as it is left, unless it is no longer this worker's.
    pub(super) async fn run(&self, catalogs: &Catalogs, lease: Arc<Lease>, mut stop: Stop) -> Option<Job> {
        let job = lease.job().await;
        let history = match lease.history(&job).await {
            Ok(history) => history,
            Err(LeaseError::Failed(error)) => return self.fail_unreadable(&lease, &error).await,
            Err(LeaseError::Taken) => return None,
        };
        let span = tracing::info_span!(
            target: LOG_TARGET,
            "mcp_task",
            task_id = job.id,
            attempt = job.attempts,
            gen_ai.tool.name = job.tool,
            traceparent = history.call.traceparent,
        );
        let attempt = Arc::new(Attempt {
            job,
            call: history.call,
            was_due: lease.was_due,
            issued_keys: history.dialog.issued_keys.clone(),
            reports: history.reports,
            should_hand_over: std::mem::replace(&mut stop.hand_over, Box::new(|_| false)),
            signal: Notify::new(),
            steps: watch::Sender::new(Steps::of(&history.steps)),
        });
        let mut driver = Driver {
            lease: &lease,
            attempt: &attempt,
            keeper: JoinSet::from_iter([lease.clone().keep(attempt.clone()).instrument(span.clone())]),
            stop,
        };
        let target = OnceLock::new();
        let running = async {
            let mut origin = self.origin_of_run(&attempt, attempt.call.caller.as_ref().map(StoredCaller::restore));
            let ending = async {
                if let (Some(restore), Some(caller)) = (&self.options.restore, origin.caller.clone()) {
                    origin.control.allow(catalogs.fixed.rules.timeout);
                    let restoring = async { restore(caller).await };
                    match driver.drive(&origin, restoring).await? {
                        Ok(restored) => origin = self.origin_of_run(&attempt, Some(restored)),
                        Err(error) => return Ok(Err(denied_or_outage(error, &attempt.job.id))),
                    }
                }
                let performing = self.perform(catalogs, &origin, &attempt, (history.dialog, history.steps), &target);
                driver.drive(&origin, performing).await
            };
            let ending = ending.await;
            if !matches!(ending, Ok(Ok(Turn::Finished(_)))) {
                origin.control.cancel();
            }
            attempt.close();
            driver.keeper.abort_all();
            let conclusion = Conclusion {
                engine: self,
                lease: &lease,
                attempt: &attempt,
                origin: &origin,
                target: target.get(),
            };
            conclusion.store(ending).await
        };
        running.instrument(span).await
    }

    /// Runs the task once for a test, without waiting until it is due. Returns whether it may run again by itself.
    pub(crate) async fn run_now(&self, catalogs: &Catalogs, id: &str, steps: Option<usize>) -> Result<bool, Error> {
        let Some(job) = self.find(id).await?.filter(|job| job.due.is_some()) else {
            return Ok(false);
        };
        if !self.can_run(&job) {
            return Err("this server lacks the task's tool".into());
        }
        let lease = Lease::claim(&self.store, job, true).await?;
        let lease = lease.ok_or("another worker has the task")?;
        match self.run(catalogs, lease, Stop::after_steps(steps)).await {
            Some(job) if job.status == Status::Queued && job.postponements > 0 => Err(
                "the task was put off, since its `restore_caller` or its catalog failed, or its tool is gone".into(),
            ),
            left => Ok(left.is_some_and(|job| job.due.is_some())),
        }
    }

    /// Whether the task will change with no help from its client or another system.
    pub(crate) async fn is_under_way(&self, id: &str) -> Result<bool, Error> {
        Ok(self.find(id).await?.is_some_and(|job| job.due.is_some()))
    }

    /// Another instance may have the key that this one lacks, so the task has its attempts first.
    async fn fail_unreadable(&self, lease: &Lease, error: &Error) -> Option<Job> {
        let fail = |edit: &mut Edit<'_>, now| {
            if edit.job.has_attempts_left(self.options.max_attempts) {
                edit.job.back_off(now);
            } else {
                edit.job.fail(JobError::Unreadable, now);
            }
            Ok(())
        };
        let job = lease.write(fail).await.ok()?;
        let (task_id, status, cause) = (&job.id, job.status.as_str(), error.to_string());
        tracing::error!(target: "mcp_tower::tasks", task_id, status, cause, "a task cannot be read");
        metrics::count_attempt(&job, OutcomeKind::InternalError);
        self.tell_end(&job);
        Some(job)
    }

    async fn perform(
        &self,
        catalogs: &Catalogs,
        origin: &Arc<Origin>,
        attempt: &Attempt,
        (dialog, steps): (Dialog, Records),
        target: &OnceLock<Target>,
    ) -> Result<Turn, Error> {
        let arguments = attempt.call.arguments.get().to_owned();
        // Nested calls may take half of the room that is left, so that they do not crowd out steps and answers.
        let room = self.options.max_size.saturating_sub(arguments.len()) / 2;
        origin
            .conversation
            .resume(dialog.transcript()?, Journal::new(steps, room, MAX_STEPS));
        origin.control.allow(SOURCE_DEADLINE);
        let inventory = &catalogs.choose(origin).await?;
        let named = || Target::named(inventory, ItemKind::Tool, &attempt.job.tool).with_arguments(arguments.into());
        let target = target.get_or_init(named);
        origin.control.allow(target.timeout());
        target.run(origin, &mut ()).await
    }
}

impl Driver<'_> {
    /// Polls `run` for as long as the lease is safe.
    async fn drive<T>(&mut self, origin: &Origin, run: impl Future<Output = Result<T, Error>>) -> Ending<T> {
        let Self {
            lease,
            attempt,
            keeper,
            stop,
        } = self;
        let control = &origin.control;
        let losing = async {
            let error = keeper.join_next().await.and_then(Result::ok);
            attempt.close();
            control.cancel();
            control.until(|| !control.is_shielded()).await;
            error.unwrap_or(LeaseError::Taken)
        };
        // Each of the keeper's writes wakes this, and so has a paused handler polled again.
        let mut steps = attempt.steps.subscribe();
        let die_after_steps = stop.die_after_steps;
        let dying = async {
            let _ = steps
                .wait_for(|steps| die_after_steps.is_some_and(|last| steps.new >= last))
                .await;
        };
        let (mut run, mut timer) = (Box::pin(Panic::catch_future(run)), DeadlineTimer::default());
        let running = poll_fn(|cx| {
            control.driver.register(cx.waker());
            // The handler is paused, as by a freeze or an outage, until the backend says whose the task is.
            if !control.is_shielded() && !lease.is_safe() {
                return Poll::Pending;
            }
            match run.as_mut().poll(cx) {
                Poll::Ready(result) => Poll::Ready(result.unwrap_or_else(|panic| Err(CallError::Panic(panic).into()))),
                Poll::Pending if control.is_shielded() => Poll::Pending,
                Poll::Pending => {
                    ready!(timer.poll(control, cx));
                    Poll::Ready(Err(CallError::TimedOut {
                        after: control.elapsed(),
                        still_running: false,
                    }
                    .into()))
                }
            }
        });
        let ending = tokio::select! {
            biased;
            error = losing => Err(Interruption::Lost(error)),
            () = dying => Err(Interruption::Abandoned),
            () = &mut stop.abandon => Err(Interruption::Abandoned),
            result = running => Ok(result),
        };
        if !matches!(ending, Ok(Ok(_))) {
            control.cancel();
        }
        Panic::catch_and_log("a handler's destructor", || drop(run));
        ending
    }
}

/// Only a denial ends the task. After any other failure of the hook, such as its database's, the task waits.
fn denied_or_outage(error: Error, task_id: &str) -> Error {
    if matches!(error.inner(), CallError::Denied(_)) {
        return error;
    }
    let cause = error.to_string();
    tracing::error!(target: "mcp_tower::tasks", task_id, cause, "a task's caller could not be restored");
    error.meaning(unavailable())
}
