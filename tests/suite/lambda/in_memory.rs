//! What one instance keeps in memory is unknown to the others, so it is an error that names the fix.

use std::time::Duration;

use axum::Router;
use mcp_lambda::testing::TestFunction;
use mcp_tower::{Builder, Config, McpService, RateLimit, Sessions, Tasks};
use serde_json::{Value, json};
use tests::lambda::{Door, reply, text};
use tests::{serve, tool_call};

use super::{Counts, server};
use crate::exchange::logs::Log;

fn service(server: Builder) -> McpService {
    McpService::new(server.build().unwrap())
}

fn limit() -> RateLimit {
    RateLimit::new(10, Duration::from_secs(60))
}

fn hello() -> Value {
    tool_call("hello", json!({}))
}

fn mounted(service: McpService) -> TestFunction {
    TestFunction::new(Router::new().route_service("/mcp", service))
}

#[tokio::test]
async fn the_reply_and_the_log_name_each_fix() {
    let with_tasks = || service(server().tasks(Tasks::in_memory()));
    let config = json!({ "allow_unauthenticated": true, "rate_limit": "10/60s", "sessions": true });
    let config: Config = serde_json::from_value(config).unwrap();
    let fixes = ["`RateLimit::store`", "`MCP_SESSIONS`", "`Sqs::wakes`"];
    let (log, _guard) = Log::start();
    for (service, expected) in [
        (service(server()).rate_limit(limit()), [true, false, false]),
        (service(server()).sessions(Sessions::new()), [false, true, false]),
        (with_tasks(), [false, false, true]),
        (config.service(server()).unwrap(), [true, true, false]),
        (with_tasks().rate_limit(limit()).sessions(Sessions::new()), [true; 3]),
    ] {
        for function in [mounted(service.clone()), mounted(service).streaming()] {
            let answer = function.invoke(&Door::Url.post(&hello())).await.unwrap();
            assert_eq!(answer["statusCode"], 500, "{answer}");
            let reply = reply(&answer);
            let message = reply["error"]["message"].as_str().unwrap();
            assert_eq!(fixes.map(|fix| message.contains(fix)), expected, "{message}");
            let logged = log.take("ERROR").await;
            let mut errors = logged.lines().filter(|line| line.contains("ERROR"));
            assert!(errors.any(|line| line.contains(message)), "{logged}");
        }
    }
}

#[tokio::test]
async fn only_the_service_that_is_invoked_is_judged_and_only_on_lambda() {
    let in_memory = service(server()).rate_limit(limit());
    let shared = in_memory.clone().rate_limit(limit().store(Counts::default()));
    let answer = mounted(shared).invoke(&Door::Url.post(&hello())).await.unwrap();
    assert_eq!(text(&answer).unwrap(), "hello");
    assert_eq!(serve(in_memory).await.post(&hello()).await.status, 200);
}
