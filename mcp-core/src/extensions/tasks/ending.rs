//! Stores what a run's end means for its task, and audits the run.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::attempt::Attempt;
use super::engine::Engine;
use super::lease::{Lease, LeaseError};
use super::metrics;
use super::part::{Dialog, Part, raw};
use super::store::Edit;
use crate::backend::queue::is_outage;
use crate::backend::{Job, JobError, Status};
use crate::handler::caller::Caller;
use crate::handler::error::{CallError, Error, LogFields, Outcome, OutcomeKind};
use crate::handler::origin::{Origin, Pause};
use crate::handler::output::{Content, Output, Reply, ToolResult};
use crate::run::encode::{self, ErrorReply};
use crate::run::{Target, Turn};
use crate::support::time::{millis, now_millis};
use crate::support::unwind::Panic;

/// How often a task is put off because its caller's catalog lacks its tool, which a deploy may be about to add. That
/// is about ten minutes.
const MAX_POSTPONEMENTS: u32 = 24;

/// A task waits at least this many milliseconds for a quota.
const MIN_QUOTA_WAIT: u64 = 1000;

/// Why a run ended before its handler did.
pub(super) enum Interruption {
    /// The handler was dropped at an unknown point.
    Abandoned,
    Lost(LeaseError),
}

/// How a run, or a part of it, ended.
pub(super) type Ending<T> = Result<Result<T, Error>, Interruption>;

/// What a run's end does to its task.
enum Change {
    Complete(Part),
    /// With what the client is told, and what the application is.
    Fail(Part, String),
    /// Like `Fail`, once there are no attempts left.
    BackOff(Part, String),
    Ask(Part),
    Pause(Pause),
    /// Something that the run needs is down, and the handler has not started.
    Postpone(String),
    AwaitTool,
    LoseRun,
}

/// A run that has stopped.
pub(super) struct Conclusion<'a> {
    pub(super) engine: &'a Engine,
    pub(super) lease: &'a Lease,
    pub(super) attempt: &'a Attempt,
    pub(super) origin: &'a Arc<Origin>,
    /// `None` if the run did not get as far as choosing its tool.
    pub(super) target: Option<&'a Target>,
}

