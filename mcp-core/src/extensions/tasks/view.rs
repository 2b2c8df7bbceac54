//! A task as its client sees it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::task::{Status, Task, instant};
use crate::handler::error::Error;
use crate::handler::origin::Origin;
use crate::handler::output::{Block, Content, ToolResult};
use crate::protocol::RpcError;
use crate::run::encode::members;

pub(crate) const EXTENSION: &str = "io.modelcontextprotocol/tasks";

const POLL_INTERVAL_MS: u64 = 1000;

pub(super) fn has_extension(origin: &Origin) -> bool {
    origin.revision.is_modern() && origin.client_capabilities()["extensions"][EXTENSION].is_object()
}

pub(super) fn missing_extension() -> RpcError {
    let required = json!({ "requiredCapabilities": { "extensions": { EXTENSION: {} } } });
    RpcError::bad_request(
        -32021,
        format!("this needs the extension {EXTENSION}, which the client did not declare"),
    )
    .with_data(required)
}

/// The extension's `DetailedTask`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct View<'a> {
    task_id: &'a str,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    status_message: Option<String>,
    created_at: String,
    last_updated_at: String,
    ttl_ms: u64,
    poll_interval_ms: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    input_requests: BTreeMap<&'a str, &'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a RawValue>,
}

impl<'a> View<'a> {
    pub(super) fn of(id: &'a str, task: &'a Task) -> Result<Self, Error> {
        let mut view = Self {
            task_id: id,
            status: "working",
            status_message: task.message.clone(),
            created_at: timestamp(task.created),
            last_updated_at: timestamp(task.updated),
            ttl_ms: task.expires - task.created,
            poll_interval_ms: POLL_INTERVAL_MS,
            input_requests: BTreeMap::new(),
            result: None,
            error: None,
        };
        match &task.state {
            Status::Queued { .. } | Status::Running { .. } | Status::Delegated => {}
            Status::Asking(questions) => {
                view.status = "input_required";
                view.input_requests = questions
                    .iter()
                    .map(|(key, asked)| (key.as_str(), &*asked.request))
                    .collect();
            }
            Status::Completed(result) => {
                view.status = "completed";
                let result = format!(r#"{{{},"resultType":"complete"}}"#, members(result.get()));
                view.result = Some(RawValue::from_string(result)?);
            }
            Status::Failed(error) => {
                view.status = "failed";
                view.status_message = Some(error_message(error)?);
                view.error = Some(error);
            }
            Status::Cancelled => view.status = "cancelled",
        }
        Ok(view)
    }

    /// What a client is told of when it changes: the status, its message, and the keys of the open questions.
    pub(super) fn summary(&self) -> String {
        format!(
            "{} {:?} {:?}",
            self.status,
            self.status_message,
            self.input_requests.keys()
        )
    }
}

fn timestamp(millis: u64) -> String {
    humantime::format_rfc3339_millis(instant(millis)).to_string()
}

fn error_message(error: &RawValue) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Fields {
        message: String,
    }

    Ok(serde_json::from_str::<Fields>(error.get())?.message)
}

/// How a task ended, as the result of an ordinary call. `None` if it has not.
pub(super) fn stored_result(task: &Task) -> Result<Option<ToolResult>, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields<'a> {
        content: Vec<Map<String, Value>>,
        #[serde(borrow)]
        structured_content: Option<&'a RawValue>,
        #[serde(default)]
        is_error: bool,
        #[serde(default, rename = "_meta")]
        meta: Map<String, Value>,
    }

    let failed = |text| Ok(Some(ToolResult::new().content(Content::text(text)).error()));
    let fields: Fields = match &task.state {
        Status::Completed(result) => serde_json::from_str(result.get())?,
        Status::Failed(error) => return failed(error_message(error)?),
        Status::Cancelled => return failed("the task was cancelled".into()),
        _ => return Ok(None),
    };
    Ok(Some(ToolResult {
        content: fields.content.into_iter().map(stored_block).collect(),
        structured: fields.structured_content.map(|json| json.get().to_owned()),
        is_error: fields.is_error,
        meta: fields.meta,
        ..ToolResult::new()
    }))
}

fn stored_block(fields: Map<String, Value>) -> Content {
    match fields.get("text").and_then(Value::as_str) {
        Some(text) if !fields.contains_key("annotations") => Content::text(text),
        _ => Content::new(Block::Encoded(fields)),
    }
}
