//! An application whose tools are tasks, and what a client does with them.

use std::time::Duration;

use mcp_tower::tasks::{Status, TaskFilter};
use mcp_tower::{Config, Context, Error, McpService, NoArgs, Server, Tasks, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tests::{Client, Reply, modern, serve};

use super::journal::{Event, Journal};
use crate::backend::Backend;
use crate::eventually;

/// Three tools that do a [`Job`]. Only the first is idempotent, and an old version lacks the last.
pub(super) const REPEATABLE: &str = "repeatable";
pub(super) const ONCE: &str = "once";
pub(super) const ADDED: &str = "added";

#[derive(Default, Deserialize, JsonSchema, Serialize)]
pub(super) struct Job {
    pub(super) name: String,
    pub(super) steps: u32,
    pub(super) step_ms: u64,
    /// The step that waits for [`Journal::release`].
    pub(super) held_step: Option<u32>,
    /// For how long the first step blocks its thread.
    pub(super) blocking_ms: u64,
}

impl Job {
    pub(super) fn new(name: impl ToString, steps: u32) -> Self {
        Self {
            name: name.to_string(),
            steps,
            ..Self::default()
        }
    }

    pub(super) fn held_at(mut self, step: u32) -> Self {
        self.held_step = Some(step);
        self
    }

    async fn run(self, cx: Context, journal: Journal) -> Result<String, Error> {
        let job = || self.name.clone();
        journal.note(Event::Started { job: job() });
        for step in 0..self.steps {
            let work = || async {
                journal.note(Event::Ran { job: job(), step });
                if self.held_step == Some(step) {
                    journal.released().await;
                }
                if step == 0 && self.blocking_ms > 0 {
                    tokio::task::block_in_place(|| std::thread::sleep(Duration::from_millis(self.blocking_ms)));
                }
                tokio::time::sleep(Duration::from_millis(self.step_ms)).await;
                Ok((job(), std::process::id()))
            };
            let (job, value) = cx.step(step.to_string(), work).await?;
            journal.note(Event::Stored { job, step, value });
        }
        Ok(format!("did {}", self.name))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

pub(super) fn service(url: &str, tasks: Tasks, journal: &Journal, is_old: bool) -> McpService {
    let tool = |name| Tool::new(name, "Works.").task().timeout(Duration::from_secs(600));
    let journal = journal.clone();
    let work = move |job: Job, cx| job.run(cx, journal.clone());
    let server = Server::builder("shop", "1.0")
        .state_keys([[7; 32]])
        .deny_tools(is_old.then_some(ADDED))
        .tasks(tasks)
        .tool(tool(REPEATABLE).idempotent(true), work.clone())
        .tool(tool(ONCE), work.clone())
        .tool(tool(ADDED), work)
        .tool(tool("greet"), async |_: NoArgs, cx| {
            match cx.elicit::<Person>("who", "Who is there?").await? {
                mcp_tower::Answer::Accepted(person) => Ok(format!("hello {}", person.name)),
                _ => Err(Error::tool("nobody")),
            }
        });
    Config::from_vars([("MCP_BACKEND_URL", url)])
        .unwrap()
        .service(server)
        .unwrap()
}

/// A client of an instance in the test's own process.
pub(super) async fn instance(backend: &Backend, workers: usize) -> Client {
    let journal = Journal::new(backend.folder());
    serve(service(
        &backend.url(),
        Tasks::default().workers(workers),
        &journal,
        false,
    ))
    .await
}

/// Sends a request that declares the extension.
pub(super) async fn request(client: &Client, method: &str, mut params: Value) -> Reply {
    let capabilities = json!({ "elicitation": {}, "extensions": { "io.modelcontextprotocol/tasks": {} } });
    params["_meta"] = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
    let client = match params["taskId"].as_str() {
        Some(id) => client.with("mcp-name", id),
        None => client.clone(),
    };
    client.post(&modern(method, params)).await
}

pub(super) async fn result(client: &Client, method: &str, params: Value) -> Value {
    let mut reply = request(client, method, params).await.json().await;
    assert!(reply["result"].is_object(), "{method}: {reply}");
    reply["result"].take()
}

/// Returns the task's id.
pub(super) async fn start(client: &Client, tool: &str, arguments: impl Serialize) -> String {
    let handle = result(client, "tools/call", json!({ "name": tool, "arguments": arguments })).await;
    handle["taskId"].as_str().expect("no handle").to_owned()
}

pub(super) async fn get(client: &Client, id: &str) -> Value {
    result(client, "tasks/get", json!({ "taskId": id })).await
}

/// The task, once it is no longer working.
pub(super) async fn settled(client: &Client, id: &str) -> Value {
    eventually("the task settles", async || {
        get(client, id).await["status"] != "working"
    })
    .await;
    get(client, id).await
}

pub(super) async fn assert_completes(client: &Client, id: &str, text: &str) {
    let task = settled(client, id).await;
    assert_eq!(task["result"]["content"][0]["text"], text, "{task}");
}

/// Waits until no task is queued or running, as the operator of an instance with no workers sees it.
pub(super) async fn until_idle(backend: &Backend) {
    let journal = Journal::new(backend.folder());
    let service = service(&backend.url(), Tasks::default().workers(0), &journal, false);
    let has_none = async |status| {
        let page = service
            .server()
            .list_tasks(TaskFilter::new().status(status).page_size(1));
        page.await.is_ok_and(|page| page.tasks.is_empty())
    };
    let is_idle = async || has_none(Status::Queued).await && has_none(Status::Running).await;
    eventually("no task is under way", is_idle).await;
}
