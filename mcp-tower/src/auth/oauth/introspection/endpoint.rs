//! One request to an issuer's introspection endpoint.

use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
use mcp_core::BoxError;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::answers::Answer;
use crate::auth::oauth::fetch::FetchError;
use crate::auth::oauth::issuer::{Issuer, Metadata};
use crate::auth::oauth::url::Url;
use crate::outbound::client::{Client, expect_ok};

const MAX_ANSWER_SIZE: usize = 64 * 1024;

/// What is escaped in a form. Ids and secrets often have the rest, and some issuers do not decode them.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn escaped(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

/// How the issuer knows this server. Both parts are escaped, as RFC 6749, section 2.3.1, has them for either method.
#[derive(Clone)]
pub(super) struct Credentials {
    id: String,
    secret: String,
}

impl Credentials {
    pub(super) fn new(id: &str, secret: &str) -> Self {
        let [id, secret] = [id, secret].map(|text| escaped(text.trim()).to_string());
        Self { id, secret }
    }
}

/// Where the credentials go in a request.
#[derive(Clone, Copy, PartialEq)]
enum AuthMethod {
    Basic,
    Post,
}

impl AuthMethod {
    /// Few issuers list the methods of introspection, and the rest take those of their token endpoint.
    fn of(metadata: &Metadata) -> Self {
        let listed = |field| metadata.get(field).and_then(Value::as_array);
        let methods = listed("introspection_endpoint_auth_methods_supported")
            .or_else(|| listed("token_endpoint_auth_methods_supported"));
        let offers = |name: &str| methods.is_some_and(|methods| methods.iter().any(|method| method == name));
        if offers("client_secret_post") && !offers("client_secret_basic") {
            Self::Post
        } else {
            Self::Basic
        }
    }
}

pub(super) struct Endpoint {
    pub(super) credentials: Credentials,
    /// Discovered at the first token, unless it was given.
    url: OnceCell<Url>,
    /// Known once the metadata has been read. Until then it is taken to be Basic.
    method: OnceLock<AuthMethod>,
}

impl Endpoint {
    pub(super) fn new(credentials: Credentials, url: Option<Url>) -> Self {
        Self {
            credentials,
            url: OnceCell::new_with(url),
            method: OnceLock::new(),
        }
    }

    pub(super) async fn ask(&self, issuer: &Issuer, token: &str) -> Result<Answer, FetchError> {
        let learn_method = |metadata: &Metadata| *self.method.get_or_init(|| AuthMethod::of(metadata));
        let discover = || {
            issuer.read_metadata(|metadata| {
                let url = issuer.endpoint(metadata, "introspection_endpoint")?;
                learn_method(metadata);
                Ok(url)
            })
        };
        let url = self.url.get_or_try_init(discover).await?.as_str();
        let known = self.method.get().copied();
        let post = |method| self.post(&issuer.client, url, method, token);
        let mut response = post(known.unwrap_or(AuthMethod::Basic)).await;
        // An issuer whose URL was given may have no metadata, so that is looked for only after a refusal.
        if known.is_none()
            && response
                .as_ref()
                .is_ok_and(|response| response.status().is_client_error())
            && let Ok(AuthMethod::Post) = issuer.read_metadata(|metadata| Ok(learn_method(metadata))).await
        {
            response = post(AuthMethod::Post).await;
        }
        response
            .and_then(read_answer)
            .map_err(|error| FetchError::at(url, error))
    }

    async fn post(
        &self,
        client: &Client,
        url: &str,
        method: AuthMethod,
        token: &str,
    ) -> Result<Response<Bytes>, BoxError> {
        let Credentials { id, secret } = &self.credentials;
        let mut form = format!("token={}&token_type_hint=access_token", escaped(token));
        let mut request = Request::post(url)
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match method {
            AuthMethod::Basic => {
                let pair = STANDARD.encode(format!("{id}:{secret}"));
                let mut authorization = HeaderValue::try_from(format!("Basic {pair}"))?;
                authorization.set_sensitive(true);
                request = request.header(AUTHORIZATION, authorization);
            }
            AuthMethod::Post => form += &format!("&client_id={id}&client_secret={secret}"),
        }
        client.exchange(request.body(form.into())?, MAX_ANSWER_SIZE).await
    }
}

fn read_answer(response: Response<Bytes>) -> Result<Answer, BoxError> {
    let body = expect_ok(response)?;
    // Read as any value, because serde's error for a wrong type would put that value in the log.
    let json = str::from_utf8(&body)?;
    match serde_json::from_str::<Value>(json)?["active"] {
        Value::Bool(true) => Ok(Answer::Active(json.into())),
        Value::Bool(false) => Ok(Answer::Inactive),
        _ => Err("the answer's `active` is neither true nor false".into()),
    }
}
