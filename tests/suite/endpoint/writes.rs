//! A write that may have run is never reported as if it had not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::StatusCode;
use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use mcp_tower::McpService;
use tests::{serve, tool_call};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Notify;

use super::*;

const MAY_HAVE_RUN: &str = "The request may have taken effect";

async fn message(api: &Api, tool: Tool, endpoint: Endpoint) -> String {
    let error = call(&server(api.tool(tool, endpoint)), json!({})).await.unwrap_err();
    error.message().into()
}

fn remote(address: std::net::SocketAddr) -> Api {
    let client = legacy::Client::builder(TokioExecutor::new()).build_http();
    Api::remote(&format!("http://{address}"), client)
}

#[tokio::test]
async fn a_redirect_or_a_server_error_leaves_a_write_in_doubt() {
    for (status, is_in_doubt) in [
        (302, true),
        (303, true),
        (307, false),
        (409, false),
        (500, true),
        (504, true),
    ] {
        let api = Api::in_process(Router::new().fallback(async move || StatusCode::from_u16(status).unwrap()));
        for (tool, endpoint, is_write) in [
            (it(), Endpoint::post("/"), true),
            (it(), Endpoint::delete("/"), true),
            (it().destructive(true), Endpoint::get("/"), true),
            (it(), Endpoint::get("/"), false),
            (it().read_only(), Endpoint::post("/"), false),
        ] {
            let message = message(&api, tool, endpoint).await;
            assert_eq!(
                message.contains(MAY_HAVE_RUN),
                is_write && is_in_doubt,
                "{status}: {message}"
            );
        }
    }
}

#[tokio::test]
async fn a_connection_that_breaks_after_a_write_was_sent_does_not_invite_another() {
    for (sent, expected) in [
        ("", MAY_HAVE_RUN),
        ("nonsense\r\n\r\n", MAY_HAVE_RUN),
        ("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf", "Do not repeat"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\n\0", "Do not repeat"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let api = remote(listener.local_addr().unwrap());
        let upstream = async {
            let (mut socket, _) = listener.accept().await.unwrap();
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n") {
                request.push(socket.read_u8().await.unwrap());
            }
            socket.write_all(sent.as_bytes()).await.unwrap();
        };
        let (message, ()) = tokio::join!(message(&api, it(), Endpoint::post("/")), upstream);
        assert!(message.contains(expected), "{sent:?}: {message}");
    }
}

#[tokio::test]
async fn a_write_whose_connection_is_refused_has_not_run() {
    // The port is held, and nothing listens on it.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let message = message(&remote(socket.local_addr().unwrap()), it(), Endpoint::post("/")).await;
    assert!(message.starts_with("internal error"), "{message}");
}

#[tokio::test]
async fn a_write_that_times_out_is_finished_and_the_model_is_told_to_check() {
    let (release, is_done) = (Arc::new(Notify::new()), Arc::new(AtomicBool::new(false)));
    let router = Router::new().fallback({
        let (release, is_done) = (release.clone(), is_done.clone());
        async move || {
            release.notified().await;
            is_done.store(true, Relaxed);
        }
    });
    let tool = Api::in_process(router).tool(it().timeout(Duration::from_millis(50)), Endpoint::post("/"));
    let service = McpService::new(server(tool));
    let client = serve(service.clone()).await;
    let reply = client.post(&tool_call("it", json!({}))).await.json().await;
    assert!(text_of(&reply["result"]).contains("check its effect"), "{reply}");
    release.notify_one();
    service.shutdown().await;
    assert!(is_done.load(Relaxed));
}
