use std::time::Duration;

use serde_json::{Value, json};
use tests::{Client, modern, tool_call};

use super::{call, column, failure, result, start};

const KEYS: [(&str, &str); 2] = [("ORDERS_READ_KEY", "read"), ("ORDERS_WRITE_KEY", "write")];

fn with_extension(mut request: Value) -> Value {
    request["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    request
}

async fn start_export(client: &Client, period: Value) -> String {
    let handle = result(client, &with_extension(tool_call("export_orders", period))).await;
    assert_eq!(handle["resultType"], "task", "{handle}");
    handle["taskId"].as_str().unwrap().to_owned()
}

async fn get(client: &Client, id: &str) -> Value {
    let request = with_extension(modern("tasks/get", json!({ "taskId": id })));
    client.with("mcp-name", id).post(&request).await.json().await
}

/// The tool's result, once its task has completed.
async fn finished(client: &Client, id: &str) -> Value {
    for _ in 0..3000 {
        let mut reply = get(client, id).await;
        if reply["result"]["status"] != "working" {
            assert_eq!(reply["result"]["status"], "completed", "{reply}");
            return reply["result"]["result"].take();
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the task did not end");
}

/// The id in the text that a client without the extension gets.
async fn start_export_as_text(client: &Client) -> Value {
    let handle = result(client, &tool_call("export_orders", json!({}))).await;
    let text = handle["content"][0]["text"].as_str().unwrap();
    serde_json::from_str(&text[text.find('{').unwrap()..=text.rfind('}').unwrap()]).unwrap()
}

#[tokio::test]
async fn a_task_and_a_plain_call_export_the_same_orders() {
    let orders = start(&[]).await;
    for (period, ids) in [
        (json!({}), json!([1, 2, 3, 4, 5, 6, 7])),
        (json!({ "from": "2026-01-20", "to": "2026-03-02" }), json!([2, 3, 4, 5])),
        (json!({ "to": "2025-12-31" }), json!([])),
    ] {
        let id = start_export(&orders.client, period.clone()).await;
        let export = finished(&orders.client, &id).await["structuredContent"].take();
        assert_eq!(column(&export["orders"], "id"), ids);
        assert_eq!(call(&orders.client, "export_orders", period).await, export);
        for order in export["orders"].as_array().unwrap() {
            let fetched = call(&orders.client, "order_get", json!({ "id": order["id"] })).await;
            assert_eq!(*order, fetched);
        }
    }
}

#[tokio::test]
async fn a_period_that_runs_backwards_is_the_models_to_correct() {
    let orders = start(&[]).await;
    let backwards = json!({ "from": "2026-02-01", "to": "2026-01-01" });
    let message = failure(&orders.client, "export_orders", backwards.clone()).await;
    assert!(message.contains("is after `to`"), "{message}");

    let id = start_export(&orders.client, backwards).await;
    let ended = finished(&orders.client, &id).await;
    assert_eq!(ended["isError"], true);
    assert_eq!(ended["content"][0]["text"], message);
}

#[tokio::test]
async fn a_client_that_waits_sees_the_progress() {
    let orders = start(&[]).await;
    let mut request = tool_call("export_orders", json!({ "from": "2026-03-01" }));
    request["params"]["_meta"]["progressToken"] = "export".into();
    let events = orders.client.post(&request).await.events().await;
    // A report that is still unsent gives way to the next, so only the last is certain to arrive.
    let [earlier @ .., last, _reply] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!([&last["params"]["progress"], &last["params"]["total"]], [1.0, 1.0]);
    for report in earlier {
        assert_eq!(report["params"]["message"], "Exporting 2026-03");
    }
}

#[tokio::test]
async fn any_key_may_export_and_only_that_key_gets_the_result() {
    let orders = start(&KEYS).await;
    let reader = orders.client.with("x-api-key", "read");
    let writer = orders.client.with("x-api-key", "write");
    let request = with_extension(tool_call("export_orders", json!({})));
    assert_eq!(orders.client.post(&request).await.status, 401);

    let id = start_export(&reader, json!({})).await;
    assert_eq!(finished(&reader, &id).await["structuredContent"]["orders"][6]["id"], 7);
    assert_eq!(get(&writer, &id).await["error"]["code"], -32602);
    let anonymous = get(&orders.client, &id).await;
    assert!(anonymous["error"].is_object(), "{anonymous}");
}

#[tokio::test]
async fn with_fallback_tools_a_key_that_only_reads_can_wait_and_cancel() {
    let fallback = [&KEYS[..], &[("MCP_TASK_FALLBACK_TOOLS", "true")]].concat();
    let orders = start(&fallback).await;
    let reader = orders.client.with("x-api-key", "read");
    let task = start_export_as_text(&reader).await;
    assert_eq!(call(&reader, "task_wait", task.clone()).await["orders"][6]["id"], 7);

    let cancelled = result(&reader, &tool_call("task_cancel", task)).await;
    let text = cancelled["content"][0]["text"].as_str().unwrap();
    assert!(text.contains("already ended"), "{text}");
}

#[tokio::test]
async fn redis_keeps_the_tasks_only_if_there_is_a_state_key() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", silent.local_addr().unwrap());
    let redis = [("REDIS_URL", &*url)];
    let keyed = [redis[0], ("MCP_STATE_KEY", "a state key that every instance shares")];
    let (in_memory, in_redis) = tokio::join!(start(&redis), start(&keyed));

    let id = start_export(&in_memory.client, json!({})).await;
    assert!(finished(&in_memory.client, &id).await["structuredContent"].is_object());

    let request = with_extension(tool_call("export_orders", json!({})));
    assert_eq!(in_redis.client.post(&request).await.status, 503);
    assert_eq!(call(&in_redis.client, "order_get", json!({ "id": 1 })).await["id"], 1);
}

#[tokio::test]
async fn the_shop_starts_with_tool_lists_that_leave_out_the_export() {
    for list in [("MCP_TOOL_ALLOW", "order_get"), ("MCP_TOOL_DENY", "export_orders")] {
        let orders = start(&[list]).await;
        assert_eq!(call(&orders.client, "order_get", json!({ "id": 1 })).await["id"], 1);
        let refused = orders.client.post(&tool_call("export_orders", json!({}))).await;
        assert_eq!(refused.json().await["error"]["code"], -32602);
    }
}
