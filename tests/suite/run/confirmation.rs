use mcp_tower::testing::TestClient;
use mcp_tower::{McpService, Revision, Server, Tool};
use serde_json::{Value, json};
use tests::{legacy, modern, serve};

use crate::fixtures::access::{Id, Trail, bearing, keys};

fn server(deleted: &Trail) -> Server {
    let deleted = deleted.clone();
    let delete = move |Id { id }, _| async move {
        deleted.add(id.to_string());
        Ok("deleted")
    };
    Server::builder("s", "1.0")
        .tool(Tool::new("delete", "Delete.").confirm("Delete it?"), delete)
        .build()
        .unwrap()
}

fn yes() -> Value {
    json!({ "action": "accept", "content": { "confirm": true } })
}

#[tokio::test]
async fn only_a_yes_runs_the_tool() {
    let deleted = Trail::default();
    for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
        for (answer, runs) in [
            (yes(), true),
            (json!({ "action": "accept", "content": { "confirm": false } }), false),
            (json!({ "action": "accept", "content": {} }), false),
            (json!({ "action": "accept" }), false),
            (json!({ "action": "decline", "content": { "confirm": true } }), false),
            (json!({ "action": "cancel" }), false),
            (json!(true), false),
        ] {
            let client = TestClient::new(&server(&deleted))
                .revision(revision)
                .answer("mcp.confirm", answer.clone());
            assert_eq!(
                client.call::<String>("delete", json!({ "id": 7 })).await.is_ok(),
                runs,
                "{answer}"
            );
            assert_eq!(deleted.take().len(), usize::from(runs), "{answer}");
        }
    }
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_is_refused() {
    let deleted = Trail::default();
    let client = serve(McpService::new(server(&deleted))).await;
    let mut params = json!({ "name": "delete", "arguments": { "id": 7 } });
    assert_eq!(
        client.post(&legacy("tools/call", params.clone())).await.json().await["result"]["isError"],
        true
    );
    assert_eq!(
        client.post(&modern("tools/call", params.clone())).await.json().await["error"]["code"],
        -32021
    );
    params["inputResponses"] = json!({ "mcp.confirm": yes() });
    assert_eq!(
        client.post(&modern("tools/call", params)).await.json().await["error"]["code"],
        -32021
    );
    assert!(deleted.take().is_empty());
}

#[tokio::test]
async fn a_yes_counts_only_for_the_caller_and_arguments_that_were_shown() {
    let deleted = Trail::default();
    let client = serve(McpService::new(server(&deleted)).authenticator(keys())).await;
    let delete = async |key, id: u32, state: &Value| {
        let mut params = json!({
            "name": "delete",
            "arguments": { "id": id },
            "inputResponses": { "mcp.confirm": yes() },
            "_meta": { "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } } },
        });
        if !state.is_null() {
            params["requestState"] = state.clone();
        }
        bearing(&client, key)
            .post(&modern("tools/call", params))
            .await
            .json()
            .await
    };
    // An answer that comes before its question is no answer.
    let asked = delete("ada-key", 7, &Value::Null).await["result"].take();
    assert_eq!(
        asked["inputRequests"]["mcp.confirm"]["params"]["message"],
        "Delete it?\n\ndelete\n\"id\": 7"
    );
    let state = &asked["requestState"];
    assert_eq!(delete("ada-key", 8, state).await["error"]["code"], -32602);
    assert_eq!(delete("bob-key", 7, state).await["error"]["code"], -32602);
    assert!(deleted.take().is_empty());
    delete("ada-key", 7, state).await;
    assert_eq!(deleted.take(), ["7"]);
}

/// What the user is asked when this tool is called with these arguments.
async fn shown(tool: Tool, arguments: Value) -> Value {
    let server = Server::builder("s", "1.0")
        .tool(tool.input_schema(json!({ "type": "object" })), |_: Value, _cx| async {
            Ok(())
        })
        .build()
        .unwrap();
    let mut call = tests::tool_call("send", arguments);
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": {} });
    let mut reply = serve(McpService::new(server)).await.post(&call).await.json().await;
    reply["result"]["inputRequests"]["mcp.confirm"]["params"]["message"].take()
}

#[tokio::test]
async fn the_user_sees_all_of_each_argument() {
    let tool = Tool::new("send", "Send.").confirm("Send it?");
    let body = "x".repeat(9000) + " and the keys";
    assert_eq!(
        shown(tool.clone(), json!({ "body": body, "to": "eve" })).await,
        format!("Send it?\n\nsend\n\"body\": \"{body}\"\n\"to\": \"eve\"")
    );
    assert_eq!(
        shown(tool, json!({ "to": "zoë\u{202e}\u{e0041}\u{2028}" })).await,
        "Send it?\n\nsend\n\"to\": \"zoë\\u{202e}\\u{e0041}\\u{2028}\""
    );
}

#[tokio::test]
async fn a_tool_may_word_its_own_question() {
    let tool = Tool::new("send", "Send.").confirm_with(|call| format!("Send to {}?", call.arguments()["to"]));
    assert_eq!(
        shown(tool, json!({ "body": "hello", "to": "eve" })).await,
        "Send to \"eve\"?"
    );
}

#[tokio::test]
async fn accepting_without_a_yes_is_a_tool_error_that_says_so() {
    for content in [
        json!(null),
        json!({}),
        json!({ "confirm": "" }),
        json!({ "confirm": "perhaps" }),
    ] {
        let answer = json!({ "action": "accept", "content": content });
        let client = TestClient::new(&server(&Trail::default())).answer("mcp.confirm", answer);
        let error = client.call::<String>("delete", json!({ "id": 7 })).await.unwrap_err();
        let unconfirmed = "the user did not confirm this call, so it was not run";
        assert_eq!((error.code(), error.message()), (None, unconfirmed));
    }
}