impl Conclusion<'_> {
    /// Returns the task as it is left, unless it is no longer this worker's.
    pub(super) async fn store(&self, ending: Ending<Turn>) -> Option<Job> {
        let planned = match ending {
            Ok(Err(error)) if self.target.is_none() && is_outage(&error) => {
                let cause = error.cause().map_or_else(|| error.to_string(), ToString::to_string);
                Ok((Change::Postpone(cause), error.kind()))
            }
            Ok(_) if self.target.is_some_and(|target| target.entry.is_none()) => {
                Ok((Change::AwaitTool, OutcomeKind::NotFound))
            }
            Ok(turn) => turn
                .and_then(|turn| self.plan(turn))
                .or_else(|error| self.wait_for_quota(error)),
            Err(Interruption::Abandoned) => Ok((Change::LoseRun, OutcomeKind::Task)),
            Err(Interruption::Lost(LeaseError::Failed(error))) => return self.fail(error, false).await,
            Err(Interruption::Lost(LeaseError::Taken)) => return self.lose().await,
        };
        match planned {
            Ok((change, kind)) => match self.write(&change).await {
                Err(LeaseError::Failed(error)) => self.fail(error, false).await,
                Err(LeaseError::Taken) => self.lose().await,
                Ok(job) => {
                    // The task could not go on elsewhere after all.
                    let error = job.error.filter(|_| job.status == Status::Failed).map(Error::from);
                    let kind = error
                        .as_ref()
                        .filter(|_| kind == OutcomeKind::Task)
                        .map_or(kind, Error::kind);
                    self.audit(kind, error, None, job.status.has_ended());
                    Some(job)
                }
            },
            Err(error) => {
                // A handler that has succeeded, and whose result was refused, would only do the same again.
                let may_pass = (matches!(error.inner(), CallError::Internal) || is_outage(&error))
                    && !self.target.is_some_and(Target::has_succeeded);
                self.fail(error, may_pass).await
            }
        }
    }

    /// Whoever took the task from this worker tells of its end.
    async fn lose(&self) -> Option<Job> {
        let kind = match self.lease.job().await.status {
            Status::Cancelled => OutcomeKind::Cancelled,
            _ => OutcomeKind::Task,
        };
        self.audit(kind, None, None, false);
        None
    }

    /// Hooks are asked again at each run, and a quota that is spent by then must not cost a task its work.
    fn wait_for_quota(&self, error: Error) -> Result<(Change, OutcomeKind), Error> {
        let until = match error.inner() {
            CallError::QuotaSpent { wait, .. } if !self.target.is_some_and(Target::has_started) => {
                now_millis().saturating_add(millis(*wait).max(MIN_QUOTA_WAIT))
            }
            _ => return Err(error),
        };
        if until >= self.attempt.job.expires {
            return Err(error);
        }
        let (until, for_report) = (Some(until), false);
        Ok((
            Change::Pause(Pause::Wait { until, for_report }),
            OutcomeKind::RateLimited,
        ))
    }

    fn plan(&self, turn: Turn) -> Result<(Change, OutcomeKind), Error> {
        let conversation = &self.origin.conversation;
        Ok(match turn {
            Turn::Finished(output) => {
                let Output::Tool(result) = &output else {
                    return Err("a task's result is not a tool's".into());
                };
                let (part, kind) = (self.result_part(result)?, output.outcome());
                if output.is_error() {
                    (Change::Fail(part, Reply(output).text()), kind)
                } else {
                    (Change::Complete(part), kind)
                }
            }
            Turn::Asked(_) => {
                let round = conversation.begin_round(self.engine.max_rounds)?;
                let dialog = Dialog::next_round(self.attempt.issued_keys.clone(), &round, &conversation.transcript())?;
                (Change::Ask(Part::Dialog(dialog)), OutcomeKind::InputRequired)
            }
            Turn::Paused(pause, _) => (Change::Pause(pause), OutcomeKind::Task),
        })
    }

    async fn fail(&self, error: Error, may_pass: bool) -> Option<Job> {
        let error = match self.target {
            Some(target) => target.explain(self.origin, error),
            None => error.with_effects(self.origin.conversation.with_journal(|journal| journal.effects())),
        };
        let (text, reference) = ErrorReply::words(&error);
        let (part, cause) = (self.error_part(&error, text), error.to_string());
        let job = self.store_failure(part, cause, may_pass).await;
        let is_final = job.as_ref().is_some_and(|job| job.status.has_ended());
        self.audit(error.kind(), Some(error), reference, is_final);
        job
    }

    async fn store_failure(&self, part: Result<Part, Error>, cause: String, may_pass: bool) -> Option<Job> {
        let written = match part {
            Ok(part) if may_pass => self.write(&Change::BackOff(part, cause)).await,
            Ok(part) => self.write(&Change::Fail(part, cause)).await,
            Err(error) => Err(LeaseError::Failed(error)),
        };
        let Err(LeaseError::Failed(error)) = written else {
            return written.ok();
        };
        let (task_id, cause) = (&self.attempt.job.id, error.to_string());
        tracing::error!(target: "mcp_tower::tasks", task_id, cause, "a task's end could not be stored");
        let give_up = |edit: &mut Edit<'_>, now| {
            edit.job.fail(JobError::Unstorable, now);
            Ok(())
        };
        self.lease.write(give_up).await.ok()
    }

    fn result_part(&self, result: &ToolResult) -> Result<Part, Error> {
        let json = encode::bare_tool_result(self.origin.revision, result)?;
        let (size, limit) = (json.len(), self.engine.max_result_size);
        if size > limit {
            return Err(CallError::TooLarge { size, limit }.into());
        }
        Ok(Part::Result(RawValue::from_string(json)?))
    }

    /// A client sees a task fail where its call would get a JSON-RPC error, and where the server is at fault.
    fn error_part(&self, error: &Error, text: String) -> Result<Part, Error> {
        let revision = self.origin.revision;
        if let Some(error) = encode::task_error(&self.attempt.job.tool, revision, error, &text) {
            return Ok(Part::Error(raw(&error)?));
        }
        let told = |text| ToolResult::new().content(Content::text(text)).error();
        self.result_part(&told(text)).or_else(|too_large| {
            let text = too_large.with_effects(error.effects().cloned()).to_string();
            let json = encode::bare_tool_result(revision, &told(text))?;
            Ok(Part::Result(RawValue::from_string(json)?))
        })
    }

    async fn write(&self, change: &Change) -> Result<Job, LeaseError> {
        self.lease.write(|edit, now| self.apply(change, edit, now)).await
    }

    fn apply(&self, change: &Change, edit: &mut Edit<'_>, now: u64) -> Result<(), Error> {
        let max_attempts = self.engine.options.max_attempts;
        edit.change_note(|note| {
            if let Some(message) = &self.attempt.steps.borrow().message {
                note.set_message(message, false);
            }
            match change {
                Change::Fail(_, cause) | Change::BackOff(_, cause) | Change::Postpone(cause) => note.set_cause(cause),
                _ => note.cause = None,
            }
        })?;
        if self.target.is_some_and(Target::has_started) {
            (edit.job.has_started, edit.job.postponements) = (true, 0);
        }
        match change {
            Change::Complete(result) => {
                edit.job.drop_parts();
                edit.show(result)?;
                edit.job.enter(Status::Completed, None, now);
            }
            Change::BackOff(..) if edit.job.is_repeatable && edit.job.has_attempts_left(max_attempts) => {
                edit.job.back_off(now);
            }
            Change::Fail(error, _) | Change::BackOff(error, _) => {
                edit.show(error)?;
                edit.job.enter(Status::Failed, None, now);
            }
            Change::Ask(dialog) => {
                edit.show(dialog)?;
                edit.job.enter(Status::Asking, None, now);
            }
            Change::Pause(Pause::Wait { until, for_report }) => match (for_report, edit.job.awaited_report) {
                (false, _) => edit.job.enter(Status::Sleeping, *until, now),
                (true, Some(_)) => edit.job.enter(Status::Delegated, *until, now),
                // The report came while the handler was running.
                (true, None) => edit.job.release(now),
            },
            Change::Pause(Pause::HandOver) => edit.job.release(now),
            Change::AwaitTool if edit.job.postponements >= MAX_POSTPONEMENTS => edit.job.fail(JobError::ToolGone, now),
            Change::Postpone(_) | Change::AwaitTool => edit.job.postpone(now),
            Change::LoseRun => edit.job.lose_run(now, max_attempts),
        }
        Ok(())
    }

    fn audit(&self, kind: OutcomeKind, error: Option<Error>, reference: Option<String>, is_final: bool) {
        let job = &self.attempt.job;
        let outcome = Outcome {
            kind,
            duration: self.origin.control.elapsed(),
            error,
            is_final,
        };
        let fields = LogFields {
            method: "tools/call",
            item: Some(&job.tool),
            who: self.origin.caller().map_or((None, None), Caller::who),
            task_id: Some(&job.id),
            reference: reference.as_deref(),
        };
        Panic::catch_and_log("the subscriber", || outcome.log("task run ended", fields));
        metrics::count_attempt(job, kind);
        if let Some(target) = self.target {
            target.audit(self.origin.clone(), &outcome);
        }
        Panic::catch_and_log("an error's destructor", || drop(outcome));
    }
}
