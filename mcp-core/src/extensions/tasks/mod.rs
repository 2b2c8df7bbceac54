//! Tasks: long work that outlives its request.
//!
//! A task is the replay that questions use, kept as a job in place of `requestState`. Its state machine is the job's.
//!
//! | Files | Job |
//! |---|---|
//! | `options`, `context`, `linking` | What an application and a handler say |
//! | `part`, `delegation`, `seal`, `store`, `import` | What is stored |
//! | `engine`, `admin` | Making, finding and changing a task |
//! | `view`, `client`, `offer`, `methods`, `tools`, `listen` | Clients |
//! | `attempt`, `lease`, `origin`, `run`, `ending` | One run |
//! | `workers`, `pool`, `wake`, `upkeep`, `metrics` | Who runs tasks, and when |

mod admin;
mod attempt;
mod client;
mod context;
mod delegation;
mod ending;
mod engine;
mod import;
mod lease;
mod linking;
mod listen;
mod methods;
mod metrics;
mod offer;
mod options;
mod origin;
mod part;
mod pool;
mod run;
mod seal;
mod store;
mod tools;
mod upkeep;
mod view;
mod wake;
mod workers;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

pub use self::admin::{TaskFilter, TaskInfo, TaskPage};
use self::engine::Tools;
pub(crate) use self::engine::{Engine, ServerFacts};
pub(crate) use self::linking::MakeEngine;
pub(crate) use self::methods::METHODS;
#[cfg(feature = "events")]
pub(crate) use self::options::{Restore, Waker};
pub use self::options::{Tasks, WakeUp};
pub(crate) use self::part::Report;
pub(crate) use self::view::EXTENSION;
#[cfg(feature = "events")]
pub(crate) use self::workers::{Worker, Workers};
use super::extension::{Answer, Extension, Feed, Incoming};
use crate::backend::SharedBackend;
use crate::handler::error::Error;
use crate::items::catalogs::Catalogs;
use crate::items::compile::{Compiler, Draft, TaskRules};
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::support::util::BoxFuture;

impl Extension for Engine {
    fn configure(&self, compiler: &mut Compiler) {
        let options = &self.options;
        compiler.tasks = Some(TaskRules {
            lifetime: options.lifetime,
            has_fallback_tools: options.fallback_tools,
        });
        if let Some((location, mistake)) = self.mistake {
            compiler.report.mistake(location, mistake);
        }
    }

    fn capability(&self, _: &[Entry]) -> Option<(&'static str, Value)> {
        Some((EXTENSION, json!({})))
    }

    fn items(self: Arc<Self>, entries: &[Entry], has_catalogs: bool) -> Vec<Draft> {
        let tools = entries.iter().filter(|entry| entry.tool().is_some());
        let fixed = tools.map(|entry| entry.item.name().to_owned()).collect();
        self.tools.get_or_init(|| Tools { fixed, has_catalogs });
        tools::fallback_tools(self, entries, has_catalogs)
    }

    fn built(&self, fixed: &Arc<Inventory>) {
        self.fixed.get_or_init(|| Arc::downgrade(fixed));
    }

    fn backend(&self) -> Option<&SharedBackend> {
        self.is_shared.then_some(&self.store.queue.backend)
    }

    fn work(self: Arc<Self>, catalogs: &Arc<Catalogs>, stopping: Receiver<bool>) -> Option<BoxFuture<'static, ()>> {
        // Lambda freezes a process between events, so a worker there would only take tasks and stall them.
        let is_frozen = self.is_shared && std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some();
        (self.options.waker.is_none() && !is_frozen).then(|| pool::start(self, catalogs.clone(), stopping))
    }

    fn shut_down(&self) {
        self.is_shut_down.send_replace(true);
    }

    fn cut_short(&self) {
        self.is_cut_short.send_replace(true);
    }

    fn serverless_mistake(&self) -> Option<&'static str> {
        let mistake =
            "Its tasks are in memory, so none would outlive its request: give it a backend, and `Sqs::wakes`.";
        (!self.is_shared).then_some(mistake)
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
