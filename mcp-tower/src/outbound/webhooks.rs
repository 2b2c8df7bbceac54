//! Sends a server's webhooks through the guarded client.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use mcp_core::Server;
use mcp_core::internal::Webhooks;
use tokio::time::{Instant, timeout_at};

use super::guarded::{GuardedClient, TIMEOUT};
use crate::support::util::normalize_origin;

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
            let client = Arc::new(client);
            let checker = client.clone();
            webhooks.send_with(
                move |url| checker.check(url),
                move |request| Box::pin(send(client.clone(), request)),
            );
        }
        Err(error) => tracing::error!(target: "mcp_tower::events", cause = %error, "webhooks cannot be sent"),
    }
}

async fn send(client: Arc<GuardedClient>, request: Request<Bytes>) -> io::Result<Response<Bytes>> {
    let deadline = Instant::now() + TIMEOUT;
    let sent = timeout_at(deadline, client.start(request.map(Full::new), MAX_BODY_BYTES)).await?;
    let (head, body) = sent.map_err(|error| kind(&*error))?.into_parts();
    // The status has already said whether the message was taken.
    let body = timeout_at(deadline, body).await.ok().and_then(Result::ok);
    Ok(Response::from_parts(head, body.unwrap_or_default()))
}

fn kind(error: &(dyn Error + 'static)) -> ErrorKind {
    // An `io::Error` leaves the error that it wraps out of its sources.
    let inner = match error.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as _),
        None => error.source(),
    };
    if error.is::<rustls::Error>() {
        ErrorKind::InvalidData
    } else {
        inner.map_or(ErrorKind::ConnectionRefused, kind)
    }
}
