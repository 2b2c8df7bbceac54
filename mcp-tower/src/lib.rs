//! Serve the Model Context Protocol from any tower stack, or over stdio.
//!
//! Build a [`Server`] from typed closures, then mount it as an [`McpService`]. Everything in `mcp_core` is
//! re-exported here, so this is the only crate that an application needs.
//!
//! ```no_run
//! use mcp_tower::{McpService, Server, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Greet {
//!     /// Who to greet.
//!     name: String,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), mcp_tower::BoxError> {
//! let server = Server::builder("hello", "1.0")
//!     .tool(Tool::new("greet", "Greet someone.").read_only(), |Greet { name }, _cx| async move {
//!         Ok(format!("Hello, {name}!"))
//!     })
//!     .build()?;
//!
//! let app = axum::Router::new().nest_service("/mcp", McpService::new(server));
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:8080").await?, app).await?;
//! # Ok(())
//! # }
//! ```

pub mod auth;
mod backends;
mod config;
pub mod endpoint;
pub mod guards;
mod http;
#[cfg(feature = "__tls")]
mod outbound;
#[cfg(feature = "stdio")]
pub mod stdio;
mod support;
mod tool_catalog;

pub use mcp_core::*;

pub use self::http::{McpService, Readiness, ResponseBody, ResponseFuture};
#[cfg(feature = "postgres")]
pub use backends::postgres::{Postgres, PostgresError, Transaction, Transactions};
pub use backends::rate_limit::RateLimit;
#[cfg(feature = "redis")]
pub use backends::redis::{Redis, RedisError};
pub use config::{Config, ConfigError};
#[cfg(feature = "__tls")]
#[doc(hidden)] // For mcp-lambda, which pins this crate's version.
pub use outbound::tls::crypto_provider;
pub use tool_catalog::tool_catalog;
