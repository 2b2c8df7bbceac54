use std::convert::Infallible;
use std::fmt;
use std::panic::panic_any;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame};
use mcp_lambda::testing::TestFunction;
use mcp_tower::{McpService, NoArgs, Progress, Tool};
use serde_json::{Value, json};
use tests::lambda::{Door, messages, reply, text, with_progress};
use tests::tool_call;

use super::server;

/// A body that gives so many chunks and then breaks.
#[derive(Clone, Copy)]
struct Brittle {
    chunks: u8,
    panics: bool,
}

impl Body for Brittle {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        if self.chunks == 0 {
            assert!(!self.panics, "secret");
            return Poll::Ready(Some(Err("secret")));
        }
        self.chunks -= 1;
        Poll::Ready(Some(Ok(Frame::data("data: 1\n\n".into()))))
    }
}

fn serving(body: Brittle, media_type: &'static str) -> TestFunction {
    TestFunction::new(tower::service_fn(move |_| async move {
        Ok::<_, Infallible>(
            Response::builder()
                .header("content-type", media_type)
                .body(body)
                .unwrap(),
        )
    }))
}

fn internal_error() -> Value {
    json!({ "jsonrpc": "2.0", "error": { "code": 500, "message": "internal error" } })
}

#[tokio::test]
async fn a_panic_in_a_tool_or_a_route_answers_that_request_alone() {
    let server = server().tool(Tool::new("crash", "Panics."), async |_: NoArgs, cx| -> Result<(), _> {
        cx.progress(Progress::new(1));
        tokio::task::yield_now().await;
        panic!("secret")
    });
    let router = Router::new()
        .route_service("/mcp", McpService::new(server.build().unwrap()))
        .route("/crash", get(async || -> () { panic!("secret") }));
    for function in [TestFunction::new(router.clone()), TestFunction::new(router).streaming()] {
        let answer = function
            .invoke(&Door::Url.post(&with_progress("crash", json!({}))))
            .await
            .unwrap();
        assert!(text(&answer).unwrap_err().starts_with("internal error (reference"));

        let answer = function.invoke(&Door::Url.get("/crash")).await.unwrap();
        assert_eq!((&answer["statusCode"], reply(&answer)), (&json!(500), internal_error()));

        let answer = function
            .invoke(&Door::Url.post(&tool_call("hello", json!({}))))
            .await
            .unwrap();
        assert_eq!(text(&answer), Ok("hello".into()));
    }
}

#[tokio::test]
async fn a_service_that_fails_gets_500() {
    let function = TestFunction::new(tower::service_fn(async |_| Err::<Response<String>, _>("secret")));
    let answer = function.invoke(&Door::Alb.get("/")).await.unwrap();
    assert_eq!((&answer["statusCode"], reply(&answer)), (&json!(500), internal_error()));
}

#[tokio::test]
async fn a_body_that_breaks_never_looks_complete() {
    let event = Door::Url.get("/");
    for panics in [true, false] {
        let (at_once, later) = (Brittle { chunks: 0, panics }, Brittle { chunks: 2, panics });
        for function in [serving(later, "text/plain"), serving(at_once, "text/plain").streaming()] {
            let answer = function.invoke(&event).await.unwrap();
            assert_eq!((&answer["statusCode"], reply(&answer)), (&json!(500), internal_error()));
        }

        let answer = serving(later, "text/event-stream")
            .streaming()
            .invoke(&event)
            .await
            .unwrap();
        assert_eq!(messages(&answer), [json!(1), json!(1), internal_error()]);
        assert!(answer["body"].as_str().unwrap().contains("\n\nevent: error\n"));

        let answer = serving(later, "text/plain").streaming().invoke(&event).await.unwrap();
        let last_line = answer["body"].as_str().unwrap().lines().next_back().unwrap();
        assert_eq!(serde_json::from_str::<Value>(last_line).unwrap(), internal_error());
    }
}

/// An error, a panic's payload or a body, which misbehaves when it is shown or dropped.
#[derive(Debug)]
enum Unruly {
    DisplayFails,
    DisplayPanics,
    /// With a payload that does the same.
    DropPanics,
}

impl fmt::Display for Unruly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DisplayFails => Err(fmt::Error),
            Self::DisplayPanics => panic_any(Self::DropPanics),
            Self::DropPanics => f.write_str("secret"),
        }
    }
}

impl std::error::Error for Unruly {}

impl Drop for Unruly {
    fn drop(&mut self) {
        if matches!(self, Self::DropPanics) {
            panic_any(Self::DropPanics);
        }
    }
}

impl Body for Unruly {
    type Data = Bytes;
    type Error = Self;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self>>> {
        Poll::Ready(Some(Err(Self::DisplayFails)))
    }
}

#[tokio::test(start_paused = true)]
async fn errors_payloads_and_destructors_that_misbehave_still_get_an_answer() {
    let service = tower::service_fn(async |request: http::Request<_>| match request.uri().path() {
        "/display-fails" => Err(Unruly::DisplayFails),
        "/display-panics" => Err(Unruly::DisplayPanics),
        "/error" => Err(Unruly::DropPanics),
        "/payload" => panic_any(Unruly::DropPanics),
        "/body" => Ok(Response::new(Unruly::DropPanics)),
        _ => {
            let _held = Unruly::DropPanics;
            std::future::pending().await
        }
    });
    let buffered = TestFunction::new(service).timeout(Duration::from_secs(10));
    for function in [buffered.clone(), buffered.streaming()] {
        for (path, status) in [
            ("/display-fails", 500),
            ("/display-panics", 500),
            ("/error", 500),
            ("/payload", 500),
            ("/body", 500),
            ("/late", 504),
        ] {
            // An escaped payload would panic again in the test harness.
            let invoked = tokio::spawn(function.invoke(&Door::Url.get(path))).await;
            let answer = invoked.map_err(std::mem::forget).expect(path).unwrap();
            assert_eq!(answer["statusCode"], status, "{path}");
            assert_eq!(reply(&answer)["error"]["code"], status, "{path}");
        }
    }
}
