//! Requests that are too large, too deep, too slow or too wrong.

use std::time::Duration;

use http::Method;
use mcp_tower::OutcomeKind;
use serde_json::{Value, json};
use tests::{Client, tool_call};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::app::App;
use crate::case::{MIB, case, quickly};
use crate::wire::{Transport, head};

const TOO_MANY: &str = "at most 100000 objects and arrays";

/// Sends a head, and then `piece` over and over until there is a status line.
async fn endless_upload(mut socket: TcpStream, head: String, piece: String, pause: Duration) -> String {
    let (input, mut output) = socket.split();
    output.write_all(head.as_bytes()).await.unwrap();
    let uploading = async {
        while output.write_all(piece.as_bytes()).await.is_ok() {
            sleep(pause).await;
        }
        std::future::pending().await
    };
    let mut lines = BufReader::with_capacity(256, input).lines();
    tokio::select! {
        status = lines.next_line() => status.unwrap().unwrap(),
        never = uploading => never,
    }
}

async fn assert_uploads_get(status: &str, app: &App, clients: usize, head: String, piece: String, pause: Duration) {
    let mut uploads = JoinSet::new();
    for _ in 0..clients {
        uploads.spawn(endless_upload(app.socket().await, head.clone(), piece.clone(), pause));
    }
    let bystander = quickly(Client::new(app.address).post(&tool_call("order", json!({}))))
        .await
        .json()
        .await;
    assert_eq!(bystander["result"]["content"][0]["text"], "placed");
    for line in quickly(uploads.join_all()).await {
        assert!(line.contains(status), "{line}");
    }
    assert_eq!(app.ledger.count(|entry| entry.audits > 0), 1);
}

#[test]
fn a_declared_gigabyte_is_refused_unread() {
    case(16 * MIB, async |app| {
        let head = head("/mcp", "content-length: 1000000000");
        assert_uploads_get("413", app, 200, head, " ".repeat(4096), Duration::ZERO).await;
    });
}

#[test]
fn an_endless_body_is_refused_at_the_limit() {
    case(8 * 8 * MIB, async |app| {
        let chunk = format!("f000\r\n{}\r\n", " ".repeat(0xf000));
        assert_uploads_get(
            "413",
            app,
            8,
            head("/mcp", "transfer-encoding: chunked"),
            chunk,
            Duration::ZERO,
        )
        .await;
    });
}

#[test]
fn dripping_bodies_time_out_and_cost_only_what_they_sent() {
    for (length, drip) in [
        ("content-length: 4000000", " "),
        ("transfer-encoding: chunked", "1\r\n \r\n"),
    ] {
        case(24 * MIB, async |app| {
            let head = head("/impatient", length);
            assert_uploads_get("408", app, 300, head, drip.into(), Duration::from_millis(100)).await;
        });
    }
}

