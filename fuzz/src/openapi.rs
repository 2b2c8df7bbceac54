//! What holds for any text that is given as an OpenAPI document.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};

use http::{Request, Response};
use mcp_tower::Server;
use mcp_tower::endpoint::{Api, Operations};
use mcp_tower::testing::TestClient;
use serde_json::{Value, json};

use crate::block_on;

/// Answers every request with an empty object.
#[derive(Clone)]
struct Upstream;

impl tower_service::Service<Request<String>> for Upstream {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Request<String>) -> Self::Future {
        let response = Response::builder().header("content-type", "application/json");
        ready(Ok(response.body("{}".into()).unwrap()))
    }
}

/// Any text is refused or served. JSON reads the same as YAML, and no tool that is served fails with an internal error.
pub fn openapi(input: &[u8]) {
    let Ok(operations) = Operations::parse(input) else {
        return;
    };
    let document = operations.document();
    if let Ok(as_yaml) = Operations::parse(format!("# Not JSON.\n{document}")) {
        assert_eq!(shape(as_yaml.document()), shape(document));
    }
    let tools = Api::in_process(Upstream).import(operations.all().skip_unusable().with_output_schemas());
    let Ok(server) = Server::builder("fuzz", "1.0").merge(tools).build() else {
        return;
    };
    let client = TestClient::new(&server);
    // Where every operation was skipped, there are no tools to list.
    let discovered = block_on(client.request("server/discover", json!({}))).unwrap();
    if discovered["capabilities"].get("tools").is_none() {
        return;
    }
    let listed = block_on(client.request("tools/list", json!({}))).unwrap();
    for tool in listed["tools"].as_array().unwrap() {
        let fields = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
        let arguments = fields.map(|(name, _)| (name, "1")).collect();
        if let Err(error) = block_on(client.call::<Value>(tool["name"].as_str().unwrap(), arguments)) {
            assert!(!error.message().starts_with("internal error"), "{error:?}");
        }
    }
}

/// `value` without its floats, whose last digit two parsers may round differently.
fn shape(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| (name, shape(field))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        other if other.is_f64() => Value::Null,
        other => other.clone(),
    }
}
