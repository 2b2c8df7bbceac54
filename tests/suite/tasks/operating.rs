//! What the application sees of its tasks, and can do with them.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use axum::extract::Query;
use mcp_tower::tasks::{Status, TaskFilter};
use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Error, McpService, NoArgs, Server, Tasks, Tool};
use metrics_exporter_prometheus::PrometheusBuilder;
use serde_json::json;
use tokio::time::sleep;

use super::{job, on, with_status};
use crate::exchange::logs::Log;
use crate::fixtures::access::Trail;
use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::builder;

async fn ids(server: &Server, filter: TaskFilter) -> Vec<String> {
    let page = server.list_tasks(filter).await.unwrap();
    page.tasks.into_iter().map(|task| task.id).collect()
}

#[tokio::test(start_paused = true)]
async fn tasks_are_listed_by_status_tool_tenant_or_caller_a_page_at_a_time() {
    let server = builder()
        .tool(job("export"), async |_: NoArgs, _| Ok(()))
        .tool(job("import"), async |_: NoArgs, _| {
            Err::<(), _>(Error::tool("no such file"))
        });
    let (server, mut tasks) = (server.build().unwrap(), Vec::new());
    let caller = |subject, tenant| Caller::new(subject).with_tenant(tenant);
    for (subject, tenant, tool) in [
        ("ada", "acme", "export"),
        ("bob", "acme", "import"),
        ("ada", "bolt", "export"),
        ("ada", "acme", "import"),
        ("ada", "acme", "export"),
    ] {
        let client = TestClient::new(&server).caller(caller(subject, tenant));
        tasks.push(client.start_task(tool, json!({})).await.unwrap());
        sleep(Duration::from_secs(1)).await;
    }
    tasks[0].run().await.unwrap();
    tasks[1].run().await.unwrap();
    let all = TaskFilter::new;
    for (filter, expected) in [
        (all(), &[4, 3, 2, 1, 0][..]),
        (all().status(Status::Queued), &[4, 3, 2]),
        (all().status(Status::Completed), &[0]),
        (all().tool("import"), &[3, 1]),
        (all().tool("im\0port"), &[]),
        (all().tenant("bolt"), &[2]),
        (all().caller(&caller("ada", "acme")), &[4, 3, 0]),
        (all().tenant("acme").tool("export").status(Status::Queued), &[4]),
    ] {
        let expected: Vec<_> = expected.iter().map(|index| tasks[*index].id()).collect();
        assert_eq!(ids(&server, filter).await, expected);
    }

    let (mut filter, mut pages) = (Some(all().page_size(2)), Vec::new());
    while let Some(next) = filter {
        let page = server.list_tasks(next.clone()).await.unwrap();
        filter = page.next_cursor.map(|cursor| next.after(cursor));
        pages.push(page.tasks.into_iter().map(|task| task.id).collect::<Vec<_>>());
    }
    assert_eq!(pages.iter().map(Vec::len).collect::<Vec<_>>(), [2, 2, 1]);
    assert_eq!(pages.concat(), ids(&server, all()).await);
    assert!(server.list_tasks(all().after("7")).await.is_err());

    let read = |query: &str| Query::<TaskFilter>::try_from_uri(&format!("/?{query}").parse().unwrap());
    for wrong in ["after=7", "tennant=acme", "status=lost"] {
        assert!(read(wrong).is_err(), "{wrong}");
    }
    let Query(filter) = read("status=queued&tenant=acme&tool=import&page_size=5").unwrap();
    let page = json!(server.list_tasks(filter).await.unwrap());
    let [task] = page["tasks"].as_array().unwrap().as_slice() else {
        panic!("{page}");
    };
    assert_eq!(json!([task["id"], task["status"]]), json!([tasks[3].id(), "queued"]));
    assert!(task["created_at"].as_str().unwrap().ends_with('Z'), "{task}");

    let failed = server.task(tasks[1].id()).await.unwrap().unwrap();
    assert_eq!(
        (failed.status, failed.error.as_deref(), failed.attempts),
        (Status::Failed, Some("no such file"), 1)
    );
    assert_eq!(
        (failed.tenant.as_deref(), failed.subject.as_deref()),
        (Some("acme"), Some("bob"))
    );
    for was_waiting in [true, false] {
        assert_eq!(server.cancel_task(tasks[2].id()).await.unwrap(), was_waiting);
    }
    assert_eq!(tasks[2].get().await.unwrap()["status"], "cancelled");
}

