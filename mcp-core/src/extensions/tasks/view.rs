//! A task as its client sees it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::part::{Dialog, Raw, raw};
use crate::backend::{Job, Status};
use crate::handler::error::Error;
use crate::handler::origin::Origin;
use crate::handler::output::{self, Block, ToolResult};
use crate::protocol::RpcError;
use crate::run::encode::members;
use crate::support::time::timestamp;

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

/// A task at one moment, with all that its client may see.
pub(super) struct Snapshot {
    pub(super) job: Job,
    message: Option<String>,
    pub(super) content: Content,
}

pub(super) enum Content {
    None,
    Questions(Dialog),
    /// A tool's result. A task that failed with one has completed, as far as the protocol goes.
    Result(Raw),
    /// A JSON-RPC error.
    Error(Raw),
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

impl Snapshot {
    pub(super) fn new(job: Job, message: Option<String>, content: Content) -> Self {
        let error = job
            .error
            .map(|error| json!({ "code": -32603, "message": error.to_string() }));
        let content = error.and_then(|error| raw(&error).ok()).map_or(content, Content::Error);
        Self { job, message, content }
    }

    pub(super) fn view(&self) -> Result<View<'_>, Error> {
        let job = &self.job;
        let mut view = View {
            task_id: &job.id,
            status: "working",
            status_message: self.message.clone(),
            created_at: timestamp(job.created),
            last_updated_at: timestamp(job.updated),
            ttl_ms: job.lifetime(),
            poll_interval_ms: POLL_INTERVAL_MS,
            input_requests: BTreeMap::new(),
            result: None,
            error: None,
        };
        match &self.content {
            Content::None if job.status == Status::Cancelled => view.status = "cancelled",
            Content::None => {}
            Content::Questions(dialog) => {
                view.status = "input_required";
                let open = dialog.open.iter();
                view.input_requests = open.map(|(key, asked)| (key.as_str(), &*asked.request)).collect();
            }
            Content::Result(result) => {
                view.status = "completed";
                let result = format!(r#"{{{},"resultType":"complete"}}"#, members(result.get()));
                view.result = Some(RawValue::from_string(result)?);
            }
            Content::Error(error) => {
                view.status = "failed";
                view.status_message = Some(error_message(error)?);
                view.error = Some(error);
            }
        }
        Ok(view)
    }

    /// How the task ended, as the result of an ordinary call. `None` if it has not.
    pub(super) fn tool_result(&self) -> Result<Option<ToolResult>, Error> {
        let failed = |text| ToolResult::new().content(output::Content::text(text)).error();
        Ok(match &self.content {
            Content::Result(result) => Some(stored_result(result)?),
            Content::Error(error) => Some(failed(error_message(error)?)),
            _ => (self.job.status == Status::Cancelled).then(|| failed("the task was cancelled".into())),
        })
    }
}

fn error_message(error: &RawValue) -> Result<String, Error> {
    #[derive(Deserialize)]
    struct Fields {
        message: String,
    }

    Ok(serde_json::from_str::<Fields>(error.get())?.message)
}

fn stored_result(result: &RawValue) -> Result<ToolResult, Error> {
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

    let fields: Fields = serde_json::from_str(result.get())?;
    Ok(ToolResult {
        content: fields.content.into_iter().map(stored_block).collect(),
        structured: fields.structured_content.map(|json| json.get().to_owned()),
        is_error: fields.is_error,
        meta: fields.meta,
        ..ToolResult::new()
    })
}

fn stored_block(fields: Map<String, Value>) -> output::Content {
    match fields.get("text").and_then(Value::as_str) {
        Some(text) if !fields.contains_key("annotations") => output::Content::text(text),
        _ => output::Content::new(Block::Encoded(fields)),
    }
}
