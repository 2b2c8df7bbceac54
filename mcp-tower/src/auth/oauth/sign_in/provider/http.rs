//! Requests to a provider.

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION};
use http::request::Builder;
use http::{Request, StatusCode};
use http_body_util::Full;
use mcp_core::Error;
use serde_json::Value;
use tokio::time::timeout;

use crate::auth::oauth::fetch::TIMEOUT;
use crate::outbound::client::Client;

const MAX_ANSWER_BYTES: usize = 256 * 1024;

/// The status and the JSON of the answer. A body that is not JSON is null.
pub(super) async fn ask(client: &Client, request: Builder, body: String) -> Result<(StatusCode, Value), Error> {
    let request = request
        .header(ACCEPT, "application/json")
        .body(Full::new(Bytes::from(body)))?;
    let url = request.uri().to_string();
    let answer = timeout(TIMEOUT, client.exchange(request, MAX_ANSWER_BYTES)).await;
    let answer = answer.map_err(|_| format!("{url} took over {TIMEOUT:?}"))?;
    let answer = answer.map_err(|error| format!("{url} failed: {}", Error::from(error)))?;
    Ok((
        answer.status(),
        serde_json::from_slice(answer.body()).unwrap_or_default(),
    ))
}

/// Reads something of the user's. `None` for a 404, and a denial if the token no longer works.
pub(super) async fn read(client: &Client, url: &str, token: &str) -> Result<Option<Value>, Error> {
    let request = Request::get(url).header(AUTHORIZATION, format!("Bearer {token}"));
    match ask(client, request, String::new()).await? {
        (StatusCode::OK, json) => Ok(Some(json)),
        (StatusCode::NOT_FOUND, _) => Ok(None),
        (StatusCode::UNAUTHORIZED, _) => Err(Error::denied("the provider no longer takes the user's token")),
        (status, _) => Err(format!("{url} answered {status}").into()),
    }
}
