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
use crate::support::util::out_of_line;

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
        let sent = self.arguments.clone().ok_or("a run was started without arguments")?;
        let admitted = run.admit(sent).await?;
        self.record(&admitted.arguments);
        starter.admitted(entry, &admitted.arguments).await?;
        if !entry.policy.interceptors.is_empty() {
            out_of_line(run.before(&admitted)).await?;
        }
        loop {
            let turn = {
                let mut performing = pin!(perform(run, &admitted));
                poll_fn(|cx| match performing.as_mut().poll(cx) {
                    Poll::Ready(result) => Poll::Ready(result.map(Turn::Finished)),
                    Poll::Pending => poll_stop(run, &admitted),
                })
                .await?
            };
            if !matches!(turn, Turn::Asked(_)) || !out_of_line(starter.ask()).await? {
                return Ok(turn);
            }
            origin.control.allow(self.timeout());
        }
    }
}

/// Is ready if a handler that waits has paused, or has a question unanswered. The steps and nested calls that are under
/// way finish first.
#[inline(never)]
fn poll_stop(run: Run<'_>, admitted: &Admitted) -> Poll<Result<Turn, Error>> {
    let (control, conversation) = (&run.origin.control, &run.origin.conversation);
    // A nested call stops only with the outermost.
    if run.target.nesting.is_some() || control.is_busy() {
        return Poll::Pending;
    }
    let turn = match control.take_pause() {
        _ if conversation.has_unanswered() => Turn::Asked(admitted.arguments.clone()),
        Some(pause) => Turn::Paused(pause, admitted.arguments.clone()),
        None => return Poll::Pending,
    };
    conversation.with_journal(|journal| journal.check_complete())?;
    Poll::Ready(Ok(turn))
}

async fn perform(run: Run<'_>, admitted: &Admitted) -> Result<Output, Error> {
    let mut output = around::call(run, admitted)
        .await
        .map_err(|error| review::error(run, error))?;
    review::output(run, &mut output).await?;
    if let Some(clearing) = relayed::clearing(run.entry)
        && let Some(sent) = &run.target.arguments
        && let Output::Tool(result) = &mut output
    {
        relayed::note_dropped_nulls(clearing, sent, &admitted.arguments, result);
    }
    Ok(output)
}
