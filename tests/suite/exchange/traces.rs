//! The spans that OpenTelemetry's own SDK receives.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mcp_tower::testing::TestClient;
use mcp_tower::transport::Request;
use mcp_tower::{CallInfo, NoArgs, Prompt, ResourceTemplate, Server, Tool};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanId, SpanKind, Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use serde_json::{Value, json};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use crate::fixtures::operation::{builder, observe};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00f067aa0ba902b7";

#[derive(Clone, Debug, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

/// In the order they ended.
async fn spans_of<T>(work: impl Future<Output = T>) -> Vec<SpanData> {
    let exported = Exported::default();
    let provider = SdkTracerProvider::builder()
        .with_simple_exporter(exported.clone())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _guard = observe(tracing_subscriber::registry().with(layer));
    work.await;
    std::mem::take(&mut exported.0.lock().unwrap())
}

fn remote_parent(call: &CallInfo) -> opentelemetry::ContextGuard {
    let field = |key: &str| Some((key.to_owned(), call.meta().get(key)?.as_str()?.to_owned()));
    let fields: HashMap<_, _> = ["traceparent", "tracestate"].into_iter().filter_map(field).collect();
    TraceContextPropagator::new().extract(&fields).attach()
}

fn server() -> Server {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Id {
        id: String,
    }

    builder()
        .continue_trace(remote_parent)
        .tool(Tool::new("query", "Open a span."), |_: NoArgs, _cx| async {
            tokio::task::yield_now().await;
            Ok(tracing::info_span!("database").in_scope(|| "rows"))
        })
        .prompt(Prompt::new("greet", "Greet."), |_: NoArgs, _cx| async { Ok("hello") })
        .resource_template(ResourceTemplate::new("order://{id}", "order"), |Id { id }, _cx| async {
            Ok(id.parse::<u8>().map(|_| id)?)
        })
        .build()
        .unwrap()
}

fn conventional_attributes(span: &SpanData) -> Value {
    let is_ours = |key: &str| {
        ["mcp.", "gen_ai.", "jsonrpc.", "rpc.", "error."]
            .iter()
            .any(|area| key.starts_with(area))
    };
    let ours = span.attributes.iter().filter(|pair| is_ours(pair.key.as_str()));
    ours.map(|pair| (pair.key.as_str(), pair.value.to_string())).collect()
}

#[tokio::test]
async fn spans_follow_the_conventions_for_mcp() {
    let tool = |name| json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name });
    let order = json!({ "mcp.resource.uri": "order://{id}" });
    let code = "rpc.status_code";
    let table = [
        ("tools/call", "echo", "tools/call echo", [tool("echo"), json!({})]),
        (
            "tools/call",
            "fail",
            "tools/call fail",
            [tool("fail"), json!({ "error.type": "tool_error" })],
        ),
        (
            "tools/call",
            "invented",
            "tools/call",
            [
                json!({ "gen_ai.operation.name": "execute_tool" }),
                json!({ code: "-32602" }),
            ],
        ),
        (
            "prompts/get",
            "greet",
            "prompts/get greet",
            [json!({ "gen_ai.prompt.name": "greet" }), json!({})],
        ),
        (
            "resources/read",
            "order://7",
            "resources/read",
            [order.clone(), json!({})],
        ),
        (
            "resources/read",
            "order://x",
            "resources/read",
            [order, json!({ code: "-32603", "error.type": "-32603" })],
        ),
        ("tools/list", "", "tools/list", [json!({}), json!({})]),
        (
            "invented",
            "",
            "_OTHER",
            [json!({ "mcp.method.name": "_OTHER" }), json!({ code: "-32601" })],
        ),
    ];
    let client = TestClient::new(&server());
    for (method, target, name, parts) in table {
        let mut expected =
            json!({ "mcp.method.name": method, "mcp.protocol.version": "2026-07-28", "jsonrpc.request.id": "1" });
        expected
            .as_object_mut()
            .unwrap()
            .extend(parts.iter().flat_map(|part| part.as_object().unwrap().clone()));
        let [span] = &spans_of(client.request(method, json!({ "name": target, "uri": target }))).await[..] else {
            panic!("{method} made other than one span");
        };
        assert_eq!(
            (&*span.name, &span.span_kind, conventional_attributes(span)),
            (name, &SpanKind::Server, expected.clone())
        );
        assert_eq!(
            matches!(span.status, Status::Error { .. }),
            expected["error.type"].is_string(),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_notification_has_a_span_with_no_id() {
    let (server, message) = (server(), r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
    let spans = spans_of(async { server.call(Request::parse(message)).next().await }).await;
    assert_eq!(spans[0].name, "notifications/initialized");
    assert_eq!(conventional_attributes(&spans[0])["jsonrpc.request.id"], Value::Null);
}

#[tokio::test]
async fn a_traceparent_in_meta_is_the_parent_even_inside_another_span() {
    for revision in [mcp_tower::Revision::V2026_07_28, mcp_tower::Revision::V2025_11_25] {
        let client = TestClient::new(&server()).revision(revision);
        let trace = async |traceparent: String| {
            let params = json!({ "name": "query", "_meta": { "traceparent": traceparent, "tracestate": "a=b" } });
            let spans = spans_of(async {
                client
                    .request("tools/call", params)
                    .instrument(tracing::info_span!("http"))
                    .await
            });
            <[SpanData; 3]>::try_from(spans.await).unwrap()
        };
        let [database, call, http] = trace(format!("00-{TRACE}-{PARENT}-01")).await;
        assert_eq!(
            [
                call.span_context.trace_id().to_string(),
                call.parent_span_id.to_string()
            ],
            [TRACE, PARENT]
        );
        assert_eq!(call.span_context.trace_state().header(), "a=b");
        assert_eq!(database.parent_span_id, call.span_context.span_id());
        assert_eq!(http.parent_span_id, SpanId::INVALID);

        for malformed in ["nonsense".to_owned(), format!("00-{:032}-{PARENT}-01", 0)] {
            let [_, call, http] = trace(malformed).await;
            assert_eq!(call.parent_span_id, http.span_context.span_id());
        }
    }
}
