//! Runs a task once: claims it, runs its tool from the top, and stores how that ended.

use std::collections::BTreeMap;
use std::future::{pending, poll_fn};
use std::sync::{Arc, OnceLock};
use std::task::{Poll, ready};
use std::time::Duration;

use serde_json::value::RawValue;
use tracing::Instrument;

use super::attempt::{Attempt, ShouldHandOver};
use super::engine::{Engine, is_id};
use super::lease::{Lease, LeaseError, is_outage};
use super::task::{Claim, MAX_STEPS, Status, Task, raw};
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::{CallError, Error, LOG_TARGET, Outcome, OutcomeKind};
use crate::handler::item::ItemKind;
use crate::handler::origin::{ClientLogs, Control, DeadlineTimer, Memory, Origin, Pause};
use crate::handler::output::{Content, Output, ToolResult};
use crate::handler::questions::{Journal, Question};
use crate::items::catalogs::{Catalogs, SOURCE_DEADLINE};
use crate::protocol::{AdmissionError, Revision};
use crate::run::encode::{self, ErrorReply};
use crate::run::{Target, Turn};
use crate::support::limits::Budget;
use crate::support::unwind::Panic;
use crate::support::util::BoxFuture;

/// When a worker must give a task up.
pub(crate) struct Stop {
    hand_over: ShouldHandOver,
    abandon: BoxFuture<'static, ()>,
    /// For tests: die, with nothing written, once this many steps are stored.
    die_after_steps: Option<usize>,
}

