//! Calls a handler through its interceptors' `around` hooks.

use std::sync::{Arc, Mutex, OnceLock};

use super::admit::{Admitted, Run};
use super::target::Stage;
use super::{confirm, replay, review};
use crate::handler::context::{CallInfo, Lent, Values};
use crate::handler::error::{CallError, Error};
use crate::handler::interceptor::{DynInterceptor, Next, Proceed};
use crate::handler::item::{ItemKind, TaskUse};
use crate::handler::origin::Counted;
use crate::handler::output::{Output, Reply};
use crate::handler::questions;
use crate::support::json::SharedJson;
use crate::support::util::{BoxFuture, lock, out_of_line};

const HALF_WRITTEN: &str = "failed after using a value that an interceptor lent, and the call went on, so half of its \
    writes could be committed; pass its error on, or retry outside that interceptor";

/// What is left of a call: these interceptors, and then the handler.
#[derive(Clone, Copy)]
struct Chain<'a, 'run> {
    run: Run<'run>,
    admitted: &'a Admitted,
    /// Whether those came from a hook.
    has_new_arguments: bool,
    interceptors: &'a [Arc<dyn DynInterceptor>],
    /// Raised when a handler that runs to completion starts, and kept until the hooks around it have ended too.
    shield: &'a OnceLock<Counted<'run>>,
    /// The arguments of each run of the handler that a hook has started, and whether it succeeded.
    runs: &'a Mutex<Vec<(SharedJson, bool)>>,
    values: &'a Values,
    /// The last reply that was marked as an error, and that a hook was given as one.
    failed_reply: &'a Mutex<Option<Reply>>,
}

pub(super) async fn call(run: Run<'_>, admitted: &Admitted) -> Result<Output, Error> {
    if let Some(question) = &run.entry.policy.confirmation {
        out_of_line(confirm::confirm(run, admitted, question, "")).await?;
    }
    let output = if run.entry.policy.interceptors.is_empty() {
        handle(run, admitted, Arc::new(run.view(admitted)), &OnceLock::new()).await?
    } else {
        out_of_line(through_hooks(run, admitted)).await?
    };
    if run.target.has_reached(Stage::HandlerSucceeded) && !output.is_error() {
        run.target.reach(Stage::Succeeded);
    }
    Ok(output)
}

async fn through_hooks(run: Run<'_>, admitted: &Admitted) -> Result<Output, Error> {
    let chain = Chain {
        run,
        admitted,
        has_new_arguments: false,
        interceptors: &run.entry.policy.interceptors,
        shield: &OnceLock::new(),
        runs: &Mutex::default(),
        values: &run.target.values(),
        failed_reply: &Mutex::default(),
    };
    Ok(chain.go_on().await.or_else(|error| chain.reply_behind(error))?.0)
}

async fn handle<'run>(
    Run { origin, target, entry }: Run<'run>,
    admitted: &Admitted,
    call: Arc<CallInfo>,
    shield: &OnceLock<Counted<'run>>,
) -> Result<Output, Error> {
    let decoded = lock(&admitted.start).take();
    let start = match decoded {
        Some(start) => start,
        None => (entry.handler.decode)(&admitted.arguments).map_err(|_| "the arguments no longer decode")?,
    };
    if matches!(entry.item.task, TaskUse::Always | TaskUse::Required) {
        out_of_line(call.begin_task_work()).await?;
    }
    if entry.policy.run_to_completion {
        shield.get_or_init(|| origin.control.shield());
        if let Some(nesting) = &target.nesting {
            nesting.note_shield();
        }
    }
    target.reach(Stage::HandlerStarted);
    let result = start(call).await;
    target.reach(match &result {
        Ok(output) if !output.is_error() => Stage::HandlerSucceeded,
        _ => Stage::HandlerFailed,
    });
    result
}

impl Chain<'_, '_> {
    async fn go_on(self) -> Result<Reply, Error> {
        let Some((interceptor, interceptors)) = self.interceptors.split_first() else {
            self.run.target.record(&self.admitted.arguments);
            let result = self.handle_for_hook().await;
            return result.map(Reply).map_err(|error| review::map_error(self.run, error));
        };
        interceptor
            .around(&self.view(), Next(&Self { interceptors, ..self }))
            .await
    }

    fn view(self) -> CallInfo {
        let mut call = self.run.view(self.admitted);
        call.subject.values = self.values.clone();
        call
    }

