use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http::Method;
use http_body_util::{BodyExt, Full};
use mcp_tower::{McpService, NoArgs, Server, Tool};
use serde_json::{Value, json};
use tests::{Client, legacy, serve, tool_call};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::ServiceExt;

use crate::fixtures::transport::server;

fn ping() -> Value {
    legacy("ping", json!({}))
}

#[tokio::test]
async fn it_is_an_infallible_service_over_any_body() {
    async fn post<S, B>(service: S, body: B) -> S::Response
    where
        S: tower::Service<http::Request<B>, Error = Infallible, Future: Send> + Clone + Send + Sync,
    {
        let request = http::Request::post("/")
            .header("content-type", "application/json")
            .body(body)
            .unwrap();
        service.oneshot(request).await.unwrap()
    }

    let (service, text) = (McpService::new(server()), ping().to_string());
    for response in [
        post(service.clone(), text.clone()).await,
        post(service, Full::<Bytes>::from(text)).await,
    ] {
        assert_eq!(
            response.collect().await.unwrap().to_bytes(),
            r#"{"jsonrpc":"2.0","id":1,"result":{}}"#
        );
    }
}

#[tokio::test]
async fn it_answers_on_any_path_except_well_known_ones() {
    let client = serve(McpService::new(server())).await;
    for path in ["/", "/mcp/", "/a/b?c=d"] {
        assert_eq!(client.at(path).post(&ping()).await.status, 200, "{path}");
    }
    for method in [Method::GET, Method::POST] {
        assert_eq!(
            client
                .at("/.well-known/oauth-protected-resource/mcp")
                .send(method, "")
                .await
                .status,
            404
        );
    }
}

#[tokio::test]
async fn a_list_is_the_same_whether_it_is_shared_or_written_for_the_caller() {
    struct ShowsAll;
    impl mcp_tower::Interceptor for ShowsAll {}

    let tools = || Server::builder("test", "1.0").tool(Tool::new("t", "A tool."), |_: NoArgs, _cx| async { Ok(()) });
    let mut lists = Vec::new();
    for server in [tools(), tools().interceptor(ShowsAll)] {
        let client = serve(McpService::new(server.build().unwrap())).await;
        let reply = client.post(&legacy("tools/list", json!({}))).await;
        lists.push((reply.header("content-length").to_owned(), reply.text().await));
    }
    assert_eq!(
        (&lists[0], lists[0].1.len().to_string()),
        (&lists[1], lists[0].0.clone())
    );
}

#[tokio::test]
async fn a_notification_gets_an_empty_202() {
    let client = serve(McpService::new(server())).await;
    let reply = client
        .post(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }))
        .await;
    assert_eq!((reply.status.as_u16(), reply.text().await), (202, String::new()));
}

#[tokio::test]
async fn the_reply_has_a_type_that_was_allowed() {
    let client = serve(McpService::new(server())).await;
    assert_eq!(
        client.without("accept").post(&ping()).await.header("content-type"),
        "application/json"
    );
    for (accept, expected) in [
        ("", "application/json"),
        ("*/*", "application/json"),
        ("Application/JSON", "application/json"),
        ("application/*;q=0.1", "application/json"),
        ("text/event-stream,application/json", "application/json"),
        ("text/html, image/gif, *; q=.2, */*; q=.2", "application/json"),
        ("text/event-stream", "text/event-stream"),
        ("text/*", "text/event-stream"),
        ("application/json;q=0, */*", "text/event-stream"),
    ] {
        let reply = client.with("accept", accept).post(&ping()).await;
        assert_eq!(
            (reply.status.as_u16(), reply.header("content-type")),
            (200, expected),
            "{accept}"
        );
        let message = if expected == "application/json" {
            reply.json().await
        } else {
            reply.events().await.remove(0)
        };
        assert_eq!(message["result"], json!({}));
    }
}

#[tokio::test]
async fn json_is_recognised_however_its_type_is_written() {
    let client = serve(McpService::new(server())).await;
    for media_type in [
        "application/json; charset=utf-8",
        "application/json;charset=\"UTF-8\"",
        "Application/JSON",
        "application/json;",
    ] {
        assert_eq!(
            client.with("content-type", media_type).post(&ping()).await.status,
            200,
            "{media_type}"
        );
    }
}

