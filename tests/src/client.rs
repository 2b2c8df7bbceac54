//! An HTTP client that sends exactly what it is told to, over a new connection each time.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use mcp_tower::McpService;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::message::mirrors;

/// Only a test that has hung waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Serves at `/mcp` and `/.well-known/…` on a free loopback port, until the test's runtime ends.
pub async fn serve(service: McpService) -> Client {
    let service = service.peer_address(|request| {
        request
            .extensions
            .get::<axum::extract::ConnectInfo<SocketAddr>>()
            .map(|peer| peer.ip())
    });
    Client::of(axum::Router::new().fallback_service(service)).await
}

/// Sends requests to one address and path.
#[derive(Clone, Debug)]
#[must_use]
pub struct Client {
    address: SocketAddr,
    path: String,
    /// `None` leaves out a header that would be sent by default.
    headers: Vec<(HeaderName, Option<String>)>,
}

impl Client {
    /// A client of `/mcp` at this address.
    pub fn new(address: SocketAddr) -> Self {
        Self {
            address,
            path: "/mcp".into(),
            headers: Vec::new(),
        }
    }

    /// Serves a router on a free loopback port, and is a client of its `/mcp`.
    pub async fn of(router: axum::Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Self::new(listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>()).into_future());
        client
    }

    /// Where the server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The same client, for another path.
    pub fn at(&self, path: &str) -> Self {
        Self {
            path: path.into(),
            ..self.clone()
        }
    }

    /// The same client, with a header set.
    pub fn with(&self, name: &str, value: &str) -> Self {
        self.changing(name, Some(value.into()))
    }

    /// The same client, without a header that it sends by default.
    pub fn without(&self, name: &str) -> Self {
        self.changing(name, None)
    }

    fn changing(&self, name: &str, value: Option<String>) -> Self {
        let mut client = self.clone();
        client.headers.push((name.parse().unwrap(), value));
        client
    }

    /// Posts a message, with the headers that mirror it if it is modern.
    pub async fn post(&self, message: &Value) -> Reply {
        let mirrors = mirrors(message).map(|(name, value)| (name.parse().unwrap(), Some(value.into())));
        let client = Self {
            headers: mirrors.chain(self.headers.clone()).collect(),
            ..self.clone()
        };
        client.send(Method::POST, message.to_string()).await
    }

    /// Sends any bytes with any method, and waits for the response's head.
    pub async fn send(&self, method: Method, body: impl Into<Bytes>) -> Reply {
        let mut request = http::Request::builder()
            .method(method)
            .uri(&self.path)
            .header("host", self.address.to_string())
            .header("content-type", "application/json")
            .header("accept", "application/json, text/event-stream")
            .body(Full::new(body.into()))
            .unwrap();
        for (name, value) in &self.headers {
            match value {
                Some(value) => request.headers_mut().insert(name, value.as_bytes().try_into().unwrap()),
                None => request.headers_mut().remove(name),
            };
        }
        let stream = TokioIo::new(TcpStream::connect(self.address).await.unwrap());
        let (mut sender, driver) = hyper::client::conn::http1::handshake(stream).await.unwrap();
        let mut connection = JoinSet::new();
        connection.spawn(driver);
        let response = timeout(PATIENCE, sender.send_request(request))
            .await
            .expect("no response")
            .unwrap();
        let (parts, body) = response.into_parts();
        Reply {
            status: parts.status,
            headers: parts.headers,
            body,
            unread: Vec::new(),
            _connection: connection,
        }
    }
}

/// A response whose body is yet to be read. Dropping it disconnects.
#[derive(Debug)]
pub struct Reply {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: HeaderMap,
    body: Incoming,
    unread: Vec<u8>,
    _connection: JoinSet<hyper::Result<()>>,
}

impl Reply {
    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The rest of the body.
    pub async fn text(mut self) -> String {
        while self.read().await {}
        String::from_utf8(self.unread).unwrap()
    }

    /// The body, which must be one JSON value.
    pub async fn json(self) -> Value {
        let text = self.text().await;
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in {text:?}"))
    }

    /// The next message of an event stream, or `None` at its end. Comments are skipped.
    pub async fn event(&mut self) -> Option<Value> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    return Some(serde_json::from_slice(data).unwrap());
                }
            }
            if !self.read().await {
                return None;
            }
        }
    }

    /// Every remaining message of an event stream.
    pub async fn events(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.event().await {
            events.push(event);
        }
        events
    }

    async fn read(&mut self) -> bool {
        let Some(frame) = timeout(PATIENCE, self.body.frame()).await.expect("the body stalled") else {
            return false;
        };
        self.unread.extend(frame.unwrap().into_data().unwrap_or_default());
        true
    }
}
