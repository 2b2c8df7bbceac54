//! What tasks ask of Redis, and leave in it.

use std::time::Duration;

use mcp_tower::testing::{TestClient, check_backend};
use mcp_tower::{Caller, Tasks};
use serde_json::json;
use tests::serve;

use super::app::{Job, ONCE, assert_completes, get, instance, request, result, service, settled, start, until_idle};
use super::journal::Journal;
use crate::backend::{Backend, Kind};
use crate::eventually;
use crate::store::Store;

async fn redis() -> Backend {
    Backend::Redis(Store::up().await)
}

async fn ask(backend: &Backend, command: &str) -> String {
    let Backend::Redis(store) = backend else { unreachable!() };
    store.ask(command).await
}

#[tokio::test]
async fn it_keeps_the_contract() {
    check_backend(&Store::up().await.client()).await.unwrap();
}

#[tokio::test]
async fn every_key_expires_with_the_last_task() {
    let backend = redis().await;
    let tasks = Tasks::default().lifetime(Duration::from_secs(4)).workers(1);
    let service = service(&backend.url(), tasks, &Journal::new(backend.folder()), false);
    let client = TestClient::new(service.server()).caller(Caller::new("ada").with_tenant("acme"));
    for job in [
        Job::new("ends", 1),
        Job::new("runs", 1).held_at(0),
        Job::new("waits", 1),
    ] {
        client.start_task(ONCE, json!(job)).await.unwrap();
    }
    assert!(ask(&backend, "DBSIZE").await.parse::<u32>().unwrap() > 6);
    eventually("no keys", async || ask(&backend, "DBSIZE").await == "0").await;
}

#[tokio::test]
async fn a_full_redis_refuses_only_what_adds_data_and_keeps_accepted_tasks() {
    let backend = redis().await;
    let journal = Journal::new(backend.folder());
    let (client, _other) = (instance(&backend, 1).await, instance(&backend, 1).await);
    let id = start(&client, ONCE, Job::new("kept", 2).held_at(0)).await;
    eventually("it runs", async || journal.steps().len() == 1).await;

    assert_eq!(ask(&backend, "CONFIG SET maxmemory 1").await, "OK");
    journal.release();
    // Longer than a lease and its grace.
    for _ in 0..50 {
        let call = json!({ "name": ONCE, "arguments": Job::new("refused", 1) });
        assert!([429, 503].contains(&request(&client, "tools/call", call).await.status.as_u16()));
        assert_eq!(get(&client, &id).await["status"], "working");
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    assert!(ask(&backend, "INFO errorstats").await.contains("errorstat_OOM"));

    assert_eq!(ask(&backend, "CONFIG SET maxmemory 0").await, "OK");
    assert_completes(&client, &id, "did kept").await;
    assert_eq!(journal.steps().len(), 2);
}

#[tokio::test]
async fn a_redis_that_would_evict_tasks_is_given_none() {
    let backend = redis().await;
    ask(&backend, "CONFIG SET maxmemory 100mb").await;
    ask(&backend, "CONFIG SET maxmemory-policy volatile-lru").await;
    let service = service(&backend.url(), Tasks::default(), &Journal::new(backend.folder()), false);
    let start = async || {
        TestClient::new(service.server())
            .start_task(ONCE, json!(Job::new("it", 0)))
            .await
    };
    let refusal = start().await.unwrap_err();
    assert_eq!(refusal.code(), Some(503));
    assert!(
        refusal.cause().unwrap().contains("`maxmemory-policy volatile-lru`"),
        "{refusal}"
    );
    ask(&backend, "CONFIG SET maxmemory-policy noeviction").await;
    start().await.unwrap();
}

#[tokio::test]
async fn workers_go_on_after_redis_has_lost_everything() {
    let backend = redis().await;
    let (_working, client) = (instance(&backend, 1).await, instance(&backend, 0).await);
    for _ in 0..2 {
        let id = start(&client, ONCE, Job::new("it", 1)).await;
        assert_completes(&client, &id, "did it").await;
        assert_eq!(ask(&backend, "FLUSHALL").await, "OK");
    }
}

#[tokio::test]
async fn no_argument_answer_step_or_result_reaches_redis_in_the_clear() {
    const SECRET: &str = "a-secret-of-the-caller";
    let backend = Backend::up(Kind::Redis).await;
    let client = instance(&backend, 1).await;
    let job = start(&client, ONCE, Job::new(SECRET, 2)).await;
    assert_completes(&client, &job, &format!("did {SECRET}")).await;
    let id = start(&client, "greet", json!({})).await;
    settled(&client, &id).await;
    let answers = json!({ "who": { "action": "accept", "content": { "name": SECRET } } });
    result(
        &client,
        "tasks/update",
        json!({ "taskId": id, "inputResponses": answers }),
    )
    .await;
    assert_completes(&client, &id, &format!("hello {SECRET}")).await;

    // The append-only file holds every write that Redis has had. Since Redis 7 it is several, in a folder.
    let folder = backend.folder();
    let files = match std::fs::read_dir(folder.join("appendonlydir")) {
        Ok(files) => files.map(|file| file.unwrap().path()).collect(),
        Err(_) => vec![folder.join("appendonly.aof")],
    };
    let bytes: Vec<u8> = files.iter().flat_map(|file| std::fs::read(file).unwrap()).collect();
    let written = String::from_utf8_lossy(&bytes);
    assert!(written.contains(&format!(":job:{job}")));
    for text in [SECRET, "Who is there?"] {
        assert!(!written.contains(text), "{text}");
    }
}

#[tokio::test]
async fn the_manuals_least_privilege_is_enough_for_a_backend() {
    let backend = redis().await;
    let manual = include_str!("../../../docs/many-instances.md");
    for rule in manual.lines().filter(|line| line.starts_with("ACL SETUSER orders")) {
        assert_eq!(ask(&backend, &rule.replace("orders:", "shop:")).await, "OK");
    }
    let url = backend.url().replace("//", "//orders:PASSWORD@");
    check_backend(&mcp_tower::Redis::new(&url, "shop").unwrap())
        .await
        .unwrap();
    ask(&backend, "XADD shop:mcp:v1:tasks * task gone").await;
    let client = serve(service(&url, Tasks::default(), &Journal::new(backend.folder()), false)).await;
    let id = start(&client, ONCE, Job::new("it", 1)).await;
    assert_completes(&client, &id, "did it").await;
    until_idle(&backend).await;
    assert_eq!(ask(&backend, "EXISTS shop:mcp:v1:tasks").await, "0");
    assert_eq!(ask(&backend, "ACL LOG").await, "");
}
