//! The SDK's HTTP client. Each of the SDK's own turns on a provider of rustls, which is the application's to choose.

use std::time::Duration;

use aws_smithy_runtime_api::client::connection::{CaptureSmithyConnection, ConnectionMetadata};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::{Client, connect};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use mcp_tower::BoxError;

/// Trusts the system's root certificates, as the SDK's own client does.
pub(super) fn new() -> Result<SharedHttpClient, BoxError> {
    let mut tcp = connect::HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let https = HttpsConnectorBuilder::new()
        .with_provider_and_native_roots(mcp_tower::crypto_provider()?)?
        .https_or_http()
        .enable_http1()
        .wrap_connector(tcp);
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(https);
    Ok(http_client_fn(move |settings, _| {
        SharedHttpConnector::new(Connector {
            client: client.clone(),
            timeout: settings.read_timeout().unwrap_or(Duration::MAX),
        })
    }))
}

#[derive(Clone, Debug)]
struct Connector {
    client: Client<HttpsConnector<connect::HttpConnector>, SdkBody>,
    /// For the response's head, connecting included. The SDK also times each attempt as a whole.
    timeout: Duration,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().send(request))
    }
}

impl Connector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let mut request = request
            .try_into_http1x()
            .map_err(|error| ConnectorError::user(error.into()))?;
        expose_connection(&mut request);
        // The SDK tries again after a timeout or an error of I/O.
        let response = tokio::time::timeout(self.timeout, self.client.request(request))
            .await
            .map_err(|elapsed| ConnectorError::timeout(elapsed.into()))?
            .map_err(|error| ConnectorError::io(error.into()))?;
        HttpResponse::try_from(response.map(SdkBody::from_body_1_x))
            .map_err(|error| ConnectorError::other(error.into(), None))
    }
}

/// Lets the SDK take a connection out of the pool, so that a retry does not reach the same failing server.
fn expose_connection(request: &mut http::Request<SdkBody>) {
    let connection = connect::capture_connection(request);
    if let Some(sdk) = request.extensions().get::<CaptureSmithyConnection>() {
        sdk.set_connection_retriever(move || {
            let connection = connection.clone();
            let poison = move || {
                if let Some(connected) = &*connection.connection_metadata() {
                    connected.poison();
                }
            };
            Some(ConnectionMetadata::builder().proxied(false).poison_fn(poison).build())
        });
    }
}
