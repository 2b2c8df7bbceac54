//! A call of one tool by another.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::time::{Instant, timeout};

use super::{Target, Turn, replay};
use crate::handler::caller::Caller;
use crate::handler::context::{CallInfo, Items, Nesting};
use crate::handler::error::{CallError, Effects, Error, Outcome, OutcomeKind};
use crate::handler::item::{Item, ItemKind};
use crate::handler::origin::Origin;
use crate::handler::output::{Output, Reply};
use crate::handler::questions;
use crate::items::inventory::Inventory;
use crate::support::unwind::Panic;
use crate::support::util::{BoxFuture, lock};

/// How many calls deep tools may call one another.
const MAX_DEPTH: usize = 8;

impl Items for Inventory {
    fn visible<'a>(&'a self, caller: Option<&'a Caller>) -> Box<dyn Iterator<Item = &'a Item> + Send + Sync + 'a> {
        let visible = self.registry.all().filter(move |entry| entry.is_visible_to(caller));
        Box::new(visible.map(|entry| &*entry.item))
    }

    fn call_tool<'a>(
        self: Arc<Self>,
        from: &'a CallInfo,
        name: &'a str,
        arguments: String,
    ) -> BoxFuture<'a, Result<Reply, Error>> {
        Box::pin(async move {
            let call = key_prefix(from, name, &arguments)?;
            let result = match replay::find(&from.origin, &call, name)? {
                Some(earlier) => earlier,
                None => {
                    let target = resolve(&self, from, name, arguments, call.clone())?;
                    from.origin
                        .control
                        .uninterrupted(run_and_record(&target, from, &call))
                        .await
                }
            };
            result.map(Reply).map_err(|error| for_caller(error, from, name))
        })
    }

    fn may_read<'a>(self: Arc<Self>, origin: &'a Arc<Origin>, uri: &'a str) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move { Target::resource(&self, uri).is_permitted(origin).await })
    }
}

fn resolve(
    inventory: &Arc<Inventory>,
    from: &CallInfo,
    name: &str,
    arguments: String,
    key_prefix: String,
) -> Result<Target, Error> {
    let outer = from.subject.nesting.as_deref();
    let depth = outer.map_or(0, |outer| outer.depth) + 1;
    if depth > MAX_DEPTH {
        return Err(format!("tools call one another more than {MAX_DEPTH} deep").into());
    }
    let mut target = Target::named(inventory, ItemKind::Tool, name).with_arguments(arguments.into());
    let own_deadline = Instant::now().checked_add(target.timeout());
    target.nesting = Some(Arc::new(Nesting {
        depth,
        earlier_failures: from
            .origin
            .conversation
            .with_journal(|journal| journal.failures(&key_prefix)),
        key_prefix,
        outer_guards: from.subject.guards.clone(),
        values: from.subject.values.for_run(),
        has_shielded: AtomicBool::new(false),
        outer: from.subject.nesting.clone(),
        deadline: own_deadline
            .into_iter()
            .chain(outer.and_then(|outer| outer.deadline))
            .min(),
    }));
    Ok(target)
}

/// A call that is made again is another call, with steps and questions of its own.
fn key_prefix(from: &CallInfo, tool: &str, arguments: &str) -> Result<String, Error> {
    // Arguments that have no fingerprint cannot be read, and are refused before anything is asked.
    let mut call = format!("{tool}.{}", questions::fingerprint(arguments).unwrap_or_default());
    if from.follows_other_arguments {
        call = format!("{}/{call}", from.fingerprint()?);
    }
    let mut calls_made = lock(&from.memo().calls_made);
    let count = calls_made.entry(call.clone()).or_default();
    *count += 1;
    Ok(match count {
        1 => from.full_key(&format!("{call}/")),
        _ => from.full_key(&format!("{call}.{count}/")),
    })
}

