//! What an `McpService` was told, which each step of a request reads.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::request::Parts;
use mcp_core::transport::{Invocation, Serving};
use mcp_core::{Server, Sessions};

use crate::auth::{Chain, Endpoints};
use crate::backends::rate_limit::RateLimit;
use crate::support::util::MAX_MESSAGE_SIZE;

const DEFAULT_UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_KEEP_ALIVE: Duration = Duration::from_secs(15);
const DEFAULT_RECHECK_INTERVAL: Duration = Duration::from_secs(60);

type PeerAddress = dyn Fn(&Parts) -> Option<IpAddr> + Send + Sync;

#[derive(Clone)]
pub(super) struct ServiceSettings {
    pub(super) server: Server,
    pub(super) max_body_size: usize,
    pub(super) upload_timeout: Duration,
    pub(super) keep_alive: Duration,
    pub(super) allowed_origins: Vec<String>,
    /// `None` if any host is answered.
    pub(super) allowed_hosts: Option<Vec<String>>,
    pub(super) loopback_only: bool,
    pub(super) peer_address: Arc<PeerAddress>,
    pub(super) authenticators: Chain,
    /// Those of the last authenticator that has any.
    pub(super) auth_endpoints: Option<Endpoints>,
    /// Where requests that clients direct may go, though they are not `https` or not public.
    pub(super) outbound_origins: Vec<String>,
    /// Whether there are signs that the service was meant to have an authenticator.
    pub(super) expects_authenticator: bool,
    pub(super) allow_unauthenticated: bool,
    /// Overrides what the authenticators imply.
    pub(super) require_sign_in: Option<bool>,
    /// Set once the log has named a mistake in these settings.
    pub(super) has_logged_mistake: OnceLock<()>,
    pub(super) challenge_in_results: bool,
    pub(super) auth_recheck_interval: Duration,
    /// The one for each caller, and the one for each tenant.
    pub(super) rate_limits: [Option<RateLimit>; 2],
    pub(super) sessions: Option<Sessions>,
    pub(super) serving: Arc<Serving>,
}

impl ServiceSettings {
    pub(super) fn new(server: Server) -> Self {
        Self {
            serving: Arc::new(server.serve()),
            sessions: server.sessions(None),
            server,
            max_body_size: MAX_MESSAGE_SIZE,
            upload_timeout: DEFAULT_UPLOAD_TIMEOUT,
            keep_alive: DEFAULT_KEEP_ALIVE,
            allowed_origins: Vec::new(),
            allowed_hosts: None,
            loopback_only: false,
            peer_address: Arc::new(|request| request.extensions.get().map(SocketAddr::ip)),
            authenticators: Chain::default(),
            auth_endpoints: None,
            outbound_origins: Vec::new(),
            expects_authenticator: false,
            allow_unauthenticated: false,
            require_sign_in: None,
            has_logged_mistake: OnceLock::new(),
            challenge_in_results: false,
            auth_recheck_interval: DEFAULT_RECHECK_INTERVAL,
            rate_limits: [None, None],
        }
    }

    /// An OAuth client signs in only when it is refused, so one that was shown the public items would never see the rest.
    pub(super) fn requires_sign_in(&self) -> bool {
        self.require_sign_in.unwrap_or_else(|| self.authenticators.has_issuer())
    }

    /// Whether a session has a stream to GET, and can be ended.
    pub(super) fn has_full_sessions(&self) -> bool {
        self.sessions.as_ref().is_some_and(Sessions::have_state)
    }

    /// The client's address, as the service's own closure or else its host gives it.
    pub(super) fn peer(&self, request: &Parts) -> Option<IpAddr> {
        let address = match (self.peer_address)(request) {
            Some(address) => address,
            None => request.extensions.get::<Invocation>()?.peer()?,
        };
        // A dual-stack socket reports an IPv4 peer in IPv6 form.
        Some(address.to_canonical())
    }
}
