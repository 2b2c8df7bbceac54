//! Checks a message, and hands it to its method.

use std::sync::Arc;

use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::state::{Answered, Exchange};
use super::{asking, completion, handshake, invoke, listen, lists, tasks};
use crate::handler::context::Origin;
use crate::handler::error::{CallError, Error};
use crate::handler::item::ItemKind;
use crate::protocol::{AdmissionError, Envelope, Kind, Op, RpcError, routing};

pub(super) async fn answer(exchange: Arc<Exchange>) -> Result<Answered, Error> {
    let exchange = &exchange;
    check(exchange)?;
    let Some(envelope) = exchange.envelope() else {
        return Box::pin(listen::session_stream(exchange)).await;
    };
    if envelope.kind != Kind::Request {
        take_notice(exchange, envelope);
        return Ok(Answered::SILENTLY);
    }
    if let Some(headers) = exchange.request.routing_headers() {
        routing::check_envelope(headers, envelope, exchange.revision())?;
    }
    let is_about_items = !matches!(
        envelope.op,
        Op::Initialize | Op::Discover | Op::Ping | Op::SetLevel | Op::Unsubscribe
    );
    if exchange.must_choose() && is_about_items {
        Box::pin(exchange.choose_target()).await?;
    }
    #[cfg(feature = "skills")]
    if let Some(method) = super::skills::Method::of(exchange, envelope) {
        return Ok(Box::pin(method.answer(exchange, envelope)).await?.into());
    }
    let task_engine = tasks::engine_for(exchange, &envelope.method);
    if task_engine.is_none() && !is_served(exchange, envelope.op) {
        return Err(match envelope.op {
            Op::Other => Error::unknown_item(exchange.caller()),
            _ => RpcError::unknown_method(&envelope.method, exchange.revision()).into(),
        });
    }
    if let Some(fault) = &envelope.fault {
        return Err(RpcError::clone(fault).into());
    }
    if let Some(target) = exchange.target() {
        return invoke::invoke(exchange, envelope, target).await;
    }
    // The rare methods are boxed so that they do not enlarge the future of a tool call.
    if let Some(engine) = task_engine {
        return Ok(Box::pin(tasks::answer(exchange, envelope, engine)).await?.into());
    }
    let reply = match envelope.op {
        Op::ListTools => lists::fixed(exchange, envelope, ItemKind::Tool)?,
        Op::ListPrompts => lists::fixed(exchange, envelope, ItemKind::Prompt)?,
        Op::ListTemplates => lists::fixed(exchange, envelope, ItemKind::ResourceTemplate)?,
        Op::ListResources => Box::pin(lists::resources(exchange, envelope)).await?,
        Op::Complete => Box::pin(completion::complete(exchange, envelope)).await?,
        Op::Listen => Box::pin(listen::listen(exchange, envelope)).await?,
        Op::Subscribe | Op::Unsubscribe => Box::pin(listen::subscribe(exchange, envelope)).await?,
        Op::Initialize => handshake::initialize(exchange, envelope)?,
        Op::Discover => handshake::discover(exchange),
        Op::SetLevel => handshake::set_log_level(exchange, envelope)?,
        Op::Ping => exchange.reply(0).finish(),
        Op::CallTool | Op::ReadResource | Op::GetPrompt | Op::Cancelled | Op::Other => {
            return Err(Error::unknown_item(exchange.caller()));
        }
    };
    Ok(reply.into())
}

/// The checks that apply to every message.
fn check(exchange: &Exchange) -> Result<(), Error> {
    if let Some(refusal) = exchange.request.refusal {
        return Err(CallError::Refused(refusal).into());
    }
    if exchange.settings().expects_authenticator && exchange.request.is_http && exchange.caller().is_none() {
        let mistake =
            "`Config::server` applies no key or issuer, so it is not served over HTTP; call `Config::service`";
        return Err(RpcError::http(StatusCode::INTERNAL_SERVER_ERROR, mistake).into());
    }
    if exchange.is_restricted() && !exchange.inventory().registry.has_public_items {
        return Err(CallError::Refused(AdmissionError::Unauthenticated).into());
    }
    if let Some(Envelope {
        kind: Kind::Invalid,
        fault: Some(fault),
        ..
    }) = exchange.envelope()
    {
        return Err(RpcError::clone(fault).into());
    }
    if let Err(fault) = &exchange.revision {
        return Err(RpcError::clone(fault).into());
    }
    if exchange.memory.is_refused() {
        return Err(CallError::NoMemory { has_run: false }.into());
    }
    Ok(())
}

/// Whether the method exists in this revision, on this server and over this connection.
fn is_served(exchange: &Exchange, op: Op) -> bool {
    let registry = &exchange.inventory().registry;
    // Legacy clients list every kind without looking at the capabilities, and show an error as a failure.
    let lists = |kind| registry.has(kind) || !exchange.is_modern();
    exchange.revision().has_method(op)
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

/// Takes in a notification or a response. Neither is ever answered, however odd it is.
fn take_notice(exchange: &Exchange, envelope: &Envelope) {
    #[derive(Deserialize)]
    struct Cancelled<'a> {
        #[serde(rename = "requestId", borrow)]
        id: &'a RawValue,
    }

    let Some(session) = &exchange.request.session else {
        return;
    };
    if envelope.kind == Kind::Response {
        asking::receive(session, envelope);
    } else if envelope.op == Op::Cancelled
        && let Ok(Cancelled { id }) = envelope.params("`requestId`")
    {
        session.cancel(id.get());
    }
}