#[tokio::test]
async fn an_http_error_is_json_that_names_the_cause() {
    let client = serve(McpService::new(server()).max_body_size(100)).await;
    for (reply, status, cause) in [
        (client.send(Method::GET, "").await, 405, "POST"),
        (client.send(Method::DELETE, "").await, 405, "POST"),
        (client.with("accept", "text/html").post(&ping()).await, 406, "Accept"),
        (
            client.with("content-type", "text/plain").post(&ping()).await,
            415,
            "Content-Type",
        ),
        (client.without("content-type").post(&ping()).await, 415, "Content-Type"),
        (
            client.with("content-encoding", "gzip").post(&ping()).await,
            415,
            "Content-Encoding",
        ),
        (client.send(Method::POST, " ".repeat(101)).await, 413, "100 bytes"),
    ] {
        assert_eq!(
            (reply.status.as_u16(), reply.header("allow") == "POST"),
            (status, status == 405)
        );
        let error = reply.json().await["error"].take();
        assert!(error["message"].as_str().unwrap().contains(cause), "{error}");
    }
    assert_eq!(
        client
            .send(Method::POST, format!("{:100}", ping().to_string()))
            .await
            .status,
        200
    );
}

/// The status line of the answer to a request that is never finished.
async fn unfinished(client: &Client, rest: &str) -> String {
    let mut stream = TcpStream::connect(client.address()).await.unwrap();
    let request = format!("POST / HTTP/1.1\r\nhost: a\r\ncontent-type: application/json\r\n{rest}");
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    String::from_utf8_lossy(&status).into_owned()
}

#[tokio::test]
async fn the_body_limit_holds_while_reading() {
    let client = serve(McpService::new(server()).max_body_size(4)).await;
    assert_eq!(unfinished(&client, "content-length: 5\r\n\r\n").await, "HTTP/1.1 413");
    assert_eq!(
        unfinished(&client, "transfer-encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n").await,
        "HTTP/1.1 413"
    );
    let client = serve(McpService::new(server())).await;
    assert_eq!(
        unfinished(&client, "content-length: 4194305\r\n\r\n").await,
        "HTTP/1.1 413"
    );
}

#[tokio::test]
async fn a_stalled_upload_times_out() {
    let client = serve(McpService::new(server()).upload_timeout(Duration::from_millis(20))).await;
    assert_eq!(unfinished(&client, "content-length: 5\r\n\r\n{").await, "HTTP/1.1 408");
}

#[tokio::test]
async fn a_call_times_out_by_its_tool_or_else_by_its_server() {
    let impatient = Server::builder("test", "1.0")
        .timeout(Duration::from_millis(10))
        .tool(Tool::new("brief", "Never end."), |_: NoArgs, _cx| {
            std::future::pending::<Result<(), _>>()
        });
    for server in [server(), impatient.build().unwrap()] {
        let reply = serve(McpService::new(server))
            .await
            .post(&tool_call("brief", json!({})))
            .await
            .json()
            .await;
        assert_eq!(reply["result"]["isError"], true);
        assert!(
            reply["result"]["content"][0]["text"]
                .as_str()
                .unwrap()
                .starts_with("timed out"),
            "{reply}"
        );
    }
}

#[tokio::test]
async fn a_handler_sees_the_request() {
    let server = Server::builder("test", "1.0").tool(Tool::new("t", "Look."), |_: NoArgs, cx| async move {
        let (tenant, layered) = (&cx.headers()["x-tenant"], cx.extensions().get::<u8>());
        Ok(format!(
            "{} {:?} {} {tenant:?} {layered:?}",
            cx.request_id(),
            cx.name(),
            cx.meta()["k"]
        ))
    });
    let router = axum::Router::new().route_service("/mcp", McpService::new(server.build().unwrap()));
    let client = Client::of(router.layer(axum::Extension(7_u8)))
        .await
        .with("x-tenant", "a");
    let reply = client
        .post(&legacy("tools/call", json!({ "name": "t", "_meta": { "k": 2 } })))
        .await
        .json()
        .await;
    assert_eq!(reply["result"]["content"][0]["text"], r#"1 Some("t") 2 "a" Some(7)"#);
}
