//! A line that cannot be served leaves nobody waiting.

use std::time::Duration;

use mcp_tower::stdio::Stdio;
use mcp_tower::{NoArgs, Tool};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::Instant;

use super::{call, replies, summary};
use crate::fixtures::handlers::{ask_name, builder};
use crate::fixtures::transport::server;

#[tokio::test]
async fn a_line_over_the_limit_is_answered_by_its_id_wherever_that_is() {
    let params = format!(
        r#""params":{{"id":9,"text":"\"id\":8,}}{}\\","a":[{{"id":7}}]}}"#,
        "x".repeat(5_000_000)
    );
    let method = r#""jsonrpc":"2.0","method":"tools/call""#;
    for (line, id) in [
        (format!(r#"{{{method},{params},"id":41}}"#), json!(41)),
        (
            format!(r#"{{ "\u0069d" : "a, \"b\"}}" , {params},{method}}}"#),
            json!("a, \"b\"}"),
        ),
        (format!("{{{method},{params}}}"), Value::Null),
        (format!(r#"{{{method},"id":1,{params},"id":3}}"#), Value::Null),
        (format!(r#"{{{method},"id":[1],{params}}}"#), Value::Null),
    ] {
        let replies = replies(Stdio::new(server()), format!("{line}\n{}", call(2, "echo")).as_bytes()).await;
        assert_eq!(summary(&replies), json!([[id, -32600], [2, null]]));
        assert_eq!(
            replies[0]["error"]["message"],
            "the line is over the limit of 4194304 bytes"
        );
    }
}

#[tokio::test]
async fn a_malformed_line_is_answered_by_each_id_that_it_shows() {
    let batch = format!(r#"[{},{{"method":"m"}},{}]"#, call(1, "echo"), call(2, "echo"));
    for (line, expected) in [
        (
            &br#"{"method":"m","params":{"a":NaN},"id":1}"#[..],
            json!([[1, -32700]]),
        ),
        (
            b"{\"method\":\"m\",\"params\":{\"a\":\"caf\xe9\"},\"id\":1}",
            json!([[1, -32700]]),
        ),
        (br#"{"id":1,"method":"m","params":{"a":"cut sh"#, json!([[1, -32700]])),
        (br#"{"method":"m","id":12"#, json!([[null, -32700]])),
        (br#"{"id":1,"result":{"a":NaN}}"#, json!([[null, -32700]])),
        (batch.as_bytes(), json!([[1, -32600], [2, -32600]])),
    ] {
        let replies = replies(Stdio::new(server()), line).await;
        assert_eq!(summary(&replies), expected, "{}", line.escape_ascii());
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_over_the_limit_fails_its_question_at_once() {
    let server = builder().tool(Tool::new("ask", "Ask."), async |_: NoArgs, cx| {
        ask_name(&cx, "who").await
    });
    let ((mut input, theirs), (output, written)) = (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
    let stdio = Stdio::new(server.build().unwrap()).max_line_size(1000);
    tokio::spawn(stdio.serve_streams(theirs, output));
    let mut lines = BufReader::new(written).lines();
    let mut send = async |line: String| input.write_all((line + "\n").as_bytes()).await.unwrap();
    let mut receive = async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();

    let params = json!({
        "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} },
        "clientInfo": { "name": "test", "version": "1" },
    });
    send(json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params }).to_string()).await;
    receive().await;
    send(call(77, "ask")).await;
    let (question, started) = (receive().await, Instant::now());
    assert_eq!(question["method"], "elicitation/create");
    let result = json!({ "action": "accept", "content": { "name": "x".repeat(2000) } });
    send(json!({ "jsonrpc": "2.0", "id": question["id"], "result": result }).to_string()).await;

    let replies = [receive().await, receive().await];
    assert_eq!(summary(&replies), json!([[null, -32600], [77, null]]));
    assert_eq!(replies[1]["result"]["isError"], true);
    assert!(started.elapsed() < Duration::from_secs(1));
}
