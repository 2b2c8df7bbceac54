//! Runs events through the same code as [`run`](crate::run), with no emulator.

use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use http::Response;
use http_body::Body;
use lambda_http::lambda_runtime::FunctionResponse;
use lambda_http::{Context, Request};
use mcp_tower::{BoxError, McpService};
use serde_json::Value;
use serde_json::value::to_raw_value;
use tower::Service;

use crate::function::{Function, MAX_TIME, Work};
use crate::gateway::front_door::Delivery;
use crate::worker::{self, Source};

/// A function to invoke from a test.
///
/// ```
/// use mcp_lambda::testing::TestFunction;
/// use mcp_tower::{McpService, Server};
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), mcp_tower::BoxError> {
/// let function = TestFunction::new(McpService::new(Server::builder("empty", "1.0").build()?));
/// let event = serde_json::json!({
///     "rawPath": "/mcp",
///     "requestContext": { "http": { "method": "POST" } },
///     "headers": { "content-type": "application/json" },
///     "body": r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#,
/// });
/// assert_eq!(function.invoke(&event).await?["body"], r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct TestFunction {
    function: Function,
    timeout: Duration,
}

impl TestFunction {
    /// A function that serves as [`run`](crate::run) does.
    pub fn new<S, B>(service: S) -> Self
    where
        S: Service<Request, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self {
            function: Function::new(service, Delivery::Buffered),
            timeout: MAX_TIME,
        }
    }

    /// Serves as [`run_streaming`](crate::run_streaming) does instead.
    pub fn streaming(mut self) -> Self {
        self.function.delivery = Delivery::Streamed;
        self
    }

    /// Also takes SQS events, if `service` has tasks, and runs the task that each message's `body` names. A message
    /// needs a `messageId` and a `receiptHandle` too. The answer has the `batchItemFailures`.
    ///
    /// This needs no AWS and no feature: give the server a [`Memory`](mcp_tower::backend::Memory) backend, and a
    /// [waker](mcp_tower::Tasks::wake_with) that notes what it is sent.
    pub fn tasks(mut self, service: &McpService) -> Self {
        self.function.consumer = worker::consumer(service, AnyQueue);
        self
    }

    /// How long each invocation has. The default, and the most, is 15 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(MAX_TIME);
        self
    }

    /// Returns what Lambda would be given, when Lambda would freeze the instance: `statusCode`, `headers`, `body` and
    /// so on. A streamed body is gathered as text. The invocation's request id is `test`.
    ///
    /// # Errors
    ///
    /// If the event is not one that a front door sends, nor one for its [`tasks`](Self::tasks).
    pub fn invoke(&self, event: &Value) -> impl Future<Output = Result<Value, BoxError>> + Send + use<> {
        let Self { function, timeout } = self.clone();
        let event = to_raw_value(event);
        async move {
            let deadline = SystemTime::UNIX_EPOCH.elapsed()? + timeout;
            let mut context = Context::default();
            context.request_id = "test".into();
            context.deadline = deadline.as_millis().try_into()?;

            let work = Work::default();
            let response = match function.answer(event?, context, work.clone()).await? {
                FunctionResponse::BufferedResponse(payload) => serde_json::from_str(payload.get())?,
                FunctionResponse::StreamingResponse(response) => {
                    let chunks: Vec<_> = response.stream.map(|Ok(chunk)| chunk).collect().await;
                    let mut payload = serde_json::to_value(response.metadata_prelude)?;
                    payload["body"] = String::from_utf8_lossy(&chunks.concat()).into();
                    payload
                }
            };
            work.finished().await;
            Ok(response)
        }
    }
}

/// The test decides when a message is delivered again, so there is nothing to hide it from.
#[derive(Debug)]
struct AnyQueue;

impl Source for AnyQueue {
    fn has_arn(&self, _: &str) -> bool {
        true
    }

    async fn hide(&self, _: &str, _: Duration) -> Result<(), BoxError> {
        Ok(())
    }
}
