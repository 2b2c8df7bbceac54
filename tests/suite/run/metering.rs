//! Quotas, and the one outcome of each call or task that is final.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::{CallInfo, Caller, Error, Interceptor, McpService, NoArgs, Outcome, Revision, Server, Tool};
use serde_json::json;

use crate::fixtures::access::Trail;
use crate::fixtures::handlers::{ask_name, named};

#[derive(Clone, Default)]
struct Meter {
    metered: Trail,
    is_spent: Arc<AtomicBool>,
}

impl Interceptor for Meter {
    async fn before(&self, _: &CallInfo) -> Result<(), Error> {
        if self.is_spent.load(SeqCst) {
            return Err(Error::rate_limited(
                "your plan's calls are spent",
                Duration::from_millis(89_500),
            ));
        }
        Ok(())
    }

    fn after(&self, call: &CallInfo, outcome: &Outcome) {
        if outcome.is_final() {
            let (tenant, tool) = (call.caller().tenant().unwrap_or("-"), call.name().unwrap());
            self.metered.add(format!("{tenant} {tool} {}", outcome.kind().as_str()));
        }
    }
}

fn server() -> (Meter, Server) {
    let (meter, tool) = (Meter::default(), |name| Tool::new(name, "A tool."));
    let busy = async |_: NoArgs, cx: mcp_tower::Context| {
        cx.call_tool("plain", json!({})).await?;
        if cx.task_id().is_some() {
            cx.sleep("nap", Duration::from_secs(1)).await?;
        }
        ask_name(&cx, "who").await
    };
    let server = Server::builder("books", "1.0")
        .interceptor(meter.clone())
        .tool(tool("plain"), async |_: NoArgs, _| Ok(()))
        .tool(tool("call"), busy)
        .tool(tool("task").task(), busy)
        .tool(tool("flaky").task().idempotent(true), async |_: NoArgs, _| {
            Err::<(), _>("down".into())
        });
    (meter, server.build().unwrap())
}

fn ada(server: &Server) -> TestClient {
    TestClient::new(server)
        .caller(Caller::new("ada").with_tenant("acme"))
        .answer("who", named("Ada"))
}

#[tokio::test]
async fn each_call_and_each_task_is_metered_once() {
    let (meter, server) = server();
    for revision in [Revision::V2026_07_28, Revision::V2025_11_25] {
        for (tool, outcome) in [("call", "ok"), ("task", "ok"), ("flaky", "internal_error")] {
            let result = ada(&server).revision(revision).call::<String>(tool, json!({})).await;
            assert_eq!(result.is_ok(), outcome == "ok", "{result:?}");
            assert_eq!(meter.metered.take(), [format!("acme {tool} {outcome}")]);
        }
    }
}

#[tokio::test]
async fn a_task_that_ends_outside_a_run_is_metered_once() {
    let (meter, server) = server();
    let task = ada(&server).start_task("task", json!({})).await.unwrap();
    task.run().await.unwrap();
    for could in [true, false] {
        assert_eq!(server.cancel_task(task.id()).await.unwrap(), could);
    }
    assert_eq!(meter.metered.take(), ["acme task cancelled"]);

    let task = ada(&server).start_task("task", json!({})).await.unwrap();
    assert_eq!(task.kill_after_steps(1).await.unwrap()["status"], "failed");
    assert_eq!(meter.metered.take(), ["acme task internal_error"]);
}

#[tokio::test]
async fn a_spent_quota_is_a_429_with_a_time_to_wait() {
    let (meter, server) = server();
    meter.is_spent.store(true, SeqCst);
    let client = McpService::new(server).test_client();
    let error = client.call::<String>("plain", json!({})).await.unwrap_err();
    assert_eq!(
        (error.status().as_u16(), error.message()),
        (429, "your plan's calls are spent")
    );
    assert_eq!(error.headers()["retry-after"], "90");
    assert_eq!(meter.metered.take(), ["- plain rate_limited"]);
}

#[tokio::test]
async fn a_task_that_was_accepted_waits_for_its_quota() {
    let (meter, server) = server();
    let task = ada(&server).start_task("task", json!({})).await.unwrap();
    meter.is_spent.store(true, SeqCst);
    assert_eq!(task.run().await.unwrap()["status"], "working");
    let info = server.task(task.id()).await.unwrap().unwrap();
    assert_eq!(
        info.due_at.unwrap().duration_since(info.updated_at).unwrap().as_secs(),
        89
    );
    meter.is_spent.store(false, SeqCst);
    assert_eq!(task.finish::<String>().await.unwrap(), "Ada");
    assert_eq!(meter.metered.take(), ["acme task ok"]);
}
