//! Where the service is mounted.

use std::net::SocketAddr;

use axum::Router;
use axum::extract::ConnectInfo;
use mcp_tower::McpService;

pub(crate) fn router(service: McpService) -> Router {
    let service = service.peer_address(|request| {
        let ConnectInfo(peer) = request.extensions.get::<ConnectInfo<SocketAddr>>()?;
        Some(peer.ip().to_canonical())
    });
    // With OAuth, the service has metadata under `/.well-known/`. A sign-in adds endpoints below `/mcp`.
    let mut router = Router::new();
    for path in ["/mcp", "/mcp/", "/mcp/oauth/{*name}", "/.well-known/{*name}"] {
        router = router.route_service(path, service.clone());
    }
    router
}
