//! A webhook's endpoint that tests can look into and break, in place of the HTTP client.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use mcp_tower::Server;
use mcp_tower::internal::Webhooks;
use mcp_tower::testing::{TestClient, TestError};
use mcp_tower::transport::Serving;
use ring::hmac;
use serde_json::{Value, json};

use super::{ask, invoices, wait};

pub(super) const URL: &str = "https://hooks.test/1";
pub(super) const KEY: [u8; 32] = [7; 32];

/// The status for a message, or `None` to let it time out.
type Rule = Box<dyn Fn(&Received) -> Option<u16> + Send>;

#[derive(Clone, Default)]
pub(super) struct Receiver {
    received: Arc<Mutex<Vec<Received>>>,
    rule: Arc<Mutex<Option<Rule>>>,
}

pub(super) struct Received {
    pub(super) url: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Value,
    pub(super) is_accepted: bool,
    bytes: Bytes,
}

pub(super) fn secret(key: &[u8]) -> String {
    format!("whsec_{}", STANDARD.encode(key))
}

pub(super) fn hook(url: &str) -> Value {
    json!({ "delivery": { "mode": "webhook", "url": url, "secret": secret(&KEY) } })
}

pub(super) async fn subscribe(client: &TestClient) -> Result<Value, TestError> {
    ask(client, "subscribe", hook(URL)).await
}

impl Received {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub(super) fn is_signed_with(&self, key: &[u8]) -> bool {
        let head = format!("{}.{}.", self.header("webhook-id"), self.header("webhook-timestamp"));
        let tag = hmac::sign(
            &hmac::Key::new(hmac::HMAC_SHA256, key),
            &[head.as_bytes(), &self.bytes].concat(),
        );
        let mut signatures = self.header("webhook-signature").split(' ');
        signatures.any(|signature| signature == format!("v1,{}", STANDARD.encode(tag)))
    }
}

impl Receiver {
    /// Gets the server's webhooks, for as long as its workers are kept.
    pub(super) fn serve(&self, server: &Server) -> Serving {
        let receiver = self.clone();
        Webhooks::of(server)
            .unwrap()
            .send_with(|_| Ok(()), move |request| receiver.receive(request));
        server.serve()
    }

    pub(super) fn answer(&self, rule: impl Fn(&Received) -> Option<u16> + Send + 'static) {
        *self.rule.lock().unwrap() = Some(Box::new(rule));
    }

    pub(super) fn take(&self) -> Vec<Received> {
        std::mem::take(&mut self.received.lock().unwrap())
    }

    /// The bodies that it has accepted after this long, other than challenges.
    pub(super) async fn after(&self, seconds: u64) -> Vec<Value> {
        wait(seconds).await;
        let accepted = self.take().into_iter().filter(|message| message.is_accepted);
        let bodies = accepted.map(|message| message.body);
        bodies.filter(|body| body["type"] != "verification").collect()
    }

    pub(super) async fn invoices_after(&self, seconds: u64) -> Vec<u64> {
        invoices(&self.after(seconds).await)
    }

    fn receive(&self, request: Request<Bytes>) -> Pin<Box<dyn Future<Output = io::Result<Response<Bytes>>> + Send>> {
        let (head, bytes) = request.into_parts();
        let mut message = Received {
            url: head.uri.to_string(),
            headers: head.headers,
            body: serde_json::from_slice(&bytes).unwrap(),
            is_accepted: false,
            bytes,
        };
        let status = self
            .rule
            .lock()
            .unwrap()
            .as_ref()
            .map_or(Some(200), |rule| rule(&message));
        let echo = json!({ "challenge": message.body["challenge"] }).to_string();
        message.is_accepted = status == Some(200);
        self.received.lock().unwrap().push(message);
        Box::pin(async move {
            let Some(status) = status else {
                wait(5).await;
                return Err(io::ErrorKind::TimedOut.into());
            };
            Ok(Response::builder().status(status).body(echo.into()).unwrap())
        })
    }
}
