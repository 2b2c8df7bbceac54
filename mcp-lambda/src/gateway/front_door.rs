//! The four services that turn an HTTP request into an event, and how they differ.

use std::time::Duration;

use http::Uri;
use lambda_http::aws_lambda_events::apigw::{ApiGatewayProxyRequestContext, ApiGatewayV2httpRequestContext};
use lambda_http::request::RequestContext;
use lambda_http::{Request, RequestExt};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Some front doors decode these, though a path cannot hold them.
const NOT_IN_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'?')
    .add(b'`');

const MAX_STREAMED_SIZE: usize = 200_000_000;
const MAX_BUFFERED_SIZE: usize = 6 * 1024 * 1024;
const MAX_ALB_SIZE: usize = 1_000_000;

/// An HTTP API waits 30 seconds for a function. One of them is allowed for a cold start.
const HTTP_API_TIMEOUT: Duration = Duration::from_secs(29);

/// How a response is handed to Lambda.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Delivery {
    /// Whole, once its body has ended.
    Buffered,
    /// As its body is made.
    Streamed,
}

/// The service that an event came through.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FrontDoor {
    FunctionUrl,
    HttpApi,
    /// An HTTP API with payload format 1.0, whose events and responses imitate a REST API's.
    HttpApiV1,
    RestApi,
    Alb,
}

impl FrontDoor {
    /// `request` is the one in `event`.
    pub(crate) fn of(request: &Request, event: &str) -> Self {
        match request.request_context_ref() {
            Some(RequestContext::Alb(_)) => Self::Alb,
            Some(RequestContext::ApiGatewayV1(_)) if has_version(event) => Self::HttpApiV1,
            Some(RequestContext::ApiGatewayV1(_)) => Self::RestApi,
            Some(RequestContext::ApiGatewayV2(context)) if is_http_api(context) => Self::HttpApi,
            _ => Self::FunctionUrl,
        }
    }

    /// The `wanted` delivery, unless this front door cannot stream.
    pub(crate) fn delivery(self, wanted: Delivery) -> Delivery {
        match self {
            Self::FunctionUrl | Self::RestApi => wanted,
            Self::HttpApi | Self::HttpApiV1 | Self::Alb => Delivery::Buffered,
        }
    }

    /// How many bytes a response may have. A buffered one counts as the JSON that Lambda is given, in which the body
    /// is a string.
    pub(crate) fn max_response_size(self, delivery: Delivery) -> usize {
        match (delivery, self) {
            (Delivery::Streamed, _) => MAX_STREAMED_SIZE,
            (Delivery::Buffered, Self::Alb) => MAX_ALB_SIZE,
            (Delivery::Buffered, _) => MAX_BUFFERED_SIZE,
        }
    }

    /// How long this front door waits for a function, if no setting can lengthen that.
    pub(crate) fn timeout(self) -> Option<Duration> {
        matches!(self, Self::HttpApi | Self::HttpApiV1).then_some(HTTP_API_TIMEOUT)
    }
}

/// Tells an HTTP API from a function URL, whose events have the same format. A function URL never has a custom domain,
/// and an emulated one has no API id.
fn is_http_api(context: &ApiGatewayV2httpRequestContext) -> bool {
    let domain = context.domain_name.as_deref();
    context.apiid.is_some() && domain.is_some_and(|domain| !domain.contains(".lambda-url."))
}

/// Tells an HTTP API's event in format 1.0 from a REST API's, which names no format. `lambda_http` drops that field.
fn has_version(event: &str) -> bool {
    #[derive(Deserialize)]
    struct Event {
        version: Option<IgnoredAny>,
    }

    serde_json::from_str(event).is_ok_and(|event: Event| event.version.is_some())
}

/// Takes off the API's stage, which `lambda_http` puts in front of the path, where no route expects it. `None` if what
/// is left is not a valid URI.
pub(crate) fn without_stage(mut request: Request) -> Option<Request> {
    let mut path = request.raw_http_path();
    let stage = match request.request_context_ref() {
        Some(RequestContext::ApiGatewayV2(context)) => context.stage.as_deref(),
        Some(RequestContext::ApiGatewayV1(context)) if may_have_stage(context, path) => context.stage.as_deref(),
        _ => None,
    };
    if let Some(stage) = stage
        && let Some(rest) = strip_segment(path, stage)
    {
        path = rest;
    }

    let relative = path.strip_prefix('/').unwrap_or(path);
    let mut target = format!("/{}", utf8_percent_encode(relative, NOT_IN_PATH));
    if let Some(query) = request.uri().query() {
        target.push('?');
        target.push_str(query);
    }
    let mut uri = request.uri().clone().into_parts();
    uri.path_and_query = Some(target.try_into().ok()?);
    *request.uri_mut() = Uri::from_parts(uri).ok()?;
    Some(request)
}

/// Whether the stage can still be in the path of an event in format 1.0. A REST API has taken it off already, so there
/// a path that begins like the stage is the application's own.
fn may_have_stage(context: &ApiGatewayProxyRequestContext, path: &str) -> bool {
    let is_whole_path = context.path.as_deref().is_none_or(|whole| whole == path);
    let domain = context.domain_name.as_deref();
    is_whole_path && domain.is_none_or(|domain| domain.contains(".execute-api."))
}

/// The rest of `path`, if its first segment is `segment`.
fn strip_segment<'a>(path: &'a str, segment: &str) -> Option<&'a str> {
    let rest = path.strip_prefix('/')?.strip_prefix(segment)?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}
