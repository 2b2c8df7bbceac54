//! A task that another system carries out, and completes by its id.

use mcp_tower::testing::TestClient;
use mcp_tower::{Context, Error, Json, NoArgs, Progress, Server, Tasks, Tool, Verdict};
use serde_json::json;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use super::{job, on};
use crate::fixtures::access::Trail;
use crate::fixtures::handlers::text;
use crate::fixtures::peer::{Peer, Way, soon};

/// The receiver gets the id of each task that is delegated.
fn server() -> (Server, UnboundedReceiver<String>) {
    let (system, started) = unbounded_channel();
    let redact = |text: &str| {
        if text == "secret" {
            Verdict::Redact("***".into())
        } else {
            Verdict::Allow
        }
    };
    let tool = Tool::new("render", "Render.").may_become_task().output_guard(redact);
    let server = on(Tasks::in_memory())
        .tool(tool, async move |_: NoArgs, cx| {
            Ok(Json(
                cx.delegate::<Vec<String>, _, _>(async |id| Ok(system.send(id)?))
                    .await?,
            ))
        })
        .tool(job("plain"), async |_: NoArgs, _| Ok(()));
    (server.build().unwrap(), started)
}

#[tokio::test]
async fn the_reported_value_passes_review_and_counts_once() {
    let (server, mut started) = server();
    let task = TestClient::new(&server).start_task("render", json!({})).await.unwrap();
    assert_eq!(task.run().await.unwrap()["status"], "working");
    let id = started.try_recv().unwrap();
    assert!(
        server
            .report_task_progress(&id, Progress::new(1).total(2))
            .await
            .unwrap()
    );
    assert_eq!(task.get().await.unwrap()["statusMessage"], "1 of 2");

    assert!(server.complete_task(&id, ["film", "secret"]).await.unwrap());
    assert!(!server.complete_task(&id, ["again"]).await.unwrap());
    assert_eq!(task.finish::<Vec<String>>().await.unwrap(), ["film", "***"]);
    assert!(started.is_empty());
}

#[tokio::test]
async fn a_failure_is_the_tools_and_a_value_of_another_type_is_internal() {
    let (server, _started) = server();
    let client = TestClient::new(&server);
    let [failed, mistyped] = [
        client.start_task("render", json!({})).await.unwrap(),
        client.start_task("render", json!({})).await.unwrap(),
    ];
    failed.run().await.unwrap();
    mistyped.run().await.unwrap();
    server.fail_task(failed.id(), "out of film").await.unwrap();
    server.complete_task(mistyped.id(), 7).await.unwrap();
    assert_eq!(failed.finish::<()>().await.unwrap_err().message(), "out of film");
    assert_eq!(mistyped.finish::<()>().await.unwrap_err().code(), Some(-32603));
}

#[tokio::test]
async fn only_a_task_that_is_waiting_can_be_completed() {
    let (server, _started) = server();
    let client = TestClient::new(&server);
    let plain = client.start_task("plain", json!({})).await.unwrap();
    let cancelled = client.start_task("render", json!({})).await.unwrap();
    cancelled.run().await.unwrap();
    client
        .request("tasks/cancel", json!({ "taskId": cancelled.id() }))
        .await
        .unwrap();
    for id in [plain.id(), cancelled.id(), "unknown"] {
        assert!(!server.complete_task(id, ["film"]).await.unwrap(), "{id}");
    }
}

#[tokio::test]
async fn a_client_without_the_extension_waits_for_a_report_that_comes_at_once() {
    for way in Way::ALL {
        let (server, mut started) = server();
        let mut peer = Peer::new(way, &server).await;
        peer.start("tools/call", json!({ "name": "render" })).await;
        assert!(
            server
                .complete_task(&soon(started.recv()).await.unwrap(), ["film"])
                .await
                .unwrap()
        );
        assert_eq!(text(&peer.next().await), r#"{"items":["film"]}"#);
    }
}

async fn render(cx: &Context<Trail>) -> Result<String, Error> {
    cx.delegate(async |id| {
        cx.state().add(id);
        Ok(())
    })
    .await
}

#[tokio::test]
async fn each_delegation_waits_for_its_own_report() {
    let started = Trail::default();
    let server = on(Tasks::default())
        .state(started.clone())
        .tool(job("in_turn"), async |_: NoArgs, cx| {
            Ok(render(&cx).await? + &render(&cx).await?)
        })
        .tool(job("joined"), async |_: NoArgs, cx| {
            let (first, second) = tokio::try_join!(render(&cx), render(&cx))?;
            Ok(first + &second)
        });
    let server = server.build().unwrap();
    for tool in ["in_turn", "joined"] {
        let task = TestClient::new(&server).start_task(tool, json!({})).await.unwrap();
        let second = format!("{}.2", task.id());
        for (id, other, value) in [(task.id(), &*second, "a"), (&second, task.id(), "b")] {
            assert_eq!(task.run().await.unwrap()["status"], "working");
            assert_eq!(started.take(), [id]);
            assert!(!server.complete_task(other, "stray").await.unwrap());
            assert!(server.complete_task(id, value).await.unwrap());
        }
        assert_eq!(task.finish::<String>().await.unwrap(), "ab", "{tool}");
    }
}

#[tokio::test]
async fn delegations_whose_order_could_change_between_runs_are_refused() {
    let server = on(Tasks::default()).state(Trail::default());
    let server = server.tool(job("racing"), async |_: NoArgs, cx| {
        let after_a_step = async {
            cx.step("prepare", async || Ok(())).await?;
            render(&cx).await
        };
        Ok(tokio::try_join!(after_a_step, render(&cx))?.0)
    });
    let server = server.build().unwrap();
    let task = TestClient::new(&server).start_task("racing", json!({})).await.unwrap();
    assert_eq!(task.run().await.unwrap()["status"], "failed");
    let error = server.task(task.id()).await.unwrap().unwrap().error.unwrap();
    assert!(error.contains("two branches"), "{error}");
}

#[tokio::test]
async fn a_retry_makes_a_delegation_that_failed_again() {
    let (server, mut started) = server();
    let task = TestClient::new(&server).start_task("render", json!({})).await.unwrap();
    task.run().await.unwrap();
    server
        .fail_task(&started.try_recv().unwrap(), "out of film")
        .await
        .unwrap();
    task.run().await.unwrap();
    assert!(server.retry_task(task.id()).await.unwrap());
    assert_eq!(task.run().await.unwrap()["status"], "working");
    assert!(
        server
            .complete_task(&started.try_recv().unwrap(), ["film"])
            .await
            .unwrap()
    );
    assert_eq!(task.finish::<Vec<String>>().await.unwrap(), ["film"]);
}
