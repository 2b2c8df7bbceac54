//! Calls a server as a real client would.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream::BoxStream;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::TestError;
use crate::extensions::tasks;
use crate::handler::caller::Caller;
use crate::handler::item::ItemKind;
use crate::protocol::Revision;
use crate::schema::Wrap;
use crate::server::Server;
use crate::server::exchange::Probe;
use crate::support::util::{BoxFuture, lock, opaque_debug};

/// Calls a [`Server`] in process, as a real client would.
///
/// One from [`new`](Self::new) goes straight to the server. One from `McpService::test_client` goes through that service,
/// with its authentication and limits. Timeouts apply to both, and tokio's paused clock makes the waits instant.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::testing::TestClient;
/// use mcp_tower::{Caller, NoArgs, Server, Tool};
/// use serde_json::json;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), mcp_tower::BoxError> {
/// let server = Server::builder("files", "1.0")
///     .tool(Tool::new("motd", "The message of the day."), |_: NoArgs, _cx| async move {
///         Ok(std::fs::read_to_string("/no/such/file")?)
///     })
///     .build()?;
///
/// let client = TestClient::new(&server).caller(Caller::new("ada"));
/// let error = client.call::<String>("motd", json!({})).await.unwrap_err();
/// assert!(error.message().starts_with("internal error"));
/// assert!(error.cause().unwrap().contains("os error"));
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct TestClient {
    pub(super) server: Server,
    /// `None` if requests go straight to the server.
    pub(super) service: Option<TestService>,
    pub(super) revision: Revision,
    pub(super) caller: Option<Caller>,
    pub(super) peer: Option<IpAddr>,
    pub(super) uri: Option<Uri>,
    pub(super) headers: HeaderMap,
    pub(super) extensions: Extensions,
    answers: Map<String, Value>,
    notifications: Arc<Mutex<Vec<Value>>>,
}

opaque_debug!(TestClient);

pub(super) type TestBody = BoxStream<'static, Bytes>;

/// What a test client needs of an HTTP service.
#[derive(Clone)]
pub(super) struct TestService {
    pub(super) respond: Arc<dyn Fn(Request<Bytes>) -> BoxFuture<'static, Response<TestBody>> + Send + Sync>,
    /// Whether a legacy client's `initialize` opens a session.
    pub(super) keeps_sessions: bool,
}

/// A request's reply, and what came with it.
pub(super) struct Replied {
    pub(super) message: Value,
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) probe: Probe,
}

impl Replied {
    pub(super) fn take_result(&mut self) -> Result<Value, TestError> {
        match self.message.get("error") {
            Some(error) => Err(self.explain(TestError::of_rpc(error))),
            None => Ok(self.message["result"].take()),
        }
    }

    fn explain(&self, error: TestError) -> TestError {
        error
            .caused_by(self.probe.cause())
            .in_response(self.status, self.headers.clone())
    }

    /// A tool's result, which came in this reply, as the type that its handler returned.
    pub(super) fn tool_result<T: DeserializeOwned>(&self, tool: &str, mut result: Value) -> Result<T, TestError> {
        let text: String = result["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str())
            .collect();
        if result["isError"] == true {
            return Err(self.explain(TestError::new(text)));
        }
        // Only the tool's entry says whether its result was wrapped.
        let wrap = self.probe.inventory().and_then(|inventory| {
            let entry = inventory.registry.find(ItemKind::Tool, tool)?;
            entry.output()?.wrap
        });
        let value = match (result["structuredContent"].take(), wrap.and_then(Wrap::key)) {
            (Value::Null, _) => text.into(),
            (mut structured, Some(key)) => structured[key].take(),
            (structured, None) => structured,
        };
        typed(value)
    }
}

impl TestClient {
    /// A client that speaks 2026-07-28 to a server that authenticates nobody.
    pub fn new(server: &Server) -> Self {
        Self {
            server: server.clone(),
            service: None,
            revision: Revision::V2026_07_28,
            caller: None,
            peer: None,
            uri: None,
            headers: HeaderMap::new(),
            extensions: Extensions::new(),
            answers: Map::new(),
            notifications: Arc::default(),
        }
    }

    /// A client whose requests reach `server` through `respond`. Their peer is an `IpAddr` among their extensions.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    pub fn of_service(
        server: &Server,
        keeps_sessions: bool,
        respond: impl Fn(Request<Bytes>) -> BoxFuture<'static, Response<TestBody>> + Send + Sync + 'static,
    ) -> Self {
        let respond = Arc::new(respond);
        Self {
            service: Some(TestService {
                respond,
                keeps_sessions,
            }),
            ..Self::new(server)
        }
    }

