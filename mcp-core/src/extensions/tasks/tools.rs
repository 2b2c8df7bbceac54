//! The two ordinary tools through which a client without the extension follows a task.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::engine::Engine;
use super::task::{Status, Task};
use super::view::stored_result;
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
    let (inventory, mut message) = (Inventory::of(&cx)?, None);
    let look = |task: &Task| {
        message.clone_from(&task.message);
        stored_result(task)
    };
    let following = cx.state().follow(&id, &cx.origin, &inventory, || false, look);
    let ended = timeout(MAX_WAIT.min(time_left.saturating_sub(MARGIN)), following).await;
    ended.map_or_else(
        |_| {
            let progress = message.map(|message| format!(" ({message})")).unwrap_or_default();
            let text = format!("Task {id} is still running{progress}. Call task_wait again.");
            Ok(ToolResult::new().content(Content::text(text)))
        },
        |result| result.map_err(for_model),
    )
}

async fn cancel(Named { task_id: id }: Named, cx: Context<Arc<Engine>>) -> Result<String, Error> {
    let task = cx
        .state()
        .cancel(&id, &cx.origin, &Inventory::of(&cx)?)
        .await
        .map_err(for_model)?;
    Ok(match task.state {
        Status::Cancelled => format!("Task {id} is cancelled."),
        _ if task.has_ended() => format!("Task {id} had already ended. Call task_wait for its result."),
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
