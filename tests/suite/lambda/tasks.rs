use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use mcp_lambda::testing::TestFunction;
use mcp_tower::tasks::{Delivery, Record, TaskQueue, TaskStore};
use mcp_tower::{BoxError, Context, McpService, Tasks, Tool};
use serde_json::{Value, json};
use tests::lambda::{Door, reply};
use tokio::time::{Instant, sleep};

use super::{Wait, server};

/// A request from a client that has the tasks extension.
fn request(method: &str, mut params: Value) -> Value {
    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
    let mut event = Door::Url.post(&tests::modern(method, params.clone()));
    if params["taskId"].is_string() {
        event["headers"]["mcp-name"] = params["taskId"].take();
    }
    event
}

/// What instances share, and the steps that they have started.
#[derive(Clone, Default)]
struct Cloud {
    records: Arc<Mutex<HashMap<String, Record>>>,
    is_down: Arc<AtomicBool>,
    sent: Arc<Mutex<Vec<String>>>,
    steps: Arc<Mutex<Vec<u32>>>,
}

impl TaskStore for Cloud {
    async fn read(&self, key: &str) -> Result<Option<Record>, BoxError> {
        if self.is_down.load(SeqCst) {
            return Err("the store is down".into());
        }
        Ok(self.records.lock().unwrap().get(key).cloned())
    }

    async fn write(&self, key: &str, record: Record) -> Result<bool, BoxError> {
        let mut records = self.records.lock().unwrap();
        let follows = record.version() == records.get(key).map_or(0, Record::version) + 1;
        if follows {
            records.insert(key.into(), record);
        }
        Ok(follows)
    }
}

impl TaskQueue for Cloud {
    async fn send(&self, task_id: &str) -> Result<(), BoxError> {
        self.sent.lock().unwrap().push(task_id.into());
        Ok(())
    }

    async fn receive(&self, _max: usize) -> Result<Vec<Delivery>, BoxError> {
        unreachable!()
    }

    async fn finish(&self, _: Delivery) -> Result<(), BoxError> {
        unreachable!()
    }
}

impl Cloud {
    fn tasks(&self) -> Tasks {
        Tasks::new(self.clone()).queue(self.clone()).workers(0)
    }

    /// `export` has three steps that each take `seconds`. `charge` is the same, but not idempotent.
    fn function(&self, tasks: Tasks, timeout: Duration) -> TestFunction {
        let steps = self.steps.clone();
        let handler = async move |Wait { seconds }, cx: Context| {
            for step in 1..=3 {
                let steps = steps.clone();
                let work = move || async move {
                    steps.lock().unwrap().push(step);
                    sleep(Duration::from_secs(seconds.into())).await;
                    Ok(())
                };
                cx.step(step.to_string(), work).await?;
            }
            Ok("done")
        };
        let server = server()
            .state_keys([[7; 32]])
            .tasks(tasks)
            .tool(Tool::new("export", "Exports.").task().idempotent(true), handler.clone())
            .tool(Tool::new("charge", "Charges.").task(), handler);
        let service = McpService::new(server.build().unwrap());
        let app = Router::new().route_service("/mcp", service.clone());
        TestFunction::new(app).tasks(&service).timeout(timeout)
    }

    fn take_sent(&self) -> Vec<String> {
        std::mem::take(&mut self.sent.lock().unwrap())
    }

    fn steps(&self) -> Vec<u32> {
        self.steps.lock().unwrap().clone()
    }
}

async fn call(function: &TestFunction, name: &str, seconds: u32) -> Value {
    let params = json!({ "name": name, "arguments": { "seconds": seconds } });
    function.invoke(&request("tools/call", params)).await.unwrap()
}

async fn start(function: &TestFunction, name: &str, seconds: u32) -> String {
    let handle = reply(&call(function, name, seconds).await);
    handle["result"]["taskId"].as_str().unwrap().to_owned()
}

async fn get(function: &TestFunction, id: &str) -> Value {
    let answer = function.invoke(&request("tasks/get", json!({ "taskId": id }))).await;
    reply(&answer.unwrap())["result"].take()
}

