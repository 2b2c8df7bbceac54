//! Runs a task once: claims it, runs its tool from the top, and stores how that ended.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use serde_json::value::RawValue;
use tracing::Instrument;

use super::attempt::{Attempt, ShouldHandOver};
use super::engine::{Engine, is_id};
use super::lease::{Lease, Loss, is_outage};
use super::task::{Claim, State, Task, raw};
use crate::handler::context::{Origin, Pause};
use crate::handler::error::{CallError, Error, LOG_TARGET, Outcome, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::output::{Content, Output, ToolResult};
use crate::handler::questions::{Journal, Question};
use crate::items::catalogs::{Catalogs, SOURCE_DEADLINE};
use crate::protocol::AdmissionError;
use crate::run::encode::{self, Report};
use crate::run::{Target, Turn};
use crate::support::unwind::Panic;
use crate::support::util::{BoxFuture, opaque_debug};

/// When a worker must give a task up.
pub struct Stop {
    hand_over: ShouldHandOver,
    abandon: BoxFuture<'static, ()>,
    /// For tests: die, with nothing written, once this many steps are stored.
    die_after_steps: Option<usize>,
}

opaque_debug!(Stop);

impl Stop {
    /// `hand_over` is asked between steps, given the longest so far. Once `abandon` is ready the handler is dropped.
    pub fn new(
        hand_over: impl Fn(Duration) -> bool + Send + Sync + 'static,
        abandon: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        Self {
            hand_over: Box::new(hand_over),
            abandon: Box::pin(abandon),
            die_after_steps: None,
        }
    }

    pub(crate) fn after_steps(steps: Option<usize>) -> Self {
        Self {
            die_after_steps: steps,
            ..Self::new(|_| false, pending())
        }
    }
}

/// What to do with the message that asked for a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    clippy::exhaustive_enums,
    reason = "it is hidden, and its users pin this crate's version"
)]
pub enum Handled {
    /// Remove it.
    Done,
    /// Leave it to be delivered again.
    TryLater,
}

/// How a run ended.
enum Ending {
    Turn(Result<Turn, Error>),
    /// The handler was dropped at an unknown point.
    Abandoned,
    Lost(Loss),
}

/// What a run's end does to its task.
enum Change {
    Finish(State),
    Ask(BTreeMap<String, Question>),
    Delegate,
    HandOver,
    /// Something that the run needs is down, and the handler has not started.
    Postpone,
    LoseRun,
}

impl Engine {
    pub(crate) async fn run(&self, catalogs: &Catalogs, id: &str, mut stop: Stop) -> Handled {
        // A store may fail on such a key, which would be taken for an outage and waited out.
        if !is_id(id) {
            tracing::warn!(target: "mcp_tower::tasks", "a message in the tasks' queue is not a task's id");
            return Handled::Done;
        }
        let claimed = async {
            let lease = Lease::new(&self.records, id)?;
            let claim = lease.claim(self.options.max_attempts).await?;
            Ok::<_, Error>((lease, claim))
        };
        let (lease, task) = match claimed.await {
            Ok((lease, Some((Claim::Granted, task)))) => (lease, task),
            Ok((_, Some((Claim::Held, _)))) => return Handled::TryLater,
            Ok(_) => return Handled::Done,
            Err(error) => {
                tracing::warn!(target: "mcp_tower::tasks", cause = error.to_string(), "a task could not be claimed");
                return Handled::TryLater;
            }
        };
        let hand_over = std::mem::replace(&mut stop.hand_over, Box::new(|_| false));
        let attempt = Arc::new(Attempt::new(id, &task, self.records.clock(), hand_over));
        let span = tracing::info_span!(target: LOG_TARGET, "mcp_task", gen_ai.tool.name = task.call.tool, traceparent = task.call.traceparent);
        let target = OnceLock::new();
        let running = async {
            let ending = self
                .drive(&lease, &attempt, self.perform(catalogs, &attempt, task, &target), stop)
                .await;
            attempt.close();
            self.conclude(&lease, &attempt, target.get(), ending).await
        };
        running.instrument(span).await
    }

