//! Outages, deploys and writes that go wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use mcp_tower::backend::{Backend, Memory, Write, Written};
use mcp_tower::tasks::{Status, TaskFilter};
use mcp_tower::testing::TestClient;
use mcp_tower::{BoxError, Builder, Caller, NoArgs, Server, Tasks, Tool};
use serde_json::json;
use tokio::time::sleep;

use super::{STATE_KEY, job, on, with_status};
use crate::exchange::logs::Log;
use crate::fixtures::access::Trail;
use crate::fixtures::backend::{Network, Remote};

const SECOND: Duration = Duration::from_secs(1);

/// `tool` has three steps of ten seconds each.
fn with_tool(server: Builder, tool: Tool, trail: &Trail) -> Server {
    let server = server.state(trail.clone()).tool(tool, async |_: NoArgs, cx| {
        for step in ["1", "2", "3"] {
            let work = async || {
                cx.state().add(step);
                sleep(10 * SECOND).await;
                Ok(())
            };
            cx.step(step, work).await?;
        }
        Ok("done")
    });
    server.build().unwrap()
}

fn instance(backend: impl Backend, tool: Tool, trail: &Trail) -> Server {
    with_tool(on(Tasks::new(backend)), tool, trail)
}

#[tokio::test(start_paused = true)]
async fn no_task_fails_while_its_worker_lives_however_long_the_backend_is_down_or_full() {
    for (is_full, outages) in [
        (false, &[25][..]),
        (false, &[900]),
        (false, &[15, 15, 15, 15]),
        (true, &[90]),
    ] {
        let (backend, trail) = (Remote::new(), Trail::default());
        let fleet = [(); 3].map(|()| instance(backend.clone(), job("once"), &trail));
        let _workers = fleet.each_ref().map(Server::serve);
        let mut tasks = Vec::new();
        for server in fleet.iter().cycle().take(20) {
            tasks.push(TestClient::new(server).start_task("once", json!({})).await.unwrap());
            sleep(SECOND / 7).await;
        }
        let switch = if is_full {
            &backend.network.is_full
        } else {
            &backend.network.is_down
        };
        for seconds in outages {
            switch.store(true, SeqCst);
            sleep(*seconds * SECOND).await;
            switch.store(false, SeqCst);
            sleep(SECOND / 5).await;
        }
        for task in &tasks {
            with_status(&fleet[0], task.id(), Status::Completed).await;
        }
        assert_eq!(trail.take().len(), 60);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_an_instance_that_has_its_tool() {
    let (backend, trail) = (Remote::new(), Trail::default());
    let old = instance(backend.clone(), job("old"), &trail);
    let new = instance(backend.clone(), job("new"), &trail);
    let _old_workers = old.serve();
    let task = TestClient::new(&new).start_task("new", json!({})).await.unwrap();
    sleep(600 * SECOND).await;
    let waiting = old.task(task.id()).await.unwrap().unwrap();
    assert_eq!((waiting.status, waiting.attempts), (Status::Queued, 0));
    let _new_workers = new.serve();
    with_status(&old, task.id(), Status::Completed).await;
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_lacks_the_tool_shows_a_result_only_if_it_can_tell_that_it_may() {
    let ada = |scopes: &[&str]| Caller::new("ada").with_scopes(scopes.iter().copied());
    let scoped = || job("export").scope("export");
    for (tool, scopes, refusal) in [
        (scoped(), &["export"][..], None),
        (scoped(), &[], Some(403)),
        (scoped().authorize(async |_| Ok(true)), &["export"], Some(503)),
    ] {
        let (backend, trail) = (Remote::new(), Trail::default());
        let client = TestClient::new(&instance(backend.clone(), tool, &trail)).caller(ada(&["export"]));
        let task = client.start_task("export", json!({})).await.unwrap();
        task.run().await.unwrap();
        let other = TestClient::new(&instance(backend, job("other"), &trail)).caller(ada(scopes));
        let result = other.request("tasks/get", json!({ "taskId": task.id() })).await;
        assert_eq!(result.err().and_then(|error| error.code()), refusal);
    }
}

#[tokio::test(start_paused = true)]
async fn servers_with_different_names_do_not_run_each_others_tasks() {
    let (backend, trail) = (Remote::new(), Trail::default());
    let named = |name| {
        let server = Server::builder(name, "1.0")
            .state_keys([STATE_KEY])
            .backend(backend.clone());
        with_tool(server, job("job"), &trail)
    };
    // Their queues' names differ only in the digest.
    let (shop, other) = (named("shop"), named("shop!"));
    let _workers = other.serve();
    TestClient::new(&shop).start_task("job", json!({})).await.unwrap();
    sleep(60 * SECOND).await;
    assert!(trail.take().is_empty());
    assert!(other.list_tasks(TaskFilter::new()).await.unwrap().tasks.is_empty());
}

#[tokio::test(start_paused = true)]
async fn work_that_runs_to_completion_cannot_be_cancelled_while_it_is_handed_over() {
    let (backend, trail) = (Remote::new(), Trail::default());
    let [old, new] = [(); 2].map(|()| instance(backend.clone(), job("job").run_to_completion(), &trail));
    let unstarted = TestClient::new(&old).start_task("job", json!({})).await.unwrap();
    assert!(old.cancel_task(unstarted.id()).await.unwrap());

    let task = TestClient::new(&old).start_task("job", json!({})).await.unwrap();
    mcp_tower::tasks::work(old, sleep(5 * SECOND)).await;
    with_status(&new, task.id(), Status::Queued).await;
    let cancel = json!({ "taskId": task.id() });
    TestClient::new(&new).request("tasks/cancel", cancel).await.unwrap();
    let _workers = new.serve();
    with_status(&new, task.id(), Status::Completed).await;
    assert_eq!(trail.take(), ["1", "2", "3"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_no_key_opens_fails_and_can_be_retried_once_its_key_is_back() {
    let (log, _guard) = Log::start();
    let (backend, trail) = (Remote::new(), Trail::default());
    let right = instance(backend.clone(), job("job"), &trail);
    let wrong = with_tool(on(Tasks::new(backend)).state_keys([[1; 32]]), job("job"), &trail);
    let task = TestClient::new(&right).start_task("job", json!({})).await.unwrap();
    mcp_tower::tasks::work(wrong.clone(), with_status(&wrong, task.id(), Status::Failed)).await;
    let text = log.take(r#"status="failed""#).await;
    let line = text.lines().rfind(|line| line.contains("cannot be read")).unwrap();
    assert!(
        line.contains(task.id()) && line.contains("no state key opens"),
        "{line}"
    );
    let get = json!({ "taskId": task.id() });
    assert_eq!(
        TestClient::new(&wrong).request("tasks/get", get).await.unwrap()["status"],
        "failed"
    );

    assert!(right.retry_task(task.id()).await.unwrap());
    assert_eq!(task.finish::<String>().await.unwrap(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_backend_rejects_fails_its_task_at_once() {
    let (log, _guard) = Log::start();
    let (backend, trail) = (Remote::new(), Trail::default());
    let server = instance(backend.clone(), job("job").idempotent(true), &trail);
    let task = TestClient::new(&server).start_task("job", json!({})).await.unwrap();
    backend.network.rejects_parts.store(true, SeqCst);
    assert_eq!(task.run().await.unwrap()["status"], "failed");
    assert!(backend.take_traffic().writes < 12);
    let text = log.take("could not be stored").await;
    let line = text.lines().find(|line| line.contains("the row is too wide")).unwrap();
    assert!(line.contains(task.id()), "{line}");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_landed_and_was_reported_as_a_conflict_is_recognized() {
    let (backend, trail) = (Remote::new(), Trail::default());
    backend.network.repeats_writes.store(true, SeqCst);
    let server = on(Tasks::new(backend).max_per_caller(1)).state(trail.clone());
    let server = server.tool(job("job"), async |_: NoArgs, cx| {
        cx.delegate::<String, _, _>(async |_| {
            cx.state().add("started");
            Ok(())
        })
        .await
    });
    let server = server.build().unwrap();
    let client = TestClient::new(&server).caller(Caller::new("ada"));
    let task = client.start_task("job", json!({})).await.unwrap();
    task.run().await.unwrap();
    assert!(server.complete_task(task.id(), "film").await.unwrap());
    assert_eq!(task.finish::<String>().await.unwrap(), "film");
    assert_eq!(trail.take(), ["started"]);
    assert_eq!(server.task(task.id()).await.unwrap().unwrap().attempts, 2);
}

/// Fails the first few writes, after they have arrived or before.
#[derive(Clone)]
struct Failing {
    writes: Arc<AtomicUsize>,
    arrives: bool,
}

impl Network for Failing {
    async fn pass<T: Send>(&self, call: impl Future<Output = Result<T, BoxError>> + Send) -> Result<T, BoxError> {
        call.await
    }

    async fn write(&self, memory: &Memory, write: Write<'_>) -> Result<Written, BoxError> {
        if self
            .writes
            .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
            .is_err()
        {
            return memory.write(write).await;
        }
        if self.arrives {
            memory.write(write).await?;
        }
        Err("the connection was reset".into())
    }
}

#[tokio::test]
async fn a_call_is_refused_only_if_it_has_not_become_a_task() {
    for (writes, arrives, told, queued) in [
        (1, true, "a handle", 1),
        (1, false, "try again later", 0),
        (2, true, "Check before you repeat it.", 1),
    ] {
        let writes = Arc::new(AtomicUsize::new(writes));
        let backend = Remote::over(Memory::new(), Failing { writes, arrives });
        let server = instance(backend, job("job"), &Trail::default());
        let started = TestClient::new(&server).start_task("job", json!({})).await;
        let said = started.map_or_else(|error| error.message().to_owned(), |_| "a handle".into());
        assert!(said.ends_with(told), "{said}");
        let page = server.list_tasks(TaskFilter::new().status(Status::Queued)).await;
        assert_eq!(page.unwrap().tasks.len(), queued);
    }
}
