//! Tasks: long work that outlives its request.
//!
//! A task is the replay that questions use, with its record in a store in place of `requestState`. `task` is the state
//! machine, which does no I/O. `engine` serves requests, `worker` runs one attempt, and `pool` runs the workers.

mod attempt;
mod context;
mod engine;
mod lease;
mod listen;
mod methods;
mod options;
mod pool;
mod records;
mod slots;
mod task;
mod tools;
mod view;
mod watch;
mod worker;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

pub(crate) use self::engine::Engine;
pub(crate) use self::methods::METHODS;
pub use self::options::Tasks;
pub(crate) use self::task::Delivered;
pub(crate) use self::view::EXTENSION;
pub(crate) use self::worker::{Handled, Stop};
use super::extension::{Answer, Extension, Feed, Incoming};
use crate::handler::error::Error;
use crate::items::catalogs::Catalogs;
use crate::items::compile::{Compiler, Draft, TaskRules};
use crate::items::registry::Entry;
use crate::support::util::BoxFuture;

impl Extension for Engine {
    fn configure(&self, compiler: &mut Compiler) {
        let options = &self.options;
        compiler.tasks = Some(TaskRules {
            lifetime: options.lifetime,
            has_fallback_tools: options.fallback_tools,
        });
        let mistake = if options.has_shared_store && self.has_per_process_key {
            "tasks in a shared store are sealed with the state keys; set `Builder::state_keys`"
        } else if options.has_shared_queue && !options.has_shared_store {
            "a queue would deliver tasks in memory to instances that lack them; use `Tasks::new` with a shared store"
        } else {
            return;
        };
        compiler.report.mistake(self.location, mistake);
    }

    fn capability(&self, _: &[Entry]) -> Option<(&'static str, Value)> {
        Some((EXTENSION, json!({})))
    }

    fn items(self: Arc<Self>, entries: &[Entry], has_catalogs: bool) -> Vec<Draft> {
        tools::fallback_tools(self, entries, has_catalogs)
    }

    fn work(self: Arc<Self>, catalogs: &Arc<Catalogs>, stopping: Receiver<bool>) -> Option<BoxFuture<'static, ()>> {
        (self.options.workers > 0).then(|| pool::start(self, catalogs.clone(), stopping))
    }

    fn serverless_mistake(&self) -> Option<&'static str> {
        let mistake =
            "Its tasks' queue is in memory, so no task would outlive its request: use `Sqs::tasks` or `Redis::tasks`.";
        (!self.options.has_shared_queue).then_some(mistake)
    }

    fn answer<'a>(&'a self, request: Incoming<'a>) -> Option<Answer<'a>> {
        let is_ours = request.origin.revision.is_modern() && METHODS.contains(&&*request.envelope.method);
        is_ours.then(|| Box::pin(methods::answer(self, request)) as _)
    }

    fn permit(&self, request: Incoming<'_>, entry: &Entry) -> Result<(), Error> {
        methods::offer(self, request, entry)
    }

    fn take_over<'a>(&'a self, request: Incoming<'a>, entry: &'a Entry, arguments: &'a str) -> Option<Answer<'a>> {
        Some(Box::pin(methods::start(self, request, entry, arguments)))
    }

    fn listen<'a>(self: Arc<Self>, request: Incoming<'a>) -> BoxFuture<'a, Result<Option<Feed>, Error>> {
        Box::pin(listen::grant(self, request))
    }
}
