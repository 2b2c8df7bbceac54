//! Readiness, and a shutdown that has a deadline.

use std::time::Duration;

use mcp_tower::tasks::Status;
use mcp_tower::{Builder, McpService, NoArgs, Tool};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::Probe;

const SECOND: Duration = Duration::from_secs(1);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Wait {
    seconds: u32,
}

fn service(builder: Builder<Probe>, backend: &Remote) -> McpService {
    let wait = async |Wait { seconds }, _| {
        sleep(seconds * SECOND).await;
        Ok("done")
    };
    let server = builder
        .state_keys(["0123456789abcdef0123456789abcdef"])
        .backend(backend.clone())
        .tool(Tool::new("wait", "Wait."), wait)
        .tool(Tool::new("insist", "Wait.").run_to_completion(), wait)
        .tool(
            Tool::new("job", "Wait.").task().idempotent(true),
            async |_: NoArgs, cx| {
                cx.state().hold().await;
                Ok("done")
            },
        );
    McpService::new(server.build().unwrap())
}

async fn probe(service: &McpService) -> u16 {
    let response = service.readiness().oneshot(http::Request::new(())).await;
    response.unwrap().status().as_u16()
}

/// The result or the error of a call that begins after this many seconds.
async fn call_at(service: &McpService, at: u32, tool: &str, seconds: u32) -> String {
    sleep(at * SECOND).await;
    let result = service.test_client().call(tool, json!({ "seconds": seconds })).await;
    result.unwrap_or_else(|error| error.message().to_owned())
}

/// How many seconds a shutdown takes that begins just after the first calls.
async fn shut_down(service: &McpService, seconds: u32) -> u64 {
    sleep(SECOND / 10).await;
    let began = Instant::now();
    service.shutdown_within(seconds * SECOND).await;
    began.elapsed().as_secs_f64().round() as u64
}

#[tokio::test(start_paused = true)]
async fn readiness_follows_the_backend_and_the_shutdown() {
    let backend = Remote::new();
    let service = service(Probe::builder().1, &backend);
    for (is_down, expected) in [(false, 200), (true, 503), (false, 200)] {
        backend.set_down(is_down);
        sleep(SECOND).await;
        assert_eq!(probe(&service).await, expected);
    }
    service.server().shutdown();
    assert_eq!(probe(&service).await, 503);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_refuses_new_calls_and_takes_as_long_as_the_old_ones() {
    let service = service(Probe::builder().1, &Remote::new());
    let (took, old, new) = tokio::join!(
        shut_down(&service, 30),
        call_at(&service, 0, "wait", 3),
        call_at(&service, 1, "wait", 0)
    );
    assert_eq!((took, &*old), (3, "done"));
    assert!(new.contains("try again later"), "{new}");
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_gets_five_seconds_to_notice() {
    let service = service(Probe::builder().1, &Remote::new());
    assert_eq!(probe(&service).await, 200);
    let (took, early, late) = tokio::join!(
        shut_down(&service, 30),
        call_at(&service, 4, "wait", 4),
        call_at(&service, 6, "wait", 0)
    );
    assert_eq!((took, &*early), (8, "done"));
    assert!(late.contains("try again later"), "{late}");
}

#[tokio::test(start_paused = true)]
async fn what_would_outlast_the_deadline_is_cut_short_and_answered() {
    for (tool, expected, note) in [("wait", 8, "may have taken effect"), ("insist", 10, "still running")] {
        let service = service(Probe::builder().1, &Remote::new());
        let (took, reply) = tokio::join!(shut_down(&service, 10), call_at(&service, 0, tool, 50));
        assert!(took == expected && reply.contains(note), "{took}: {reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_a_deploy_moves_is_not_cancelled() {
    let (backend, (probe, builder)) = (Remote::new(), Probe::builder());
    let service = service(builder, &backend);
    let task = service.test_client().start_task("job", json!({})).await.unwrap();
    probe.sees("held").await;
    assert_eq!(shut_down(&service, 10).await, 8);
    assert_eq!(
        service.server().task(task.id()).await.unwrap().unwrap().status,
        Status::Queued
    );
    assert_eq!((probe.count("task"), probe.count("cancelled")), (2, 0));
}
