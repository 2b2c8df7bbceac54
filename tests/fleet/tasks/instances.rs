//! What clients see of tasks that several instances share.

use std::time::{Duration, Instant};

use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Tasks};
use serde_json::json;
use tokio::time::sleep;

use super::app::{Job, ONCE, REPEATABLE, assert_completes, until_idle};
use super::app::{get, instance, request, result, service, settled, start};
use super::journal::Journal;
use crate::backend::{Backend, Kind};
use crate::{eventually, on_each_backend};

on_each_backend!(
    a_task_accepted_on_one_instance_is_read_and_answered_on_others,
    a_cancellation_on_another_instance_frees_the_worker,
    while_the_backend_is_down_new_tasks_get_503_and_accepted_ones_are_kept,
    a_full_queue_delays_tasks_and_drops_none,
    no_task_fails_in_an_outage_that_is_longer_than_a_lease,
    a_tenant_with_a_full_quota_of_slow_tasks_leaves_workers_for_another
);

async fn a_task_accepted_on_one_instance_is_read_and_answered_on_others(kind: Kind) {
    let backend = Backend::up(kind).await;
    let accepting = instance(&backend, 0).await;
    let answering = instance(&backend, 0).await;
    let id = start(&accepting, "greet", json!({})).await;
    assert_eq!(get(&answering, &id).await["status"], "working");

    let working = instance(&backend, 1).await;
    let task = settled(&answering, &id).await;
    assert_eq!(task["inputRequests"]["who"]["params"]["message"], "Who is there?");
    let answers = json!({ "who": { "action": "accept", "content": { "name": "Ada" } } });
    result(
        &answering,
        "tasks/update",
        json!({ "taskId": id, "inputResponses": answers }),
    )
    .await;
    for client in [accepting, answering, working] {
        assert_completes(&client, &id, "hello Ada").await;
    }
    until_idle(&backend).await;
}

async fn a_cancellation_on_another_instance_frees_the_worker(kind: Kind) {
    let backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let working = instance(&backend, 1).await;
    let other = instance(&backend, 0).await;
    let id = start(&working, ONCE, Job::new("held", 1).held_at(0)).await;
    eventually("it runs", async || journal.steps().len() == 1).await;

    result(&other, "tasks/cancel", json!({ "taskId": id })).await;
    assert_eq!(get(&working, &id).await["status"], "cancelled");
    let next = start(&other, ONCE, Job::new("next", 0)).await;
    assert_completes(&other, &next, "did next").await;
    assert_eq!(get(&other, &id).await["status"], "cancelled");
}

async fn while_the_backend_is_down_new_tasks_get_503_and_accepted_ones_are_kept(kind: Kind) {
    let mut backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let client = instance(&backend, 3).await;
    let mut ids = Vec::new();
    for number in 0..10 {
        ids.push(start(&client, REPEATABLE, Job::new(number, 2).held_at(0)).await);
    }
    eventually("three run and seven wait", async || journal.steps().len() == 3).await;

    backend.kill().await;
    journal.release();
    let call = json!({ "name": ONCE, "arguments": Job::new("refused", 1) });
    assert_eq!(request(&client, "tools/call", call).await.status, 503);
    let poll = async || request(&client, "tasks/get", json!({ "taskId": ids[0] })).await.status;
    assert_eq!(poll().await, 503);

    backend.start().await;
    eventually("every step runs", async || journal.steps().len() >= 20).await;
    eventually("polls are answered", async || poll().await == 200).await;
    for (number, id) in ids.iter().enumerate() {
        assert_completes(&client, id, &format!("did {number}")).await;
    }
    assert_eq!(journal.steps().len(), 20);
}

async fn a_full_queue_delays_tasks_and_drops_none(kind: Kind) {
    const TASKS: usize = 300;
    let backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let client = instance(&backend, 0).await;
    let mut ids = Vec::new();
    for number in 0..TASKS {
        ids.push(start(&client, ONCE, Job::new(number, 1).held_at(0)).await);
    }
    let _working = instance(&backend, 2).await;
    eventually("both workers are busy", async || journal.steps().len() == 2).await;

    journal.release();
    until_idle(&backend).await;
    assert_eq!(journal.steps().len(), TASKS);
    for (number, id) in ids.iter().enumerate() {
        assert_completes(&client, id, &format!("did {number}")).await;
    }
}

async fn no_task_fails_in_an_outage_that_is_longer_than_a_lease(kind: Kind) {
    let mut backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let clients = [
        instance(&backend, 8).await,
        instance(&backend, 8).await,
        instance(&backend, 8).await,
    ];
    let mut ids = Vec::new();
    for (number, client) in clients.iter().cycle().take(20).enumerate() {
        ids.push(start(client, ONCE, Job::new(number, 2).held_at(0)).await);
    }
    eventually("all run", async || journal.steps().len() == 20).await;
    backend.kill().await;
    sleep(Duration::from_secs(25)).await;
    backend.start().await;
    // Longer than a lapsed lease's grace.
    sleep(Duration::from_secs(12)).await;
    journal.release();
    for (number, id) in ids.iter().enumerate() {
        assert_completes(&clients[0], id, &format!("did {number}")).await;
    }
    assert_eq!(journal.steps().len(), 40);
}

async fn a_tenant_with_a_full_quota_of_slow_tasks_leaves_workers_for_another(kind: Kind) {
    let backend = Backend::up(kind).await;
    let journal = Journal::new(backend.folder());
    let service = |workers| service(&backend.url(), Tasks::default().workers(workers), &journal, false);
    let (accepting, _working) = (service(0), service(32));
    let start = async |tenant: &str, job: Job| {
        let client = TestClient::new(accepting.server()).caller(Caller::new("ada").with_tenant(tenant));
        client.start_task(ONCE, json!(job)).await
    };
    for number in 0..100 {
        start("acme", Job::new(number, 1).held_at(0)).await.unwrap();
    }
    assert_eq!(start("acme", Job::new("more", 0)).await.unwrap_err().code(), Some(429));
    eventually("its share runs", async || journal.steps().len() == 18).await;
    let began = Instant::now();
    start("bolt", Job::new("other", 1)).await.unwrap();
    eventually("the other's starts", async || journal.steps().len() == 19).await;
    println!("another tenant's task started after {:.0?}", began.elapsed());
}
