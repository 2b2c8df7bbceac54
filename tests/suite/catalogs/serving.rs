//! What a client sees of a catalog.

use mcp_tower::testing::TestClient;
use mcp_tower::{Catalog, Change, Group, Json, McpService, NoArgs, Notifier, Server, Tasks};
use serde_json::json;

use super::{Desk, client, saying, serving, tool, tools};
use crate::fixtures::access::column;
use crate::fixtures::handlers::{builder, text};
use crate::fixtures::peer::{Peer, Way};

#[tokio::test]
async fn a_server_that_starts_empty_advertises_everything_and_announces_its_first_tool() {
    for way in Way::ALL {
        let (desk, notifier) = (Desk::default(), Notifier::new());
        let server = desk.builder().notifier(notifier.clone()).build().unwrap();
        let discovered = TestClient::new(&server)
            .request("server/discover", json!({}))
            .await
            .unwrap();
        for capability in ["tools", "prompts", "resources", "completions"] {
            assert!(discovered["capabilities"][capability].is_object(), "{discovered}");
        }
        let mut peer = Peer::new(way, &server).await;
        assert_eq!(
            peer.request("prompts/list", json!({})).await["result"]["prompts"],
            json!([])
        );
        if way.is_modern() {
            let filter = json!({ "notifications": { "toolsListChanged": true } });
            peer.start("subscriptions/listen", filter.clone()).await;
            assert_eq!(peer.next().await["params"]["notifications"], filter["notifications"]);
        }
        for expected in [&["greet"][..], &[]] {
            desk.toggle("", "greet");
            notifier.announce(Change::Tools).await.unwrap();
            assert_eq!(peer.next().await["method"], "notifications/tools/list_changed");
            let listed = peer.request("tools/list", json!({})).await["result"].take();
            assert_eq!(column(&listed["tools"], "name"), expected);
            assert_ne!(listed["cacheScope"], "public");
        }
    }
}

#[tokio::test]
async fn a_cursor_outlives_its_item() {
    let desk = Desk::default();
    ["d", "b", "a", "c"].iter().for_each(|name| desk.toggle("acme", name));
    let server = desk.builder().merge(saying(tool("z"), "")).page_size(3);
    let client = client(&server.build().unwrap(), "acme");
    let first = client.request("tools/list", json!({})).await.unwrap();
    assert_eq!(column(&first["tools"], "name"), ["z", "a", "b"]);

    desk.toggle("acme", "b");
    let cursor = json!({ "cursor": first["nextCursor"] });
    let second = client.request("tools/list", cursor.clone()).await.unwrap();
    assert_eq!(column(&second["tools"], "name"), ["c", "d"]);
    assert_eq!(
        client.request("prompts/list", cursor).await.unwrap_err().code(),
        Some(-32602)
    );
}

#[tokio::test]
async fn a_path_or_a_header_chooses_a_toolset_and_a_task_keeps_its_path() {
    let server = builder()
        .tasks(Tasks::in_memory().fallback_tools())
        .catalogs(async |cx| {
            let header = cx.headers().get("x-toolset").and_then(|name| name.to_str().ok());
            let name = header.or(cx.path()).unwrap().to_owned();
            Ok(Some(Catalog::new(name.clone(), 0, async move || {
                Ok(saying(tool("which"), &name).merge(saying(tool("later").task(), &name)))
            })))
        });
    let service = McpService::new(server.build().unwrap());
    let client = tests::Client::of(axum::Router::new().route_service("/{toolset}", service)).await;
    let call = async |client: &tests::Client, params| {
        let reply = client.post(&tests::legacy("tools/call", params)).await;
        let reply = match reply.header("content-type") {
            "application/json" => reply.json().await,
            _ => reply.events().await.pop().unwrap(),
        };
        text(&reply).to_owned()
    };
    let (billing, which) = (client.at("/billing"), json!({ "name": "which" }));
    assert_eq!(call(&billing, which.clone()).await, "/billing");
    assert_eq!(call(&billing.with("x-toolset", "sales"), which).await, "sales");

    let handle = call(&billing, json!({ "name": "later" })).await;
    let wait = json!({ "name": "task_wait", "arguments": { "task_id": handle.split('"').nth(3) } });
    assert_eq!(call(&client.at("/other"), wait).await, "/billing");
}

#[tokio::test]
async fn a_fixed_tool_can_call_one_of_the_catalog_and_tests_unwrap_its_result() {
    let items = || Group::new().tool(tool("numbers"), async |_: NoArgs, _| Ok(Json([1, 2])));
    let server = serving(builder(), items).tool(tool("relay"), async |_: NoArgs, cx| {
        Ok(cx.call_tool("numbers", json!({})).await?.text())
    });
    let client = client(&server.build().unwrap(), "acme");
    assert_eq!(tools(&client).await, ["relay", "numbers"]);
    assert_eq!(client.call::<Vec<u8>>("numbers", json!({})).await.unwrap(), [1, 2]);
    assert_eq!(client.call::<String>("relay", json!({})).await.unwrap(), "[1,2]");
}

#[tokio::test]
async fn a_task_waits_out_a_failing_source_and_fails_clearly_if_its_tool_has_gone() {
    let desk = Desk::default();
    let server = Server::builder("desk", "1")
        .state(desk.clone())
        .tasks(Tasks::in_memory());
    let server = server.catalogs(async |cx| {
        let (version, switches) = cx.state().rows("acme");
        if switches.contains("down") && cx.task_id().is_some() {
            return Err("the database is down".into());
        }
        let items = async || Ok(saying(tool("export").task(), "done"));
        Ok((!switches.contains("gone")).then(|| Catalog::new("tools", version, items)))
    });
    let client = client(&server.build().unwrap(), "acme");
    let delayed = client.start_task("export", json!({})).await.unwrap();
    let orphan = client.start_task("export", json!({})).await.unwrap();

    desk.toggle("acme", "down");
    assert!(delayed.run().await.unwrap_err().message().contains("or its catalog"));
    desk.toggle("acme", "down");
    assert_eq!(delayed.finish::<String>().await.unwrap(), "done");

    desk.toggle("acme", "gone");
    // A deploy may be about to add the tool, so the task is first put off for about ten minutes.
    for _ in 0..24 {
        assert!(orphan.run().await.unwrap_err().message().contains("its tool is gone"));
    }
    let error = orphan.finish::<String>().await.unwrap_err();
    assert_eq!(error.message(), "the task's tool no longer exists");
}
