//! What a server says about itself: `initialize`, `server/discover` and their capabilities.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::shared::Exchange;
use crate::handler::error::Error;
use crate::handler::item::ItemKind;
use crate::protocol::{Cache, Envelope, LogLevel, Message, Recipient, Revision, RpcError, Writer};
use crate::server::sessions::Session;

/// A session keeps the client's capabilities, so their size is bounded.
const MAX_CAPABILITIES_BYTES: usize = 16 * 1024;

pub(super) fn initialize(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params<'a> {
        protocol_version: Option<String>,
        #[serde(borrow)]
        capabilities: Option<&'a RawValue>,
    }

    let expected = "the string `protocolVersion` and the object `capabilities`, of at most 16 KiB";
    let params: Params = envelope.params(expected)?;
    let capabilities = params.capabilities.map_or("{}", RawValue::get);
    if !capabilities.starts_with('{') || capabilities.len() > MAX_CAPABILITIES_BYTES {
        return Err(RpcError::invalid_params(format!("`params` must hold {expected}")).into());
    }
    let revision = Revision::negotiate(params.protocol_version.as_deref());
    if let Some(session) = &exchange.session {
        session.initialize(revision, capabilities);
    }
    let mut reply = exchange.reply(256);
    reply
        .key("protocolVersion")
        .value(revision.as_str())
        .key("serverInfo")
        .value(&exchange.settings().identity);
    describe(exchange, &mut reply);
    Ok(reply.finish())
}

pub(super) fn discover(exchange: &Exchange) -> Message {
    let settings = exchange.settings();
    // Discovery is the one result that carries the title and icons too.
    let server_info = format!(r#""io.modelcontextprotocol/serverInfo":{}"#, json!(settings.identity));
    let mut reply = Recipient {
        server_info: &server_info,
        ..exchange.recipient()
    }
    .reply(256);
    reply
        .key("supportedVersions")
        .value(&Revision::ALL.map(Revision::as_str));
    describe(exchange, &mut reply);
    reply.cache(Cache {
        ttl: settings.list_ttl,
        public: !exchange.inventory().varies_by_caller(exchange.caller()),
    });
    reply.finish()
}

fn describe(exchange: &Exchange, reply: &mut Writer<'_>) {
    let settings = exchange.settings();
    reply.key("capabilities").value(&capabilities(exchange));
    let instructions = if exchange.is_restricted() {
        &settings.public_instructions
    } else {
        &settings.instructions
    };
    if let Some(text) = instructions {
        reply.key("instructions").value(text);
    }
}

fn capabilities(exchange: &Exchange) -> Map<String, Value> {
    let registry = &exchange.inventory().registry;
    let extensions = &exchange.settings().extensions;
    let others = exchange
        .server
        .extensions
        .iter()
        .flat_map(|extension| extension.other_capabilities());
    let list = |name, kind, changes| {
        let settings = if sends_changes(exchange) { changes } else { json!({}) };
        (name, registry.has(kind), settings)
    };
    [
        list("tools", ItemKind::Tool, json!({ "listChanged": true })),
        list("prompts", ItemKind::Prompt, json!({ "listChanged": true })),
        list(
            "resources",
            ItemKind::Resource,
            json!({ "listChanged": true, "subscribe": true }),
        ),
        ("completions", registry.has_completions, json!({})),
        ("logging", sends_logs(exchange), json!({})),
        ("extensions", !extensions.is_empty(), json!(extensions)),
    ]
    .into_iter()
    .chain(others.map(|name| (*name, true, json!({}))))
    .filter_map(|(name, exists, settings)| exists.then(|| (name.to_owned(), settings)))
    .collect()
}

/// A legacy client can ask for logs and changes only where a session remembers that it did.
fn can_notify(exchange: &Exchange) -> bool {
    !exchange.origin.is_reply_only
        && (exchange.is_modern() || exchange.session.as_ref().is_some_and(Session::has_state))
}

pub(super) fn sends_logs(exchange: &Exchange) -> bool {
    exchange.settings().client_logs && can_notify(exchange)
}

pub(super) fn sends_changes(exchange: &Exchange) -> bool {
    exchange.settings().notifier.is_some() && can_notify(exchange)
}

pub(super) async fn set_log_level(exchange: &Exchange, envelope: &Envelope) -> Result<Message, Error> {
    #[derive(Deserialize)]
    struct Params {
        level: LogLevel,
    }

    let Params { level } = envelope.params("`level`").map_err(|_| LogLevel::invalid())?;
    if let Some(session) = &exchange.session {
        session.set_log_level(level).await?;
    }
    Ok(exchange.reply(0).finish())
}
