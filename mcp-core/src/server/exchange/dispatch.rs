//! Checks a message, and hands it to its method.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::shared::{Answered, Exchange};
use super::{completion, handshake, invoke, listen, lists};
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::protocol::{AdmissionError, Envelope, Kind, Op, RpcError, routing};
use crate::support::util::out_of_line;

pub(super) async fn answer(exchange: Arc<Exchange>) -> Result<Answered, Error> {
    let exchange = &*exchange;
    check(exchange)?;
    let Some(envelope) = &exchange.origin.envelope else {
        return out_of_line(listen::session_stream(exchange)).await;
    };
    if envelope.kind != Kind::Request {
        out_of_line(take_notice(exchange, envelope)).await?;
        return Ok(Answered::SILENTLY);
    }
    if let Some(headers) = exchange.routing_headers() {
        routing::check_envelope(headers, envelope, exchange.origin.revision)?;
    }
    let is_about_items = !matches!(
        envelope.op,
        Op::Initialize | Op::Discover | Op::Ping | Op::SetLevel | Op::Unsubscribe
    );
    if is_about_items && exchange.has_choice() {
        out_of_line(exchange.choose_target(envelope)).await?;
    }
    let mut extensions = exchange.server.extensions.iter().filter(|_| envelope.op == Op::Other);
    let by_extension = extensions.find_map(|extension| extension.answer(exchange.for_extension(envelope)));
    if by_extension.is_none() && !is_served(exchange, envelope.op) {
        return Err(match envelope.op {
            Op::Other => Error::unknown_item(exchange.caller()),
            _ => RpcError::unknown_method(&envelope.method, exchange.origin.revision).into(),
        });
    }
    if let Some(error) = &envelope.error {
        return Err(RpcError::clone(error).into());
    }
    if let Some(reply) = by_extension {
        return Ok(reply.await?.into());
    }
    if let Some(target) = exchange.target() {
        return invoke::invoke(exchange, envelope, target).await;
    }
    out_of_line(answer_without_run(exchange, envelope)).await
}

/// The larger methods are boxed so that they do not enlarge the future of a list.
async fn answer_without_run(exchange: &Exchange, envelope: &Envelope) -> Result<Answered, Error> {
    let reply = match envelope.op {
        Op::ListTools => lists::fixed(exchange, envelope, ItemKind::Tool)?,
        Op::ListPrompts => lists::fixed(exchange, envelope, ItemKind::Prompt)?,
        Op::ListTemplates => lists::fixed(exchange, envelope, ItemKind::ResourceTemplate)?,
        Op::ListResources => Box::pin(lists::resources(exchange, envelope)).await?,
        Op::Complete => Box::pin(completion::complete(exchange, envelope)).await?,
        Op::Listen => Box::pin(listen::listen(exchange, envelope)).await?,
        Op::StreamEvents => Box::pin(listen::stream(exchange, envelope)).await?,
        Op::Subscribe | Op::Unsubscribe => Box::pin(listen::subscribe(exchange, envelope)).await?,
        Op::Initialize => handshake::initialize(exchange, envelope)?,
        Op::Discover => handshake::discover(exchange),
        Op::SetLevel => Box::pin(handshake::set_log_level(exchange, envelope)).await?,
        Op::Ping => exchange.reply(0).finish(),
        Op::CallTool | Op::ReadResource | Op::GetPrompt | Op::Cancelled | Op::Other => {
            return Err(Error::unknown_item(exchange.caller()));
        }
    };
    Ok(reply.into())
}

/// The checks that apply to every message.
fn check(exchange: &Exchange) -> Result<(), Error> {
    if let Some(error) = exchange.admission_error {
        return Err(CallError::Refused(error).into());
    }
    // Answers and cancellations still come in, for the calls that are left.
    if exchange.expects_reply && exchange.server.lifecycle.refuses_calls.load(Relaxed) {
        let unavailable = CallError::Refused(AdmissionError::Unavailable).into();
        return Err(Error::from("the server is shutting down").meaning(unavailable));
    }
    if exchange.settings().expects_authenticator && exchange.is_http && exchange.caller().is_none() {
        let mistake =
            "`Config::server` applies no key or issuer, so it is not served over HTTP; call `Config::service`";
        return Err(RpcError::http(StatusCode::INTERNAL_SERVER_ERROR, mistake).into());
    }
    if exchange.is_restricted() && !exchange.inventory().registry.has_public_items {
        return Err(CallError::Refused(AdmissionError::Unauthenticated).into());
    }
    if let Some(Envelope {
        kind: Kind::Invalid,
        error: Some(error),
        ..
    }) = exchange.envelope()
    {
        return Err(RpcError::clone(error).into());
    }
    if let Some(error) = &exchange.revision_error {
        return Err(RpcError::clone(error).into());
    }
    if exchange.origin.memory.is_refused() {
        return Err(CallError::NoMemory { has_run: false }.into());
    }
    Ok(())
}

/// Whether the method exists in this revision, on this server and over this connection.
fn is_served(exchange: &Exchange, op: Op) -> bool {
    let registry = &exchange.inventory().registry;
    // Legacy clients list every kind without looking at the capabilities, and show an error as a failure.
    let lists = |kind| registry.has(kind) || !exchange.is_modern();
    exchange.origin.revision.has_method(op)
        && match op {
            Op::ListTools => lists(ItemKind::Tool),
            Op::ListPrompts => lists(ItemKind::Prompt),
            Op::ListResources | Op::ListTemplates => lists(ItemKind::Resource),
            Op::Complete => registry.has_completions,
            Op::SetLevel => handshake::sends_logs(exchange),
            Op::Subscribe | Op::Unsubscribe => handshake::sends_changes(exchange),
            Op::Other => {
                let method = exchange.target().and_then(|target| target.entry.as_ref());
                method.is_some_and(|method| method.is_visible_to(exchange.caller()))
            }
            Op::Cancelled => false,
            _ => true,
        }
}

/// Takes in a notification or a response. Neither is answered, however odd it is, unless an answer cannot be passed on.
async fn take_notice(exchange: &Exchange, envelope: &Envelope) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Cancelled<'a> {
        #[serde(rename = "requestId", borrow)]
        id: &'a RawValue,
    }

    let Some(session) = &exchange.session else {
        return Ok(());
    };
    if envelope.kind == Kind::Response {
        if let Some(id) = envelope.id().and_then(|id| id.parse().ok()) {
            session.receive(id, envelope.text(), || envelope.result()).await?;
        }
    } else if envelope.op == Op::Cancelled
        && let Ok(Cancelled { id }) = envelope.params("`requestId`")
    {
        session.cancel(id.get()).await;
    }
    Ok(())
}