    /// The same steps as for a request, from the stored call.
    async fn perform(
        &self,
        catalogs: &Catalogs,
        attempt: &Arc<Attempt>,
        task: Task,
        target: &OnceLock<Target>,
    ) -> Result<Turn, Error> {
        let (transcript, arguments) = (task.transcript()?, task.call.arguments.get().to_owned());
        // Nested calls may take half of the room that is left, so that they do not crowd out steps and answers.
        let room = self.options.max_size.saturating_sub(arguments.len()) / 2;
        attempt.conversation.resume(transcript, Journal::new(task.steps, room));
        attempt.control.allow(catalogs.fixed.rules.timeout);
        if let (Some(restore), Some(caller)) = (&self.options.restore, attempt.caller()) {
            let restored = restore(caller.clone()).await.map_err(denial_or_outage)?;
            attempt.restored_caller.get_or_init(|| restored);
        }
        let origin: Arc<dyn Origin> = attempt.clone();
        attempt.control.allow(SOURCE_DEADLINE);
        let inventory = &catalogs.choose(&origin).await?;
        let tool = &attempt.call.tool;
        let target =
            target.get_or_init(|| Target::named(inventory, ItemKind::Tool, tool).with_arguments(arguments.into()));
        attempt.control.allow(target.timeout());
        let run = target.permit(&origin).await?;
        let admitted = run.admit().await?;
        run.before(&admitted).await?;
        run.attempt(&admitted).await
    }

