//! What a backend is given, and what earlier releases stored.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use mcp_tower::backend::{Job, Memory};
use mcp_tower::tasks::{Record, Status, TaskFilter, TaskStore};
use mcp_tower::testing::TestClient;
use mcp_tower::{BoxError, Caller, Server, Tasks};
use serde_json::{Value, json};

use super::{STATE_KEY, job, on, with_status};
use crate::fixtures::access::Trail;
use crate::fixtures::backend::{Remote, stored_job};
use crate::fixtures::handlers::{Name, ask_name, named};

/// Records of format 1, written with a lifetime of ten years: a task that has stored a step and is asking a question,
/// one that has ended, and their caller's slots. Never change this file.
const RECORDS: &str = include_str!("format-1.json");

/// The head and the parts of a job of format 1, with the same lifetime, which has stored a step and is asking a
/// question. Never change this file.
const JOB: &str = include_str!("job-format-1.json");

fn greeter(builder: mcp_tower::Builder, trail: &Trail) -> Server {
    let server = builder
        .state(trail.clone())
        .tool(job("greet").scope("greet"), async |Name { name }, cx| {
            let greeting = cx.step("greeting", async || {
                cx.state().add("step");
                Ok(format!("Hello, {name}"))
            });
            Ok(format!("{} and {}", greeting.await?, ask_name(&cx, "other").await?))
        });
    server.build().unwrap()
}

fn ada(server: &Server) -> TestClient {
    TestClient::new(server).caller(Caller::new("ada").with_tenant("acme").with_scopes(["greet"]))
}

async fn answer_and_finish(server: &Server, id: &str) -> Value {
    let _workers = server.serve();
    let answer = json!({ "taskId": id, "inputResponses": { "other": named("Cy") } });
    ada(server).request("tasks/update", answer).await.unwrap();
    with_status(server, id, Status::Completed).await;
    ada(server).request("tasks/get", json!({ "taskId": id })).await.unwrap()["result"]["content"][0]["text"].take()
}

/// A store as a user wrote one.
#[derive(Clone, Default)]
struct Table(Arc<Mutex<HashMap<String, Record>>>);

impl TaskStore for Table {
    async fn read(&self, key: &str) -> Result<Option<Record>, BoxError> {
        Ok(self.0.lock().unwrap().get(key).cloned())
    }

    async fn write(&self, key: &str, record: Record) -> Result<bool, BoxError> {
        let mut rows = self.0.lock().unwrap();
        let follows = rows.get(key).map_or(0, Record::version) + 1 == record.version();
        if follows {
            rows.insert(key.to_owned(), record);
        }
        Ok(follows)
    }

    async fn keys(&self) -> Result<Vec<String>, BoxError> {
        Ok(self.0.lock().unwrap().keys().cloned().collect())
    }
}

/// The table, and the ids of the task that is asking and the one that has ended.
fn table() -> (Table, [String; 2]) {
    let (sample, table): (Value, _) = (serde_json::from_str(RECORDS).unwrap(), Table::default());
    for (key, row) in sample["records"].as_object().unwrap() {
        let bytes = STANDARD.decode(row["bytes"].as_str().unwrap()).unwrap();
        let expires_at = SystemTime::now() + Duration::from_secs(60);
        let record = Record::new(row["version"].as_u64().unwrap(), bytes, expires_at);
        table.0.lock().unwrap().insert(key.clone(), record);
    }
    (
        table,
        ["asking", "ended"].map(|task| sample[task].as_str().unwrap().to_owned()),
    )
}

#[tokio::test]
async fn the_records_of_a_users_own_store_are_imported_and_their_tasks_go_on() {
    let ((table, [asking, ended]), trail) = (table(), Trail::default());
    let server = greeter(
        on(Tasks::new(Memory::new()).import_from(table).max_per_caller(1)),
        &trail,
    );
    // Nobody asks for them first.
    let workers = server.serve();
    while server
        .list_tasks(TaskFilter::new().tenant("acme"))
        .await
        .unwrap()
        .tasks
        .len()
        < 2
    {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    drop(workers);
    let refused = ada(&server).start_task("greet", json!({ "name": "Max" })).await;
    assert_eq!(refused.unwrap_err().code(), Some(429));
    assert_eq!(answer_and_finish(&server, &ended).await, "Hello, Eve and Bob");
    assert_eq!(answer_and_finish(&server, &asking).await, "Hello, Ada and Cy");
    assert!(trail.take().is_empty());
}

#[tokio::test]
async fn an_unfinished_record_moves_to_one_server_and_is_not_lost_if_that_is_cut_short() {
    let ((table, [asking, _]), trail, backend) = (table(), Trail::default(), Remote::new());
    let named = |name| {
        let tasks = Tasks::new(backend.clone()).import_from(table.clone());
        greeter(
            Server::builder(name, "1.0").state_keys([STATE_KEY]).tasks(tasks),
            &trail,
        )
    };
    backend.network.is_full.store(true, std::sync::atomic::Ordering::SeqCst);
    assert!(named("shop").task(&asking).await.is_err());
    backend
        .network
        .is_full
        .store(false, std::sync::atomic::Ordering::SeqCst);
    // A release that knows only format 1 no longer opens it.
    assert_eq!(table.0.lock().unwrap()[&asking].bytes()[0], 2);
    assert!(named("bank").task(&asking).await.unwrap().is_none());
    assert_eq!(answer_and_finish(&named("shop"), &asking).await, "Hello, Ada and Cy");
}

/// A server that has the sample's job, as `change` leaves it, and the job's id.
async fn restored(trail: &Trail, change: fn(&mut Job, &mut Vec<Bytes>)) -> (Server, String) {
    let (mut job, mut parts) = stored_job(&serde_json::from_str(JOB).unwrap());
    change(&mut job, &mut parts);
    let id = job.id.clone();
    let backend = Remote::restoring(vec![(job, parts)]);
    let server = greeter(on(Tasks::new(backend)), trail);
    let other = ada(&server).start_task("greet", json!({ "name": "" })).await.unwrap();
    server.cancel_task(other.id()).await.unwrap();
    (server, id)
}

#[tokio::test]
async fn a_job_of_format_1_is_read_and_goes_on() {
    let trail = Trail::default();
    let (server, id) = restored(&trail, |_, _| {}).await;
    assert_eq!(answer_and_finish(&server, &id).await, "Hello, Ada and Cy");
    assert!(trail.take().is_empty());
}

#[tokio::test]
async fn what_is_sealed_is_bound_to_its_job_and_its_place() {
    let changes: [fn(&mut Job, &mut Vec<Bytes>); 3] = [
        |job, _| job.id = "A".repeat(24),
        |job, _| job.tool = "other".into(),
        |_, parts| parts.reverse(),
    ];
    for change in changes {
        let (server, id) = restored(&Trail::default(), change).await;
        let error = ada(&server).request("tasks/get", json!({ "taskId": id })).await;
        assert_eq!(error.unwrap_err().cause(), Some("no state key opens the task"));
    }
}

#[tokio::test]
async fn no_name_argument_answer_step_or_result_reaches_the_backend_in_the_clear() {
    let backend = Remote::new();
    let server = greeter(on(Tasks::new(backend.clone())), &Trail::default());
    let client = ada(&server).answer("other", named("canary"));
    client
        .call::<String>("greet", json!({ "name": "canary" }))
        .await
        .unwrap();
    let written = backend.take_traffic().written;
    assert!(written.len() > 10);
    for bytes in written {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("canary") && !text.contains("acme"), "{text}");
    }
}
