//! What a response's status means, and the reading of its body.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, LOCATION};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use mcp_core::{BoxError, Error};

use super::credentials::Secrets;
use super::payload::{Payload, describe};
use super::route::Route;
use super::shown_headers;

pub(super) type AnyBody = UnsyncBoxBody<Bytes, BoxError>;

/// How much of a 4xx body the model is shown.
const SHOWN: usize = 4000;

/// How long after the call's deadline a body is still read. The server ends most calls at the deadline, and should
/// be first to. It spares a tool that runs to completion, which must still not wait on a stalled body for ever.
const GRACE: Duration = Duration::from_secs(1);

/// Ends the error of a write whose outcome is unknown.
pub(super) const MAY_HAVE_RUN: &str = "The request may have taken effect, so check that before repeating it";

/// What the reading of a response must know of its request.
pub(super) struct SentRequest {
    pub(super) changes_data: bool,
    /// Whether a successful response repeats the request, as that to a TRACE does.
    pub(super) is_echoed: bool,
    pub(super) secrets: Secrets,
}

/// Why a body was not read.
enum BodyError {
    TimedOut,
    Failed(BoxError),
}

/// The body of a 2xx or 304 response. Any other status is an error.
pub(super) async fn receive(
    response: Response<AnyBody>,
    sent: &SentRequest,
    route: &Route,
    limit: usize,
    deadline: Option<Instant>,
) -> Result<Payload, Error> {
    let (head, body) = response.into_parts();
    let changes_data = sent.changes_data;
    let mut payload = Payload::new(&head, changes_data);
    let answered = || format!("the endpoint answered {}", describe(head.status));
    let retry_after = shown_headers::retry_after(&head.headers);
    let status = match &retry_after {
        Some(retry_after) => format!("{}. {retry_after}", describe(head.status)),
        None => describe(head.status),
    };
    match head.status.as_u16() {
        200..=299 | 304 => match read(body, &head.headers, limit, deadline).await {
            Ok(bytes) if bytes.len() <= limit => {
                let redact = |text: &str| route.credentials.redact_urls(&sent.secrets.redact(text));
                let location = head.headers.get(LOCATION);
                payload.location = location.map(|url| redact(&String::from_utf8_lossy(url.as_bytes())));
                payload.headers = shown_headers::lines(&head.headers, &route.shown_headers, &route.credentials, redact);
                payload.bytes = bytes;
                if sent.is_echoed {
                    payload.bytes = sent.secrets.redact(&String::from_utf8_lossy(&payload.bytes)).into();
                }
                Ok(payload)
            }
            Ok(_) if changes_data => {
                Err(payload.withheld(format_args!("it is too large (the limit is {limit} bytes)")))
            }
            Ok(_) => Err(Error::tool(format_args!(
                "{}, but the response is too large (the limit is {limit} bytes); ask for less, with a filter or a page",
                answered()
            ))),
            Err(BodyError::TimedOut) => Err(Error::tool(format_args!(
                "timed out while reading the endpoint's response; the request itself succeeded{}",
                payload.advice()
            ))),
            Err(BodyError::Failed(cause)) => Err(payload.unreadable(cause)),
        },
        // Its body may say which part of a credential is wrong.
        401 => {
            tracing::warn!("{}", answered());
            Err(Error::tool(format_args!(
                "{status}: the API needs a valid credential, which no argument can give"
            )))
        }
        // Some APIs answer so when they limit a rate.
        403 if retry_after.is_some() => Err(Error::tool(status)),
        403 => Err(Error::denied(answered())),
        400..=499 => {
            // No character is more than four times as long in another encoding as in UTF-8.
            payload.bytes = read(body, &head.headers, 4 * SHOWN, deadline).await.unwrap_or_default();
            // An API that refuses a request often quotes it.
            Err(Error::tool(explain(status, &sent.secrets.redact(&payload.text()))))
        }
        // The body is neither shown nor logged, because error pages echo arguments and credentials.
        code => {
            let mut described = route.described_statuses.iter();
            let meaning = described.find(|(statuses, _)| statuses.contains(&code));
            // A write that succeeds may be answered with 303, and a gateway may give up on one that goes on.
            let may_have_run = changes_data && !matches!(code, 307 | 308);
            let summary = match meaning {
                Some((_, meaning)) => {
                    tracing::warn!("{}", answered());
                    explain(status, meaning)
                }
                None if retry_after.is_some() => {
                    tracing::warn!("{}", answered());
                    status
                }
                None if may_have_run => {
                    tracing::error!("{}", answered());
                    "the endpoint did not confirm the request".into()
                }
                None => return Err(answered().into()),
            };
            Err(Error::tool(if may_have_run {
                format!("{}. {MAY_HAVE_RUN}", summary.trim_end_matches('.'))
            } else {
                summary
            }))
        }
    }
}

/// The status, followed by the beginning of `text`.
fn explain(status: String, text: &str) -> String {
    let end = (0..=SHOWN.min(text.len()))
        .rfind(|end| text.is_char_boundary(*end))
        .unwrap_or_default();
    if end == 0 {
        status
    } else {
        format!("{status}: {}", &text[..end])
    }
}

/// Stops at the first byte over the limit.
async fn read(
    mut body: AnyBody,
    headers: &HeaderMap,
    limit: usize,
    deadline: Option<Instant>,
) -> Result<Vec<u8>, BodyError> {
    let mut bytes = Vec::new();
    let reading = async {
        while bytes.len() <= limit
            && let Some(frame) = body.frame().await
        {
            if let Some(data) = frame.map_err(BodyError::Failed)?.data_ref() {
                let room = (limit - bytes.len()).saturating_add(1);
                bytes.extend_from_slice(&data[..data.len().min(room)]);
            }
            // A body that is always ready would otherwise never meet its deadline.
            tokio::task::consume_budget().await;
        }
        Ok(())
    };
    // A response that begins after the deadline gets the whole grace too.
    let start_of_grace = deadline.map(|deadline| tokio::time::Instant::now().max(deadline.into()));
    match start_of_grace.and_then(|start| start.checked_add(GRACE)) {
        Some(deadline) => tokio::time::timeout_at(deadline, reading)
            .await
            .map_err(|_| BodyError::TimedOut)??,
        None => reading.await?,
    }
    let mut codings = headers.get_all(CONTENT_ENCODING).iter();
    if !bytes.is_empty() && codings.any(|coding| coding != "identity") {
        let cause = "the endpoint's response is compressed; give its client a decompression layer";
        return Err(BodyError::Failed(cause.into()));
    }
    Ok(bytes)
}
