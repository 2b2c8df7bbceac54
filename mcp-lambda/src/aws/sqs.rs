//! The queue that invokes the function for each run of a task. A message's body is the task's id.

use std::fmt;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use http::{Response, Uri};
use http_body::Body;
use lambda_http::Request;
use mcp_tower::backend::Backend;
use mcp_tower::tasks::WakeUp;
use mcp_tower::{BoxError, McpService, Tasks};
use tower::Service;

use super::sdk;
use crate::function::Function;
use crate::gateway::front_door::Delivery;
use crate::runtime;
use crate::worker::{self, Source};

/// SQS delays a message for no longer. One for a later task is sent again when it arrives.
const MAX_DELAY: Duration = Duration::from_secs(900);

/// A standard SQS queue that invokes this function to run its tasks.
///
/// The event source mapping must have `ReportBatchItemFailures`, and the function `RecursiveLoop: Allow`. Besides what
/// the mapping needs, the function needs `sqs:SendMessage` and `sqs:ChangeMessageVisibility`. Invoke it each minute with
/// `{"sweepTasks": true}`, which wakes any task whose message was lost.
#[derive(Clone)]
pub struct Sqs {
    client: Client,
    url: String,
    /// The account and the name, as they end the queue's ARN.
    arn_suffix: String,
}

impl Sqs {
    /// The queue at this URL. Nothing is asked of it yet.
    ///
    /// # Errors
    ///
    /// If that is not the URL of a standard queue, or no region is configured.
    pub async fn new(url: impl Into<String>) -> Result<Self, BoxError> {
        Self::with_config(url, &sdk::load().await?)
    }

    /// Like [`new`](Self::new), with your own region, credentials and endpoint.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_config(url: impl Into<String>, config: &SdkConfig) -> Result<Self, BoxError> {
        let url = url.into();
        let arn_suffix = arn_suffix(&url)
            .ok_or_else(|| format!("{url:?} is not the URL of an SQS queue, which ends in /ACCOUNT/NAME"))?;
        if arn_suffix.ends_with(".fifo") {
            return Err(format!("{url:?} is a FIFO queue, but tasks need a standard one").into());
        }
        let client = Client::new(&sdk::complete(config)?);
        Ok(Self {
            client,
            url,
            arn_suffix,
        })
    }

    /// Has this queue wake the function for each of these tasks, whatever their backend. None is then run except by
    /// [`run`](Self::run) or [`run_streaming`](Self::run_streaming).
    ///
    /// Callers share [`workers`](Tasks::workers), so set that to the mapping's `MaximumConcurrency` if it is not 32.
    pub fn wakes(&self, tasks: Tasks) -> Tasks {
        let Self { client, url, .. } = self.clone();
        tasks.wake_with(async move |WakeUp { task_id, delay, .. }| {
            let seconds = delay.min(MAX_DELAY).as_secs_f32().ceil() as i32;
            let message = client.send_message().queue_url(url).message_body(task_id);
            message.delay_seconds(seconds).send().await?;
            Ok(())
        })
    }

    /// Like [`wakes`](Self::wakes), for tasks that are kept in this backend and not in the server's own.
    pub fn tasks(&self, backend: impl Backend) -> Tasks {
        self.wakes(Tasks::new(backend))
    }

    /// Answers HTTP events with `application`, as [`run`](crate::run) does, and this queue's events by running the
    /// tasks of `service`. The application may be that service, or have a clone of it inside.
    ///
    /// A task that would outlast its invocation is handed to another between two steps.
    ///
    /// # Errors
    ///
    /// As for [`run`](crate::run), and if the service's server has no tasks.
    pub async fn run<S, B>(self, service: McpService, application: S) -> Result<(), BoxError>
    where
        S: Service<Request, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let function = Function::new(application, Delivery::Buffered);
        self.serve(service, function).await
    }

    /// Like [`run`](Self::run), but answers HTTP events as [`run_streaming`](crate::run_streaming) does.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run).
    pub async fn run_streaming<S, B>(self, service: McpService, application: S) -> Result<(), BoxError>
    where
        S: Service<Request, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let function = Function::new(application, Delivery::Streamed);
        self.serve(service, function).await
    }

    async fn serve(self, service: McpService, mut function: Function) -> Result<(), BoxError> {
        let consumer =
            worker::consumer(&service, self).ok_or("the server has no tasks; give it those of `Sqs::wakes`")?;
        function.consumer = Some(consumer);
        runtime::serve(function).await
    }
}

fn arn_suffix(url: &str) -> Option<String> {
    let url: Uri = url.parse().ok()?;
    let mut segments = url.path().rsplit('/').filter(|segment| !segment.is_empty());
    let name = segments.next()?;
    let account = segments.next()?;
    Some(format!(":{account}:{name}"))
}

impl Source for Sqs {
    fn has_arn(&self, arn: &str) -> bool {
        arn.ends_with(&self.arn_suffix)
    }

    async fn hide(&self, receipt: &str, time: Duration) -> Result<(), BoxError> {
        let seconds = time.as_secs().try_into()?;
        let change = self.client.change_message_visibility().queue_url(&self.url);
        let change = change.receipt_handle(receipt).visibility_timeout(seconds);
        change.send().await?;
        Ok(())
    }
}

impl fmt::Debug for Sqs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sqs").field("url", &self.url).finish_non_exhaustive()
    }
}
