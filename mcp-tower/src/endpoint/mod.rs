//! Tools that call the endpoints of an HTTP API, through all of its middleware.
//!
//! An [`Api`] says where requests go, and an [`Endpoint`] how a tool's arguments become one. Nothing is exposed
//! unless it is named. With the feature `openapi`, `Api::import` takes the endpoints from an OpenAPI document.
//!
//! ```
//! use mcp_tower::endpoint::{Api, Endpoint};
//! use mcp_tower::{McpService, Server, Tool};
//!
//! # fn main() -> Result<(), mcp_tower::BuildError> {
//! # let router = axum::Router::new();
//! let api = Api::in_process(router.clone());
//! let server = Server::builder("orders", "1.0")
//!     .merge(api.tool(Tool::new("order_get", "Fetch one order."), Endpoint::get("/orders/{id}").path::<u64>()))
//!     .build()?;
//! let app: axum::Router = router.nest_service("/mcp", McpService::new(server));
//! # Ok(())
//! # }
//! ```

mod api;
mod body;
mod clearing;
mod credentials;
mod definition;
mod error;
mod headers;
mod integers;
#[cfg(feature = "openapi")]
mod openapi;
mod payload;
mod query;
mod reference;
mod reserved;
mod response;
mod route;
mod shape;
mod shown_headers;
mod template;

pub use api::{Api, ToolCall};
pub use definition::Endpoint;
#[cfg(feature = "openapi")]
pub use openapi::{Operation, Operations};
pub use query::ArrayStyle;
