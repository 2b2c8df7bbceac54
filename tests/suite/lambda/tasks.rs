use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use mcp_lambda::testing::TestFunction;
use mcp_tower::tasks::WakeUp;
use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, Context, McpService, Tasks, Tool};
use serde_json::{Value, json};
use tests::lambda::{Door, reply};
use tokio::time::{Instant, sleep};

use super::{Wait, server};
use crate::fixtures::backend::Remote;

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
    backend: Remote,
    sent: Arc<Mutex<Vec<WakeUp>>>,
    steps: Arc<Mutex<Vec<u32>>>,
}

impl Cloud {
    fn tasks(&self) -> Tasks {
        let sent = self.sent.clone();
        Tasks::new(self.backend.clone()).wake_with(async move |wake_up| {
            sent.lock().unwrap().push(wake_up);
            Ok(())
        })
    }

    /// `export` has three steps that each take `seconds`. `charge` is the same, but not idempotent.
    fn server(&self, tasks: Tasks) -> mcp_tower::Server {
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
            .tool(Tool::new("charge", "Charges.").task(), handler)
            .tool(Tool::new("nap", "Sleeps.").task(), async |Wait { seconds }, cx| {
                cx.sleep("nap", Duration::from_secs(seconds.into())).await
            });
        server.build().unwrap()
    }

    fn function(&self, tasks: Tasks, timeout: Duration) -> TestFunction {
        let service = McpService::new(self.server(tasks));
        let app = Router::new().route_service("/mcp", service.clone());
        TestFunction::new(app).tasks(&service).timeout(timeout)
    }

    fn take_sent(&self) -> Vec<String> {
        self.sent
            .lock()
            .unwrap()
            .drain(..)
            .map(|wake_up| wake_up.task_id)
            .collect()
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
async fn tasks_in_memory_are_refused_before_any_step() {
    let cloud = Cloud::default();
    let answer = call(&cloud.function(Tasks::default(), MINUTE), "export", 0).await;
    assert_eq!(answer["statusCode"], 500);
    assert!(answer["body"].as_str().unwrap().contains("`Sqs::wakes`"), "{answer}");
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
async fn while_the_backend_is_down_a_message_stays_and_the_invocation_ends_at_once() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), MINUTE);
    let ids = [start(&function, "charge", 1).await];
    cloud.backend.set_down(true);
    let began = Instant::now();
    assert_eq!(deliver(&function, &ids).await, [0]);
    assert!(began.elapsed() < Duration::from_secs(1));

    cloud.backend.set_down(false);
    assert!(deliver(&function, &ids).await.is_empty());
    assert_eq!(get(&function, &ids[0]).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_no_task_id_is_removed_without_asking_the_backend() {
    let cloud = Cloud::default();
    cloud.backend.set_down(true);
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

#[tokio::test(start_paused = true)]
async fn the_sweep_wakes_a_task_whose_message_was_lost_and_does_not_flood_a_long_queue() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), MINUTE);
    let id = start(&function, "charge", 1).await;
    cloud.take_sent();
    let mut woken = Vec::new();
    for minute in 0..20 {
        function.invoke(&json!({ "sweepTasks": true })).await.unwrap();
        woken.extend(cloud.take_sent().into_iter().map(|sent| (minute, sent)));
        sleep(MINUTE + Duration::from_secs(1)).await;
    }
    assert!(
        (4..=5).contains(&woken.len()) && woken[0] == (1, id.clone()),
        "{woken:?}"
    );
    assert!(deliver(&function, &[woken.remove(0).1]).await.is_empty());
    assert_eq!(get(&function, &id).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_sleep_is_a_delayed_message_which_is_sent_again_if_it_comes_early() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), MINUTE);
    let id = start(&function, "nap", 7200).await;
    for (wait, minutes_left) in [(0, 120.0), (15, 105.0)] {
        sleep(wait * MINUTE).await;
        assert!(deliver(&function, &cloud.take_sent()).await.is_empty());
        assert_eq!(
            (cloud.sent.lock().unwrap()[0].delay.as_secs_f32() / 60.0).round(),
            minutes_left
        );
    }
    sleep(106 * MINUTE).await;
    assert!(deliver(&function, &cloud.take_sent()).await.is_empty());
    assert_eq!(get(&function, &id).await["status"], "completed");
}

#[tokio::test(start_paused = true)]
async fn a_caller_beyond_its_share_of_the_invocations_is_put_off() {
    let cloud = Cloud::default();
    let (server, function) = (
        cloud.server(cloud.tasks().workers(4)),
        cloud.function(cloud.tasks().workers(4), MINUTE),
    );
    for subject in ["ada"; 6].into_iter().chain(["bob"]) {
        let client = TestClient::new(&server).caller(Caller::new(subject));
        client.start_task("charge", json!({ "seconds": 1 })).await.unwrap();
    }
    let ids = cloud.take_sent();
    assert!(deliver(&function, &ids).await.is_empty());
    assert_eq!(cloud.take_sent(), ids[3..6]);
    assert_eq!(cloud.steps().len(), 4 * 3);
}

#[tokio::test(start_paused = true)]
async fn a_poll_wakes_a_task_whose_message_was_lost_and_writes_nothing() {
    let cloud = Cloud::default();
    let function = cloud.function(cloud.tasks(), MINUTE);
    let id = start(&function, "charge", 1).await;
    cloud.take_sent();
    cloud.backend.take_traffic();
    for _ in 0..60 {
        sleep(Duration::from_secs(1)).await;
        get(&function, &id).await;
    }
    assert_eq!((cloud.take_sent().len(), cloud.backend.take_traffic().writes), (3, 0));
}
