//! The HTTP client that talks to an issuer.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use mcp_core::BoxError;
use serde::de::DeserializeOwned;

use super::error::OAuthError;
use crate::outbound::tls;

/// How long one request may take, with the discovery that it needs.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Shorter than the time for which servers keep an idle connection, so that none is reused as it closes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

const MAX_DOCUMENT_SIZE: usize = 1 << 20;

/// Follows no redirect, which could lead away from `https`. Clones share their connections.
#[derive(Clone)]
pub(super) struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Client {
    /// Trusts these PEM certificates, or else Mozilla's.
    pub(super) fn new(roots: Option<&[u8]>) -> Result<Self, OAuthError> {
        let tls =
            tls::client_config(roots).map_err(|error| OAuthError(format!("OAuth's TLS cannot be set up: {error}")))?;
        let connector = HttpsConnectorBuilder::new()
            .with_tls_config(tls)
            .https_or_http()
            .enable_http1()
            .build();
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        Ok(Self(client))
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, BoxError> {
        let request = Request::get(url).header(ACCEPT, "application/json, application/jwk-set+json");
        let body = self.send(request.body(Full::default())?, MAX_DOCUMENT_SIZE).await?;
        Ok(serde_json::from_slice(&body)?)
    }

    /// The body of a 200, which may have `limit` bytes.
    pub(super) async fn send(&self, mut request: Request<Full<Bytes>>, limit: usize) -> Result<Bytes, BoxError> {
        let agent = HeaderValue::from_static(concat!("mcp-tower/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        let response = self.0.request(request).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("the answer was {}", response.status()).into());
        }
        Ok(Limited::new(response.into_body(), limit).collect().await?.to_bytes())
    }
}

/// Runs a request within [`TIMEOUT`].
pub(super) async fn with_timeout<T>(request: impl Future<Output = Result<T, FetchError>>) -> Result<T, FetchError> {
    let result = tokio::time::timeout(TIMEOUT, request).await;
    result.unwrap_or(Err(FetchError::TimedOut))
}

/// Why an issuer gave no usable answer.
pub(super) enum FetchError {
    /// Each URL that was tried, with its error.
    Failed(Vec<(String, BoxError)>),
    TimedOut,
}

impl FetchError {
    pub(super) fn at(url: &str, error: BoxError) -> Self {
        Self::Failed(vec![(url.to_owned(), error)])
    }
}

impl fmt::Display for FetchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Failed(attempts) = self else {
            return write!(f, "it took over {TIMEOUT:?}");
        };
        let mut separator = "";
        for (url, error) in attempts {
            write!(f, "{separator}{url}")?;
            // The client's own message is only "client error"; what an operator needs is among its sources.
            for cause in std::iter::successors(Some(&**error as &dyn Error), |&error| error.source()) {
                write!(f, ": {cause}")?;
            }
            separator = "; ";
        }
        Ok(())
    }
}
