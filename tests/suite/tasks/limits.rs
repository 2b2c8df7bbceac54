//! The limits of tasks, and what happens while their backend is down.

use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Config, NoArgs, Tasks};
use serde_json::{Value, json};
use tests::serve;

use super::{declaring, job, on};
use crate::fixtures::access::skip;
use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::{Name, Probe, complaint, text};
use crate::fixtures::peer::{Peer, Way};

#[tokio::test]
async fn a_callers_unfinished_tasks_are_counted_across_instances() {
    let backend = Remote::new();
    let client = |caller| {
        let server = on(Tasks::new(backend.clone()).max_per_caller(2)).tool(job("job"), async |_: NoArgs, _| Ok(()));
        TestClient::new(&server.build().unwrap()).caller(caller)
    };
    let start = async |caller| client(caller).start_task("job", json!({})).await;
    let first = start(Caller::new("ada")).await.unwrap();
    start(Caller::new("ada")).await.unwrap();
    let refused = start(Caller::new("ada")).await.unwrap_err();
    assert!(
        refused.code() == Some(429) && refused.message().contains("2 unfinished tasks"),
        "{refused}"
    );
    start(Caller::new("ada").with_tenant("other")).await.unwrap();

    first.run().await.unwrap();
    start(Caller::new("ada")).await.unwrap();
}

#[tokio::test]
async fn one_caller_cannot_fill_the_backend_in_memory() {
    let server = on(Tasks::in_memory()).tool(job("job"), async |_: Name, _| Ok(()));
    let server = server.build().unwrap();
    let client = |caller, tenant| TestClient::new(&server).caller(Caller::new(caller).with_tenant(tenant));
    let arguments = json!({ "name": "x".repeat(4_000_000) });
    let start = async |caller, tenant| client(caller, tenant).start_task("job", arguments.clone()).await;
    // Three quarters of three quarters of 256 MiB.
    for _ in 0..37 {
        start("ada", "acme").await.unwrap();
    }
    assert_eq!(start("ada", "acme").await.unwrap_err().code(), Some(429));
    start("bob", "acme").await.unwrap();
    start("ada", "bolt").await.unwrap();
}

#[tokio::test]
async fn too_much_to_store_is_an_error_that_names_the_limit() {
    let server = on(Tasks::in_memory().max_size(100_000))
        .tool(job("arguments"), async |_: Name, _| Ok(()))
        .tool(job("step"), async |Name { name }, cx| {
            cx.step("big", async || Ok(name.repeat(100_000))).await.map(drop)
        })
        .tool(job("result"), async |Name { name }, _| Ok(name.repeat(100_000)));
    let client = TestClient::new(&server.build().unwrap());
    for (tool, length, limit) in [
        ("arguments", 100_000, "limit is 100000"),
        ("step", 1, "limit is 100000"),
        ("result", 1, "limit is 100000"),
    ] {
        let error = client
            .call::<Value>(tool, json!({ "name": "x".repeat(length) }))
            .await
            .unwrap_err();
        assert!(error.message().contains(limit), "{tool}: {error}");
    }
}

#[tokio::test]
async fn a_task_has_at_most_ten_thousand_steps() {
    let server = on(Tasks::in_memory()).tool(job("steps"), async |_: NoArgs, cx| {
        for step in 0..=10_000 {
            cx.step(step.to_string(), async || Ok(())).await?;
        }
        Ok(())
    });
    let client = TestClient::new(&server.build().unwrap());
    let error = client.call::<()>("steps", json!({})).await.unwrap_err();
    assert!(error.message().contains("at most 10000 steps"), "{error}");
}

#[tokio::test]
async fn tasks_beyond_the_workers_wait_their_turn_and_all_expire() {
    let (probe, server) = Probe::builder();
    let server = server
        .tasks(Tasks::in_memory())
        .tool(job("job"), async |_: NoArgs, cx| {
            cx.state().hold().await;
            Ok(())
        });
    let config = Config::from_vars([("MCP_TASK_WORKERS", "2"), ("MCP_TASK_LIFETIME", "1h")]).unwrap();
    let client = serve(config.service(server).unwrap()).await;
    let mut tasks = Vec::new();
    for _ in 0..5 {
        let handle = client
            .post(&declaring("tools/call", json!({ "name": "job" })))
            .await
            .json()
            .await;
        tasks.push(declaring("tasks/get", json!({ "taskId": handle["result"]["taskId"] })));
    }
    assert_eq!(probe.count("held"), 2);
    (0..5).for_each(|_| probe.release());
    for task in &tasks {
        while client.post(task).await.json().await["result"]["status"] != "completed" {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    skip(3601).await;
    assert!(complaint(&client.post(&tasks[0]).await.json().await).contains("expired"));
}

#[tokio::test]
async fn while_the_backend_is_down_new_tasks_are_refused_and_accepted_ones_wait() {
    let (backend, (probe, _)) = (Remote::new(), Probe::builder());
    let server = on(Tasks::new(backend.clone()))
        .state(probe.clone())
        .tool(job("job"), async |_: NoArgs, cx| {
            cx.state().hold().await;
            Ok("done")
        });
    let mut peer = Peer::with_tasks(Way::ModernHttp, &server.build().unwrap()).await;
    let task = peer.start_task("job").await;
    probe.sees("held").await;

    backend.set_down(true);
    assert_eq!(
        peer.request("tools/call", json!({ "name": "job" })).await["error"]["code"],
        503
    );
    assert_eq!(peer.request("tasks/get", task.clone()).await["error"]["code"], 503);
    // Longer than the lease. No other worker can have taken it, so even a task that is not idempotent goes on.
    skip(60).await;
    probe.release();
    backend.set_down(false);
    tokio::time::sleep(Duration::from_millis(600)).await;
    assert_eq!(text(&peer.task_with(&task, "status", "completed").await), "done");
    assert_eq!(probe.count("held"), 1);
}
