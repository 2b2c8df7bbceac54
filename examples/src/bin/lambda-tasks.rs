//! A task that outlasts its Lambda function's timeout, and an event at its end. `lambda-tasks.yaml` deploys it, and
//! `docs/lambda.md` says how.
//!
//! `TASK_QUEUE_URL` names the SQS queue, and `TASK_TABLE` the DynamoDB table, unless `MCP_BACKEND_URL` names another
//! backend. The `MCP_*` variables apply, and `MCP_STATE_KEY` is required.

use std::time::Duration;

use mcp_lambda::aws::{DynamoDb, Sqs};
use mcp_tower::events::{Audience, Event};
use mcp_tower::{BoxError, Config, Context, Error, Json, NoArgs, Progress, Server, Tasks, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing_subscriber::EnvFilter;

#[derive(Deserialize, JsonSchema)]
struct Export {
    /// How many parts to write. Each takes a second.
    #[schemars(range(max = 1000))]
    parts: u16,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Exported {
    files: Vec<String>,
}

async fn export(Export { parts }: Export, cx: Context) -> Result<Json<Exported>, Error> {
    let mut files = Vec::new();
    for part in 1..=parts {
        // The next invocation starts from the top, and gets the stored result of each step that has ended.
        files.push(cx.step(format!("part-{part}"), || write_part(part)).await?);
        cx.progress(Progress::new(part).total(parts));
    }
    let exported = Exported { files };
    cx.emit("export.finished", Audience::caller(cx.caller()), &exported)
        .await?;
    Ok(Json(exported))
}

/// Stands for slow work whose output goes elsewhere, such as to S3.
async fn write_part(part: u16) -> Result<String, Error> {
    tracing::info!(part, "writing");
    tokio::time::sleep(Duration::from_secs(1)).await;
    Ok(format!("part-{part}.csv"))
}

fn variable(name: &str) -> Result<String, String> {
    std::env::var(name).map_err(|error| format!("{name}: {error}"))
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // CloudWatch adds the time, and shows no colour.
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .without_time()
        .init();

    let queue = Sqs::new(variable("TASK_QUEUE_URL")?).await?;
    let tool = Tool::new("export", "Export the data in parts.").task().idempotent(true);
    let finished = Event::new("export.finished", "One of your exports has finished.");
    let mut server = Server::builder("lambda-tasks", "1.0")
        .tasks(queue.wakes(Tasks::default()))
        .tool(tool, export)
        .event(finished, |_: &NoArgs, _: &Exported, _| true);
    if variable("MCP_BACKEND_URL").is_err() {
        server = server.backend(DynamoDb::new(variable("TASK_TABLE")?).await?);
    }

    let service = Config::from_env()?.service(server)?;
    queue.run(service.clone(), service).await
}
