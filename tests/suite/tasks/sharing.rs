//! Callers share the workers and the stored bytes, and a task costs no more than its own work.

use std::future::pending;
use std::time::Duration;

use mcp_tower::backend::Memory;
use mcp_tower::testing::TestClient;
use mcp_tower::transport::{Call, Request};
use mcp_tower::{Caller, Catalog, Json, NoArgs, Server, Tasks};
use serde_json::{Value, json};
use tests::modern;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::{declaring, job, on};
use crate::fixtures::access::{Id, Trail};
use crate::fixtures::backend::{Narrow, Remote};
use crate::fixtures::handlers::{Name, Probe};

const SECOND: Duration = Duration::from_secs(1);

fn client(server: &Server, tenant: &str, subject: &str) -> TestClient {
    TestClient::new(server).caller(Caller::new(subject).with_tenant(tenant))
}

/// Notes the tenant of each run of `slow`, which takes a minute.
fn slow(tasks: Tasks, trail: &Trail) -> mcp_tower::Builder<Trail> {
    on(tasks).state(trail.clone()).tool(job("slow"), async |_: NoArgs, cx| {
        cx.state().add(cx.caller().tenant().unwrap());
        sleep(60 * SECOND).await;
        Ok(())
    })
}

#[tokio::test(start_paused = true)]
async fn a_new_task_does_not_queue_behind_all_of_another_tenants() {
    let backend = Remote::over(Memory::new(), Narrow::default());
    let server = slow(Tasks::new(backend), &Trail::default()).build().unwrap();
    let mut flood = JoinSet::new();
    for caller in 0..200 {
        let client = client(&server, "acme", &caller.to_string());
        flood.spawn(async move { client.start_task("slow", json!({})).await.is_ok() });
    }
    flood.join_next().await;
    client(&server, "bolt", "ada")
        .start_task("slow", json!({}))
        .await
        .unwrap();
    while flood.try_join_next().is_some() {}
    assert!(flood.len() > 150, "{}", flood.len());
    assert!(!flood.join_all().await.contains(&false));
}

