//! The `orders` application, from outside its process.

mod command_line;
mod events;
mod export;
mod interaction;
mod keys;
mod peers;
mod reading;
mod rest;
mod settings;
mod writing;

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use tests::{Client, Program, tool_call};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const ORDERS: &str = env!("CARGO_BIN_EXE_orders");

async fn start(env: &[(&str, &str)]) -> Program {
    Program::start(ORDERS, &[], env).await
}

/// Runs `orders` to its end, with these lines as its input.
async fn run(args: &[&str], env: &[(&str, &str)], input: &[Value]) -> Output {
    let mut command = Command::new(ORDERS);
    command
        .args(args)
        .env_clear()
        .envs(env.iter().copied())
        .kill_on_drop(true);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let input: String = input.iter().map(|message| format!("{message}\n")).collect();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    let patience = std::time::Duration::from_secs(60);
    tokio::time::timeout(patience, child.wait_with_output())
        .await
        .expect("it did not end")
        .unwrap()
}

/// The result of a request that must have one.
async fn result(client: &Client, request: &Value) -> Value {
    let mut reply = client.post(request).await.json().await;
    assert!(reply["result"].is_object(), "{reply}");
    reply["result"].take()
}

/// The structured result of a call that must succeed.
async fn call(client: &Client, tool: &str, arguments: Value) -> Value {
    let mut result = result(client, &tool_call(tool, arguments)).await;
    assert!(result["structuredContent"].is_object(), "{result}");
    result["structuredContent"].take()
}

/// What the model is told about a call that must fail.
async fn failure(client: &Client, tool: &str, arguments: Value) -> String {
    let result = result(client, &tool_call(tool, arguments)).await;
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap().to_owned()
}

/// One field of each object in a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

fn new_order(lines: &[(&str, u16)]) -> Value {
    json!({
        "customer": "Teehaus 茶 🍵",
        "lines": lines.iter().map(|(sku, quantity)| json!({ "sku": sku, "quantity": quantity })).collect::<Value>(),
        "shipping_address": { "street": "1 O'Connell St", "city": "Cork", "postal_code": "T12", "country": "Ireland" },
    })
}
