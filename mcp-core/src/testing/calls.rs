//! The requests that a test makes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::{TestClient, typed};
use super::{TestError, TestTask};
use crate::handler::output::Role;

/// # Requests
impl TestClient {
    /// Calls a tool. `T` is the type that the handler put in `Json`, or `String` for a result of text. A `Json<Value>`
    /// has no schema to unwrap it by, so a list of that type comes as it is sent, in `{"items": […]}`.
    ///
    /// A call that becomes a task is run to its end.
    pub async fn call<T: DeserializeOwned>(&self, tool: &str, arguments: Value) -> Result<T, TestError> {
        let (result, replied) = self
            .exchange("tools/call", json!({ "name": tool, "arguments": arguments }))
            .await?;
        match TestTask::of(self, tool, &result) {
            Some(task) => task.finish().await,
            None => replied.tool_result(tool, result),
        }
    }

    /// Calls a tool that becomes a task, and leaves the task for the test to run. A service's workers run it instead.
    pub async fn start_task(&self, tool: &str, arguments: Value) -> Result<TestTask, TestError> {
        let (result, replied) = self
            .exchange("tools/call", json!({ "name": tool, "arguments": arguments }))
            .await?;
        if let Some(task) = TestTask::of(self, tool, &result) {
            return Ok(task);
        }
        replied.tool_result::<Value>(tool, result)?;
        Err(TestError::new("the call did not become a task"))
    }

    /// Reads a resource. `T` is the type that the handler put in `Json`, `String` for text, or `Vec<u8>` for bytes.
    /// Of several contents, this is the first.
    pub async fn read<T: DeserializeOwned>(&self, uri: &str) -> Result<T, TestError> {
        let contents = self.request("resources/read", json!({ "uri": uri })).await?["contents"][0].take();
        let Some(text) = contents["text"].as_str() else {
            let bytes = contents["blob"].as_str().and_then(|blob| STANDARD.decode(blob).ok());
            return typed(bytes.into());
        };
        let is_json = contents["mimeType"]
            .as_str()
            .is_some_and(|mime_type| mime_type.contains("json"));
        match serde_json::from_str(text) {
            Ok(value) if is_json => Ok(value),
            Err(error) if is_json => typed(text.into()).map_err(|_| TestError::another_type(&error)),
            _ => typed(text.into()),
        }
    }

    /// Renders a prompt: each message's speaker and text. A block that is not text is given as its JSON.
    pub async fn prompt(&self, name: &str, arguments: Value) -> Result<Vec<(Role, String)>, TestError> {
        let result = self
            .request("prompts/get", json!({ "name": name, "arguments": arguments }))
            .await?;
        let messages = result["messages"].as_array().into_iter().flatten().map(|message| {
            let role = if message["role"] == Role::User.as_str() {
                Role::User
            } else {
                Role::Assistant
            };
            let content = &message["content"];
            let text = content["text"]
                .as_str()
                .map_or_else(|| content.to_string(), str::to_owned);
            (role, text)
        });
        Ok(messages.collect())
    }

    /// Makes any request, and returns its whole `result`.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, TestError> {
        self.exchange(method, params).await.map(|(result, _)| result)
    }
}
