//! The two ordinary tools through which a client without the extension follows a task.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::engine::Engine;
use super::task::State;
use super::view::stored_result;
use crate::handler::context::Context;
use crate::handler::error::{CallError, Error};
use crate::handler::output::{Content, ToolResult};
use crate::items::definition::Tool;
use crate::items::group::Group;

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
pub(crate) fn handle_text(id: &str) -> ToolResult {
    let text = format!(r#"The work goes on as task {id}. Call task_wait with {{"task_id":"{id}"}} to get its result."#);
    ToolResult::new().content(Content::text(text))
}

/// `public` says whether an anonymous caller can start a task.
pub(crate) fn task_tools(engine: Arc<Engine>, public: bool) -> Group<Arc<Engine>> {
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
}

async fn wait(Named { task_id: id }: Named, cx: Context<Arc<Engine>>) -> Result<ToolResult, Error> {
    let time_left = cx.deadline().map_or(MAX_WAIT, |deadline| {
        deadline.saturating_duration_since(cx.origin.control().now())
    });
    let mut message = None;
    let following = cx.state().follow(
        &id,
        &cx.origin,
        &cx.items,
        || false,
        |task| {
            message.clone_from(&task.message);
            stored_result(task)
        },
    );
    let ended = cx
        .origin
        .clock()
        .within(MAX_WAIT.min(time_left.saturating_sub(MARGIN)), following)
        .await;
    ended.map_or_else(
        || {
            let progress = message.map(|message| format!(" ({message})")).unwrap_or_default();
            let text = format!("Task {id} is still running{progress}. Call task_wait again.");
            Ok(ToolResult::new().content(Content::text(text)))
        },
        |result| result.map_err(for_model),
    )
}

async fn cancel(Named { task_id: id }: Named, cx: Context<Arc<Engine>>) -> Result<String, Error> {
    let task = cx.state().cancel(&id, &cx.origin, &cx.items).await.map_err(for_model)?;
    Ok(match task.state {
        State::Cancelled => format!("Task {id} is cancelled."),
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
