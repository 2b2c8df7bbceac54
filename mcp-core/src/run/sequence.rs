//! The order of a run's steps.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::admit::{Admitted, Run};
use super::target::Target;
use super::{around, relayed, review};
use crate::handler::error::Error;
use crate::handler::origin::{Origin, Pause};
use crate::handler::output::Output;
use crate::items::registry::Entry;
use crate::support::json::SharedJson;

/// How a run ended, unless it failed. One that has not finished has the arguments to go on with.
pub(crate) enum Turn {
    Finished(Output),
    /// The origin's conversation has questions to ask. With the answers, run it again.
    Asked(SharedJson),
    /// The handler stopped so that it can go on elsewhere, or later, as a task.
    Paused(Pause, SharedJson),
}

/// What a request adds between the steps of a run. It can refuse the call, but it can skip nothing.
pub(crate) trait Starter: Send {
    fn permitted(&mut self, _entry: &Entry) -> Result<(), Error> {
        Ok(())
    }

    fn admitted(&mut self, _entry: &Entry, _arguments: &str) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Gets the answers to the open questions, and returns whether it could without ending the run.
    fn ask(&mut self) -> impl Future<Output = Result<bool, Error>> + Send {
        async { Ok(false) }
    }
}

impl Starter for () {}

impl Target {
    pub(crate) async fn run(&self, origin: &Arc<Origin>, starter: &mut impl Starter) -> Result<Turn, Error> {
        let entry = self.permit(origin).await?;
        starter.permitted(entry)?;
        let run = Run {
            origin,
            target: self,
            entry,
        };
        let admitted = run.admit().await?;
        starter.admitted(entry, &admitted.arguments).await?;
        run.before(&admitted).await?;
        loop {
            match attempt(run, &admitted).await? {
                Turn::Asked(_) if starter.ask().await? => origin.control.allow(self.timeout()),
                turn => return Ok(turn),
            }
        }
    }
}

/// Runs the handler until it finishes, pauses, or waits with a question unanswered. Before either of the last two, the
/// steps and nested calls that are under way finish.
async fn attempt(run: Run<'_>, admitted: &Admitted) -> Result<Turn, Error> {
    let Origin {
        control, conversation, ..
    } = &**run.origin;
    let mut performing = pin!(perform(run, admitted));
    poll_fn(|cx| {
        if let Poll::Ready(result) = performing.as_mut().poll(cx) {
            return Poll::Ready(result.map(Turn::Finished));
        }
        // A nested call stops only with the outermost.
        if run.target.nesting.is_some() || control.is_busy() {
            return Poll::Pending;
        }
        let turn = match control.take_pause() {
            _ if conversation.has_unanswered() => Turn::Asked(admitted.arguments.clone()),
            Some(pause) => Turn::Paused(pause, admitted.arguments.clone()),
            None => return Poll::Pending,
        };
        Poll::Ready(
            conversation
                .with_journal(|journal| journal.check_complete())
                .map(|()| turn),
        )
    })
    .await
}

async fn perform(run: Run<'_>, admitted: &Admitted) -> Result<Output, Error> {
    let result = around::call(run, admitted).await;
    let mut output = review::review(run, result).await?;
    if let Some(clearing) = relayed::clearing(run.entry)
        && let Some(sent) = &run.target.arguments
        && let Output::Tool(result) = &mut output
    {
        relayed::note_dropped_nulls(clearing, sent, &admitted.arguments, result);
    }
    Ok(output)
}
