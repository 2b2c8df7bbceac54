//! One request to an issuer's introspection endpoint.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request};
use mcp_core::BoxError;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::answers::Answer;
use crate::auth::oauth::fetch::FetchError;
use crate::auth::oauth::issuer::Issuer;
use crate::auth::oauth::url::Url;
use crate::outbound::client::Client;

const MAX_ANSWER_SIZE: usize = 64 * 1024;

/// What is escaped in a form. Ids and secrets often have the rest, and some issuers do not decode them.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

/// The value of the `Authorization` header by which the issuer knows this server.
#[derive(Clone)]
pub(super) struct Credentials(String);

impl Credentials {
    /// RFC 6749, section 2.3.1.
    pub(super) fn new(id: &str, secret: &str) -> Self {
        let pair = format!("{}:{}", escaped(id.trim()), escaped(secret.trim()));
        Self(format!("Basic {}", STANDARD.encode(pair)))
    }
}

pub(super) struct Endpoint {
    pub(super) credentials: Credentials,
    /// Discovered at the first token, unless it was given.
    url: OnceCell<Url>,
}

impl Endpoint {
    pub(super) fn new(credentials: Credentials, url: Option<Url>) -> Self {
        Self {
            credentials,
            url: OnceCell::new_with(url),
        }
    }

    pub(super) async fn ask(&self, issuer: &Issuer, token: &str) -> Result<Answer, FetchError> {
        let discover = || issuer.discover("introspection_endpoint");
        let url = self.url.get_or_try_init(discover).await?.as_str();
        let answer = self.post(&issuer.client, url, token).await;
        answer.map_err(|error| FetchError::at(url, error))
    }

    async fn post(&self, client: &Client, url: &str, token: &str) -> Result<Answer, BoxError> {
        let mut authorization = HeaderValue::try_from(&self.credentials.0)?;
        authorization.set_sensitive(true);
        let request = Request::post(url)
            .header(AUTHORIZATION, authorization)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(format!("token={}&token_type_hint=access_token", escaped(token)).into())?;
        let body = client.send(request, MAX_ANSWER_SIZE).await?;

        // Read as any value, because serde's error for a wrong type would put that value in the log.
        let json = str::from_utf8(&body)?;
        match serde_json::from_str::<Value>(json)?["active"] {
            Value::Bool(true) => Ok(Answer::Active(json.into())),
            Value::Bool(false) => Ok(Answer::Inactive),
            _ => Err("the answer's `active` is neither true nor false".into()),
        }
    }
}