impl Stop {
    /// `hand_over` is asked between steps, given the longest so far. Once `abandon` is ready the handler is dropped.
    pub(crate) fn new(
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
pub(crate) enum Handled {
    /// Remove it.
    Done,
    /// Leave it to be delivered again.
    TryLater,
}

/// Why a run ended before its handler did.
enum Interruption {
    /// The handler was dropped at an unknown point.
    Abandoned,
    Lost(LeaseError),
}

/// How a run, or a part of it, ended.
type Ending<T> = Result<Result<T, Error>, Interruption>;

/// What a run's end does to its task.
enum Change {
    Finish(Status),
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
        let attempt = Arc::new(Attempt::new(id, &task, hand_over));
        let span = tracing::info_span!(target: LOG_TARGET, "mcp_task", gen_ai.tool.name = task.call.tool, traceparent = task.call.traceparent);
        let target = OnceLock::new();
        let running = async {
            let mut origin = origin_of(&attempt, task.call.caller.as_ref().map(StoredCaller::restore));
            let ending = async {
                if let (Some(restore), Some(caller)) = (&self.options.restore, origin.caller.clone()) {
                    origin.control.allow(catalogs.fixed.rules.timeout);
                    let restoring = async { restore(caller).await.map_err(denied_or_outage) };
                    match self.drive(&lease, &attempt, &origin, restoring, &mut stop).await? {
                        Ok(restored) => origin = origin_of(&attempt, Some(restored)),
                        Err(error) => return Ok(Err(error)),
                    }
                }
                let performing = self.perform(catalogs, &origin, task, &target);
                self.drive(&lease, &attempt, &origin, performing, &mut stop).await
            };
            let ending = ending.await;
            if !matches!(ending, Ok(Ok(Turn::Finished(_)))) {
                origin.control.cancel();
            }
            attempt.close();
            self.conclude(&lease, &attempt, &origin, target.get(), ending).await
        };
        running.instrument(span).await
    }

    async fn perform(
        &self,
        catalogs: &Catalogs,
        origin: &Arc<Origin>,
        task: Task,
        target: &OnceLock<Target>,
    ) -> Result<Turn, Error> {
        let (transcript, arguments) = (task.transcript()?, task.call.arguments.get().to_owned());
        // Nested calls may take half of the room that is left, so that they do not crowd out steps and answers.
        let room = self.options.max_size.saturating_sub(arguments.len()) / 2;
        origin
            .conversation
            .resume(transcript, Journal::new(task.steps, room, MAX_STEPS));
        origin.control.allow(SOURCE_DEADLINE);
        let inventory = &catalogs.choose(origin).await?;
        let target = target
            .get_or_init(|| Target::named(inventory, ItemKind::Tool, &task.call.tool).with_arguments(arguments.into()));
        origin.control.allow(target.timeout());
        target.run(origin, &mut ()).await
    }

    /// Polls `run` for as long as the lease is safe, and keeps the lease meanwhile.
    async fn drive<T>(
        &self,
        lease: &Lease<'_>,
        attempt: &Attempt,
        origin: &Origin,
        run: impl Future<Output = Result<T, Error>>,
        stop: &mut Stop,
    ) -> Ending<T> {
        let control = &origin.control;
        let losing = async {
            let error = lease.keep(attempt, self.options.max_size).await;
            attempt.close();
            control.cancel();
            control.until(|| !control.is_shielded()).await;
            error
        };
        let dying = poll_fn(|_| match stop.die_after_steps {
            Some(steps) if attempt.steps.borrow().new >= steps => Poll::Ready(()),
            _ => Poll::Pending,
        });
        let (mut run, mut timer) = (Box::pin(Panic::catch_future(run)), DeadlineTimer::default());
        let running = poll_fn(|cx| {
            control.driver.register(cx.waker());
            // The handler is paused, as by a freeze or an outage, until the store says whose the task is.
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

    /// Stores what the run's end means for its task, and audits the run.
    async fn conclude(
        &self,
        lease: &Lease<'_>,
        attempt: &Attempt,
        origin: &Arc<Origin>,
        target: Option<&Target>,
        ending: Ending<Turn>,
    ) -> Handled {
        let planned = match ending {
            Ok(Err(error)) if target.is_none() && is_outage(&error) => Ok((Change::Postpone, error.kind())),
            Ok(turn) => turn.and_then(|turn| self.plan(origin, turn)),
            Err(Interruption::Abandoned) => Ok((Change::LoseRun, OutcomeKind::Cancelled)),
            Err(Interruption::Lost(LeaseError::Failed(error))) if !is_outage(&error) => Err(error),
            Err(Interruption::Lost(_)) => {
                audit(attempt, origin, target, OutcomeKind::Cancelled, None, None);
                // Whoever has the task now may have got it through this very message.
                return Handled::TryLater;
            }
        };
        let error = match planned {
            Ok((change, kind)) => match lease
                .write(|task, now| self.apply(&change, attempt, origin, task, now))
                .await
            {
                Err(LeaseError::Failed(error)) if !is_outage(&error) => error,
                written => {
                    audit(
                        attempt,
                        origin,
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
            Some(target) => target.explain(origin, error),
            None => error.with_effects(origin.conversation.with_journal(|journal| journal.effects())),
        };
        let (text, reference) = ErrorReply::words(&error);
        let Ok(change) = self
            .failed(&attempt.call.tool, origin, &error, text)
            .map(Change::Finish)
        else {
            return Handled::TryLater;
        };
        audit(attempt, origin, target, error.kind(), Some(error), reference);
        let written = lease
            .write(|task, now| self.apply(&change, attempt, origin, task, now))
            .await;
        self.pass_on(&attempt.id, written, &change).await
    }

    fn plan(&self, origin: &Origin, turn: Turn) -> Result<(Change, OutcomeKind), Error> {
        Ok(match turn {
            Turn::Finished(output) => {
                let Output::Tool(result) = &output else {
                    return Err("a task's result is not a tool's".into());
                };
                (Change::Finish(self.completed(origin, result)?), output.outcome())
            }
            Turn::Asked(_) => (
                Change::Ask(origin.conversation.begin_round(self.max_rounds)?),
                OutcomeKind::InputRequired,
            ),
            Turn::Paused(Pause::Delegated, _) => (Change::Delegate, OutcomeKind::Task),
            Turn::Paused(Pause::HandOver, _) => (Change::HandOver, OutcomeKind::Task),
        })
    }

    fn completed(&self, origin: &Origin, result: &ToolResult) -> Result<Status, Error> {
        let json = encode::bare_tool_result(origin.revision, result)?;
        let limit = self.max_result_size.min(self.options.max_size);
        if json.len() > limit {
            return Err(CallError::TooLarge {
                size: json.len(),
                limit,
            }
            .into());
        }
        Ok(Status::Completed(RawValue::from_string(json)?))
    }

    /// A task fails where its call would get a JSON-RPC error, and where the server is at fault.
    fn failed(&self, tool: &str, origin: &Origin, error: &Error, text: String) -> Result<Status, Error> {
        if let Some(error) = encode::task_error(tool, origin.revision, error, &text) {
            return Ok(Status::Failed(raw(&error)?));
        }
        let told = |text| ToolResult::new().content(Content::text(text)).error();
        match self.completed(origin, &told(text)) {
            Err(too_large) => {
                let json = encode::bare_tool_result(
                    origin.revision,
                    &told(too_large.with_effects(error.effects().cloned()).to_string()),
                )?;
                Ok(Status::Completed(RawValue::from_string(json)?))
            }
            completed => completed,
        }
    }

    fn apply(
        &self,
        change: &Change,
        attempt: &Attempt,
        origin: &Origin,
        task: &mut Task,
        now: u64,
    ) -> Result<(), Error> {
        if let Some(message) = &attempt.steps.borrow().message {
            task.report(message, now);
        }
        match change {
            Change::Finish(end) => task.finish(end.clone(), now),
            Change::Ask(round) => {
                task.ask(round, &origin.conversation.transcript(), now)?;
                task.check_size(self.options.max_size)?;
            }
            Change::Delegate => task.delegate(now),
            Change::HandOver | Change::Postpone => task.release(now),
            Change::LoseRun => task.lose_run(now, self.options.max_attempts),
        }
        Ok(())
    }

    /// A task that is ready for another run gets a new message before its old one goes.
    async fn pass_on(&self, id: &str, written: Result<Task, LeaseError>, change: &Change) -> Handled {
        let is_passed_on = match written {
            Ok(_) if matches!(change, Change::Postpone) => false,
            Ok(task) => !task.is_queued() || self.enqueue(id).await,
            Err(_) => false,
        };
        if is_passed_on { Handled::Done } else { Handled::TryLater }
    }
}

/// Only a denial ends the task. After any other failure of the hook, such as its database's, the task waits.
fn denied_or_outage(error: Error) -> Error {
    if matches!(error.inner(), CallError::Denied(_)) {
        return error;
    }
    tracing::error!(target: "mcp_tower::tasks", cause = error.to_string(), "a task's caller could not be restored");
    CallError::Refused(AdmissionError::Unavailable).into()
}

/// What stands for the request in a worker.
fn origin_of(attempt: &Arc<Attempt>, caller: Option<Caller>) -> Arc<Origin> {
    let call = &attempt.call;
    Arc::new(Origin {
        // Running tasks are outside the budget for requests.
        memory: Memory::reserve(&Budget::new(usize::MAX), Caller::owner(caller.as_ref()).clone(), 0),
        caller,
        // One that a later version added is written as the newest that this one knows.
        revision: Revision::parse(&call.revision).unwrap_or(Revision::ALL[0]),
        envelope: None,
        task: Some(attempt.clone()),
        uri: call.path.as_ref().and_then(|path| path.parse().ok()),
        headers: Default::default(),
        extensions: Default::default(),
        capabilities: Some(call.capabilities.get().into()),
        takes_answers: true,
        reaches_client: call.takes_questions,
        is_reply_only: true,
        logs: ClientLogs::Fixed(None),
        task_offer: OnceLock::new(),
        control: Control::new(None),
        conversation: Default::default(),
        outbox: Default::default(),
    })
}

fn audit(
    attempt: &Attempt,
    origin: &Arc<Origin>,
    target: Option<&Target>,
    kind: OutcomeKind,
    error: Option<Error>,
    reference: Option<String>,
) {
    let outcome = Outcome {
        kind,
        duration: origin.control.elapsed(),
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
        target.audit(origin.clone(), &outcome);
    }
    Panic::catch_and_log("an error's destructor", || drop(outcome));
}
