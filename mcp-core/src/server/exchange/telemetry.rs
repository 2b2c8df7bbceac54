//! Spans, the log line and metrics. Names follow OpenTelemetry's conventions for MCP.
//!
//! Only names that the server defined are recorded, so a client can neither invent labels nor leak a URI's values.

use tracing::Span;
use tracing::field::Empty;

use super::shared::Exchange;
use crate::extensions;
use crate::handler::caller::Caller;
use crate::handler::error::{LOG_TARGET, LogFields, Outcome, OutcomeKind};
use crate::handler::item::{Item, ItemKind};
use crate::protocol::{Kind, Op};
use crate::run::Target;
use crate::support::unwind::Panic;
use crate::support::util::cut;

/// The notifications that clients send and the server has no use for.
const NOTIFICATIONS: [&str; 3] = [
    "notifications/initialized",
    "notifications/progress",
    "notifications/roots/list_changed",
];

/// The JSON-RPC codes that the conventions lay at the caller's door, and so do not count as a server's error.
const CALLERS_ERRORS: [i32; 5] = [-32700, -32600, -32601, -32602, -32002];

fn method(exchange: &Exchange) -> &str {
    let other_known = || {
        NOTIFICATIONS
            .into_iter()
            .chain(extensions::methods())
            .find(|known| *known == exchange.origin.method())
    };
    exchange
        .op()
        .method()
        .or(name(exchange, ItemKind::Method))
        .or_else(other_known)
        .unwrap_or("_OTHER")
}

fn item(exchange: &Exchange) -> Option<&Item> {
    Some(&exchange.target()?.entry.as_ref()?.item)
}

fn name(exchange: &Exchange, kind: ItemKind) -> Option<&str> {
    item(exchange).filter(|item| item.kind == kind).map(Item::name)
}

/// What the application's hook returns, to be kept while the span is made.
fn continue_trace(exchange: &Exchange) -> Option<Box<dyn std::any::Any>> {
    let hook = exchange.settings().trace_hook.as_ref()?;
    exchange.origin.traceparent()?;
    let nothing = Target::new(exchange.inventory(), None, None);
    let view = exchange
        .target()
        .unwrap_or(&nothing)
        .view(exchange.origin.clone(), None);
    Panic::catch_and_log("the trace hook", || hook(&view))
}

pub(super) fn span(exchange: &Exchange) -> Span {
    if !exchange
        .envelope()
        .is_some_and(|envelope| matches!(envelope.kind, Kind::Request | Kind::Notification))
    {
        return Span::none();
    }
    let _parent = continue_trace(exchange);
    let tool = name(exchange, ItemKind::Tool);
    let prompt = name(exchange, ItemKind::Prompt);
    tracing::info_span!(
        target: LOG_TARGET,
        "mcp",
        otel.name = tool.or(prompt).map_or(method(exchange).to_owned(), |name| format!(
            "{} {name}",
            method(exchange)
        )),
        otel.kind = "server",
        otel.status_code = Empty,
        mcp.method.name = method(exchange),
        mcp.protocol.version = exchange.origin.revision.as_str(),
        jsonrpc.request.id = exchange.origin.id().map(|id| cut(id.trim_matches('"'), 64).into_owned()),
        gen_ai.operation.name = (exchange.op() == Op::CallTool).then_some("execute_tool"),
        gen_ai.tool.name = tool,
        gen_ai.prompt.name = prompt,
        mcp.resource.uri = item(exchange).and_then(Item::uri),
        traceparent = exchange.origin.traceparent(),
        "error.type" = Empty,
        rpc.status_code = Empty,
    )
}

/// `code` is the JSON-RPC error's, if the reply was one.
pub(super) fn record(span: &Span, exchange: &Exchange, outcome: &Outcome, code: Option<i32>, reference: Option<&str>) {
    let kind = outcome.kind();
    if !span.is_disabled()
        && !matches!(
            kind,
            OutcomeKind::Ok | OutcomeKind::InputRequired | OutcomeKind::Cancelled | OutcomeKind::Task
        )
    {
        let status = code.map(|code| code.to_string());
        if code.is_none_or(|code| !CALLERS_ERRORS.contains(&code)) {
            span.record("otel.status_code", "error")
                .record("error.type", status.as_deref().unwrap_or("tool_error"));
        }
        span.record("rpc.status_code", status.as_deref());
    }

    #[cfg(feature = "metrics")]
    count(exchange, kind);
    let fields = LogFields {
        method: method(exchange),
        item: item(exchange).map(Item::name),
        who: exchange.caller().map_or((None, None), Caller::who),
        task_id: exchange.origin.task_id.get().map(String::as_str),
        reference,
    };
    outcome.log("request ended", fields);
}

#[cfg(feature = "metrics")]
fn count(exchange: &Exchange, outcome: OutcomeKind) {
    let entry = exchange.target().and_then(|target| target.entry.as_ref());
    let method: metrics::SharedString = match (exchange.op().method(), entry) {
        (Some(method), _) => method.into(),
        (None, Some(entry)) if exchange.inventory().registry.is_added(entry) => "(catalog)".into(),
        (None, _) => method(exchange).to_owned().into(),
    };
    metrics::counter!("mcp_requests", "method" => method, "outcome" => outcome.as_str()).increment(1);
}
