//! Carries a test's request through its rounds of questions.

use serde_json::{Value, json};

use super::client::{Replied, TestClient};
use super::{TestError, direct, http};

impl TestClient {
    /// The result after any rounds of questions, and the reply that it came in.
    pub(super) async fn exchange(&self, method: &str, params: Value) -> Result<(Value, Replied), TestError> {
        let mut params = if params.is_null() { json!({}) } else { params };
        let mut meta = json!({ "progressToken": 1 });
        if self.revision.is_modern() {
            meta["io.modelcontextprotocol/protocolVersion"] = self.revision.as_str().into();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities();
            meta["io.modelcontextprotocol/logLevel"] = "debug".into();
        }
        let Some(fields) = params.as_object_mut() else {
            return Err(TestError::new("params must be an object"));
        };
        if let (Value::Object(given), Value::Object(meta)) = (fields.entry("_meta").or_insert(json!({})), meta) {
            for (key, value) in meta {
                given.entry(key).or_insert(value);
            }
        }
        loop {
            let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
            let mut replied = match &self.service {
                Some(service) => Box::pin(http::send(self, service, &message)).await?,
                None => direct::send(self, &message).await?,
            };
            let mut result = replied.take_result()?;
            // Those of a task are answered in another way.
            let Some(questions) = result["inputRequests"]
                .as_object()
                .filter(|_| result["resultType"] == "input_required")
            else {
                return Ok((result, replied));
            };
            params["inputResponses"] = self.answers_to(questions)?;
            params["requestState"] = result["requestState"].take();
        }
    }
}
