//! The allow and deny lists.

use mcp_tower::testing::TestClient;
use mcp_tower::{Builder, McpService, NoArgs, Server, Tool};
use serde_json::json;
use tests::{legacy, serve};

use crate::fixtures::access::{column, keys, ran};

fn tools() -> Builder {
    Server::builder("lists", "1.0")
        .tool(Tool::new("a", "A tool.").public(), ran::<NoArgs>)
        .tool(Tool::new("b", "A tool."), ran::<NoArgs>)
        .tool(Tool::new("c", "A tool."), ran::<NoArgs>)
}

#[tokio::test]
async fn the_lists_filter_listing_and_calling_and_deny_wins() {
    let table: [(&[&str], &[&str], &[&str]); 4] = [
        (&["a", "c"], &[], &["a", "c"]),
        (&["a", "b", "c"], &["b"], &["a", "c"]),
        (&["a", "b"], &["b"], &["a"]),
        (&["c", "a"], &["a", "b"], &["c"]),
    ];
    for (allow, deny, served) in table {
        let server = tools()
            .allow_tools(allow.iter().copied())
            .deny_tools(deny.iter().copied())
            .build()
            .unwrap();
        let client = TestClient::new(&server);
        assert_eq!(
            column(&client.request("tools/list", json!({})).await.unwrap()["tools"], "name"),
            served
        );
        for tool in ["a", "b", "c"] {
            let result = client
                .call::<String>(tool, json!({}))
                .await
                .map_err(|error| error.to_string());
            assert_eq!(
                result,
                if served.contains(&tool) {
                    Ok("ran".into())
                } else {
                    Err(format!("unknown tool: {tool}"))
                }
            );
        }
    }
}

#[tokio::test]
async fn an_empty_allow_list_allows_none() {
    let client = TestClient::new(&tools().allow_tools([""; 0]).build().unwrap());
    let error = client.call::<String>("a", json!({})).await.unwrap_err();
    assert_eq!(error.to_string(), "unknown tool: a");
}

#[tokio::test]
async fn a_second_allow_list_only_narrows_the_first() {
    let client = TestClient::new(&tools().allow_tools(["a", "b"]).allow_tools(["b", "c"]).build().unwrap());
    assert_eq!(
        column(&client.request("tools/list", json!({})).await.unwrap()["tools"], "name"),
        ["b"]
    );
}

#[tokio::test]
async fn denying_every_allowed_tool_does_not_allow_the_rest() {
    let client = TestClient::new(&tools().allow_tools(["a"]).deny_tools(["a"]).build().unwrap());
    assert_eq!(
        client.call::<String>("b", json!({})).await.unwrap_err().code(),
        Some(-32602)
    );
}

#[tokio::test]
async fn denying_the_only_public_tool_closes_the_server() {
    let client = serve(McpService::new(tools().deny_tools(["a"]).build().unwrap()).authenticator(keys())).await;
    assert_eq!(client.post(&legacy("ping", json!({}))).await.status, 401);
}

#[test]
fn a_misspelt_name_stops_the_build() {
    let error = tools()
        .allow_tools(["aa"])
        .deny_tools(["B"])
        .build()
        .unwrap_err()
        .to_string();
    assert!(error.contains("`aa`") && error.contains("`B`"), "{error}");
}
