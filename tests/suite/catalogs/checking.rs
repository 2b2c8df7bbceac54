//! Definitions that are checked before they are saved.

use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Catalog, Group, NoArgs, Server};
use serde_json::json;

use super::{saying, tool};
use crate::fixtures::access::{Trail, column};

fn definitions() -> Group {
    let broken = json!({ "type": "object", "properties": { "a": { "$ref": "https://example.com/a" } } });
    let tools = [
        tool("good"),
        tool("good"),
        tool("fixed"),
        tool("bad name"),
        tool("remote").input_schema(broken),
        tool("slow").task(),
        tool("denied"),
    ];
    tools
        .into_iter()
        .fold(Group::new(), |group, tool| group.merge(saying(tool, "")))
}

fn server(left_out: &Trail) -> Server {
    let left_out = left_out.clone();
    let server = Server::builder("desk", "1.0")
        .deny_tools(["denied"])
        .max_cached_items(50)
        .tool(tool("fixed"), async |_: NoArgs, cx| {
            Ok(cx.check_catalog(definitions()).await.unwrap_err().to_string())
        })
        .catalogs(async move |_| {
            let catalog = Catalog::new("tools", 1, async || Ok(definitions()));
            Ok(Some(catalog.on_mistakes(move |error| {
                error.mistakes().iter().for_each(|line| left_out.add(line))
            })))
        });
    server.build().unwrap()
}

#[tokio::test]
async fn the_check_finds_what_a_load_leaves_out_in_words_for_the_tenant() {
    let left_out = Trail::default();
    let server = server(&left_out);
    let error = server
        .check_catalog(&Caller::new("ada"), definitions())
        .await
        .unwrap_err();
    let client = TestClient::new(&server);
    let listed = client.request("tools/list", json!({})).await.unwrap();
    assert_eq!(column(&listed["tools"], "name"), ["fixed", "good"]);

    let (denied, others) = error.mistakes().split_last().unwrap();
    assert_eq!((others.len(), others), (5, &*left_out.take()));
    assert_eq!(denied, "`denied` has a name that this server does not allow; change it");
    let shown = client.call::<String>("fixed", json!({})).await.unwrap();
    assert_eq!(shown, error.to_string());
    assert!(!shown.contains(".rs") && !shown.contains("Builder"), "{shown}");
}

#[tokio::test]
async fn good_definitions_pass_until_they_are_too_many() {
    let (server, ada) = (server(&Trail::default()), Caller::new("ada"));
    let many = |count| (0..count).fold(Group::new(), |group, n| group.merge(saying(tool(&format!("t{n}")), "")));
    server.check_catalog(&ada, many(49)).await.unwrap();
    let error = server.check_catalog(&ada, many(50)).await.unwrap_err();
    assert!(error.mistakes()[0].contains("too many"), "{error}");
}
