//! One signed request to a subscriber's endpoint, as Standard Webhooks has it.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::header::CONTENT_TYPE;
use http::{Request, Response, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::handler::error::{BoxError, Error};
use crate::handler::questions::random;
use crate::support::time::now_millis;
use crate::support::util::BoxFuture;

type CheckUrl = dyn Fn(&Uri) -> Result<(), BoxError> + Send + Sync;
type SendRequest = dyn Fn(Request<Bytes>) -> BoxFuture<'static, io::Result<Response<Bytes>>> + Send + Sync;

/// The HTTP client, which is outside the core.
pub(crate) struct Sender {
    pub(crate) check: Box<CheckUrl>,
    pub(crate) send: Box<SendRequest>,
}

impl Sender {
    async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, SendError> {
        (self.send)(request).await.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => SendError::Timeout,
            io::ErrorKind::InvalidData => SendError::TlsError,
            _ => SendError::ConnectionRefused,
        })
    }
}

/// All that a client is told of why its endpoint was not reached, or took nothing.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SendError {
    /// There was no connection, or it broke.
    ConnectionRefused,
    Timeout,
    TlsError,
    /// The status was neither a success nor a server's error.
    #[serde(rename = "http_4xx")]
    Http4xx,
    #[serde(rename = "http_5xx")]
    Http5xx,
    ChallengeFailed,
}

/// A signing key, in base64.
#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub(super) struct Secret(String);

impl Secret {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let key = STANDARD_PAD_INDIFFERENT.decode(text.strip_prefix("whsec_")?).ok()?;
        (24..=64).contains(&key.len()).then(|| Self(STANDARD.encode(key)))
    }

    fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> Result<String, Error> {
        let mut mac = Hmac::<Sha256>::new_from_slice(&STANDARD.decode(&self.0)?)?;
        mac.update(format!("{id}.{timestamp}.").as_bytes());
        mac.update(body);
        Ok(format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())))
    }
}

/// Where one subscription's messages go.
pub(super) struct Endpoint<'a> {
    pub(super) sender: &'a Sender,
    pub(super) url: &'a str,
    pub(super) subscription_id: &'a str,
    /// There are two for a while after a rotation.
    pub(super) secrets: Vec<&'a Secret>,
}

/// What an endpoint made of a message.
#[derive(Clone, Copy)]
pub(super) enum Receipt {
    Accepted,
    /// It must not be sent again.
    Declined,
    Failed(SendError),
}

pub(super) fn random_text() -> Result<String, Error> {
    Ok(URL_SAFE_NO_PAD.encode(random::<18>()?))
}

impl Endpoint<'_> {
    fn request(&self, id: &str, body: &impl Serialize) -> Result<Request<Bytes>, Error> {
        let (body, timestamp) = (serde_json::to_vec(body)?, now_millis() / 1000);
        let signatures = self.secrets.iter().map(|secret| secret.sign(id, timestamp, &body));
        let request = Request::post(self.url)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header(
                "webhook-signature",
                signatures.collect::<Result<Vec<_>, _>>()?.join(" "),
            )
            .header("x-mcp-subscription-id", self.subscription_id);
        Ok(request.body(body.into())?)
    }

    pub(super) async fn post(&self, id: &str, body: &impl Serialize) -> Result<Receipt, Error> {
        let status = self.sender.send(self.request(id, body)?).await;
        Ok(match status.map(|response| response.status()) {
            Ok(status) if status.is_success() => Receipt::Accepted,
            Ok(StatusCode::GONE | StatusCode::PAYLOAD_TOO_LARGE) => Receipt::Declined,
            Ok(status) if status.is_server_error() => Receipt::Failed(SendError::Http5xx),
            Ok(_) => Receipt::Failed(SendError::Http4xx),
            Err(error) => Receipt::Failed(error),
        })
    }

    /// Asks whether the endpoint wants deliveries. `None` if it does.
    pub(super) async fn challenge(&self) -> Result<Option<SendError>, Error> {
        #[derive(Deserialize)]
        struct Echo {
            challenge: String,
        }

        let (id, challenge) = (format!("msg_verification_{}", random_text()?), random_text()?);
        let request = self.request(&id, &json!({ "type": "verification", "challenge": challenge }))?;
        let is_echoed = |response: &Response<Bytes>| {
            let echo = serde_json::from_slice::<Echo>(response.body());
            response.status().is_success()
                && echo.is_ok_and(|echo| echo.challenge.as_bytes().ct_eq(challenge.as_bytes()).into())
        };
        Ok(match self.sender.send(request).await {
            Ok(response) if is_echoed(&response) => None,
            Ok(_) => Some(SendError::ChallengeFailed),
            Err(error) => Some(error),
        })
    }
}
