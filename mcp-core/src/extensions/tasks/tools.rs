//! The two ordinary tools through which a client without the extension follows a task.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::select;
use tokio::time::{Instant, sleep};

use super::client::Client;
use super::engine::Engine;
use crate::backend::Status;
use crate::handler::context::Context;
use crate::handler::error::{CallError, Error};
use crate::handler::item::TaskUse;
use crate::handler::output::{Content, ToolResult};
use crate::items::compile::Draft;
use crate::items::definition::Tool;
use crate::items::group::Group;
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;

/// Hosts cut a silent call after a minute.
const MAX_WAIT: Duration = Duration::from_secs(45);

/// The time kept back for saying that the task is still running, before a host's own deadline.
const MARGIN: Duration = Duration::from_secs(1);

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// The id that the call which started the task returned.
    task_id: String,
}

/// What a call returns in place of its result.
pub(super) fn handle_text(id: &str) -> ToolResult {
    let text = format!(r#"The work goes on as task {id}. Call task_wait with {{"task_id":"{id}"}} to get its result."#);
    ToolResult::new().content(Content::text(text))
}

/// There are none unless they were asked for, and some tool can become a task.
pub(super) fn fallback_tools(engine: Arc<Engine>, entries: &[Entry], has_catalogs: bool) -> Vec<Draft> {
    let mut tasks = entries
        .iter()
        .filter(|entry| entry.item.task != TaskUse::Never)
        .peekable();
    if !engine.options.fallback_tools || !(has_catalogs || tasks.peek().is_some()) {
        return Vec::new();
    }
    let public = tasks.any(|entry| entry.item.public);
    let tool = |name, description| {
        let tool = Tool::new(name, description).timeout(MAX_WAIT + 15 * MARGIN);
        if public { tool.public() } else { tool }
    };
    let waiting = "Wait up to 45 seconds for a task and return its result. If it is still running, call this again.";
    let mut cancelling = tool("task_cancel", "Stop a task that is still running.").idempotent(true);
    // Like `tasks/cancel`, it reaches only the caller's own tasks, and checks the policy of the task's tool.
    cancelling.is_open_to_readers = true;
    Group::new()
        .state(engine)
        .tool(tool("task_wait", waiting).read_only(), wait)
        .tool(cancelling, cancel)
        .drafts
}

async fn wait(Named { task_id: id }: Named, cx: Context<Arc<Engine>>) -> Result<ToolResult, Error> {
    let time_left = cx.deadline().map_or(MAX_WAIT, |deadline| {
        Instant::from_std(deadline).saturating_duration_since(Instant::now())
    });
    let (engine, inventory) = (cx.state(), Inventory::of(&cx)?);
    let mut follower = Client::new(engine, &cx.origin, &inventory).follow(&id);
    select! {
        biased;
        result = follower.result() => return result.map_err(for_model),
        () = sleep(MAX_WAIT.min(time_left.saturating_sub(MARGIN))) => {}
        () = engine.shutdown() => {}
    }
    let progress = follower.message.as_ref().map(|message| format!(" ({message})"));
    let text = format!(
        "Task {id} is still running{}. Call task_wait again.",
        progress.unwrap_or_default()
    );
    Ok(ToolResult::new().content(Content::text(text)))
}

async fn cancel(Named { task_id: id }: Named, cx: Context<Arc<Engine>>) -> Result<String, Error> {
    let inventory = Inventory::of(&cx)?;
    let client = Client::new(cx.state(), &cx.origin, &inventory);
    let status = client.cancel(&id).await.map_err(for_model)?;
    Ok(match status {
        Status::Cancelled => format!("Task {id} is cancelled."),
        _ if status.has_ended() => format!("Task {id} had already ended. Call task_wait for its result."),
        _ => format!("Task {id} has started and cannot be stopped."),
    })
}

/// A wrong id is the model's to correct.
fn for_model(error: Error) -> Error {
    if matches!(error.inner(), CallError::Protocol(_)) {
        Error::tool(error)
    } else {
        error
    }
}
