//! HTTP endpoints as tools, typed and imported from OpenAPI.

mod arguments;
mod identity;
mod openapi;
mod options;
mod overrun;
mod remote;
mod responses;
mod strays;
mod writes;

use axum::Router;
use axum::http::request::Parts;
use mcp_tower::endpoint::{Api, Endpoint, Operations};
use mcp_tower::testing::{TestClient, TestError};
use mcp_tower::{Group, Server, Tool};
use serde_json::{Map, Value, json};

/// Answers every request with its `method`, `uri`, `headers` and `body`.
fn echo() -> Router {
    Router::new().fallback(async |head: Parts, body: String| {
        let values = |name| {
            head.headers
                .get_all(name)
                .iter()
                .map(|value| value.to_str().unwrap())
                .collect::<Vec<_>>()
        };
        let headers: Map<_, _> = head
            .headers
            .keys()
            .map(|name| (name.to_string(), values(name).join(" + ").into()))
            .collect();
        axum::Json(
            json!({ "method": head.method.as_str(), "uri": head.uri.to_string(), "headers": headers, "body": body }),
        )
    })
}

/// The tool that most tests call.
fn it() -> Tool {
    Tool::new("it", "Calls the endpoint.")
}

fn server(tools: Group) -> Server {
    Server::builder("api", "1.0").merge(tools).build().unwrap()
}

fn mistakes(tools: Group) -> Vec<String> {
    Server::builder("api", "1.0")
        .merge(tools)
        .build()
        .unwrap_err()
        .mistakes()
        .to_vec()
}

#[track_caller]
fn assert_mistake(tools: Group, expected: &str) {
    let found = mistakes(tools);
    assert!(
        matches!(&found[..], [only] if only.contains(expected)),
        "expected {expected:?} in {found:#?}"
    );
}

#[track_caller]
fn assert_warning(server: &Server, expected: &str) {
    let found = server.warnings();
    assert!(
        found.iter().any(|warning| warning.contains(expected)),
        "expected {expected:?} in {found:#?}"
    );
}

/// The whole result of a call.
async fn result_of(server: &Server, arguments: Value) -> Value {
    let params = json!({ "name": "it", "arguments": arguments });
    TestClient::new(server).request("tools/call", params).await.unwrap()
}

/// All the text that a result shows the model.
fn text_of(result: &Value) -> String {
    let blocks = result["content"].as_array().unwrap();
    blocks.iter().filter_map(|block| block["text"].as_str()).collect()
}

fn echoing(endpoint: Endpoint) -> Server {
    server(Api::in_process(echo()).tool(it(), endpoint))
}

async fn call(server: &Server, arguments: Value) -> Result<Value, TestError> {
    TestClient::new(server).call("it", arguments).await
}

/// Checks that a call is refused, and for what.
async fn assert_refused(server: &Server, arguments: Value, expected: &str) {
    let error = call(server, arguments).await.unwrap_err();
    assert!(
        error.message().starts_with("invalid arguments") && error.message().contains(expected),
        "{error}"
    );
}

async fn listed(server: &Server) -> Vec<Value> {
    serde_json::from_value(TestClient::new(server).request("tools/list", json!({})).await.unwrap()["tools"].take())
        .unwrap()
}

/// A document with one operation, `it`.
fn document(method: &str, path: &str, mut operation: Value) -> Value {
    operation["operationId"] = "it".into();
    json!({ "openapi": "3.0.3", "paths": { path: { method: operation } } })
}

fn import(document: Value) -> Group {
    Api::in_process(echo()).import(Operations::of(document).all())
}

fn import_with_output_schemas(document: Value) -> Group {
    Api::in_process(echo()).import(Operations::of(document).all().with_output_schemas())
}

/// A reference to one of a document's named schemas.
fn to(name: impl std::fmt::Display) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// A document whose operation takes a JSON body.
fn posting(version: &str, body: Value, schemas: Value) -> Value {
    let mut document = document("post", "/", json!({ "requestBody": json_content(body) }));
    document["openapi"] = version.into();
    document["components"] = json!({ "schemas": schemas });
    document
}

async fn published_body(server: &Server) -> Value {
    listed(server).await[0]["inputSchema"]["properties"]["body"].take()
}

/// Checks that a JSON body reaches the API whole.
async fn assert_sent(server: &Server, body: Value) {
    let sent = call(server, json!({ "body": body })).await;
    let sent = sent.unwrap_or_else(|error| panic!("{body}: {error}"));
    assert_eq!(
        serde_json::from_str::<Value>(sent["body"].as_str().unwrap()).unwrap(),
        body
    );
}

/// A request body or a response that is JSON.
fn json_content(schema: Value) -> Value {
    json!({ "required": true, "content": { "application/json": { "schema": schema } } })
}