/// Invokes the function as SQS does, and returns the positions of the messages that must stay in the queue.
async fn deliver(function: &TestFunction, ids: &[String]) -> Vec<usize> {
    let message =
        |(position, id): (usize, _)| json!({ "messageId": position.to_string(), "receiptHandle": "r", "body": id });
    let event = json!({ "Records": ids.iter().enumerate().map(message).collect::<Vec<_>>() });
    let answer = function.invoke(&event).await.unwrap();
    let failures = answer["batchItemFailures"].as_array().unwrap().iter();
    failures
        .map(|failure| failure["itemIdentifier"].as_str().unwrap().parse().unwrap())
        .collect()
}

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_shared_store_with_a_queue_in_memory_is_refused_before_any_step() {
    let cloud = Cloud::default();
    let answer = call(&cloud.function(Tasks::new(cloud.clone()), MINUTE), "export", 0).await;
    assert_eq!(answer["statusCode"], 500);
    assert!(answer["body"].as_str().unwrap().contains("`Sqs::tasks`"), "{answer}");
    assert!(cloud.steps().is_empty());
}

// On the real clock, by which the length of a step is measured.
#[tokio::test]
async fn a_task_is_handed_over_when_its_next_step_might_not_fit() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), Duration::from_secs(3)).streaming();
    let id = start(&function, "charge", 1).await;
    for steps in [vec![1], vec![1, 2], vec![1, 2, 3]] {
        assert_eq!(get(&function, &id).await["status"], "working");
        assert!(deliver(&function, &cloud.take_sent()).await.is_empty());
        assert_eq!(cloud.steps(), steps);
    }
    assert_eq!(get(&function, &id).await["result"]["content"][0]["text"], "done");
    assert!(cloud.take_sent().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_step_that_outlasts_the_invocation_is_abandoned_in_time_and_repeated_only_if_that_is_safe() {
    for (tool, runs, reason) in [("export", 5, "given up"), ("charge", 1, "outcome is unknown")] {
        let cloud = Cloud::default();
        let function = cloud.function(cloud.tasks(), MINUTE);
        let id = start(&function, tool, 61).await;
        for _ in 0..runs {
            let began = Instant::now();
            assert!(deliver(&function, &cloud.take_sent()).await.is_empty());
            assert!((57..60).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
        }
        assert_eq!(cloud.steps(), vec![1; runs]);
        assert!(cloud.take_sent().is_empty());
        let task = get(&function, &id).await;
        assert!(task["error"]["message"].as_str().unwrap().contains(reason), "{task}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_runs_side_by_side_and_only_the_message_of_a_busy_task_stays() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), MINUTE);
    let one = start(&function, "export", 15).await;
    let other = start(&function, "export", 15).await;
    let unknown = "A".repeat(one.len());
    let batch = [one.clone(), unknown, one.clone(), other.clone()];
    assert_eq!(deliver(&function, &batch).await, [2]);
    assert_eq!(cloud.steps(), [1, 1, 2, 2, 3, 3]);
    for id in [one, other] {
        assert_eq!(get(&function, &id).await["status"], "completed");
    }
    assert!(deliver(&function, &batch).await.is_empty());
    assert_eq!(cloud.steps().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn while_the_store_is_down_a_message_stays_and_the_invocation_ends_in_time() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), MINUTE);
    let ids = [start(&function, "charge", 1).await];
    cloud.is_down.store(true, SeqCst);
    let began = Instant::now();
    assert_eq!(deliver(&function, &ids).await, [0]);
    assert!(began.elapsed() < MINUTE);

    cloud.is_down.store(false, SeqCst);
    assert!(deliver(&function, &ids).await.is_empty());
    assert_eq!(get(&function, &ids[0]).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_no_task_id_is_removed_without_asking_the_store() {
    let cloud = Cloud::default();
    cloud.is_down.store(true, SeqCst);
    let bodies = ["é".repeat(4096), "slot.anyone.0".into()];
    assert!(
        deliver(&cloud.function(cloud.tasks(), MINUTE), &bodies)
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_function_without_tasks_fails_an_event_from_a_queue() {
    let service = McpService::new(server().build().unwrap());
    let event = json!({ "Records": [{ "messageId": "m", "receiptHandle": "r", "body": "b" }] });
    let function = TestFunction::new(service.clone()).tasks(&service);
    assert!(function.invoke(&event).await.is_err());
}
