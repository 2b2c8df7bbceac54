//! Carries a test's messages to a service as HTTP requests, with no socket.

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::Fuse;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use serde_json::{Value, json};

use super::client::{Replied, TestBody, TestClient, TestService, parse};
use super::error::TestError;
use crate::handler::item::ItemKind;
use crate::items::inventory::Inventory;
use crate::protocol::routing;
use crate::server::exchange::Probe;
use crate::support::util::BoxFuture;

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// Sends a request, and takes in what comes back until its reply does.
pub(super) async fn send(client: &TestClient, service: &TestService, message: &Value) -> Result<Replied, TestError> {
    let mut link = Link {
        client,
        service,
        session: None,
    };
    if client.revision.is_modern() {
        return link.send_stateless(message).await;
    }
    if !service.keeps_sessions || message["method"] == "initialize" {
        return link.post(message, HeaderMap::new()).await;
    }
    link.open_session().await?;
    let replied = link.post(message, HeaderMap::new()).await;
    if link.session.is_some() {
        link.start(Method::DELETE, Bytes::new(), HeaderMap::new(), &Probe::default())
            .await;
    }
    replied
}

struct Link<'a> {
    client: &'a TestClient,
    service: &'a TestService,
    session: Option<HeaderValue>,
}

impl Link<'_> {
    async fn send_stateless(&self, message: &Value) -> Result<Replied, TestError> {
        let guessed = mirrors(message, &self.client.server.0.catalogs.fixed);
        let replied = self.post(message, guessed.clone()).await?;
        // Which arguments a catalog's tool wants as headers is known only once the catalog has been chosen.
        match replied.probe.inventory().map(|inventory| mirrors(message, &inventory)) {
            Some(wanted) if wanted != guessed && replied.status.is_client_error() => self.post(message, wanted).await,
            _ => Ok(replied),
        }
    }

    async fn open_session(&mut self) -> Result<(), TestError> {
        let request = |method, params| json!({ "jsonrpc": "2.0", "id": 0, "method": method, "params": params });
        let hello = json!({
            "protocolVersion": self.client.revision.as_str(),
            "capabilities": self.client.capabilities(),
            "clientInfo": { "name": "TestClient", "version": env!("CARGO_PKG_VERSION") },
        });
        let mut opened = self.post(&request("initialize", hello), HeaderMap::new()).await?;
        self.session = opened.headers.get(SESSION_ID).cloned();
        if opened.take_result()?["capabilities"]["logging"].is_object() {
            let set_level = request("logging/setLevel", json!({ "level": "debug" }));
            self.post(&set_level, HeaderMap::new()).await?.take_result()?;
        }
        Ok(())
    }

    async fn post(&self, message: &Value, mirrors: HeaderMap) -> Result<Replied, TestError> {
        let probe = Probe::default();
        let response = self.start(Method::POST, message.to_string().into(), mirrors, &probe);
        let (head, body) = response.await.into_parts();
        let mut messages = Messages::new(&head.headers, body);
        while let Some(message) = messages.next().await? {
            if message.get("method").is_none() {
                return Ok(Replied {
                    message,
                    status: head.status,
                    headers: head.headers,
                    probe,
                });
            }
            if let Some(answer) = self.client.receive(message, &probe)? {
                self.post_answer(&answer).await?;
            }
        }
        Err(TestError::new("there was no reply").in_response(head.status, head.headers))
    }

    async fn post_answer(&self, answer: &Value) -> Result<(), TestError> {
        let body = answer.to_string().into();
        let response = self.start(Method::POST, body, HeaderMap::new(), &Probe::default());
        let (head, _) = response.await.into_parts();
        if head.status.is_success() {
            Ok(())
        } else {
            Err(TestError::new("the service refused an answer").in_response(head.status, head.headers))
        }
    }

    fn start(
        &self,
        method: Method,
        body: Bytes,
        mut headers: HeaderMap,
        probe: &Probe,
    ) -> BoxFuture<'static, Response<TestBody>> {
        let client = self.client;
        headers.insert(HOST, HeaderValue::from_static("localhost"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        let revision = HeaderValue::from_static(client.revision.as_str());
        headers.insert("mcp-protocol-version", revision);
        if let Some(session) = &self.session {
            headers.insert(SESSION_ID, session.clone());
        }
        // The test's own headers replace these.
        headers.extend(client.headers.clone());

        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = client.uri.clone().unwrap_or_else(|| Uri::from_static("/"));
        *request.headers_mut() = headers;
        let extensions = request.extensions_mut();
        extensions.extend(client.extensions.clone());
        extensions.insert(probe.clone());
        if let Some(caller) = &client.caller {
            extensions.insert(caller.clone());
        }
        if let Some(peer) = client.peer {
            extensions.insert(peer);
        }
        (self.service.respond)(request)
    }
}

/// The headers that repeat parts of a modern request.
fn mirrors(message: &Value, inventory: &Inventory) -> HeaderMap {
    let method = message["method"].as_str().unwrap_or_default();
    let params = &message["params"];
    let name = ["name", "uri", "taskId"]
        .into_iter()
        .find_map(|field| params[field].as_str());
    let mut headers = routing::envelope_headers(method, name);
    let kind = match method {
        "tools/call" => Some(ItemKind::Tool),
        _ => method.starts_with("events/").then_some(ItemKind::Event),
    };
    if let Some(entry) = kind
        .zip(name)
        .and_then(|(kind, name)| inventory.registry.find(kind, name))
    {
        let mirrored = entry.mirrored().iter();
        headers.extend(mirrored.filter_map(|argument| argument.header_for(&params["arguments"])));
    }
    headers
}

/// The messages in a response's body, which is either one JSON value or an event stream.
struct Messages {
    body: Fuse<TestBody>,
    is_stream: bool,
    unread: Vec<u8>,
}

impl Messages {
    fn new(headers: &HeaderMap, body: TestBody) -> Self {
        let content_type = headers.get(CONTENT_TYPE);
        Self {
            body: body.fuse(),
            is_stream: content_type.is_some_and(|value| value == "text/event-stream"),
            unread: Vec::new(),
        }
    }

    async fn next(&mut self) -> Result<Option<Value>, TestError> {
        if !self.is_stream {
            let json = self.body.by_ref().map(Vec::from).concat().await;
            return (!json.is_empty()).then(|| parse(&json)).transpose();
        }
        loop {
            // The service writes each message as one `data` line. Any other line is a comment or empty.
            while let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                if let Some(json) = line.strip_prefix(b"data:") {
                    return parse(json).map(Some);
                }
            }
            match self.body.next().await {
                Some(bytes) => self.unread.extend_from_slice(&bytes),
                None => return Ok(None),
            }
        }
    }
}
