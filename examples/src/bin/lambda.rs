//! A server on AWS Lambda. `lambda.yaml` deploys it, and `docs/lambda.md` says how.
//!
//! `INVOKE_MODE` is `BUFFERED`, the default, or `RESPONSE_STREAM`. The `MCP_*` variables apply; those for OAuth need
//! the `oauth` feature. Set `MCP_API_KEYS` or OAuth, or `MCP_ALLOW_UNAUTHENTICATED=true` to serve anyone.

use std::time::Duration;

use mcp_lambda::RequestInfo;
use mcp_tower::{BoxError, Config, Context, Error, Json, NoArgs, Progress, Server, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing_subscriber::EnvFilter;

#[derive(Deserialize, JsonSchema)]
struct Add {
    /// The first term.
    a: i64,
    /// The second term.
    b: i64,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: i64,
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    /// How long to wait.
    seconds: u16,
}

#[derive(Serialize, JsonSchema)]
struct Who {
    /// Whose API key or token the request had.
    caller: Option<String>,
    source_address: Option<String>,
    request_id: String,
}

async fn add(Add { a, b }: Add, _: Context) -> Result<Json<Sum>, Error> {
    Ok(Json(Sum {
        sum: a.checked_add(b).ok_or_else(|| Error::tool("the sum overflows"))?,
    }))
}

async fn wait(Wait { seconds }: Wait, cx: Context) -> Result<String, Error> {
    for second in 0..seconds {
        cx.progress(Progress::new(second).total(seconds));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(format!("Waited {seconds} s."))
}

async fn whoami(_: NoArgs, cx: Context) -> Result<Json<Who>, Error> {
    let request = cx.extensions().get::<RequestInfo>().ok_or("this is not Lambda")?;
    Ok(Json(Who {
        caller: cx.caller().subject().map(Into::into),
        source_address: request.source_address().map(|address| address.to_string()),
        request_id: request.request_id().into(),
    }))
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

    let server = Server::builder("lambda", "1.0")
        .tool(Tool::new("add", "Add two integers.").read_only(), add)
        .tool(
            Tool::new("wait", "Wait, reporting progress each second.").read_only(),
            wait,
        )
        .tool(
            Tool::new("whoami", "Say who is calling, and from where.").read_only(),
            whoami,
        );
    let service = Config::from_env()?.service(server)?;

    match &*std::env::var("INVOKE_MODE")
        .unwrap_or_default()
        .trim()
        .to_ascii_uppercase()
    {
        "" | "BUFFERED" => mcp_lambda::run(service).await,
        "RESPONSE_STREAM" => mcp_lambda::run_streaming(service).await,
        other => Err(format!("INVOKE_MODE must be BUFFERED or RESPONSE_STREAM, not {other}").into()),
    }
}
