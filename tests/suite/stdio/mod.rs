//! The stdio transport.

#[cfg(unix)]
mod launchers;
mod unreadable;

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use mcp_tower::stdio::Stdio;
use mcp_tower::{NoArgs, Server, Tool};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::fixtures::transport::server;

/// Every line that is written in answer to this input.
async fn replies(stdio: Stdio, input: &[u8]) -> Vec<Value> {
    let ((output, mut written), mut text) = (tokio::io::duplex(64), String::new());
    let (served, read) = tokio::join!(stdio.serve_streams(input, output), written.read_to_string(&mut text));
    served.and(read).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn call(id: u8, tool: &str) -> String {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": tool } }).to_string()
}

fn summary(replies: &[Value]) -> Value {
    replies
        .iter()
        .map(|reply| json!([reply["id"], reply["error"]["code"]]))
        .collect()
}

#[tokio::test]
async fn no_line_ends_the_connection() {
    let start = format!(
        "\u{feff}{}\r\n\r\n  \nnot json\n{}\n",
        call(1, "echo"),
        "x".repeat(1000)
    );
    let input = [start.as_bytes(), b"\xff\n", call(2, "echo").as_bytes()].concat();
    let replies = replies(Stdio::new(server()).max_line_size(200), &input).await;
    assert_eq!(
        summary(&replies),
        json!([[1, null], [null, -32700], [null, -32600], [null, -32700], [2, null]])
    );
    assert!(replies[2]["error"]["message"].as_str().unwrap().contains("200 bytes"));
}

#[tokio::test]
async fn a_line_may_be_exactly_as_long_as_the_limit() {
    let line = call(1, "echo");
    for ending in ["", "\n", "\r\n"] {
        for (limit, expected) in [(line.len(), json!([[1, null]])), (line.len() - 1, json!([[1, -32600]]))] {
            let replies = replies(
                Stdio::new(server()).max_line_size(limit),
                [&line, ending].concat().as_bytes(),
            )
            .await;
            assert_eq!(summary(&replies), expected, "{ending:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn calls_run_concurrently_and_the_drain_has_a_deadline() {
    let (input, started) = (
        [call(1, "hang"), call(2, "brief"), call(3, "echo")].join("\n"),
        tokio::time::Instant::now(),
    );
    let replies = replies(
        Stdio::new(server()).drain_timeout(Duration::from_secs(30)),
        input.as_bytes(),
    )
    .await;
    assert_eq!(summary(&replies), json!([[3, null], [2, null], [1, null]]));
    assert_eq!(
        (&replies[2]["result"]["isError"], started.elapsed().as_secs()),
        (&json!(true), 30)
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_may_write_a_burst_before_it_reads_and_take_its_time() {
    let ((mut input, theirs), (output, mut written)) = (tokio::io::duplex(64), tokio::io::duplex(64));
    tokio::spawn(Stdio::new(server()).serve_streams(theirs, output));
    let burst: String = (0..=255).map(|id| call(id, "echo") + "\n").collect();
    timeout(Duration::from_secs(1), input.write_all(burst.as_bytes()))
        .await
        .expect("deadlock")
        .unwrap();
    drop(input);
    sleep(Duration::from_secs(3600)).await;
    let mut text = String::new();
    written.read_to_string(&mut text).await.unwrap();
    assert_eq!(text.lines().count(), 256);
}

const LARGE: usize = 100_000;

/// `large` answers after a moment. `commit` takes a minute and runs to completion. `hang` never ends.
fn slow_server() -> mcp_tower::Builder {
    let after = |time| {
        move |_: NoArgs, _cx| async move {
            sleep(time).await;
            Ok("x".repeat(LARGE))
        }
    };
    let commit = Tool::new("commit", "Commit.").run_to_completion();
    Server::builder("test", "1.0")
        .timeout(Duration::from_secs(600))
        .tool(Tool::new("large", "Say much."), after(Duration::from_millis(1)))
        .tool(commit, after(Duration::from_secs(60)))
        .tool(Tool::new("hang", "Never end."), after(Duration::MAX))
}

#[tokio::test(start_paused = true)]
async fn every_request_is_answered_however_late_the_client_reads() {
    let tools = ["large", "large", "large", "large", "large", "hang", "commit"];
    for delay in [0, 8, 3600] {
        let input: String = (0..).zip(tools).map(|(id, tool)| call(id, tool) + "\n").collect();
        let (output, mut written) = tokio::io::duplex(4096);
        let stdio = Stdio::new(slow_server().build().unwrap());
        let served = tokio::spawn(stdio.serve_streams(io::Cursor::new(input), output));
        sleep(Duration::from_secs(delay)).await;
        let mut text = String::new();
        written.read_to_string(&mut text).await.unwrap();
        served.await.unwrap().unwrap();

        let mut replies: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        replies.sort_by_key(|reply| reply["id"].as_u64());
        let texts: Vec<_> = replies
            .iter()
            .map(|reply| reply["result"]["content"][0]["text"].as_str().unwrap())
            .collect();
        assert_eq!(texts.len(), tools.len(), "after {delay} s");
        assert!(texts[..5].iter().all(|text| text.len() == LARGE));
        assert!(texts[5].starts_with("timed out"));
        assert!(texts[6].contains("still running"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_drain_stops_a_handler_whose_progress_is_unread() {
    let (alive, mut dropped) = tokio::sync::mpsc::channel::<()>(1);
    let alive = Arc::new(Mutex::new(Some(alive)));
    let server = slow_server().tool(Tool::new("report", "Report."), async move |_: NoArgs, cx| {
        let _alive = alive.lock().unwrap().take();
        cx.progress(mcp_tower::Progress::new(1));
        std::future::pending::<Result<(), _>>().await
    });
    let params = json!({ "name": "report", "_meta": { "progressToken": 1 } });
    let input = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }).to_string();
    let (output, mut written) = tokio::io::duplex(8);
    let started = tokio::time::Instant::now();
    tokio::spawn(Stdio::new(server.build().unwrap()).serve_streams(io::Cursor::new(input), output));
    dropped.recv().await;
    assert_eq!(started.elapsed().as_secs(), 5);

    sleep(Duration::from_secs(3600)).await;
    let mut text = String::new();
    written.read_to_string(&mut text).await.unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert!(
        matches!(lines[..], [progress, reply] if progress.contains("progress") && reply.contains("timed out")),
        "{text}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_without_reading_ends_the_drain() {
    let input = [call(1, "large"), call(2, "hang"), call(3, "commit")].join("\n");
    let (output, written) = tokio::io::duplex(64);
    let stdio = Stdio::new(slow_server().build().unwrap());
    let served = tokio::spawn(stdio.serve_streams(io::Cursor::new(input), output));
    sleep(Duration::from_secs(3600)).await;
    assert!(!served.is_finished());
    drop(written);
    timeout(Duration::from_secs(1), served).await.unwrap().unwrap().unwrap();
}

/// An output whose every write is handled by a function.
struct Writes<F>(F);

impl<F: FnMut(&[u8]) -> io::Result<usize> + Unpin> AsyncWrite for Writes<F> {
    fn poll_write(mut self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Poll::Ready((self.0)(bytes))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_cannot_be_written_after_the_input_ends_is_an_error() {
    let full = Writes(|_: &[u8]| Err(io::ErrorKind::StorageFull.into()));
    let stdio = Stdio::new(slow_server().build().unwrap());
    let served = stdio.serve_streams(call(1, "large").as_bytes(), full).await;
    assert_eq!(served.unwrap_err().kind(), io::ErrorKind::StorageFull);
}

#[tokio::test(start_paused = true)]
async fn a_large_reply_is_not_joined_to_its_newline() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let output = Writes(move |bytes: &[u8]| {
        sender.send(bytes.to_vec()).unwrap();
        Ok(bytes.len())
    });
    let stdio = Stdio::new(slow_server().build().unwrap());
    stdio.serve_streams(call(1, "large").as_bytes(), output).await.unwrap();
    let writes: Vec<_> = receiver.try_iter().collect();
    assert!(matches!(&writes[..], [reply, end] if reply.len() > LARGE && end == b"\n"));
}

#[tokio::test]
async fn a_cancelled_call_is_not_answered() {
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    let input = [call(1, "hang"), cancel.to_string(), call(2, "echo")].join("\n");
    assert_eq!(
        summary(&replies(Stdio::new(server()), input.as_bytes()).await),
        json!([[2, null]])
    );
}

/// Standard output is the whole process's, so the server runs in a copy of this test.
#[tokio::test]
async fn what_a_handler_prints_and_the_build_warns_of_goes_to_standard_error() {
    const CHILD: &str = "STDIO_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        // By default this logs to standard output.
        tracing_subscriber::fmt().init();
        let server = Server::builder("test", "1.0").tool(Tool::new("a.b", "Warn."), async |_: NoArgs, _cx| Ok(()));
        let server = server.tool(Tool::new("print", "Print."), async |_: NoArgs, _cx| {
            print!("stray line\nstray end");
            Ok(())
        });
        println!();
        return mcp_tower::stdio::serve(server.build().unwrap()).await.unwrap();
    }
    let (input, mut requests) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut requests, call(1, "print").as_bytes()).unwrap();
    drop(requests);
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        "--nocapture",
        "stdio::what_a_handler_prints_and_the_build_warns_of_goes_to_standard_error",
    ]);
    let output = command.env(CHILD, "").stdin(input).output().await.unwrap();
    let [printed, logged] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        printed
            .lines()
            .any(|line| line.starts_with(r#"{"jsonrpc":"2.0","id":1,"result""#)),
        "{printed}"
    );
    assert!(
        !printed.contains("stray") && logged.contains("stray line\nstray end"),
        "{printed} {logged}"
    );
    assert!(
        !printed.contains("has a dot") && logged.contains("has a dot"),
        "{printed} {logged}"
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_process_cannot_read_the_requests() {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, BufReader};

    const CHILD: &str = "STDIO_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let server = Server::builder("test", "1.0").tool(Tool::new("cat", "Run cat."), async |_: NoArgs, _cx| {
            let status = Command::new("cat").kill_on_drop(true).status().await?;
            Ok(format!("cat succeeded: {}", status.success()))
        });
        return mcp_tower::stdio::serve(server.build().unwrap()).await.unwrap();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([
        "--exact",
        "--nocapture",
        "stdio::a_child_process_cannot_read_the_requests",
    ]);
    command.env(CHILD, "").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.kill_on_drop(true).spawn().unwrap();
    // The input stays open, so a `cat` that read it would never end.
    let mut requests = server.stdin.take().unwrap();
    requests
        .write_all(format!("{}\n", call(1, "cat")).as_bytes())
        .await
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let replied = async {
        while !lines
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("cat succeeded: true")
        {}
    };
    timeout(Duration::from_secs(30), replied).await.unwrap();
}
