//! The cap on calls in flight.

use std::sync::Arc;
use std::time::Duration;

use mcp_tower::auth::ApiKeys;
use mcp_tower::{Caller, McpService, NoArgs, Notifier, Progress, Server, Tool};
use serde_json::json;
use tests::{legacy, modern, serve, tool_call};
use tokio::sync::Semaphore;

use crate::fixtures::access::{answer, bearing, ran};

#[tokio::test]
async fn calls_over_the_cap_are_refused_until_one_ends() {
    let gate = Arc::new(Semaphore::new(0));
    let server = Server::builder("s", "1.0")
        .max_calls_in_flight(2)
        .tool(Tool::new("quick", "A tool."), ran::<NoArgs>)
        .state(gate.clone())
        .tool(Tool::new("waits", "A tool."), |_: NoArgs, cx| async move {
            cx.progress(Progress::new(1));
            cx.state().acquire().await?.forget();
            Ok("released")
        });
    let client = serve(McpService::new(server.build().unwrap())).await;

    // Each has had its response's head, which is where a tower layer would stop counting it.
    let waits = modern(
        "tools/call",
        json!({ "name": "waits", "_meta": { "progressToken": 1 } }),
    );
    let (first, _second) = (client.post(&waits).await, client.post(&waits).await);
    let refused = client.post(&tool_call("quick", json!({}))).await;
    assert_eq!((refused.status.as_u16(), refused.header("retry-after")), (503, "1"));
    assert_eq!(client.post(&legacy("ping", json!({}))).await.status, 200);

    gate.add_permits(1);
    first.events().await;
    assert_eq!(answer(&client, "quick").await, "ran");
}

#[tokio::test]
async fn anonymous_callers_have_one_share_between_them() {
    let server = Server::builder("s", "1.0")
        .notifier(Notifier::new())
        .max_calls_in_flight(2)
        .max_listeners(2)
        .tool(Tool::new("waits", "A tool.").public(), async |_: NoArgs, cx| {
            cx.progress(Progress::new(1));
            Ok(std::future::pending::<String>().await)
        });
    let keys = ApiKeys::new().key("key", Caller::new("ada"));
    let anonymous = serve(McpService::new(server.build().unwrap()).authenticator(keys)).await;
    let known = bearing(&anonymous, "key");
    for request in [
        modern(
            "tools/call",
            json!({ "name": "waits", "_meta": { "progressToken": 1 } }),
        ),
        modern(
            "subscriptions/listen",
            json!({ "notifications": { "toolsListChanged": true } }),
        ),
    ] {
        let mut open = Vec::new();
        for (client, status) in [(&anonymous, 200), (&anonymous, 503), (&known, 200), (&known, 503)] {
            open.push(client.post(&request).await);
            assert_eq!(open.last().unwrap().status, status, "{request}");
        }
    }
}

#[tokio::test]
async fn a_call_gives_its_place_back_however_it_ends() {
    let server = Server::builder("s", "1.0")
        .max_calls_in_flight(1)
        .tool(Tool::new("quick", "A tool."), ran::<NoArgs>)
        .tool(Tool::new("scoped", "A tool.").scope("s"), ran::<NoArgs>)
        .tool(Tool::new("panics", "A tool."), |_: NoArgs, _| async {
            Ok(Vec::<String>::new().remove(0))
        })
        .tool(
            Tool::new("slow", "A tool.").timeout(Duration::from_millis(1)),
            |_: NoArgs, _| async { Ok(std::future::pending::<String>().await) },
        );
    let client = serve(McpService::new(server.build().unwrap())).await;
    for (tool, told) in [
        ("scoped", "403"),
        ("panics", "internal error"),
        ("slow", "timed out"),
        ("absent", "unknown"),
    ] {
        assert!(answer(&client, tool).await.starts_with(told), "{tool}");
        assert_eq!(answer(&client, "quick").await, "ran", "after {tool}");
    }
}
