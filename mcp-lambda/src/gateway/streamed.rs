//! A response whose body is sent as it is made.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use lambda_http::lambda_runtime::{MetadataPrelude, StreamResponse};
use tokio::sync::watch;

use crate::gateway::error::GatewayError;
use crate::gateway::headers;
use crate::gateway::reader::Reader;

/// The runtime would write an error's text into the body, so there are none.
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Infallible>>;

/// A function URL can hang on a streamed response with no body at all.
const FILLER: Bytes = Bytes::from_static(b"\n");

/// Streams the application's response. `open` is dropped after its body, which tells the runtime that the body is done.
pub(crate) fn response(
    response: Result<Response<Reader>, GatewayError>,
    open: watch::Receiver<()>,
) -> StreamResponse<Chunks> {
    let response = match response.and_then(|response| begin(response, open)) {
        Ok(response) => response,
        Err(error) => error.response().map(once),
    };
    let (head, stream) = response.into_parts();
    let headers = headers::joined(&head.headers)
        .filter_map(|(name, value)| Some((name.clone(), value.try_into().ok()?)))
        .collect();
    let metadata_prelude = MetadataPrelude {
        status_code: head.status,
        headers,
        cookies: headers::cookies(&head.headers),
    };
    StreamResponse {
        metadata_prelude,
        stream,
    }
}

fn once(bytes: Bytes) -> Chunks {
    stream::iter([Ok(bytes)]).boxed()
}

/// Reads what is ready before the head is sent, while an error can still have a status of its own.
fn begin(response: Response<Reader>, open: watch::Receiver<()>) -> Result<Response<Chunks>, GatewayError> {
    let (mut head, mut reader) = response.into_parts();
    // The filler or an error's notice would make the length wrong.
    head.headers.remove(CONTENT_LENGTH);

    let first = match reader.next().now_or_never() {
        Some(Ok(Some(bytes))) => Some(bytes),
        Some(Ok(None)) => {
            // The runtime waits on `open`, so the body must go first.
            drop(reader);
            return Ok(Response::from_parts(head, once(FILLER)));
        }
        Some(Err(error)) => return Err(error),
        None => None,
    };
    let content_type = head.headers.get(CONTENT_TYPE);
    let rest = Remainder {
        reader,
        is_events: content_type.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")),
        has_sent: first.is_some(),
        _open: open,
    };
    let rest = stream::unfold(Some(rest), async |rest| rest?.next().await);
    let chunks = stream::iter(first).chain(rest).map(Ok).boxed();
    Ok(Response::from_parts(head, chunks))
}

/// The part of a body that is read after the head has been sent.
struct Remainder {
    reader: Reader,
    is_events: bool,
    has_sent: bool,
    _open: watch::Receiver<()>,
}

impl Remainder {
    /// The next chunk, and what remains after it.
    async fn next(mut self) -> Option<(Bytes, Option<Self>)> {
        match self.reader.next().await {
            Ok(Some(bytes)) => {
                self.has_sent = true;
                Some((bytes, Some(self)))
            }
            Ok(None) if self.has_sent => None,
            Ok(None) => Some((FILLER, None)),
            Err(error) => Some((self.notice(error), None)),
        }
    }

    /// Tells of an error in the body. The status has gone, and a body that merely stopped would look complete.
    fn notice(&self, error: GatewayError) -> Bytes {
        let (before, after) = if self.is_events {
            ("\n\nevent: error\ndata: ", "\n\n")
        } else {
            ("\n", "\n")
        };
        let json = error.report().into_bytes();
        [before.as_bytes(), &json, after.as_bytes()].concat().into()
    }
}