    async fn go_on_lending(self, lent: Vec<Lent>) -> Result<Reply, Error> {
        let values = &lent.into_iter().fold(self.values.clone(), Values::with);
        let reply = Chain { values, ..self }.go_on().await?;
        if reply.is_error() {
            let error = Error::tool(reply.text()).with_reason("the result is marked as an error");
            *lock(self.failed_reply) = Some(reply);
            return Err(error);
        }
        if let Some(tool) = values.failed_write() {
            return Err(format!("`{tool}` {HALF_WRITTEN}").into());
        }
        review::rehearse(self.run, reply.0.clone()).await?;
        Ok(reply)
    }

    /// The whole reply that an error stands for, if the hooks have passed that on.
    fn reply_behind(self, error: Error) -> Result<Reply, Error> {
        let is_passed_on = |reply: &Reply| matches!(error.inner(), CallError::Tool(text) if *text == reply.text());
        lock(self.failed_reply).take().filter(is_passed_on).ok_or(error)
    }

    /// Arguments from a hook are trusted no more than the client's.
    async fn go_on_with(self, arguments: String) -> Result<Reply, Error> {
        let run = self.run;
        let admitted = run.admit(arguments.into()).await?;
        run.before(&admitted).await?;
        if let Some(question) = &run.entry.policy.confirmation {
            let fingerprint = questions::fingerprint(&admitted.arguments)?;
            if fingerprint != questions::fingerprint(&self.admitted.arguments)? {
                confirm::confirm(run, &admitted, question, &format!("{fingerprint}/")).await?;
            }
        }
        Chain {
            admitted: &admitted,
            has_new_arguments: true,
            ..self
        }
        .go_on()
        .await
    }

    /// A hook may run the handler several times. If a later run asks something, the hook starts again, and must then get
    /// the results of the earlier runs without their effects.
    async fn handle_for_hook(self) -> Result<Output, Error> {
        let Run { origin, entry, target } = self.run;
        let arguments = &self.admitted.arguments;
        let (position, follows_other_arguments, repeats) = {
            let mut runs = lock(self.runs);
            let is_same = |other: &SharedJson| **other == **arguments;
            let follows_other = runs.first().is_some_and(|(first, _)| !is_same(first));
            let repeats = runs
                .iter()
                .filter(|(other, succeeded)| *succeeded && is_same(other))
                .count();
            runs.push((arguments.clone(), false));
            (runs.len() - 1, follows_other, repeats)
        };
        let is_recorded = entry.item.kind == ItemKind::Tool
            && !entry.item.read_only
            && (entry.policy.confirmation.is_some() || self.has_new_arguments);
        if !is_recorded {
            return self.handle(follows_other_arguments).await;
        }
        let view = self.run.view(self.admitted);
        let call = view.full_key(&format!("{}.{repeats}/", view.fingerprint()?));
        let output = match replay::find(origin, &call, entry.item.name())? {
            Some(earlier) => earlier.inspect(|_| target.reach(Stage::HandlerSucceeded)),
            None => {
                let handling = async {
                    let uses = self.values.uses();
                    let result = self.handle(follows_other_arguments).await;
                    if result.as_ref().is_ok_and(|output| !output.is_error()) {
                        replay::record(origin, &call, &entry.item, &result, self.values.uses() > uses).await?;
                    }
                    result
                };
                Box::pin(origin.control.uninterrupted(handling)).await
            }
        }?;
        lock(self.runs)[position].1 = !output.is_error();
        Ok(output)
    }

    async fn handle(self, follows_other_arguments: bool) -> Result<Output, Error> {
        let mut call = self.view();
        call.follows_other_arguments = follows_other_arguments;
        call.subject.values = self.values.for_run();
        let item = &self.run.entry.item;
        let write = (!item.read_only).then(|| call.subject.values.begin_write(item.name()));
        let output = handle(self.run, self.admitted, Arc::new(call), self.shield).await?;
        if let Some(write) = write
            && !output.is_error()
        {
            write.finish();
        }
        Ok(output)
    }
}

impl Proceed for Chain<'_, '_> {
    fn proceed(&self, arguments: Option<String>) -> BoxFuture<'_, Result<Reply, Error>> {
        match arguments {
            None => Box::pin(self.go_on()),
            Some(arguments) => Box::pin(self.go_on_with(arguments)),
        }
    }

    fn proceed_lending(&self, values: Vec<Lent>) -> BoxFuture<'_, Result<Reply, Error>> {
        Box::pin(self.go_on_lending(values))
    }
}
