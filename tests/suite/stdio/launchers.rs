//! The real standard streams, as launchers leave them. Each server runs in a copy of its test.

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::pipe;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::{LARGE, call, slow_server};

const CHILD: &str = "STDIO_TEST_CHILD";
const PATIENCE: Duration = Duration::from_secs(60);

/// In the copy, serves until the input ends or a signal comes, and returns true.
async fn has_served() -> bool {
    if std::env::var_os(CHILD).is_none() {
        return false;
    }
    // This ends the test runner's own line.
    println!();
    let mut terminated = signal(SignalKind::terminate()).unwrap();
    tokio::select! {
        served = mcp_tower::stdio::serve(slow_server().build().unwrap()) => served.unwrap(),
        _ = terminated.recv() => {}
    }
    true
}

fn launch(input: impl Into<Stdio>, output: impl Into<Stdio>) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command.env(CHILD, "").stdin(input).stdout(output);
    command.kill_on_drop(true).spawn().unwrap()
}

/// Twenty requests, whose replies fill any pipe or socket.
fn requests() -> String {
    (0..20).map(|id| call(id, "large") + "\n").collect()
}

fn is_whole_reply(line: &str) -> bool {
    line.len() > LARGE && serde_json::from_str::<serde_json::Value>(line).is_ok()
}

/// The server finds its input empty, and then its output full.
async fn assert_waits(mut server: Child, mut input: impl AsyncWrite + Unpin, output: impl AsyncRead + Unpin) {
    let mut lines = BufReader::new(output).lines();
    let exchange = async {
        for _ in 0..2 {
            input.write_all(requests().as_bytes()).await.unwrap();
            sleep(Duration::from_millis(500)).await;
            for _ in 0..20 {
                while !is_whole_reply(&lines.next_line().await.unwrap().unwrap()) {}
            }
        }
        input.shutdown().await.unwrap();
        drop(input);
        server.wait().await.unwrap()
    };
    assert!(timeout(PATIENCE, exchange).await.unwrap().success());
}

#[tokio::test]
async fn non_blocking_pipes_are_waited_for() {
    if has_served().await {
        return;
    }
    let ((input, their_input), (their_output, output)) = (pipe().unwrap(), pipe().unwrap());
    let server = launch(
        their_input.into_nonblocking_fd().unwrap(),
        their_output.into_nonblocking_fd().unwrap(),
    );
    assert_waits(server, input, output).await;
}

#[tokio::test]
async fn one_non_blocking_socket_may_be_both_streams() {
    if has_served().await {
        return;
    }
    let (ours, theirs) = UnixStream::pair().unwrap();
    let theirs = OwnedFd::from(theirs.into_std().unwrap());
    let (output, input) = ours.into_split();
    let server = launch(theirs.try_clone().unwrap(), theirs);
    assert_waits(server, input, output).await;
}

#[tokio::test]
async fn both_streams_may_be_files() {
    if has_served().await {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["input", "output"].map(|name| folder.path().join(name));
    fs::write(&input, requests()).unwrap();
    let mut server = launch(File::open(input).unwrap(), File::create(&output).unwrap());
    assert!(timeout(PATIENCE, server.wait()).await.unwrap().unwrap().success());
    let written = fs::read_to_string(output).unwrap();
    assert_eq!(written.lines().filter(|line| is_whole_reply(line)).count(), 20);
}

#[tokio::test]
async fn a_program_ends_on_a_signal_while_its_input_is_open() {
    if has_served().await {
        return;
    }
    let mut server = launch(Stdio::piped(), Stdio::piped());
    let mut input = server.stdin.take().unwrap();
    input.write_all((call(1, "large") + "\n").as_bytes()).await.unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    while !is_whole_reply(&lines.next_line().await.unwrap().unwrap()) {}

    let kill = format!("kill -TERM {}", server.id().unwrap());
    assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    assert!(timeout(PATIENCE, server.wait()).await.unwrap().unwrap().success());
}
