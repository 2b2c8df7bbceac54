//! Lets a test client send its requests through the service.

use std::net::Ipv4Addr;

use futures_util::StreamExt;
use http_body_util::{BodyExt, Full};
use mcp_core::testing::TestClient;
use tower_service::Service;

use super::McpService;

impl McpService {
    /// A client for tests, whose requests go through this service as HTTP, with no socket. So authentication, limits
    /// and timeouts all apply, and tokio's paused clock makes the waits instant.
    ///
    /// ```
    /// use mcp_tower::auth::ApiKeys;
    /// use mcp_tower::{Caller, McpService, NoArgs, Server, Tool};
    /// use serde_json::json;
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), mcp_tower::BoxError> {
    /// let server = Server::builder("demo", "1.0")
    ///     .tool(Tool::new("hello", "Say hello."), |_: NoArgs, _cx| async { Ok("hello") })
    ///     .build()?;
    /// let service = McpService::new(server).authenticator(ApiKeys::new().key("the-key-of-the-test", Caller::new("ada")));
    ///
    /// let error = service.test_client().call::<String>("hello", json!({})).await.unwrap_err();
    /// assert_eq!(error.status(), 401);
    ///
    /// let ada = service.test_client().bearer("the-key-of-the-test");
    /// assert_eq!(ada.call::<String>("hello", json!({})).await?, "hello");
    /// # Ok(())
    /// # }
    /// ```
    pub fn test_client(&self) -> TestClient {
        let find = self.0.peer_address.clone();
        let service = self
            .clone()
            .peer_address(move |request| match request.extensions.get() {
                Some(&address) => Some(address),
                None => find(request).or(Some(Ipv4Addr::LOCALHOST.into())),
            });
        TestClient::of_service(self.server(), self.0.sessions.is_some(), move |request| {
            let response = service.clone().call(request.map(Full::new));
            Box::pin(async {
                let Ok(response) = response.await;
                response.map(|body| body.into_data_stream().map(|Ok(bytes)| bytes).boxed())
            })
        })
    }
}