#[test]
fn an_enormous_line_is_skipped_without_being_kept() {
    case(24 * MIB, async |app| {
        let (mut wire, piece) = (app.connect(Transport::Stdio).await, vec![b'x'; MIB]);
        let (start, end) = (br#"{"method":"ping","params":{"x":""#, b"\"},\"id\":\"last\"}\n");
        wire.stream.write_all(start).await.unwrap();
        for _ in 0..64 {
            wire.stream.write_all(&piece).await.unwrap();
        }
        wire.stream.write_all(end).await.unwrap();
        let error = quickly(wire.line_with("-32600")).await;
        assert!(error.contains("limit") && error.contains(r#""id":"last""#), "{error}");
        wire.send(&tool_call("order", json!({}))).await;
        assert!(quickly(wire.line_with("jsonrpc")).await.contains("placed"));
    });
}

/// Posts a legacy call, written as text because `params` may be too deep for a `Value`.
async fn call(app: &App, id: usize, params: &str) -> Value {
    let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
    let reply = quickly(Client::new(app.address).send(Method::POST, body))
        .await
        .text()
        .await;
    assert!(reply.len() < 8192, "a reply of {} bytes", reply.len());
    serde_json::from_str(&reply).unwrap()
}

#[test]
fn deep_nesting_is_answered_wherever_it_is() {
    case(48 * MIB, async |app| {
        let mut id = 0;
        for depth in [200, 5_000, 45_000] {
            let nest = |open: &str, close: &str| [open.repeat(depth), close.repeat(depth)].concat();
            let (arrays, parts) = (nest("[", "]"), nest(r#"{"parts":["#, "]}"));
            let bundles = nest(r#"{"kind":"bundle","lines":["#, "]}");
            for (params, must_be_refused) in [
                (format!(r#"{{"name":"order","arguments":{parts}}}"#), true),
                (
                    format!(r#"{{"name":"order","arguments":{{"lines":[{bundles}]}}}}"#),
                    true,
                ),
                (format!(r#"{{"name":"order","arguments":{{"extra":{arrays}}}}}"#), true),
                (
                    format!(r#"{{"name":"order","arguments":{{"parts":"{arrays}"}}}}"#),
                    true,
                ),
                (format!(r#"{{"name":"anything","arguments":{parts}}}"#), true),
                (format!(r#"{{"name":"order","arguments":{}"#, "[".repeat(depth)), true),
                (format!(r#"{{"name":{arrays}}}"#), true),
                (arrays.clone(), true),
                // What the server does not read, it need not refuse.
                (format!(r#"{{"name":"order","_meta":{parts}}}"#), false),
                (
                    format!(r#"{{"name":"order","_meta":{{"progressToken":{arrays}}}}}"#),
                    false,
                ),
                (
                    format!(r#"{{"name":"order","inputResponses":{parts},"other":{arrays}}}"#),
                    false,
                ),
            ] {
                id += 1;
                let reply = call(app, id, &params).await;
                let is_refused = reply["error"].is_object() || reply["result"]["isError"] == true;
                assert!(
                    is_refused || !must_be_refused && reply["result"].is_object(),
                    "{params:.60}: {reply}"
                );
                assert!(!reply.to_string().contains("internal error"), "{params:.60}: {reply}");
            }
        }
    });
}

#[test]
fn ten_thousand_violations_get_a_short_answer() {
    case(24 * MIB, async |app| {
        let many = |item: &dyn Fn(usize) -> String| (0..10_000).map(item).collect::<Vec<_>>().join(",");
        let lines = |line: &str| format!(r#"{{"lines":[{}]}}"#, many(&|_| line.into()));
        // Each level of a union could multiply the work.
        let buried = r#"{"lines":["#.to_owned()
            + &r#"{"kind":"bundle","lines":["#.repeat(40)
            + &many(&|_| "7".into())
            + &"]}".repeat(41);
        let cases = [
            (lines("7"), "lines[0]: expected object"),
            (lines(r#"{"kind":"item"}"#), "lines[0].quantity: required"),
            (
                lines(r#"{"kind":"item","quantity":"300"}"#),
                "lines[0].quantity: must be at most 255",
            ),
            (lines(r#"{"kind":"gift"}"#), "lines[0].kind: expected one of"),
            (
                format!("{{{}}}", many(&|n| format!(r#""field{n}":0"#))),
                "field0: unknown field",
            ),
            (buried, "lines[0]: expected object"),
        ];
        for (id, (arguments, first)) in cases.iter().enumerate() {
            let reply = call(app, id, &format!(r#"{{"name":"order","arguments":{arguments}}}"#)).await;
            let text = reply["result"]["content"][0]["text"].as_str().unwrap();
            assert!(text.contains(first) && text.ends_with("and more"), "{text}");
        }
        app.ledger
            .reaches(cases.len(), |entry| entry.outcome == Some(OutcomeKind::Invalid))
            .await;
    });
}

#[test]
fn a_full_body_of_tiny_objects_or_arrays_is_refused_before_it_is_built() {
    // The test holds some 30 MiB of text, and the validator reserves eight times the arguments' length.
    case(96 * MIB, async |app| {
        let list = |item: &str, items| format!("[{}]", vec![item; items].join(","));
        let (objects, arrays) = (list(r#"{"":0}"#, 580_000), list("[[[[[[[[0]]]]]]]]", 230_000));
        for (id, params) in [
            format!(r#"{{"name":"order","arguments":{{"lines":{objects}}}}}"#),
            format!(r#"{{"name":"anything","arguments":{{"a":{arrays}}}}}"#),
            format!(r#"{{"name":"order","_meta":{{"a":{objects}}}}}"#),
            format!(r#"{{"name":"order","arguments":{{"lines":"{arrays}"}}}}"#),
        ]
        .iter()
        .enumerate()
        {
            let reply = call(app, id, params).await;
            assert!(reply["id"] == id && reply.to_string().contains(TOO_MANY), "{reply}");
        }
    });
}

#[test]
fn the_limit_on_objects_and_arrays_is_exact_and_looks_into_strings_only_when_repair_does() {
    case(48 * MIB, async |app| {
        // The message, its params, the arguments and the list are four more.
        let extra = |arrays| json!({ "extra": vec![json!([]); arrays] });
        let part = json!({ "lines": format!("[{}[]]", "[],".repeat(40_000)) });
        for (id, (arguments, expected)) in [
            (extra(100_000 - 4), "placed"),
            (extra(100_000 - 3), TOO_MANY),
            (json!({ "extra": ["\\", r#"\"{["#.repeat(60_000)] }), "placed"),
            (json!({ "parts": [part, part, part] }), TOO_MANY),
        ]
        .into_iter()
        .enumerate()
        {
            let reply = call(app, id, &format!(r#"{{"name":"order","arguments":{arguments}}}"#)).await;
            assert!(reply.to_string().contains(expected), "case {id}: {reply}");
        }
    });
}
