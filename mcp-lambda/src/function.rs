//! One event's way: into a request, through the application, and into a response for its front door.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Buf;
use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use lambda_http::lambda_runtime::FunctionResponse;
use lambda_http::{Context, Request, RequestExt};
use mcp_tower::BoxError;
use mcp_tower::transport::Invocation;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::Instant;
use tower::util::BoxCloneService;
use tower::{Service, ServiceExt};

use crate::gateway::buffered;
use crate::gateway::error::{GatewayError, run_until};
use crate::gateway::event;
use crate::gateway::front_door::{Delivery, FrontDoor};
use crate::gateway::reader::{AnyBody, Reader};
use crate::gateway::streamed;
use crate::gateway::streamed::Chunks;
use crate::info::RequestInfo;
use crate::worker::Consumer;

/// The longest that Lambda lets an invocation run.
pub(crate) const MAX_TIME: Duration = Duration::from_secs(15 * 60);

/// The time kept back for telling the client that time is up.
const MARGIN: Duration = Duration::from_millis(500);

/// The margin is at most one part in this many of the time that is left, so that a short invocation can still work.
const MARGIN_SHARE: u32 = 5;

/// A deadline this close to 1970 is no date. cargo-lambda sends a length of time in its place.
const NOT_A_DATE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// The part of a response's size limit that is kept back for all but the reply.
const HEAD_ROOM: usize = 4096;

pub(crate) type Answer = FunctionResponse<Box<RawValue>, Chunks>;

/// An application, and how it is served.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(crate) application: BoxCloneService<Request, Response<AnyBody>, BoxError>,
    /// The delivery to use where the front door allows it.
    pub(crate) delivery: Delivery,
    /// A Managed Instance is neither frozen nor killed at an invocation's deadline.
    pub(crate) is_managed: bool,
    /// Takes the events of SQS, if the function runs tasks.
    pub(crate) consumer: Option<Arc<dyn Consumer>>,
}

/// What may still be running when an event has been answered.
#[derive(Clone, Default)]
pub(crate) struct Work {
    invocation: Invocation,
    /// A streamed body holds a receiver of this until it is dropped.
    body: watch::Sender<()>,
}

impl Work {
    pub(crate) async fn finished(&self) {
        // In this order, because dropping a body is what sends its call to the background.
        self.body.closed().await;
        self.invocation.finished().await;
    }
}

impl Function {
    pub(crate) fn new<S, B>(service: S, delivery: Delivery) -> Self
    where
        S: Service<Request, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let erase = |body: B| {
            let body = body.map_frame(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())));
            body.map_err(Into::into).boxed_unsync()
        };
        let application = service
            .map_response(move |response| response.map(erase))
            .map_err(Into::into);
        Self {
            application: BoxCloneService::new(application),
            delivery,
            is_managed: false,
            consumer: None,
        }
    }

    /// Runs one event through the application. This fails only for an event that is neither an HTTP request nor
    /// from the tasks' queue.
    pub(crate) async fn answer(self, event: Box<RawValue>, context: Context, work: Work) -> Result<Answer, BoxError> {
        if let Some(consumer) = &self.consumer
            && let Some(answer) = consumer.take(&event, time_left(&context))
        {
            return Ok(Answer::BufferedResponse(answer.await?));
        }
        let (door, request) = event::read(event.get())?;
        // The request has its own copy of the body.
        drop(event);
        let delivery = door.delivery(self.delivery);
        let deadlines = Deadlines::new(&context, door);
        let limit = door.max_response_size(delivery);

        let mut invocation = work
            .invocation
            .deadline(deadlines.call.into_std())
            .max_reply_size(limit - HEAD_ROOM);
        if delivery == Delivery::Buffered {
            invocation = invocation.reply_only();
        }
        if !self.is_managed {
            invocation = invocation.cancel_at(deadlines.work.into_std());
        }
        let response = match request {
            Some(request) => {
                let request = annotate(request, context, invocation);
                run_until(deadlines.response, self.application.oneshot(request)).await
            }
            None => Err(GatewayError::Malformed),
        };

        let to_reader = |body| Reader::new(body, deadlines.response, limit);
        let response = response.map(|response| response.map(to_reader));
        Ok(match delivery {
            Delivery::Streamed => Answer::StreamingResponse(streamed::response(response, work.body.subscribe())),
            Delivery::Buffered => Answer::BufferedResponse(buffered::response(response, door).await?),
        })
    }
}

/// Gives a request what Lambda knows of it, for the service and its handlers to find.
fn annotate(mut request: Request, context: Context, mut invocation: Invocation) -> Request {
    let info = RequestInfo::new(&request, &context);
    if let Some(address) = info.source_address() {
        invocation = invocation.peer_address(address);
    }
    request.extensions_mut().insert(invocation);
    request.extensions_mut().insert(info);
    if let Some(trace) = context.xray_trace_id.as_ref().and_then(|trace| trace.try_into().ok()) {
        request.headers_mut().insert("x-amzn-trace-id", trace);
    }
    request.with_lambda_context(context)
}

fn time_left(context: &Context) -> Duration {
    let deadline = context.deadline();
    if deadline < SystemTime::UNIX_EPOCH + NOT_A_DATE {
        MAX_TIME
    } else {
        deadline.duration_since(SystemTime::now()).unwrap_or(Duration::ZERO)
    }
}

/// When each thing must end, so that the next has time to tell of it.
struct Deadlines {
    /// For an MCP call, which then answers with an error of its own.
    call: Instant,
    /// For what is not an MCP call: another route, a layer, an authenticator.
    response: Instant,
    /// For a tool that runs to completion. Lambda is about to kill it, and would not tell the interceptors.
    work: Instant,
}

impl Deadlines {
    fn new(context: &Context, door: FrontDoor) -> Self {
        let left = time_left(context);
        let now = Instant::now();
        let margin = MARGIN.min(left / MARGIN_SHARE);
        let answer_by = now + door.timeout().map_or(left, |timeout| timeout.min(left));
        Self {
            call: answer_by - margin,
            response: answer_by - margin / 2,
            work: now + left - margin / 2,
        }
    }
}
