//! The log, at its most talkative, says how each request ended and holds nothing that a client or a handler said.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Method;
use mcp_tower::{Builder, Caller, Config, Error, Json, NoArgs, Prompt, RateLimit, ResourceTemplate, Tool, Verdict};
use serde_json::{Value, json};
use tests::{Client, legacy, modern, serve, tool_call};
use tokio::sync::Notify;
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::fixtures::operation::{builder, observe, open_tool};

/// Every argument, result, header and credential below has this in it.
const CANARY: &str = "canary";

#[derive(Default)]
pub(crate) struct Log {
    text: Mutex<String>,
    grown: Notify,
}

impl io::Write for &Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.text.lock().unwrap().push_str(std::str::from_utf8(bytes).unwrap());
        self.grown.notify_one();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Log {
    pub(crate) fn start() -> (Arc<Self>, DefaultGuard) {
        let log = Arc::<Self>::default();
        let format = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_span_events(FmtSpan::FULL);
        (
            log.clone(),
            observe(format.with_max_level(tracing::Level::TRACE).with_writer(log).finish()),
        )
    }

    /// Waits for `expected`, and takes all that has been logged.
    pub(crate) async fn take(&self, expected: &str) -> String {
        while !self.text.lock().unwrap().contains(expected) {
            let grown = tokio::time::timeout(Duration::from_secs(60), self.grown.notified()).await;
            assert!(grown.is_ok(), "no {expected} in {}", self.text.lock().unwrap());
        }
        let text = std::mem::take(&mut *self.text.lock().unwrap());
        assert!(!text.to_lowercase().contains(CANARY), "{text}");
        text
    }

    async fn ended(&self, outcome: &str) -> String {
        self.take(&format!("outcome=\"{outcome}\"")).await
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

fn every_ending() -> Builder {
    let echo = |arguments: Value, _cx| async { Ok(Json(arguments)) };
    let block = |text: &str| Verdict::Block(text.into());
    let (closed, numbers) = (json!(false), json!({ "type": "number" }));
    let object_of = |values| json!({ "type": "object", "additionalProperties": values, "properties": { "n": {} } });
    let prompt =
        Prompt::new("say", "Say it.").complete("text", |typed, _cx| async move { Ok(vec![typed.value().into()]) });
    builder()
        .max_result_size(2000)
        .tool(Tool::new("typed", "Take nothing."), |_: NoArgs, _cx| async { Ok(()) })
        .tool(open_tool("missing"), |_: Value, _cx| async {
            Err::<(), _>(Error::not_found())
        })
        .tool(open_tool("broken"), |_: Value, _cx| async {
            Err::<(), _>(io::Error::other("disk\nfull").into())
        })
        .tool(open_tool("panics"), |arguments: Value, _cx| async move {
            Ok(Json(arguments.as_u64().expect("a bug")))
        })
        .tool(open_tool("large"), |_: Value, _cx| async { Ok(CANARY.repeat(1000)) })
        .tool(open_tool("slow").timeout(Duration::from_millis(1)), |_: Value, _cx| {
            std::future::pending::<Result<(), _>>()
        })
        .tool(open_tool("waits"), |_: Value, cx| async move {
            cx.progress(mcp_tower::Progress::new(1).message(CANARY));
            std::future::pending::<Result<(), _>>().await
        })
        .tool(open_tool("undeclared").output_schema(object_of(closed)), echo)
        .tool(open_tool("mistyped").output_schema(object_of(numbers)), echo)
        .tool(open_tool("guarded").guard(block), echo)
        .tool(open_tool("withheld").output_guard(block), echo)
        .tool(open_tool("scoped").scope("admin"), echo)
        .tool(open_tool("refused").authorize(|_cx| async { Ok(false) }), echo)
        .tool(open_tool("confirmed").confirm("Sure?"), echo)
        .prompt(prompt, |Text { text }, _cx| async { Ok(text) })
        .resource_template(
            ResourceTemplate::new("note://{text}", "note"),
            |Text { text }, _cx| async { Ok(text) },
        )
}

fn config() -> Config {
    let vars = [
        ("MCP_STATE_KEY", CANARY.repeat(6)),
        ("MCP_CLIENT_SECRET", CANARY.into()),
        ("MCP_SESSIONS", "on".into()),
    ];
    Config::from_vars(vars)
        .unwrap()
        .with_api_key("canary-key", Caller::new("ada"))
}

async fn signed_in(service: mcp_tower::McpService) -> Client {
    serve(service)
        .await
        .at("/mcp?key=canary")
        .with("authorization", "Bearer canary-key")
        .with("cookie", CANARY)
}

#[tokio::test]
async fn no_argument_or_result_reaches_the_log_however_a_call_ends() {
    let (log, _guard) = Log::start();
    let client = signed_in(config().service(every_ending()).unwrap()).await;
    let call = |name| {
        (
            "tools/call",
            json!({ "name": name, "arguments": { CANARY: CANARY }, "_meta": { CANARY: CANARY } }),
        )
    };
    let typed =
        json!({ "ref": { "type": "ref/prompt", "name": "say" }, "argument": { "name": "text", "value": CANARY } });
    let table = [
        (call("echo"), "ok"),
        (call("fail"), "failed"),
        (call("typed"), "invalid"),
        (call("missing"), "not_found"),
        (call(CANARY), "not_found"),
        (call("broken"), "internal_error"),
        (call("undeclared"), "internal_error"),
        (call("mistyped"), "internal_error"),
        (call("panics"), "panicked"),
        (call("large"), "too_large"),
        (call("slow"), "timed_out"),
        (call("guarded"), "blocked"),
        (call("withheld"), "blocked"),
        (call("scoped"), "denied"),
        (call("refused"), "denied"),
        (call("confirmed"), "failed"),
        (
            ("tools/call", json!({ "name": "echo", "arguments": CANARY })),
            "invalid",
        ),
        (("tools/list", json!({ "cursor": CANARY })), "invalid"),
        (
            ("prompts/get", json!({ "name": "say", "arguments": { "text": CANARY } })),
            "ok",
        ),
        (
            ("prompts/get", json!({ "name": "say", "arguments": { CANARY: CANARY } })),
            "invalid",
        ),
        (("resources/read", json!({ "uri": "note://canary" })), "ok"),
        (("resources/read", json!({ "uri": "other://canary" })), "not_found"),
        (("completion/complete", typed), "ok"),
        ((CANARY, json!({ CANARY: CANARY })), "not_found"),
    ];
    for ((method, params), outcome) in table {
        for era in [modern, legacy] {
            client.post(&era(method, params.clone())).await.text().await;
            log.ended(outcome).await;
        }
    }

    let mut waiting = tool_call("waits", json!({ CANARY: CANARY }));
    waiting["params"]["_meta"]["progressToken"] = CANARY.into();
    drop(client.post(&waiting).await);
    log.ended("cancelled").await;
}

#[tokio::test]
async fn no_question_answer_or_state_reaches_the_log() {
    let (log, _guard) = Log::start();
    let client = signed_in(config().service(every_ending()).unwrap()).await;
    let (asks, answer) = (
        json!({ "elicitation": {} }),
        json!({ "action": "decline", "content": { CANARY: CANARY } }),
    );
    let mut call = tool_call("confirmed", json!({ CANARY: CANARY }));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = asks.clone();
    let state = client.post(&call).await.json().await["result"]["requestState"].take();
    assert!(!log.ended("input_required").await.contains(state.as_str().unwrap()));
    call["params"]["inputResponses"] = json!({ "mcp.confirm": answer });
    for (state, outcome) in [(state, "denied"), (CANARY.into(), "invalid")] {
        call["params"]["requestState"] = state;
        client.post(&call).await;
        log.ended(outcome).await;
    }

    let info = json!({ "name": CANARY, "version": CANARY });
    let hello = legacy(
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": asks, "clientInfo": info }),
    );
    let session = client.post(&hello).await.header("mcp-session-id").to_owned();
    let client = client.with("mcp-session-id", &session);
    let mut stream = client
        .post(&legacy(
            "tools/call",
            json!({ "name": "confirmed", "arguments": { CANARY: 1 } }),
        ))
        .await;
    client
        .post(&json!({ "jsonrpc": "2.0", "id": stream.event().await.unwrap()["id"], "result": answer }))
        .await;
    assert!(!log.ended("denied").await.contains(&session));
}

#[tokio::test]
async fn no_credential_or_header_reaches_the_log_when_a_request_is_turned_away() {
    let (log, _guard) = Log::start();
    let oauth = [
        ("MCP_OAUTH_ISSUER", "http://127.0.0.1:9"),
        ("MCP_OAUTH_RESOURCE", "https://shop.example/mcp"),
    ];
    let service = config()
        .with_vars(oauth)
        .unwrap()
        .service(builder())
        .unwrap()
        .max_body_size(1000);
    let client = signed_in(service.clone()).await;
    let limited = signed_in(service.rate_limit(RateLimit::new(0, Duration::from_secs(60)))).await;
    let full = signed_in(config().service(builder().max_calls_in_flight(0)).unwrap()).await;
    let table = [
        (
            client.with("authorization", "Bearer canary.canary.canary"),
            r#"outcome="unauthenticated""#,
        ),
        (
            client.with("authorization", "Basic canary"),
            r#"outcome="unauthenticated""#,
        ),
        (
            client.without("authorization").with("x-api-key", CANARY),
            r#"outcome="unauthenticated""#,
        ),
        (client.with("mcp-protocol-version", CANARY), r#"outcome="invalid""#),
        (limited, r#"outcome="rate_limited""#),
        (full, r#"outcome="unavailable""#),
        (client.with("origin", "https://canary.example"), "status=403"),
        (client.at("/.well-known/canary"), "status=404"),
        (client.with("accept", "text/canary"), "status=406"),
        (client.with("content-type", "text/canary"), "status=415"),
    ];
    for (client, expected) in table {
        for era in [modern, legacy] {
            client
                .post(&era(
                    "tools/call",
                    json!({ "name": "echo", "arguments": { CANARY: CANARY } }),
                ))
                .await;
            log.take(expected).await;
        }
    }
    client
        .with("mcp-session-id", CANARY)
        .post(&legacy("ping", json!({})))
        .await;
    log.take("no such session").await;
    for (body, expected) in [
        (CANARY.repeat(200), "status=413"),
        (format!("{{{CANARY}"), r#"outcome="invalid""#),
    ] {
        client.send(Method::POST, body).await;
        log.take(expected).await;
    }
}

#[tokio::test]
async fn one_line_names_the_call_and_ties_an_internal_error_to_its_cause() {
    let (log, _guard) = Log::start();
    let client = signed_in(config().service(every_ending()).unwrap()).await;
    let reply = client.post(&tool_call("broken", json!({}))).await.text().await;
    let reference = &reply.split_once("reference ").unwrap().1[..16];
    let text = log.ended("internal_error").await;
    let line = text.lines().find(|line| line.contains("request ended")).unwrap();
    for part in [
        "ERROR",
        r#"method="tools/call" item="broken""#,
        "duration_ms=",
        reference,
        r#"cause="disk\nfull""#,
    ] {
        assert!(line.contains(part), "{line}");
    }
}

#[tokio::test]
async fn a_client_cannot_forge_a_line() {
    let (log, _guard) = Log::start();
    let forged = "\"} x\nFORGED\r\u{1b}[2K\u{85}\u{2028}\u{202e}";
    let repeat = |Text { text }, _cx| async { Err::<(), _>(Error::denied(text)) };
    let client = serve(
        Config::default()
            .service(builder().tool(Tool::new("deny", "Deny."), repeat))
            .unwrap(),
    )
    .await;
    let meta = json!({ "traceparent": format!("{forged:0<55}") });
    for (method, name) in [("tools/call", "deny"), ("tools/call", forged), (forged, "deny")] {
        let mut message = legacy(
            method,
            json!({ "name": name, "arguments": { "text": forged }, "_meta": meta }),
        );
        message["id"] = forged.repeat(1000).into();
        client.post(&message).await;
        for line in log.take("request ended").await.lines() {
            let is_ours = line.starts_with(|c: char| c.is_ascii_digit()) && line.len() < 1000;
            assert!(
                is_ours && !line.contains(['\r', '\u{1b}', '\u{85}', '\u{2028}', '\u{202e}']),
                "{line}"
            );
        }
    }
}

#[tokio::test]
async fn sealing_state_without_a_key_warns_once() {
    let (log, _guard) = Log::start();
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": { "roots": {} } });
    let call = modern("tools/call", json!({ "name": "ask", "_meta": meta }));
    for (keys, warnings) in [(None, [1, 0]), (Some(CANARY.repeat(6)), [0, 0])] {
        let builder = builder().state_keys(keys);
        let builder = builder.tool(Tool::new("ask", "Ask."), async |_: NoArgs, cx| {
            cx.roots("roots").await.map(drop)
        });
        let client = serve(mcp_tower::McpService::new(builder.build().unwrap())).await;
        for expected in warnings {
            client.post(&call).await;
            let logged = log.ended("input_required").await;
            let is_warning = |line: &&str| line.contains("WARN") && line.contains("behind a load balancer");
            assert_eq!(logged.lines().filter(is_warning).count(), expected, "{logged}");
        }
    }
}

#[tokio::test]
async fn a_listed_uri_that_no_template_serves_is_logged() {
    let (log, _guard) = Log::start();
    let uris = ["x:///How to #1 50%.md", "x:///fine.md"];
    let template = ResourceTemplate::new("x:///{text}", "notes")
        .list(async move |_cx| Ok(uris.map(|uri| mcp_tower::Resource::new(uri, "note")).into()));
    let server = builder().resource_template(template, async |Text { text }, _cx| Ok(text));
    let client = mcp_tower::testing::TestClient::new(&server.build().unwrap());
    let listed = client.request("resources/list", json!({})).await.unwrap();
    assert_eq!(listed["resources"].as_array().unwrap().len(), 1);
    let text = log.take("ResourceTemplate::expand").await;
    assert!(text.contains(r#"count=1 first="x:///How to #1 50%.md""#), "{text}");
}

#[tokio::test]
async fn a_warning_of_the_build_is_logged_once_when_serving_begins() {
    let (log, _guard) = Log::start();
    let dotted = || {
        builder()
            .tool(open_tool("a.b"), async |_: Value, _cx| Ok(()))
            .build()
            .unwrap()
    };
    let server = dotted();
    let _services = [server.clone(), server].map(mcp_tower::McpService::new);
    assert_eq!(log.take("has a dot").await.matches("has a dot").count(), 1);

    let client = mcp_tower::testing::TestClient::new(&dotted());
    for _ in 0..2 {
        client.request("tools/list", json!({})).await.unwrap();
    }
    assert_eq!(log.take("has a dot").await.matches("has a dot").count(), 1);
}

#[tokio::test]
async fn the_line_says_who_called_and_why_it_failed() {
    let (log, _guard) = Log::start();
    let amounts = json!({ "type": "object", "additionalProperties": { "type": "integer", "maximum": 9 } });
    let schema = json!({ "type": "object", "required": ["to"], "properties": { "to": { "type": "string" }, "amounts": amounts } });
    let server = builder().tool(
        Tool::new("pay", "Pay.").input_schema(schema),
        async |_: Value, _| Ok(()),
    );
    let client =
        mcp_tower::testing::TestClient::new(&server.build().unwrap()).caller(Caller::new("ada").with_tenant("acme"));
    for (tool, arguments, cause) in [
        ("pay", json!({ CANARY: 1 }), "to: required, but missing"),
        ("pay", json!({ "to": [CANARY] }), "to: expected "),
        (
            "pay",
            json!({ "to": CANARY, "amounts": { CANARY: 10 } }),
            "amounts.*: must be at most 9",
        ),
        ("pay", json!([CANARY]), "`params.arguments` must be an object"),
        (
            "fail",
            json!({ "a": CANARY }),
            "the error made at tests/suite/fixtures/operation.rs:",
        ),
        (CANARY, json!({}), "there is no such item"),
    ] {
        client.call::<Value>(tool, arguments).await.unwrap_err();
        let line = log.take("request ended").await;
        assert!(
            line.contains(r#"tenant="acme" subject="ada""#) && line.contains(&format!("cause=\"{cause}")),
            "{line}"
        );
    }
}
