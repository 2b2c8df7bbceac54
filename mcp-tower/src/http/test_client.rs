//! Lets a test client send its requests through the service.

use std::net::Ipv4Addr;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::Full;
use mcp_core::internal::{Clock, TestBody, TestPeer, TestService};
use mcp_core::testing::TestClient;
use tower_service::Service;

use super::McpService;
use crate::clock;
use crate::support::util::BoxFuture;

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
    /// let refusal = service.test_client().call::<String>("hello", json!({})).await.unwrap_err();
    /// assert_eq!(refusal.status(), 401);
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
                Some(&TestPeer(address)) => Some(address),
                None => find(request).or(Some(Ipv4Addr::LOCALHOST.into())),
            });
        TestClient::of_service(self.server(), Arc::new(UnderTest(service)))
    }
}

struct UnderTest(McpService);

impl TestService for UnderTest {
    fn respond(&self, request: Request<Bytes>) -> BoxFuture<'static, Response<TestBody>> {
        let response = self.0.clone().call(request.map(Full::new));
        Box::pin(async {
            let Ok(response) = response.await;
            response.map(|mut body| -> TestBody {
                Box::new(move |cx| {
                    let frame = Pin::new(&mut body).poll_frame(cx);
                    frame.map(|frame| frame.map(|Ok(frame)| frame.into_data().unwrap_or_default()))
                })
            })
        })
    }

    fn keeps_sessions(&self) -> bool {
        self.0.0.sessions.is_some()
    }

    fn clock(&self) -> &'static Clock {
        &clock::TOKIO
    }
}
