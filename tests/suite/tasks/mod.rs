//! Tasks, in one process and over backends that tests can see into and break.

mod delegation;
mod fallback;
mod faults;
mod limits;
mod operating;
mod policy;
mod protocol;
mod sharing;
mod simulation;
mod steps;
mod stored;
mod waiting;

use std::time::Duration;

use mcp_tower::tasks::Status;
use mcp_tower::{Builder, Server, Tasks, Tool};
use serde_json::{Value, json};

use crate::fixtures::peer::{Peer, Way, asks_anything, soon};

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const STATE_KEY: &str = "0123456789abcdef0123456789abcdef";

fn capabilities() -> Value {
    let mut capabilities = asks_anything();
    capabilities["extensions"] = json!({ EXTENSION: {} });
    capabilities
}

/// A request from a client that has the extension.
fn declaring(method: &str, mut params: Value) -> Value {
    params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities() });
    tests::modern(method, params)
}

fn job(name: &str) -> Tool {
    Tool::new(name, "A long job.").task()
}

fn on(tasks: Tasks) -> Builder {
    Server::builder("tasks", "1.0").state_keys([STATE_KEY]).tasks(tasks)
}

impl Peer {
    async fn with_tasks(way: Way, server: &Server) -> Self {
        Self::declaring(way, server, "2025-11-25", capabilities()).await
    }

    async fn start_task(&mut self, tool: &str) -> Value {
        let handle = self.request("tools/call", json!({ "name": tool })).await["result"].take();
        assert_eq!(handle["resultType"], "task", "{handle}");
        json!({ "taskId": handle["taskId"] })
    }

    /// Polls the task until one of its fields has this value.
    async fn task_with(&mut self, task: &Value, field: &str, value: &str) -> Value {
        soon(async {
            loop {
                let result = self.request("tasks/get", task.clone()).await["result"].take();
                if result[field] == value {
                    return result;
                }
                assert!(
                    matches!(result["status"].as_str(), Some("working" | "input_required")),
                    "{result}"
                );
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        })
        .await
    }
}

/// Waits until the task has this status. It must not end with another, nor take two minutes.
async fn with_status(server: &Server, id: &str, status: Status) {
    for _ in 0..2400 {
        let task = server.task(id).await.unwrap().unwrap();
        if task.status == status {
            return;
        }
        assert!(!task.status.has_ended(), "{task:?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    panic!("the task never was {status:?}");
}
