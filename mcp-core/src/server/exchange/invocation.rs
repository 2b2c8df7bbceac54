//! What a serverless host allows for one request.

use std::net::IpAddr;
use std::time::Instant;

use crate::server::lifecycle::DetachedCalls;

/// What a serverless host allows for one request. The process may be frozen once it has been answered.
///
/// A host such as `mcp-lambda` puts one in the HTTP request's extensions, where the service finds it however deep in a
/// router it is.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Invocation {
    pub(super) deadline: Option<Instant>,
    pub(super) cancel_at: Option<Instant>,
    pub(super) max_reply_size: Option<usize>,
    peer_address: Option<IpAddr>,
    pub(super) reply_only: bool,
    pub(super) detached: DetachedCalls,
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
        self.cancel_at = Some(time);
        self
    }

    /// The client's address, for when the service's own way finds none.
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
        self.detached.closed().await;
    }

    /// The address that was given to [`peer_address`](Self::peer_address).
    pub fn peer(&self) -> Option<IpAddr> {
        self.peer_address
    }
}
