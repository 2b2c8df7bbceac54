use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::{McpService, NoArgs, Progress, Sessions, Tool};
use serde_json::json;
use tests::lambda::{Door, Instance, reply, text, with_progress};
use tests::tool_call;
use tokio::process::Command;

use super::server;

const CASE: &str = "LAMBDA_TEST_CASE";

/// Lambda's environment is the whole process's, so the function runs in a copy of the test that calls this.
fn copy_of(test: &str, case: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "--nocapture", &format!("lambda::process::{test}")])
        .env(CASE, case);
    command
}

#[tokio::test]
async fn with_no_subscriber_what_cannot_work_is_named_on_standard_error() {
    if std::env::var(CASE).is_ok() {
        let service = McpService::new(server().build().unwrap()).sessions(Sessions::new());
        return mcp_lambda::run(service).await.unwrap();
    }
    let command = copy_of(
        "with_no_subscriber_what_cannot_work_is_named_on_standard_error",
        "child",
    );
    let mut instance = Instance::start(command).await;
    let answer = instance.answer(&Door::Url.post(&tool_call("hello", json!({})))).await;
    let log = instance.stop().await;
    assert!(log.contains("`MCP_SESSIONS`"), "{log}");
    assert_eq!(reply(&answer)["error"]["message"], log.trim_end());
}

#[tokio::test]
async fn with_no_subscriber_an_internal_error_is_still_written_down() {
    if std::env::var(CASE).is_ok() {
        let server = server().tool(Tool::new("t", "Fails."), async |_: NoArgs, _cx| {
            Err::<(), _>("a\nb".into())
        });
        let error = TestClient::new(&server.build().unwrap())
            .call::<String>("t", json!({}))
            .await
            .unwrap_err();
        return println!("{}: \"a\\nb\"", error.message());
    }
    let output = copy_of("with_no_subscriber_an_internal_error_is_still_written_down", "child").output();
    let output = output.await.unwrap();
    let [printed, logged] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        logged.starts_with("internal error") && printed.contains(&logged),
        "{printed} {logged}"
    );
}

#[tokio::test]
async fn the_client_is_answered_first_and_the_freeze_waits_for_the_work() {
    if let Ok(case) = std::env::var(CASE) {
        // It ends when the test, having had its reply, closes its input.
        let tool = Tool::new("save", "Saves.")
            .run_to_completion()
            .timeout(Duration::from_millis(10));
        let server = server().tool(tool, async |_: NoArgs, cx| {
            cx.progress(Progress::new(1));
            tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await?;
            tokio::time::sleep(Duration::from_millis(200)).await;
            eprintln!("saved");
            Ok(())
        });
        let service = McpService::new(server.build().unwrap());
        return match &*case {
            "streaming" => mcp_lambda::run_streaming(service).await.unwrap(),
            _ => mcp_lambda::run(service).await.unwrap(),
        };
    }
    for case in ["buffered", "streaming", "managed"] {
        let (mut command, (input, open)) = (
            copy_of("the_client_is_answered_first_and_the_freeze_waits_for_the_work", case),
            std::io::pipe().unwrap(),
        );
        command.stdin(input);
        // Only a Managed Instance lets the work go on past the invocation's deadline.
        let time = (case == "managed").then_some(Duration::from_secs(1));
        command.envs(time.map(|_| ("AWS_LAMBDA_MAX_CONCURRENCY", "1")));
        let mut instance = Instance::start(command).await;
        instance
            .send(&Door::Url.post(&with_progress("save", json!({}))), time)
            .await;
        let answer = instance.receive().await.whole().await;
        assert!(text(&answer).unwrap_err().contains("still running"));
        tokio::time::sleep(time.unwrap_or_default()).await;
        drop(open);
        instance.idle().await;
        assert!(instance.stop().await.contains("saved"), "{case}");
    }
}

#[tokio::test]
async fn off_lambda_it_says_what_is_missing() {
    let error = mcp_lambda::run(axum::Router::new()).await.unwrap_err();
    assert!(
        error.to_string().contains("AWS_LAMBDA_RUNTIME_API is not set"),
        "{error}"
    );
}
