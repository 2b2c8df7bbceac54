//! The built server.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::handler::caller::Caller;
use crate::server::exchange::{Call, Request};
use crate::server::settings::Core;
use crate::support::limits::Hold;

/// A set of tools, resources and prompts, ready for any transport. Cloning is cheap.
#[derive(Clone)]
pub struct Server(pub(crate) Arc<Core>);

impl Server {
    /// Begins answering one message. This is all that a transport needs; nothing runs until the call is polled.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use mcp_tower::{Server, transport::Request};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), mcp_tower::BuildError> {
    /// let server = Server::builder("empty", "1.0").build()?;
    /// let mut call = server.call(Request::parse(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#));
    /// while let Some(message) = call.next().await {
    ///     assert_eq!(message.into_bytes(), r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn call(&self, request: Request) -> Call {
        self.log_warnings();
        Call::new(self.0.clone(), request)
    }

    /// What `build()` accepted although some clients refuse it. Each is also logged, once serving begins.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Logs the warnings, the first time only. `build()` does not, since the log may be standard output, which is the
    /// protocol's until the stdio transport has diverted it.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn log_warnings(&self) {
        let has_logged = &self.0.has_logged_warnings;
        if !has_logged.load(Ordering::Relaxed) && !has_logged.swap(true, Ordering::Relaxed) {
            self.warnings()
                .iter()
                .for_each(|warning| tracing::warn!(target: "mcp_tower::build", "{warning}"));
        }
    }

    /// Whether an anonymous caller of a service that authenticates can be served anything.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn has_public_items(&self) -> bool {
        self.0.catalogs.fixed.registry.has_public_items
    }

    /// Makes `hold` cover this many bytes of the memory budget, and returns whether there was room.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn reserve(&self, hold: &mut Hold, bytes: usize, caller: Option<&Caller>) -> bool {
        self.0.settings.budget.resize(hold, bytes, Caller::owner(caller))
    }

    /// Ends every stream of change notifications cleanly, now and from now on. Call it when shutdown begins, or
    /// those streams keep a graceful shutdown waiting. Other calls are not affected.
    pub fn shutdown(&self) {
        self.0.shutting_down.store(true, Ordering::Relaxed);
        if let Some(notifier) = &self.0.settings.notifier {
            notifier.listeners().close();
        }
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("name", &self.0.settings.identity["name"])
            .finish_non_exhaustive()
    }
}
