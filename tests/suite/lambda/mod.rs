//! Lambda's events, run with no emulator.

mod deadlines;
mod discovery;
mod front_doors;
mod identity;
mod in_memory;
mod panics;
mod process;
mod sizes;
mod streaming;
mod tasks;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_tower::{Allowance, BoxError, RateStore, Usage};
use mcp_tower::{Builder, CallInfo, Interceptor, NoArgs, Outcome, OutcomeKind, Progress, Server, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Wait {
    seconds: u32,
}

/// A server with `hello`; `wait`, which reports progress each second; and `commit`, a `wait` that runs to completion.
fn server() -> Builder {
    let wait = async |Wait { seconds }, cx: mcp_tower::Context| {
        for second in 0..seconds {
            cx.progress(Progress::new(second));
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok("waited")
    };
    Server::builder("function", "1.0")
        .timeout(Duration::from_secs(3600))
        .tool(Tool::new("hello", "Says hello."), async |_: NoArgs, _| Ok("hello"))
        .tool(Tool::new("wait", "Waits."), wait)
        .tool(Tool::new("commit", "Waits, come what may.").run_to_completion(), wait)
}

/// Stands for a rate limit's store that every instance shares. Its windows never close.
#[derive(Default)]
struct Counts(Mutex<HashMap<String, u64>>);

impl RateStore for Counts {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        let mut counts = self.0.lock().unwrap();
        let count = counts.entry(allowance.key().into()).or_default();
        *count += 1;
        Ok(Usage::new(*count, allowance.window()))
    }
}

/// Records how each call ends.
#[derive(Clone, Default)]
struct Audit(Arc<Mutex<Vec<OutcomeKind>>>);

impl Audit {
    fn take(&self) -> Vec<OutcomeKind> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Interceptor for Audit {
    fn after(&self, _: &CallInfo, outcome: &Outcome) {
        self.0.lock().unwrap().push(outcome.kind());
    }
}
