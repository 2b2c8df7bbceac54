//! Run a Model Context Protocol server on AWS Lambda, behind a function URL, an HTTP API, a REST API or an ALB.
//!
//! [`run`] takes any tower service: a bare [`McpService`](mcp_tower::McpService), or a whole application with one
//! inside.
//!
//! ```no_run
//! use axum::routing::get;
//! use mcp_tower::{McpService, Server};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), mcp_tower::BoxError> {
//!     let server = Server::builder("hello", "1.0").build()?;
//!     let app = axum::Router::new().route("/health", get("ok")).nest_service("/mcp", McpService::new(server));
//!     mcp_lambda::run(app).await
//! }
//! ```
//!
//! Handlers find what Lambda knows of a request in [`RequestInfo`]. [`FromFrontDoor`] admits whom the front door did.
//! [`testing`] runs an event with no emulator. With the feature `aws`, the module of that name keeps tasks in DynamoDB
//! and runs them from SQS.
//!
//! This crate is tested on emulators, not on AWS.

mod auth;
#[cfg(feature = "aws")]
pub mod aws;
mod function;
mod gateway;
mod info;
mod runtime;
pub mod testing;
mod worker;

use http::Response;
use http_body::Body;
use lambda_http::Request;
use mcp_tower::BoxError;
use tower::Service;

pub use auth::authenticator::FromFrontDoor;
pub use auth::identity::Identity;
pub use info::RequestInfo;

use function::Function;
use gateway::front_door::Delivery;

/// Answers Lambda's events with whole responses, until the instance ends. On Managed Instances it answers several at
/// once.
///
/// Progress and logs are dropped, and subscriptions are not offered. A call ends with an MCP error shortly before the
/// invocation's deadline, as does one whose reply the front door could not carry. The service sees paths without an
/// API's stage.
///
/// # Errors
///
/// If the process is not on Lambda or an emulator, or loses its connection to it.
pub async fn run<S, B>(service: S) -> Result<(), BoxError>
where
    S: Service<Request, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Error: Into<BoxError>> + Send + 'static,
{
    runtime::serve(Function::new(service, Delivery::Buffered)).await
}

/// Like [`run`], but sends progress and notifications as they happen. A listener's stream ends with the invocation.
///
/// The function URL's invoke mode must be `RESPONSE_STREAM`, or the REST API's transfer mode `STREAM`; a function
/// cannot check that. An HTTP API or an ALB, which cannot stream, gets whole responses.
///
/// # Errors
///
/// As for [`run`].
pub async fn run_streaming<S, B>(service: S) -> Result<(), BoxError>
where
    S: Service<Request, Response = Response<B>, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    B: Body<Error: Into<BoxError>> + Send + 'static,
{
    runtime::serve(Function::new(service, Delivery::Streamed)).await
}