async fn run_and_record(target: &Target, from: &CallInfo, call: &str) -> Result<Output, Error> {
    let (origin, uses) = (&from.origin, from.subject.values.uses());
    let audit = Audit {
        target,
        origin,
        started: Instant::now(),
        has_ended: false,
    };
    let item = target.entry.as_ref().map(|entry| &entry.item);
    let write = item
        .filter(|item| !item.read_only)
        .map(|item| target.values().begin_write(item.name()));
    let result = in_time(target, origin)
        .await
        .map_err(|error| target.explain(origin, error));
    let result = match audit.end(result) {
        Ok(output) if output.is_error() => Err(Error::tool(Reply(output).text())),
        other => other,
    };
    if let Some(write) = write
        && result.is_ok()
    {
        write.finish();
    }
    // Whatever its own hooks lent it is settled by now.
    origin.conversation.with_journal(|journal| journal.settle(call));
    if let Some(entry) = &target.entry {
        // Another try does no harm if nothing ran, or the tool says so, unless it would use the same confirmation.
        let is_repeatable = !target.has_started() || (entry.is_repeatable() && entry.policy.confirmation.is_none());
        if result.is_ok() || !is_repeatable {
            let has_used_value = from.subject.values.uses() > uses;
            replay::record(origin, call, &entry.item, &result, has_used_value).await?;
        }
    }
    result
}

/// Runs the tool within its timeout, and makes an error of its panic.
async fn in_time(target: &Target, origin: &Arc<Origin>) -> Result<Output, Error> {
    let mut running = pin!(async {
        match Panic::catch_future(target.run(origin, &mut ()))
            .await
            .map_err(CallError::Panic)??
        {
            Turn::Finished(output) => Ok(output),
            Turn::Asked(_) | Turn::Paused(..) => Err(Error::from("a nested call stopped without its caller")),
        }
    });
    let after = target.timeout();
    let has_shielded = || {
        target
            .nesting
            .as_ref()
            .is_some_and(|call| call.has_shielded.load(Relaxed))
    };
    match timeout(after, &mut running).await.ok() {
        Some(result) => result,
        // There is nowhere for it to go on unheard, so its caller waits.
        None if has_shielded() && origin.control.is_shielded() => running.await,
        None => Err(CallError::TimedOut {
            after,
            still_running: false,
        }
        .into()),
    }
}

/// Rewords an error that would otherwise seem to be about the tool that made the call.
fn for_caller(mut error: Error, from: &CallInfo, tool: &str) -> Error {
    if let Some(Effects::Whole) = error.effects() {
        error = error.with_effects(Effects::Part {
            tools: [(tool.to_owned(), 1)].into(),
            steps: 0,
        });
    }
    match error.inner_mut() {
        unknown @ CallError::Unknown => *unknown = CallError::NotFound,
        // A client asks for exactly the scopes in a challenge, and will need those of both tools.
        CallError::MissingScopes(scopes) => {
            for scope in from.item().map_or(&[][..], Item::scopes) {
                if !scopes.contains(scope) {
                    scopes.push(scope.clone());
                }
            }
        }
        _ => {}
    }
    error
}

/// Audits the call once, even if it is dropped halfway.
struct Audit<'a> {
    target: &'a Target,
    origin: &'a Arc<Origin>,
    started: Instant,
    has_ended: bool,
}

impl Audit<'_> {
    fn end(mut self, result: Result<Output, Error>) -> Result<Output, Error> {
        self.has_ended = true;
        match result {
            Ok(output) => {
                self.tell(output.outcome(), None);
                Ok(output)
            }
            Err(error) => {
                let outcome = self.tell(error.kind(), Some(error));
                Err(outcome.error.unwrap_or_else(|| CallError::Internal.into()))
            }
        }
    }

    fn tell(&self, kind: OutcomeKind, error: Option<Error>) -> Outcome {
        let outcome = Outcome {
            kind,
            duration: self.started.elapsed(),
            error,
            is_final: false,
        };
        self.target.audit(self.origin.clone(), &outcome);
        outcome
    }
}

impl Drop for Audit<'_> {
    fn drop(&mut self) {
        if !self.has_ended {
            let kind = if self.origin.conversation.has_unanswered() {
                OutcomeKind::InputRequired
            } else if self.origin.control.has_paused() {
                OutcomeKind::Task
            } else {
                OutcomeKind::Cancelled
            };
            self.tell(kind, None);
        }
    }
}
