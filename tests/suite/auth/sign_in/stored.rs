//! What outlives an instance: on Lambda, and from one release to the next.

use axum::Router;
use axum::body::Body;
use http::request::Parts;
use http::{Method, Response};
use mcp_lambda::testing::TestFunction;
use mcp_tower::{Caller, McpService};
use serde_json::{Map, Value, json};
use tests::Client;

use super::fixture::{App, Browser, Page, REDIRECT, STATE_KEY, instance, login, service};
use crate::fixtures::access::{answer, bearing, builder};
use crate::fixtures::backend::{Remote, stored_job};

/// Format 1 of a registered client's id, of its tokens, and of their record. They were written with a clock ten years
/// ahead, so that they have not expired. Never change this file.
const SAMPLE: &str = include_str!("format-1.json");

/// Stands for a function URL, where each request starts a new instance.
async fn function_url(start: impl Fn() -> McpService + Clone + Send + Sync + 'static) -> App {
    let invoke = async move |request: Parts, body: String| {
        let headers = request.headers.iter();
        let mut headers: Map<_, _> = headers
            .map(|(name, value)| (name.to_string(), value.to_str().unwrap().into()))
            .collect();
        let cookies = headers.remove("cookie").unwrap_or_default();
        let cookies: Vec<_> = cookies.as_str().into_iter().flat_map(|line| line.split("; ")).collect();
        let event = json!({
            "version": "2.0", "rawPath": request.uri.path(), "rawQueryString": request.uri.query().unwrap_or_default(),
            "requestContext": { "http": { "method": request.method.as_str() } },
            "headers": headers, "cookies": cookies, "body": body,
        });
        let invocation = TestFunction::new(start()).invoke(&event);
        let answer = invocation.await.unwrap();
        let mut response = Response::builder().status(answer["statusCode"].as_u64().unwrap() as u16);
        for (name, value) in answer["headers"].as_object().unwrap() {
            response = response.header(name, value.as_str().unwrap());
        }
        for cookie in answer["cookies"].as_array().into_iter().flatten() {
            response = response.header("set-cookie", cookie.as_str().unwrap());
        }
        let body = answer["body"].as_str().unwrap_or_default().to_owned();
        response.body(Body::from(body)).unwrap()
    };
    App::of(Client::of(Router::new().fallback(invoke)).await)
}

#[tokio::test]
async fn on_lambda_with_a_backend_no_step_needs_the_instance_of_the_last() {
    let backend = Remote::new();
    let app = function_url(move || service(&backend, login())).await;
    let registered = app.register(&json!({ "redirect_uris": [REDIRECT] })).await;
    let app = app.named(&registered.get("client_id"), REDIRECT);
    let to_login = Browser::default().authorize(&app, &[("scope", "read write")]).await;
    let mut browser = Browser::of("ada");
    let page = browser.visit(&app, &to_login.param("next")).await;
    let back = browser.decide(&app, &page, "allow").await;
    assert_eq!(back.param("state"), "a b&c");
    let tokens = app.refresh(&app.redeem(&back, &[]).await, &[]).await;
    assert_eq!(app.whoami(&tokens).await, "ada read write");
    app.post("revoke", &[("token", &tokens.get("refresh_token"))]).await;
    assert_eq!(app.whoami(&tokens).await, "401");
}

#[tokio::test]
async fn on_lambda_without_a_backend_it_refuses_and_says_what_to_do() {
    let start = || McpService::new(builder().state_keys([STATE_KEY]).build().unwrap()).authenticator(login());
    let app = function_url(start).await;
    let call = Page::fetch(&app.server, Method::POST, tests::legacy("ping", json!({})).to_string()).await;
    assert_eq!(call.status, 500);
    let page = Browser::of("ada").authorize(&app, &[]).await;
    assert_eq!(page.status, 500);
    assert!(page.text.contains("give the server a backend"), "{page:?}");
}

#[tokio::test]
async fn a_client_tokens_and_a_record_of_format_1_still_work() {
    let sample: Value = serde_json::from_str(SAMPLE).unwrap();
    let text = |name: &str| sample[name].as_str().unwrap();
    let (backend, sign_in) = (Remote::restoring(vec![stored_job(&sample["record"])]), login());
    let app = instance(&backend, sign_in.clone())
        .await
        .named(text("clientId"), REDIRECT);
    let secret = ("client_secret", text("clientSecret"));
    let back = Browser::of("bob").allow(&app, &[]).await;
    assert_eq!(app.redeem(&back, &[secret]).await.outcome(), "ok");
    assert_eq!(
        sign_in.connections(&Caller::new("bob")).await.unwrap()[0].client_name,
        "Sample"
    );

    assert_eq!(
        answer(&bearing(&app.server, text("accessToken")), "private").await,
        "ada read write"
    );
    let form = [
        ("grant_type", "refresh_token"),
        ("refresh_token", text("refreshToken")),
        secret,
    ];
    assert_eq!(app.whoami(&app.post("token", &form).await).await, "ada read write");
}
