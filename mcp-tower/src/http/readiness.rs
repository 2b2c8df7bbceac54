//! The answer to a load balancer's probe.

use std::convert::Infallible;
use std::task::{Context, Poll};

use http::StatusCode;
use mcp_core::Server;

use super::response::{self, Response};
use crate::support::util::BoxFuture;

/// Answers any request with 200 or 503, and no body. See [`McpService::readiness`](crate::McpService::readiness).
#[derive(Clone, Debug)]
pub struct Readiness(pub(super) Server);

impl<B> tower_service::Service<http::Request<B>> for Readiness {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: http::Request<B>) -> Self::Future {
        let server = self.0.clone();
        Box::pin(async move {
            Ok(response::empty(match server.check_ready().await {
                Ok(()) => StatusCode::OK,
                Err(_) => StatusCode::SERVICE_UNAVAILABLE,
            }))
        })
    }
}
