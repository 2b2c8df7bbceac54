//! A task that a test runs one attempt at a time.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{TestClient, TestError};
use crate::extensions::tasks::Engine;
use crate::support::util::opaque_debug;

/// The longest wait between two looks at a task that a service's worker has.
const MAX_PAUSE: Duration = Duration::from_millis(250);

/// A task that has been accepted and waits for the test to run it, from [`TestClient::start_task`].
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::testing::TestClient;
/// use mcp_tower::{Json, NoArgs, Server, Tool};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp_tower::BoxError> {
/// let server = Server::builder("sums", "1.0")
///     .tool(Tool::new("sum", "Add up slowly.").task().read_only(), |_: NoArgs, cx| async move {
///         let first = cx.step("first", async || Ok(2)).await?;
///         Ok(Json(first + cx.step("second", async || Ok(40)).await?))
///     })
///     .build()?;
///
/// let task = TestClient::new(&server).start_task("sum", serde_json::json!({})).await?;
/// task.kill_after_steps(1).await?;
/// assert_eq!(task.finish::<u32>().await?, 42);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct TestTask {
    client: TestClient,
    tool: String,
    id: String,
}

opaque_debug!(TestTask);

impl TestTask {
    /// The task that `result` is the handle of, if it is one.
    pub(super) fn of(client: &TestClient, tool: &str, result: &Value) -> Option<Self> {
        let id = result["taskId"].as_str().filter(|_| result["resultType"] == "task")?;
        Some(Self {
            client: client.clone(),
            tool: tool.to_owned(),
            id: id.to_owned(),
        })
    }

    /// The task's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The whole result of `tasks/get`.
    pub async fn get(&self) -> Result<Value, TestError> {
        self.client.request("tasks/get", json!({ "taskId": self.id })).await
    }

    /// Runs the task once, until it ends, asks a question, sleeps or delegates. Returns what [`get`](Self::get) then
    /// gives. It does not wait for a sleep or a retry's delay to end first.
    ///
    /// Behind a service, this waits until the service's workers can do no more.
    pub async fn run(&self) -> Result<Value, TestError> {
        self.advance().await?;
        self.get().await
    }

    /// Like [`run`](Self::run), but its worker dies as soon as this run has stored so many steps.
    ///
    /// This fails behind a service, whose workers are not the test's to kill.
    pub async fn kill_after_steps(&self, steps: usize) -> Result<Value, TestError> {
        if self.client.service.is_some() {
            return Err(TestError::new(
                "the service's workers run this task; start it with `TestClient::new` to kill its worker",
            ));
        }
        self.attempt(Some(steps)).await?;
        self.get().await
    }

    /// Runs the task to its end, answering its questions. `T` is as for [`TestClient::call`].
    pub async fn finish<T: DeserializeOwned>(&self) -> Result<T, TestError> {
        let (mut task, replied) = loop {
            while self.advance().await? {}
            let (task, replied) = self.client.exchange("tasks/get", json!({ "taskId": self.id })).await?;
            let Some(questions) = task["inputRequests"].as_object() else {
                break (task, replied);
            };
            let answers = self.client.answers_to(questions)?;
            self.client
                .request("tasks/update", json!({ "taskId": self.id, "inputResponses": answers }))
                .await?;
        };
        match task["status"].as_str() {
            Some("completed") => replied.tool_result(&self.tool, task["result"].take()),
            Some("failed") => Err(TestError::of_rpc(&task["error"])),
            Some("cancelled") => Err(TestError::new("the task was cancelled")),
            _ => Err(TestError::new("the task is waiting for another system")),
        }
    }

    fn engine(&self) -> Result<&Engine, TestError> {
        self.client.server.engine().map_err(TestError::new)
    }

    /// Returns whether the task may run again by itself.
    async fn advance(&self) -> Result<bool, TestError> {
        match &self.client.service {
            Some(_) => self.wait_for_worker().await.map(|()| false),
            None => self.attempt(None).await,
        }
    }

    /// This looks in the backend, since polling the service would use up the caller's rate limit.
    async fn wait_for_worker(&self) -> Result<(), TestError> {
        let engine = self.engine()?;
        let unreadable = |error| TestError::new(format!("the task cannot be read: {error}"));
        let mut pause = Duration::from_millis(1);
        while engine.is_under_way(&self.id).await.map_err(unreadable)? {
            tokio::time::sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
        Ok(())
    }

    async fn attempt(&self, die_after_steps: Option<usize>) -> Result<bool, TestError> {
        let catalogs = &self.client.server.0.catalogs;
        let running = self.engine()?.run_now(catalogs, &self.id, die_after_steps);
        running.await.map_err(TestError::new)
    }
}
