//! The core keeps its own time, with no transport to lend it a timer.

use std::time::Duration;

use mcp_core::testing::TestClient;
use mcp_core::transport::Request;
use mcp_core::{Error, NoArgs, Revision, Server, Tool};
use serde_json::json;
use tests::tool_call;
use tokio::time::Instant;

const TIMEOUT: Duration = Duration::from_secs(90);

fn server() -> Server {
    let hang = |_: NoArgs, _cx| std::future::pending::<Result<(), Error>>();
    let tool = Tool::new("hang", "Never end.").timeout(TIMEOUT);
    Server::builder("test", "1.0").tool(tool, hang).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fires_in_a_client_with_no_transport() {
    for revision in [Revision::V2025_06_18, Revision::V2026_07_28] {
        let client = TestClient::new(&server()).revision(revision);
        let start = Instant::now();
        let error = client.call::<String>("hang", json!({})).await.unwrap_err();
        assert!(error.message().starts_with("timed out"), "{error}");
        assert!(start.elapsed().abs_diff(TIMEOUT) < Duration::from_secs(2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_fires_for_a_transport_that_only_polls_the_call() {
    let mut call = server().call(Request::parse(tool_call("hang", json!({})).to_string()));
    let reply = call.next().await.unwrap().into_bytes();
    assert!(String::from_utf8_lossy(&reply).contains("timed out"), "{reply:?}");
    assert!(call.next().await.is_none());
}
