use axum::http::Method;
use serde_json::{Value, json};
use tests::{Client, Program, tool_call};

use super::{call, run, start};

/// Sends what the `curl` line that `orders` printed would send. `tests/interop/run` runs the line itself.
pub(super) async fn follow_curl_line(orders: &mut Program) -> (String, Value) {
    let mut printed = String::new();
    let line = loop {
        let line = orders.stdout.next_line().await.unwrap().expect("no curl line");
        printed += &line;
        if let Some(line) = line.trim().strip_prefix("curl -sS http://") {
            break line.to_owned();
        }
    };
    let [url, header, " -d ", body, ""] = line.split('\'').collect::<Vec<_>>()[..] else {
        panic!("{line}")
    };
    let (address, (name, value)) = (url.strip_suffix("/mcp -H ").unwrap(), header.split_once(": ").unwrap());
    let curl = Client::new(address.parse().unwrap())
        .with("accept", "*/*")
        .with(name, value);
    (printed, curl.send(Method::POST, body.to_owned()).await.json().await)
}

#[tokio::test]
async fn prints_how_to_connect_and_a_curl_line_that_works() {
    let mut orders = start(&[]).await;
    let (printed, reply) = follow_curl_line(&mut orders).await;
    assert!(printed.contains(&format!(
        "claude mcp add --transport http orders http://{}/mcp",
        orders.client.address()
    )));
    assert_eq!(
        reply["result"]["structuredContent"]["version"],
        env!("CARGO_PKG_VERSION")
    );
}

#[tokio::test]
async fn a_final_slash_in_the_url_does_no_harm() {
    let orders = start(&[]).await;
    assert_eq!(
        call(&orders.client.at("/mcp/"), "order_get", json!({ "id": 1 })).await["id"],
        1
    );
}

#[tokio::test]
async fn bad_arguments_get_the_usage() {
    for args in [
        &["--stido"][..],
        &["8080"],
        &["http://127.0.0.1:0/mcp"],
        &["127.0.0.1:0", "--stdio"],
        &[""],
    ] {
        let output = run(args, &[], &[]).await;
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), &output.stdout[..]),
            (Some(2), &[][..]),
            "{args:?}"
        );
        assert!(
            message.contains(&format!("`{}`", args.join(" "))) && message.contains("usage: orders"),
            "{message}"
        );
    }
    let help = run(&["--help"], &[], &[]).await;
    assert!(help.status.success() && help.stdout.starts_with(b"usage: orders [ADDRESS | --stdio]"));
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = busy.local_addr().unwrap().to_string();
    let output = run(&[&address], &[], &[]).await;
    assert_eq!(output.status.code(), Some(1));
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains(&format!("orders: cannot listen on {address}: "))
    );
}

#[tokio::test]
async fn on_stdio_replies_go_to_stdout_and_logs_to_stderr() {
    let output = run(&["--stdio"], &[], &[tool_call("order_get", json!({ "id": 1 }))]).await;
    assert!(output.status.success());
    let reply: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(reply["result"]["structuredContent"]["customer"], "Corner Café");
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.contains("order_get") && !log.contains("Corner"), "{log}");
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_ends_subscriptions_and_then_the_process() {
    for signal in ["INT", "TERM"] {
        let mut orders = start(&[]).await;
        let listener = super::interaction::listen(&orders.client).await;

        let kill = format!("kill -{signal} {}", orders.child.id().unwrap());
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );

        let [last] = &listener.events().await[..] else {
            panic!("the stream should end with one reply")
        };
        assert!(last["result"].is_object(), "{last}");
        assert_eq!(orders.child.wait().await.unwrap().code(), Some(0), "{signal}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn ready_needs_no_key_and_fails_after_a_signal_while_requests_are_still_served() {
    let mut orders = start(&[("ORDERS_WRITE_KEY", &"k".repeat(32))]).await;
    let ready = orders.client.at("/ready");
    assert_eq!(ready.send(Method::GET, "").await.status, 200);

    let kill = format!("kill -TERM {}", orders.child.id().unwrap());
    let signalled = std::process::Command::new("sh").args(["-c", &kill]).status();
    assert!(signalled.unwrap().success());
    let failing = async { while ready.send(Method::GET, "").await.status != 503 {} };
    let patience = std::time::Duration::from_secs(60);
    tokio::time::timeout(patience, failing).await.expect("it stayed ready");
    assert_eq!(orders.client.post(&tool_call("status", json!({}))).await.status, 200);
    assert_eq!(orders.child.wait().await.unwrap().code(), Some(0));
}
