//! The application's own JSON-RPC errors, and the results of other servers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_tower::testing::{TestClient, TestError};
use mcp_tower::{Error, Json, Method, NoArgs, Revision, Server, Tool, ToolResult, Verdict};
use serde_json::{Value, json};

use crate::fixtures::handlers::{ask_name, named};

fn redact(text: &str) -> Verdict {
    if text.contains("4242") {
        Verdict::Redact(text.replace("4242", "****"))
    } else {
        Verdict::Allow
    }
}

/// What a client gets when `theirs` is relayed: straight away, or out of the record of a nested call.
async fn relayed(theirs: &Value, tool: &str, revision: Revision) -> Result<Value, TestError> {
    let theirs = theirs.clone();
    let server = Server::builder("relay", "1.0")
        .output_guard(redact)
        .tool(Tool::new("relay", "Relay."), async |_: NoArgs, _| {
            ToolResult::from_json(theirs)
        })
        .tool(Tool::new("later", "Relay."), async |_: NoArgs, cx| {
            let reply = cx.call_tool("relay", json!({})).await?;
            ask_name(&cx, "who").await.map(|_| reply)
        });
    let client = TestClient::new(&server.build().unwrap())
        .revision(revision)
        .answer("who", named("Ada"));
    client.request("tools/call", json!({ "name": tool })).await
}

fn result_with(secret: &str) -> Value {
    let bytes = STANDARD.encode(secret);
    json!({
        "content": [
            { "type": "text", "text": secret, "annotations": { "priority": 1 }, "_meta": { "a": secret } },
            { "type": "image", "data": "AAAA", "mimeType": "image/png" },
            { "type": "audio", "data": "AAAA", "mimeType": "audio/wav" },
            { "type": "resource_link", "uri": "app://1", "name": secret, "icons": [] },
            { "type": "resource", "resource": { "uri": "app://2", "blob": bytes } },
            { "type": "resource", "resource": { "uri": "app://3", "text": secret } },
            { "type": "hologram", "depth": secret },
        ],
        "structuredContent": { "card": secret },
        "_meta": { "trace": secret },
    })
}

#[tokio::test]
async fn a_result_is_sent_as_it_came_and_all_of_it_passes_the_guards() {
    for tool in ["relay", "later"] {
        for (theirs, ours) in [("plain", "plain"), ("4242", "****")] {
            let sent = relayed(&result_with(theirs), tool, Revision::V2025_11_25)
                .await
                .unwrap();
            assert_eq!(sent, result_with(ours));
        }
    }
}

#[tokio::test]
async fn an_image_that_no_model_reads_is_sent_as_text_that_has_passed_the_guards() {
    let svg = json!({ "type": "image", "data": STANDARD.encode("<svg>4242</svg>"), "mimeType": "image/svg+xml" });
    let sent = relayed(&json!({ "content": [svg] }), "relay", Revision::V2025_11_25).await;
    assert_eq!(
        sent.unwrap()["content"],
        json!([{ "type": "text", "text": "<svg>****</svg>" }])
    );
}

#[tokio::test]
async fn what_is_about_the_other_server_is_dropped() {
    let meta = json!({ "io.modelcontextprotocol/serverInfo": { "name": "other" }, "mcp/www_authenticate": ["Bearer"] });
    let theirs = json!({ "resultType": "complete", "content": [], "isError": true, "_meta": meta });
    let sent = relayed(&theirs, "relay", Revision::V2026_07_28).await.unwrap();
    assert_eq!(sent["isError"], true);
    assert_eq!(
        sent["_meta"],
        json!({ "io.modelcontextprotocol/serverInfo": { "name": "relay", "version": "1.0" } })
    );
}

#[tokio::test]
async fn an_old_client_gets_text_for_the_blocks_that_it_lacks() {
    let oldest = Revision::V2025_03_26;
    let sent = relayed(&result_with("plain"), "relay", oldest).await.unwrap();
    assert_eq!(sent["content"][3], json!({ "type": "text", "text": "plain: app://1" }));
}

#[tokio::test]
async fn anything_but_a_finished_result_is_an_internal_error() {
    for theirs in [
        json!({ "resultType": "input_required", "requestState": "theirs", "content": [] }),
        json!({ "task": { "taskId": "1" } }),
        json!({ "content": [{ "text": "no type" }] }),
        json!("text"),
    ] {
        let sent = relayed(&theirs, "relay", Revision::V2026_07_28).await.unwrap();
        assert!(
            sent["content"][0]["text"]
                .as_str()
                .unwrap()
                .starts_with("internal error"),
            "{sent}"
        );
    }
}

#[tokio::test]
async fn a_method_fails_with_a_code_of_its_choice_and_a_guarded_message() {
    let fail = async |_: NoArgs, _| Err::<Json<Value>, _>(Error::rpc(-31_004, "no card 4242"));
    let server = Server::builder("cards", "1.0")
        .output_guard(redact)
        .method(Method::new("com.example/charge"), fail);
    let client = TestClient::new(&server.build().unwrap());
    let error = client.request("com.example/charge", json!({})).await.unwrap_err();
    assert_eq!((error.code(), error.message()), (Some(-31_004), "no card ****"));
}
