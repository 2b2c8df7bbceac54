use std::time::Duration;

use serde_json::{Value, json};
use tests::lambda::{Door, Instance, reply, text, with_progress};
use tests::tool_call;
use tokio::process::Command;

const STREAMING: (&str, &str) = ("INVOKE_MODE", "RESPONSE_STREAM");

fn command(env: &[(&str, &str)]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lambda"));
    command
        .env_clear()
        .env("MCP_ALLOW_UNAUTHENTICATED", "true")
        .envs(env.iter().copied());
    command
}

fn add(door: Door) -> Value {
    door.post(&tool_call("add", json!({ "a": 2, "b": 40 })))
}

fn long_wait() -> Value {
    Door::Url.post(&with_progress("wait", json!({ "seconds": 600 })))
}

fn sum(answer: &Value) -> Value {
    reply(answer)["result"]["structuredContent"]["sum"].take()
}

#[tokio::test]
async fn it_adds_behind_every_door_and_buffers() {
    let mut lambda = Instance::start(command(&[])).await;
    for door in Door::ALL {
        lambda.send(&add(door), None).await;
        let answer = lambda.receive().await;
        assert!(!answer.is_streamed);
        assert_eq!(sum(&answer.whole().await), 42, "{door:?}");
    }
}

#[tokio::test]
async fn streaming_sends_progress_while_the_call_runs() {
    let mut lambda = Instance::start(command(&[STREAMING])).await;
    lambda.send(&long_wait(), None).await;
    lambda.receive().await.wait_for("notifications/progress").await;
}

#[tokio::test]
async fn a_call_that_runs_out_of_time_is_told_so_and_the_instance_goes_on() {
    for env in [&[][..], &[STREAMING]] {
        let mut lambda = Instance::start(command(env)).await;
        lambda.send(&long_wait(), Some(Duration::from_secs(3))).await;
        assert!(
            text(&lambda.receive().await.whole().await)
                .unwrap_err()
                .starts_with("timed out")
        );
        assert_eq!(sum(&lambda.answer(&add(Door::Url)).await), 42);
    }
}

#[tokio::test]
async fn a_managed_instance_answers_one_event_during_another() {
    let mut lambda = Instance::start(command(&[("AWS_LAMBDA_MAX_CONCURRENCY", "2")])).await;
    lambda.send(&long_wait(), None).await;
    assert_eq!(sum(&lambda.answer(&add(Door::Url)).await), 42);
}

#[tokio::test]
async fn it_takes_its_settings_from_the_environment() {
    let key = "0123456789abcdef0123456789abcdef";
    let env = [("MCP_API_KEYS", key)];
    let (mut lambda, mut event) = (Instance::start(command(&env)).await, add(Door::Url));
    assert_eq!(lambda.answer(&event).await["statusCode"], 401);
    event["headers"]["authorization"] = format!("Bearer {key}").into();
    assert_eq!(sum(&lambda.answer(&event).await), 42);
}

#[tokio::test]
async fn with_no_settings_it_serves_nobody() {
    let mut command = command(&[]);
    command.env_clear();
    let mut lambda = Instance::start(command).await;
    for door in Door::ALL {
        assert_eq!(lambda.answer(&add(door)).await["statusCode"], 403, "{door:?}");
    }
}

#[tokio::test]
async fn a_rate_limit_that_each_instance_would_count_alone_is_an_error() {
    let mut lambda = Instance::start(command(&[("MCP_RATE_LIMIT", "60/60s")])).await;
    let answer = lambda.answer(&add(Door::Url)).await;
    assert_eq!(answer["statusCode"], 500);
    assert!(
        answer["body"].as_str().unwrap().contains("`RateLimit::store`"),
        "{answer}"
    );
}

#[tokio::test]
async fn an_unknown_invoke_mode_stops_it() {
    let output = command(&[("INVOKE_MODE", "fast")]).output().await.unwrap();
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("RESPONSE_STREAM"));
}
