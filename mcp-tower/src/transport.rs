//! What it takes to write a transport, or a serverless host. An application needs none of it.

use std::net::IpAddr;
use std::time::Instant;

pub use mcp_core::transport::*;

use crate::driver::Background;

/// Tells an [`McpService`](crate::McpService), however deep in a router, what its host allows for this request.
///
/// A host such as `mcp-lambda` puts one in the request's extensions. That also says that the host runs many instances
/// and freezes them, so a service with its rate limit, sessions or tasks in memory answers 500, and names the fix.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Invocation {
    deadline: Option<Instant>,
    max_reply_size: Option<usize>,
    pub(crate) peer_address: Option<IpAddr>,
    pub(crate) reply_only: bool,
    pub(crate) background: Background,
}

impl Invocation {
    /// An invocation with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the call, or the stream of notifications, by this time.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Drops even a tool that runs to completion at this time, so that interceptors hear of it before the host kills it.
    pub fn cancel_at(mut self, time: Instant) -> Self {
        self.background.cancel_at = Some(time.into());
        self
    }

    /// The client's address, for when the service's [own way](crate::McpService::peer_address) finds none.
    pub fn peer_address(mut self, address: IpAddr) -> Self {
        self.peer_address = Some(address);
        self
    }

    /// Replaces a reply with an error that says so if, escaped inside a JSON string, it has more than this many bytes.
    pub fn max_reply_size(mut self, bytes: usize) -> Self {
        self.max_reply_size = Some(bytes);
        self
    }

    /// Says that the client gets nothing until the response is complete, so that only the reply is worth sending.
    pub fn reply_only(mut self) -> Self {
        self.reply_only = true;
        self
    }

    /// Waits for work that went on after its response ended or was dropped, such as a tool that runs to completion.
    pub async fn finished(&self) {
        self.background.finished().await;
    }

    pub(crate) fn limit(&self, mut request: Request) -> Request {
        if let Some(deadline) = self.deadline {
            request = request.deadline(deadline);
        }
        if let Some(bytes) = self.max_reply_size {
            request = request.max_reply_size(bytes);
        }
        request.fleeting()
    }
}
