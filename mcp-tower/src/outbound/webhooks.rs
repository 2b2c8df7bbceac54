//! Sends a server's webhooks through the guarded client.

use std::error::Error;
use std::io;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use mcp_core::internal::{SendError, Sender, Webhooks};
use mcp_core::{BoxError, Server};
use tokio::time::{Instant, timeout_at};

use super::guarded::{GuardedClient, TIMEOUT};
use crate::support::util::{BoxFuture, normalize_origin};

/// Only the echo of a challenge is ever looked at.
const MAX_BODY_BYTES: usize = 4096;

/// Like [`attach`], unless that has been done.
pub(crate) fn attach_once(server: &Server) {
    if Webhooks::of(server).is_some_and(|webhooks| !webhooks.has_sender()) {
        attach(server, None::<&str>);
    }
}

/// Has the server send its webhooks, if it has events. These origins need be neither `https` nor public.
pub(crate) fn attach(server: &Server, exempt: impl IntoIterator<Item: AsRef<str>>) {
    let Some(webhooks) = Webhooks::of(server) else {
        return;
    };
    match GuardedClient::new(None) {
        Ok(mut client) => {
            client
                .exempt_origins
                .extend(exempt.into_iter().map(|origin| normalize_origin(origin.as_ref())));
            webhooks.send_with(client);
        }
        Err(error) => tracing::error!(target: "mcp_tower::events", cause = %error, "webhooks cannot be sent"),
    }
}

impl Sender for GuardedClient {
    fn check(&self, url: &Uri) -> Result<(), BoxError> {
        Self::check(self, url)
    }

    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, SendError>> {
        Box::pin(async {
            let deadline = Instant::now() + TIMEOUT;
            let sent = timeout_at(deadline, self.start(request.map(Full::new), MAX_BODY_BYTES)).await;
            let response = sent
                .map_err(|_| SendError::Timeout)?
                .map_err(|error| category(&*error))?;
            let (head, body) = response.into_parts();
            // The status has already said whether the message was taken.
            let body = timeout_at(deadline, body).await.ok().and_then(Result::ok);
            Ok(Response::from_parts(head, body.unwrap_or_default()))
        })
    }
}

fn category(error: &(dyn Error + 'static)) -> SendError {
    // An `io::Error` leaves the error that it wraps out of its sources.
    let inner = match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    if error.is::<rustls::Error>() {
        SendError::TlsError
    } else {
        inner.map_or(SendError::ConnectionRefused, category)
    }
}