    /// Polls the run for as long as the lease is safe, and keeps the lease meanwhile.
    async fn drive(
        &self,
        lease: &Lease<'_>,
        attempt: &Attempt,
        run: impl Future<Output = Result<Turn, Error>>,
        mut stop: Stop,
    ) -> Ending {
        let control = &attempt.control;
        let mut run = Box::pin(Panic::catch_future(run));
        let mut keeping = pin!(lease.keep(attempt, self.options.max_size));
        let mut timeout = Timeout::default();
        let mut loss = None;
        let ending = poll_fn(|cx| {
            if loss.is_none()
                && let Poll::Ready(lost) = keeping.as_mut().poll(cx)
            {
                loss = Some(lost);
                attempt.close();
                control.cancel();
            }
            let has_died = stop
                .die_after_steps
                .is_some_and(|steps| attempt.journal().new_steps >= steps);
            if has_died || stop.abandon.as_mut().poll(cx).is_ready() {
                return Poll::Ready(Ending::Abandoned);
            }
            if !control.is_shielded() {
                if let Some(loss) = loss.take() {
                    return Poll::Ready(Ending::Lost(loss));
                }
                // The handler is paused, as by a freeze or an outage, until the store says whose the task is.
                if !lease.is_safe() {
                    return Poll::Pending;
                }
            }
            if let Poll::Ready(result) = run.as_mut().poll(cx) {
                let result = result.unwrap_or_else(|panic| Err(CallError::Panic(panic).into()));
                return Poll::Ready(loss.take().map_or(Ending::Turn(result), Ending::Lost));
            }
            if !control.is_shielded() && timeout.poll(attempt, cx).is_ready() {
                let timed_out = CallError::TimedOut {
                    after: control.elapsed(),
                    still_running: false,
                };
                return Poll::Ready(Ending::Turn(Err(timed_out.into())));
            }
            if !control.sleep(cx.waker()) {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
        .await;
        if !matches!(ending, Ending::Turn(Ok(Turn::Finished(_)))) {
            control.cancel();
        }
        Panic::catch_and_log("a handler's destructor", || drop(run));
        ending
    }

    /// Stores what the run's end means for its task, and audits the run.
    async fn conclude(
        &self,
        lease: &Lease<'_>,
        attempt: &Arc<Attempt>,
        target: Option<&Target>,
        ending: Ending,
    ) -> Handled {
        let planned = match ending {
            Ending::Turn(Err(error)) if target.is_none() && is_outage(&error) => Ok((Change::Postpone, error.kind())),
            Ending::Turn(turn) => turn.and_then(|turn| self.plan(attempt, turn)),
            Ending::Abandoned => Ok((Change::LoseRun, OutcomeKind::Cancelled)),
            Ending::Lost(Loss::Failed(error)) if !is_outage(&error) => Err(error),
            Ending::Lost(_) => {
                audit(attempt, target, OutcomeKind::Cancelled, None, None);
                // Whoever has the task now may have got it through this very message.
                return Handled::TryLater;
            }
        };
        let error = match planned {
            Ok((change, kind)) => match lease.write(|task, now| self.apply(&change, attempt, task, now)).await {
                Err(Loss::Failed(error)) if !is_outage(&error) => error,
                written => {
                    audit(
                        attempt,
                        target,
                        if written.is_ok() { kind } else { OutcomeKind::Cancelled },
                        None,
                        None,
                    );
                    return self.pass_on(&attempt.id, written, &change).await;
                }
            },
            Err(error) => error,
        };
        let error = match target {
            Some(target) => target.explain(&**attempt, error),
            None => error.with_effects(attempt.conversation.with_journal(|journal| journal.effects())),
        };
        let (text, reference) = Report::words(&error);
        let Ok(change) = self.failure(attempt, &error, text).map(Change::Finish) else {
            return Handled::TryLater;
        };
        audit(attempt, target, error.kind(), Some(error), reference);
        let written = lease.write(|task, now| self.apply(&change, attempt, task, now)).await;
        self.pass_on(&attempt.id, written, &change).await
    }

    fn plan(&self, attempt: &Attempt, turn: Turn) -> Result<(Change, OutcomeKind), Error> {
        Ok(match turn {
            Turn::Finished(output) => {
                let Output::Tool(result) = &output else {
                    return Err("a task's result is not a tool's".into());
                };
                (Change::Finish(self.completed(attempt, result)?), output.outcome())
            }
            Turn::Asked => (
                Change::Ask(attempt.conversation.begin_round(self.max_rounds)?),
                OutcomeKind::InputRequired,
            ),
            Turn::Paused(Pause::Delegated) => (Change::Delegate, OutcomeKind::Task),
            Turn::Paused(Pause::HandOver) => (Change::HandOver, OutcomeKind::Task),
        })
    }

    fn completed(&self, attempt: &Attempt, result: &ToolResult) -> Result<State, Error> {
        let json = encode::bare_tool_result(attempt.revision(), result)?;
        let limit = self.max_result_size.min(self.options.max_size);
        if json.len() > limit {
            return Err(CallError::TooLarge {
                size: json.len(),
                limit,
            }
            .into());
        }
        Ok(State::Completed(RawValue::from_string(json)?))
    }

    /// A task fails where its call would get a JSON-RPC error, and where the server is at fault.
    fn failure(&self, attempt: &Attempt, error: &Error, text: String) -> Result<State, Error> {
        if let Some(error) = encode::task_error(&attempt.call.tool, attempt.revision(), error, &text) {
            return Ok(State::Failed(raw(&error)?));
        }
        let told = |text| ToolResult::new().content(Content::text(text)).error();
        match self.completed(attempt, &told(text)) {
            Err(too_large) => {
                let json = encode::bare_tool_result(
                    attempt.revision(),
                    &told(too_large.with_effects(error.effects().cloned()).to_string()),
                )?;
                Ok(State::Completed(RawValue::from_string(json)?))
            }
            completed => completed,
        }
    }

    fn apply(&self, change: &Change, attempt: &Attempt, task: &mut Task, now: u64) -> Result<(), Error> {
        if let Some(message) = &attempt.journal().message {
            task.report(message, now);
        }
        match change {
            Change::Finish(end) => task.finish(end.clone(), now),
            Change::Ask(round) => {
                task.ask(round, &attempt.conversation.transcript(), now)?;
                task.check_size(self.options.max_size)?;
            }
            Change::Delegate => task.delegate(now),
            Change::HandOver | Change::Postpone => task.release(now),
            Change::LoseRun => task.lose_run(now, self.options.max_attempts),
        }
        Ok(())
    }

    /// A task that is ready for another run gets a new message before its old one goes.
    async fn pass_on(&self, id: &str, written: Result<Task, Loss>, change: &Change) -> Handled {
        let is_passed_on = match written {
            Ok(_) if matches!(change, Change::Postpone) => false,
            Ok(task) => !task.is_queued() || self.enqueue(id).await,
            Err(_) => false,
        };
        if is_passed_on { Handled::Done } else { Handled::TryLater }
    }
}

/// Only a denial ends the task. After any other failure of the hook, such as its database's, the task waits.
fn denial_or_outage(error: Error) -> Error {
    if matches!(error.inner(), CallError::Denied(_)) {
        return error;
    }
    tracing::error!(target: "mcp_tower::tasks", cause = error.to_string(), "a task's caller could not be restored");
    CallError::Refused(AdmissionError::Unavailable).into()
}

/// Follows the deadline of an attempt, which moves once its tool is known.
#[derive(Default)]
struct Timeout(Option<(std::time::Instant, BoxFuture<'static, ()>)>);

impl Timeout {
    fn poll(&mut self, attempt: &Attempt, cx: &mut std::task::Context<'_>) -> Poll<()> {
        let Some(deadline) = attempt.control.deadline() else {
            return Poll::Pending;
        };
        self.0.take_if(|(set_for, _)| *set_for != deadline);
        let sleep = || (attempt.clock().sleep)(deadline.saturating_duration_since(attempt.control.now()));
        self.0.get_or_insert_with(|| (deadline, sleep())).1.as_mut().poll(cx)
    }
}

fn audit(
    attempt: &Arc<Attempt>,
    target: Option<&Target>,
    kind: OutcomeKind,
    error: Option<Error>,
    reference: Option<String>,
) {
    let outcome = Outcome {
        kind,
        duration: attempt.control.elapsed(),
        error,
    };
    Panic::catch_and_log("the subscriber", || {
        outcome.log(
            "task run ended",
            "tools/call",
            Some(&attempt.call.tool),
            reference.as_deref(),
        )
    });
    if let Some(target) = target {
        target.audit(attempt.clone(), &outcome);
    }
    Panic::catch_and_log("an error's destructor", || drop(outcome));
}