    /// Speaks another revision. A legacy one has a new session for each request.
    pub fn revision(mut self, revision: Revision) -> Self {
        self.revision = revision;
        self
    }

    /// Acts as this caller, on a server that authenticates.
    ///
    /// A service decides for itself who is calling. It finds this caller in the request's extensions, where a
    /// middleware would put it for `auth::FromExtensions`.
    pub fn caller(mut self, caller: Caller) -> Self {
        self.caller = Some(caller);
        self
    }

    /// Sends this token or API key as `Authorization: Bearer …`.
    ///
    /// # Panics
    ///
    /// If a header cannot hold the token.
    #[track_caller]
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    /// Sets one header, in place of any that the client would send under that name.
    ///
    /// # Panics
    ///
    /// If HTTP does not allow the name or the value.
    #[track_caller]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        let name = HeaderName::try_from(name).expect("a test's header has a valid name");
        let value = HeaderValue::try_from(value).expect("a test's header has a valid value");
        self.headers.insert(name, value);
        self
    }

    /// Sends requests to this path, which a service or a source of catalogs may look at.
    ///
    /// # Panics
    ///
    /// If it is not a valid path, with or without a query.
    #[track_caller]
    pub fn path(mut self, path: &str) -> Self {
        self.uri = Some(path.parse().expect("a test's path is valid"));
        self
    }

    /// Has a service take this as the client's address, without asking its `peer_address`. By default it does ask, and
    /// falls back to 127.0.0.1.
    pub fn peer_address(mut self, address: impl Into<IpAddr>) -> Self {
        self.peer = Some(address.into());
        self
    }

    /// Sets all the headers that handlers see, in place of any that were set before.
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers = headers;
        self
    }

    /// Adds a value to the extensions that handlers see.
    pub fn extension<T: Clone + Send + Sync + 'static>(mut self, value: T) -> Self {
        self.extensions.insert(value);
        self
    }

    /// Answers the question `key` with this result, such as `{"action": "accept", "content": {"name": "Ada"}}`. A
    /// tool's confirmation has the key `mcp.confirm` and the field `confirm`. A client with no answers cannot be asked.
    pub fn answer(mut self, key: impl Into<String>, result: Value) -> Self {
        self.answers.insert(key.into(), result);
        self
    }

    /// Takes the progress reports, log messages and change notifications that it and its clones have received so far.
    ///
    /// This client asks for all progress and logs. Without a service none is replaced or dropped, as one may be for a
    /// real client that falls behind.
    pub fn notifications(&self) -> Vec<Value> {
        std::mem::take(&mut lock(&self.notifications))
    }

    pub(super) fn capabilities(&self) -> Value {
        let asks = json!({ "elicitation": { "form": {}, "url": {} }, "sampling": {}, "roots": {} });
        let mut capabilities = if self.answers.is_empty() { json!({}) } else { asks };
        if self.server.has_tasks() {
            capabilities["extensions"] = json!({ tasks::EXTENSION: {} });
        }
        capabilities
    }

    /// Takes a message that comes before the reply. If it is a question, this returns the response to send.
    pub(super) fn receive(&self, message: Value, probe: &Probe) -> Result<Option<Value>, TestError> {
        let Some(key) = message["id"].as_u64().and_then(|id| probe.question_key(id)) else {
            lock(&self.notifications).push(message);
            return Ok(None);
        };
        let answer = self.answer_to(&key)?;
        Ok(Some(json!({ "jsonrpc": "2.0", "id": message["id"], "result": answer })))
    }

    /// The `inputResponses` to these `inputRequests`.
    pub(super) fn answers_to(&self, questions: &Map<String, Value>) -> Result<Value, TestError> {
        let answer = |key: &String| Ok((key.clone(), self.answer_to(key)?));
        questions.keys().map(answer).collect()
    }

    fn answer_to(&self, key: &str) -> Result<Value, TestError> {
        // The key of a question from a tool that another tool called has that call in front of it.
        let own_key = key.rsplit('/').next().unwrap_or(key);
        self.answers
            .get(key)
            .or(self.answers.get(own_key))
            .cloned()
            .ok_or_else(|| TestError::new(format!("the test has no answer to `{key}`")))
    }
}

pub(super) fn typed<T: DeserializeOwned>(value: Value) -> Result<T, TestError> {
    serde_json::from_value(value).map_err(|error| TestError::another_type(&error))
}

pub(super) fn parse(message: &[u8]) -> Result<Value, TestError> {
    serde_json::from_slice(message).map_err(|error| TestError::new(format!("unreadable message: {error}")))
}
