//! The Model Context Protocol for servers, with no socket and no HTTP server.
//!
//! Describe tools, resources and prompts as typed closures. The [`Server`] derives what clients are told, holds both
//! sides to it, and speaks every [`Revision`]. Most programs depend on `mcp-tower`, which re-exports this crate and
//! adds HTTP and stdio.
//!
//! ```
//! use mcp_core::testing::TestClient;
//! use mcp_core::{Json, Server, Tool};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Add {
//!     a: i32,
//!     b: i32,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), mcp_core::BoxError> {
//! let server = Server::builder("sums", "1.0")
//!     .tool(Tool::new("add", "Add two integers.").read_only(), |Add { a, b }, _cx| async move {
//!         Ok(Json(i64::from(a) + i64::from(b)))
//!     })
//!     .build()?;
//!
//! let sum: i64 = TestClient::new(&server).call("add", serde_json::json!({ "a": 2, "b": 40 })).await?;
//! assert_eq!(sum, 42);
//! # Ok(())
//! # }
//! ```

pub mod backend;
mod extensions;
mod handler;
mod items;
mod protocol;
mod run;
mod schema;
mod server;
mod support;
pub mod testing;

pub use schemars;

pub use backend::changes::{Addressed, Broadcast, Change, Listeners, Notifier};
pub use backend::counts::{Allowance, RateStore, Usage};
#[cfg(feature = "skills")]
pub use extensions::skills::Skills;
pub use extensions::tasks::Tasks;
pub use handler::caller::Caller;
pub use handler::context::{CallInfo, Context};
#[cfg(feature = "anyhow")]
pub use handler::error::with_anyhow;
pub use handler::error::{BoxError, Error, Outcome, OutcomeKind};
pub use handler::guard::{Guard, Verdict};
pub use handler::interceptor::{Interceptor, Next};
pub use handler::item::{Item, ItemKind};
pub use handler::origin::Progress;
pub use handler::output::{
    Content, Json, PromptMessage, PromptOutput, Reply, ResourceContents, ResourceOutput, Role, ToolOutput, ToolResult,
    WithText,
};
pub use handler::questions::{Answer, Root, Sampled, Sampling};
pub use items::catalogs::Catalog;
pub use items::compile::BuildError;
pub use items::definition::{Arguments, Completion, Icon, Method, NoArgs, Prompt, Resource, ResourceTemplate, Tool};
#[cfg(feature = "folders")]
pub use items::folder::Folder;
pub use items::group::Group;
pub use protocol::{Capability, LogLevel, Revision};
pub use server::Server;
pub use server::builder::Builder;
pub use server::sessions::Sessions;

/// MCP Apps: a web page that the host shows with a tool's result.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::apps::App;
/// use mcp_tower::{NoArgs, Server, Tool};
///
/// let page = App::new("ui://shop/map", "map", "<!doctype html><title>Map</title>")
///     .resource_domain("https://tiles.example.com");
/// let tool = Tool::new("show_shop", "Show where the shop is.").read_only().app("ui://shop/map");
/// Server::builder("shop", "1.0")
///     .app(page)
///     .tool(tool, async |_: NoArgs, _| Ok("12 Market Street, Dublin"))
///     .build()?;
/// # Ok::<(), mcp_tower::BuildError>(())
/// ```
pub mod apps {
    pub use crate::extensions::apps::{App, DisplayMode, Permission};
}

/// Tells clients when something happens: by poll, on a stream or by webhook.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::events::{Audience, Event, Events};
/// use mcp_tower::{NoArgs, Server};
///
/// #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
/// struct Paid {
///     invoice: u64,
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp_tower::BoxError> {
/// let events = Events::new();
/// let server = Server::builder("billing", "1.0")
///     .events(events.clone())
///     .event(Event::new("invoice.paid", "An invoice was paid."), |_: &NoArgs, _: &Paid, _cx| true)
///     .build()?;
/// events.emit("invoice.paid", Audience::tenant("acme"), Paid { invoice: 7 }).await?;
/// # Ok(())
/// # }
/// ```
#[cfg(feature = "events")]
pub mod events {
    pub use crate::extensions::events::{Audience, Event, Events, Page, Query};
}

/// Long work that outlives its request: what an operator sees of it, and how it reaches a worker.
///
/// Every transport runs its server's tasks by itself, and [`work`](tasks::work) is for a process that does nothing else.
pub mod tasks {
    pub use crate::backend::earlier::{Record, TaskStore};
    pub use crate::backend::job::Status;
    pub use crate::extensions::tasks::{TaskFilter, TaskInfo, TaskPage, WakeUp};
    pub use crate::server::work;
}

/// What it takes to write a transport. An application needs none of it.
///
/// Parse a [`Request`](transport::Request), add what is known of its sender, hand it to [`Server::call`], and send
/// each message that the [`Call`](transport::Call) gives. A connection that outlives a request has one
/// [`Session`](transport::Session).
pub mod transport {
    pub use crate::backend::records::{RecordKey, RecordStore, Versioned};
    pub use crate::protocol::{AdmissionError, Message};
    pub use crate::server::exchange::{Call, Invocation, Request};
    pub use crate::server::sessions::{Session, SessionLease};
    pub use crate::server::{Reservation, Serving};
}

/// What `mcp-tower` and `mcp-lambda` share with this crate. They pin its version, and nothing here is kept stable.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "events")]
    pub use crate::extensions::events::{Grant, Outbox};
    pub use crate::items::definition::Relay;
    pub use crate::schema::References;
    pub use crate::server::builder::overrides::Overrides;
    #[cfg(feature = "events")]
    pub use crate::server::events::Webhooks;
    pub use crate::support::limits::Errands;
    pub use crate::support::unwind::Panic;
}