#[tokio::test]
async fn a_failed_task_shows_its_cause_and_is_retried_under_its_id_from_its_steps() {
    let (trail, is_down) = (Trail::default(), &*Box::leak(Box::new(AtomicBool::new(true))));
    let server = on(Tasks::new(Remote::new()))
        .state(trail.clone())
        .tool(Tool::new("send", "Send."), async move |_: NoArgs, cx| {
            cx.state().add("send");
            if is_down.load(SeqCst) {
                Err("the relay refused".into())
            } else {
                Ok("sent")
            }
        })
        .tool(job("export"), async |_: NoArgs, cx| {
            cx.step("write", async || {
                cx.state().add("write");
                Ok(())
            })
            .await?;
            Ok(cx.call_tool("send", json!({})).await?.text())
        });
    let server = server.build().unwrap();
    let task = TestClient::new(&server).start_task("export", json!({})).await.unwrap();
    assert!(!server.retry_task(task.id()).await.unwrap());
    let failed = task.run().await.unwrap();
    assert!(
        failed["status"] == "failed" && !failed.to_string().contains("relay"),
        "{failed}"
    );
    let error = server.task(task.id()).await.unwrap().unwrap().error;
    assert_eq!(error.as_deref(), Some("the relay refused"));

    is_down.store(false, SeqCst);
    assert!(server.retry_task(task.id()).await.unwrap());
    assert_eq!(task.get().await.unwrap()["status"], "working");
    assert_eq!(task.finish::<String>().await.unwrap(), "sent");
    assert_eq!(trail.take(), ["write", "send", "send"]);
    assert!(!server.retry_task(task.id()).await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn metrics_give_statuses_the_oldest_wait_attempts_durations_and_backend_errors() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let backend = Remote::new();
    let server = on(Tasks::new(backend.clone()).workers(1))
        .tool(job("quick"), async |_: NoArgs, _| Ok(()))
        .tool(job("slow"), async |_: NoArgs, _| {
            sleep(Duration::from_secs(600)).await;
            Ok(())
        });
    let service = McpService::new(server.build().unwrap());
    for tool in ["quick", "slow", "quick", "quick"] {
        service.test_client().start_task(tool, json!({})).await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    sleep(Duration::from_secs(100)).await;
    backend.set_down(true);
    sleep(Duration::from_secs(1)).await;

    let page = recorder.handle().render();
    let value = |name: &str| -> f64 {
        let value = page
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("no {name} in {page}"))
    };
    for (name, expected) in [
        (r#"mcp_tasks{status="queued"}"#, 2.0),
        (r#"mcp_tasks{status="running"}"#, 1.0),
        (r#"mcp_tasks{status="completed"}"#, 1.0),
        (r#"mcp_tasks{status="failed"}"#, 0.0),
        (r#"mcp_task_attempts{tool="quick",outcome="ok"}"#, 1.0),
        (r#"mcp_task_duration_count{tool="quick",status="completed"}"#, 1.0),
    ] {
        assert_eq!(value(name), expected, "{name}");
    }
    assert!((90.0..110.0).contains(&value("mcp_task_oldest_wait")), "{page}");
    assert!(value(r#"mcp_backend_errors{operation="due"}"#) >= 1.0);
}

#[tokio::test(start_paused = true)]
async fn every_log_line_about_a_task_has_its_id_and_a_changed_step_is_named() {
    let (log, _guard) = Log::start();
    let backend = Remote::new();
    let old = on(Tasks::new(backend.clone())).tool(job("export").idempotent(true), async |_: NoArgs, cx| {
        cx.step("count rows", async || Ok("many".to_owned())).await
    });
    let task = TestClient::new(&old.build().unwrap())
        .start_task("export", json!({}))
        .await
        .unwrap();
    task.kill_after_steps(1).await.unwrap();
    let new = on(Tasks::new(backend).max_attempts(1)).tool(job("export"), async |_: NoArgs, cx| {
        Ok(cx.step("count rows", async || Ok(7)).await?.to_string())
    });
    let service = McpService::new(new.build().unwrap());
    with_status(service.server(), task.id(), Status::Failed).await;

    let text = log.take("does not fit its type").await;
    let events: Vec<_> = text.lines().filter(|line| line.contains(" ended ")).collect();
    assert_eq!(events.len(), 4, "{text}");
    for line in &events {
        let (_, fields) = line.split_once(" ended ").unwrap();
        assert!(fields.contains(&format!("task_id=\"{}\"", task.id())), "{line}");
    }
    assert!(events[3].contains("count rows"), "{}", events[3]);
}
