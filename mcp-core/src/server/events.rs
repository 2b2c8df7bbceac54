//! What the crate that has the HTTP client does with a server's events.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, Uri};

use super::Server;
use crate::extensions::events::{Engine, Grant, Sender};
use crate::handler::error::{BoxError, Error};
use crate::support::util::{BoxFuture, opaque_debug};

impl Server {
    pub(crate) fn events(&self) -> Result<&Engine, BoxError> {
        Ok(Engine::of(&self.0.catalogs.fixed)?)
    }
}

/// What a server needs from outside the core to send webhooks.
#[derive(Clone, Copy)]
pub struct Webhooks<'a>(&'a Engine);

opaque_debug!(Webhooks<'a>);

impl<'a> Webhooks<'a> {
    /// `None` if the server has no events.
    pub fn of(server: &'a Server) -> Option<Self> {
        server.events().ok().map(Self)
    }

    /// Whether it can send any.
    pub fn has_sender(self) -> bool {
        self.0.sender().is_some()
    }

    /// Sends them with `send` from now on. It must keep to public addresses, follow no redirect, and end within 5
    /// seconds. A failure of TLS has the kind `InvalidData`.
    ///
    /// `check` fails if nothing would ever be sent to a URL, with a reason that the client may read.
    pub fn send_with(
        self,
        check: impl Fn(&Uri) -> Result<(), BoxError> + Send + Sync + 'static,
        send: impl Fn(Request<Bytes>) -> BoxFuture<'static, io::Result<Response<Bytes>>> + Send + Sync + 'static,
    ) {
        let (check, send) = (Box::new(check), Box::new(send));
        self.0.set_sender(Arc::new(Sender { check, send }));
    }

    /// Adds a check of whether a subscriber's grant is still in force. One that no check knows is not.
    pub fn check_grants_with(
        self,
        check: impl Fn(Grant) -> BoxFuture<'static, Result<bool, Error>> + Send + Sync + 'static,
    ) {
        self.0.add_grant_check(Arc::new(check));
    }
}