#[tokio::test(start_paused = true)]
async fn a_tenant_with_full_quotas_of_slow_tasks_delays_no_other() {
    let trail = Trail::default();
    let server = slow(Tasks::default(), &trail).build().unwrap();
    let _workers = server.serve();
    // More callers than a page has lanes.
    for (callers, tasks) in [(0..2, 100), (2..200, 1)] {
        for caller in callers.flat_map(|caller| std::iter::repeat_n(caller, tasks)) {
            let client = client(&server, "acme", &caller.to_string());
            client.start_task("slow", json!({})).await.unwrap();
        }
    }
    sleep(SECOND).await;
    assert_eq!(trail.take().len(), 24);
    for tenant in ["bolt", "cog", "dyn", "elm"] {
        client(&server, tenant, "ada")
            .start_task("slow", json!({}))
            .await
            .unwrap();
        sleep(SECOND / 2).await;
        assert_eq!(trail.take(), [tenant]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_worker_takes_the_tenants_in_turn() {
    let trail = Trail::default();
    let server = slow(Tasks::default().workers(1), &trail).build().unwrap();
    for tenant in ["a", "a", "a", "b", "b", "c"] {
        client(&server, tenant, "ada")
            .start_task("slow", json!({}))
            .await
            .unwrap();
        sleep(SECOND).await;
    }
    let _workers = server.serve();
    sleep(400 * SECOND).await;
    assert_eq!(trail.take(), ["a", "b", "c", "a", "b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn tasks_whose_catalog_hangs_back_off_and_the_rest_run() {
    let (trail, asked) = (Trail::default(), Trail::default());
    let asks = asked.clone();
    let server = slow(Tasks::default(), &trail).catalogs(async move |cx| {
        if cx.task_id().is_some() && cx.caller().tenant() == Some("acme") {
            asks.add("asked");
            return pending().await;
        }
        Ok(None::<Catalog>)
    });
    let server = server.build().unwrap();
    let _workers = server.serve();
    let mut tasks = Vec::new();
    for _ in 0..100 {
        tasks.push(
            client(&server, "acme", "ada")
                .start_task("slow", json!({}))
                .await
                .unwrap(),
        );
    }
    for _ in 0..10 {
        sleep(70 * SECOND).await;
        client(&server, "bolt", "ada")
            .start_task("slow", json!({}))
            .await
            .unwrap();
        sleep(SECOND / 2).await;
        assert_eq!(trail.take(), ["bolt"]);
    }
    let waiting = server.task(tasks[0].id()).await.unwrap().unwrap();
    assert!(!waiting.status.has_ended() && waiting.attempts > 1, "{waiting:?}");
    assert!(asked.take().len() < 1500);
}

fn call_as(server: &Server, tenant: &str, message: &Value) -> Call {
    server.call(Request::parse(message.to_string()).caller(Caller::new("ada").with_tenant(tenant)))
}

async fn next(call: &mut Call) -> Value {
    serde_json::from_slice(&call.next().await.unwrap().into_bytes()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn calls_from_a_client_without_the_extension_have_the_limits_of_tasks() {
    let (probe, server) = Probe::builder();
    let server = server.tool(job("job"), async |_: NoArgs, cx| {
        cx.state().hold().await;
        Ok(())
    });
    let server = server.build().unwrap();
    let mut calls = JoinSet::new();
    for tenant in ["acme"; 300].into_iter().chain(["bolt"]) {
        let mut call = call_as(&server, tenant, &modern("tools/call", json!({ "name": "job" })));
        calls.spawn(async move { next(&mut call).await });
    }
    sleep(SECOND).await;
    assert_eq!((probe.count("held"), probe.count("rate_limited")), (18 + 1, 200));
    // Its share is 17 now that another tenant holds a worker.
    (0..3).for_each(|_| probe.release());
    sleep(SECOND).await;
    assert_eq!((probe.count("ok"), probe.count("held")), (3, 18 + 1 + 2));

    let began = Instant::now();
    server.shutdown();
    calls.join_all().await;
    assert_eq!(began.elapsed().as_secs(), 20);
    assert_eq!(
        (probe.count("timed_out"), probe.count("unavailable")),
        (17 + 1, 100 - 20)
    );
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_answers_a_waiting_client_at_once() {
    let server = on(Tasks::default().fallback_tools()).tool(job("job"), async |_: NoArgs, _| {
        pending::<()>().await;
        Ok(())
    });
    let server = server.build().unwrap();
    let task = client(&server, "acme", "ada")
        .start_task("job", json!({}))
        .await
        .unwrap();
    let wait = json!({ "name": "task_wait", "arguments": { "task_id": task.id() } });
    let mut call = call_as(&server, "acme", &modern("tools/call", wait));
    assert!(timeout(SECOND, call.next()).await.is_err());
    server.shutdown();
    let reply = timeout(SECOND / 10, next(&mut call)).await.unwrap();
    assert!(reply.to_string().contains("still running"), "{reply}");
}

#[tokio::test]
async fn ten_times_the_steps_cost_ten_times_as_much_up_to_ten_thousand() {
    let backend = Remote::new();
    let server = on(Tasks::new(backend.clone())).tool(job("job"), async |Id { id: steps }, cx| {
        for step in 0..steps {
            cx.step(step.to_string(), async || Ok("x".repeat(500))).await?;
        }
        Ok(Json(steps))
    });
    let client = TestClient::new(&server.build().unwrap());
    let mut costs = Vec::new();
    for steps in [100, 1000, 10_000] {
        assert_eq!(client.call::<u32>("job", json!({ "id": steps })).await.unwrap(), steps);
        let traffic = backend.take_traffic();
        costs.push(traffic.part_bytes_read + traffic.written.iter().map(|bytes| bytes.len()).sum::<usize>());
    }
    assert!(
        costs[2] < 11 * costs[1] && costs[1] < 11 * costs[0] && costs[0] < 200_000,
        "{costs:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn polls_listeners_and_refusals_read_only_heads_and_write_nothing() {
    let backend = Remote::new();
    let server = on(Tasks::new(backend.clone()).workers(0).max_per_caller(1));
    let server = server.tool(job("job"), async |_: Name, _| Ok(())).build().unwrap();
    let (client, large) = (client(&server, "acme", "ada"), json!({ "name": "x".repeat(500_000) }));
    let task = client.start_task("job", large).await.unwrap();
    backend.take_traffic();
    let listen = declaring(
        "subscriptions/listen",
        json!({ "notifications": { "taskIds": [task.id()] } }),
    );
    let mut listener = call_as(&server, "acme", &listen);
    let _ = timeout(60 * SECOND, async { while listener.next().await.is_some() {} }).await;
    task.get().await.unwrap();
    assert_eq!(backend.take_traffic().writes, 0);
    let refused = client.start_task("job", json!({ "name": "" })).await.unwrap_err();
    assert_eq!((refused.code(), backend.take_traffic().part_bytes_read), (Some(429), 0));
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_is_behind_waits_and_an_expired_task_ends_only_its_own_part() {
    let backend = Remote::new();
    let server = |lifetime| {
        let server = on(Tasks::new(backend.clone()).workers(0).lifetime(lifetime)).max_bytes_in_flight(3 << 20);
        let server = server.tool(job("job"), async |_: NoArgs, _| Ok("x".repeat(1 << 20)));
        server.build().unwrap()
    };
    let (brief, server, mut tasks) = (server(5 * SECOND), server(3600 * SECOND), Vec::new());
    for server in [&brief, &server, &server] {
        tasks.push(
            client(server, "acme", "ada")
                .start_task("job", json!({}))
                .await
                .unwrap(),
        );
    }
    let ids: Vec<_> = tasks.iter().map(|task| task.id()).collect();
    let listen = declaring("subscriptions/listen", json!({ "notifications": { "taskIds": ids } }));
    let mut listener = call_as(&server, "acme", &listen);
    for _ in 0..4 {
        next(&mut listener).await;
    }
    let mut ignore = async |time| _ = timeout(time, std::future::poll_fn(|cx| listener.poll_handler(cx))).await;
    ignore(10 * SECOND).await;
    tasks[1].run().await.unwrap();
    tasks[2].run().await.unwrap();
    backend.take_traffic();
    ignore(60 * SECOND).await;
    assert_eq!(backend.take_traffic().part_bytes_read >> 20, 2);
    for _ in 0..2 {
        assert_eq!(next(&mut listener).await["params"]["status"], "completed");
    }
    assert!(next(&mut listener).await["result"].is_object());
}

#[tokio::test(start_paused = true)]
async fn stored_bytes_are_shared_out_and_nobody_is_locked_out() {
    const CAPACITY: u64 = 8 << 20;
    let server = on(Tasks::default().max_stored_bytes(CAPACITY).lifetime(3600 * SECOND));
    let server = server.tool(job("job"), async |Id { id: bytes }, _| Ok("x".repeat(bytes as usize)));
    let server = server.build().unwrap();
    let store = async |tenant: &str, bytes: u32| {
        let client = client(&server, tenant, "ada");
        client.call::<String>("job", json!({ "id": bytes })).await
    };
    let mut stored = Vec::new();
    for tenant in 0..12 {
        let mut count = 0;
        let error = loop {
            match store(&tenant.to_string(), 100_000).await {
                Ok(_) => count += 1,
                Err(error) => break error,
            }
        };
        assert!(error.message().contains("share of the server's storage"), "{error}");
        stored.push(count);
    }
    // Three quarters of three quarters, and then the same of what is left.
    assert_eq!(stored[..3], [46, 20, 8]);
    assert!(stored.iter().sum::<u64>() * 100_000 < CAPACITY);
    store("newcomer", 10_000).await.unwrap();
    sleep(4000 * SECOND).await;
    store("11", 100_000).await.unwrap();
}
