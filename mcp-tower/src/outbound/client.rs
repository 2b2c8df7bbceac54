//! The HTTP client for the requests that this library makes by itself.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Collected, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::dns::GaiResolver;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use mcp_core::BoxError;

use super::tls;
use crate::support::util::BoxFuture;

/// Shorter than the time for which servers keep an idle connection, so that none is reused as it closes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Follows no redirect, which could lead away from `https`. Clones share their connections.
#[derive(Clone)]
pub(crate) struct Client<R = GaiResolver>(legacy::Client<HttpsConnector<HttpConnector<R>>, Full<Bytes>>);

impl Client {
    /// Trusts these PEM certificates, or else Mozilla's.
    pub(crate) fn new(roots: Option<&[u8]>) -> Result<Self, BoxError> {
        Self::with_resolver(roots, GaiResolver::new())
    }
}

impl<R> Client<R>
where
    HttpsConnector<HttpConnector<R>>: Connect + Clone + Send + Sync + 'static,
{
    pub(super) fn with_resolver(roots: Option<&[u8]>, resolver: R) -> Result<Self, BoxError> {
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls::client_config(roots)?)
            .https_or_http()
            .enable_http1()
            .wrap_connector(tcp);
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        Ok(Self(client))
    }

    /// The response, whatever its status. Its body is yet to be read, and fails beyond `limit` bytes.
    pub(super) async fn start(
        &self,
        mut request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<BoxFuture<'static, Result<Bytes, BoxError>>>, BoxError> {
        let agent = HeaderValue::from_static(concat!("mcp-tower/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        let response = self.0.request(request).await?;
        Ok(response.map(|body| Limited::new(body, limit).collect().map_ok(Collected::to_bytes).boxed()))
    }
}

#[cfg(feature = "oauth")]
impl Client {
    pub(crate) async fn get<T: serde::de::DeserializeOwned>(&self, url: &str) -> Result<T, BoxError> {
        const MAX_DOCUMENT_SIZE: usize = 1 << 20;
        let request = Request::get(url).header(http::header::ACCEPT, "application/json, application/jwk-set+json");
        let response = self.start(request.body(Full::default())?, MAX_DOCUMENT_SIZE).await?;
        Ok(serde_json::from_slice(&expect_ok(response)?.await?)?)
    }

    /// The response, whatever its status. Its body may have `limit` bytes.
    pub(crate) async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<Bytes>, BoxError> {
        let (head, body) = self.start(request, limit).await?.into_parts();
        Ok(Response::from_parts(head, body.await?))
    }
}

#[cfg(feature = "oauth")]
pub(crate) fn expect_ok<B>(response: Response<B>) -> Result<B, BoxError> {
    if response.status() != http::StatusCode::OK {
        return Err(format!("the answer was {}", response.status()).into());
    }
    Ok(response.into_body())
}
