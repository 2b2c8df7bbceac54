//! Carries a test's messages straight to the server.

use http::HeaderMap;
use serde_json::Value;

use super::client::{Replied, TestClient};
use super::error::TestError;
use crate::extensions::Host;
use crate::protocol::LogLevel;
use crate::server::exchange::{Probe, Request};
use crate::server::sessions::Session;

/// Sends a request, and takes in what comes back until its reply does.
pub(super) async fn send(client: &TestClient, message: &Value) -> Result<Replied, TestError> {
    let probe = Probe::default();
    let session = Session::new();
    if !client.revision.is_modern() {
        session.initialize(client.revision, &client.capabilities().to_string());
        session.set_log_level(LogLevel::Debug).await.map_err(TestError::new)?;
    }
    let mut call = client.server.call(prepare(client, message, &session, &probe));
    call.origin().mailbox.keep_all();
    while let Some(message) = call.next().await {
        let value = super::client::parse(&message.parts().concat())?;
        if message.is_reply() {
            return Ok(Replied {
                message: value,
                status: message.status(),
                headers: HeaderMap::new(),
                probe,
            });
        }
        if let Some(response) = client.receive(value, &probe)? {
            let response = prepare(client, &response, &session, &Probe::default());
            client.server.call(response).next().await;
        }
    }
    Err(TestError::new("there was no reply"))
}

fn prepare(client: &TestClient, message: &Value, session: &Session, probe: &Probe) -> Request {
    let mut request = Request::parse(message.to_string())
        .session(session.clone())
        .extensions(client.extensions.clone());
    request.extensions.insert(probe.clone());
    request.caller = client.caller.clone();
    request.headers = client.headers.clone();
    request.uri = client.uri.clone();
    request.host = Host::Test;
    request
}
