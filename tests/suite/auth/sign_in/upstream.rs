//! Acting with the user's own token at the provider.

use std::time::Duration;

use hyper_util::client::legacy;
use hyper_util::rt::TokioExecutor;
use mcp_tower::auth::SignIn;
use mcp_tower::endpoint::{Api, Endpoint};
use mcp_tower::{Caller, Context, McpService, NoArgs, Tasks, Tool};
use serde_json::json;
use tests::modern;
use tokio::task::JoinSet;

use super::fixture::{App, Browser, sharing};
use super::stand_in::{Account, SHAPES, Shape, StandIn};
use crate::exchange::logs::Log;
use crate::fixtures::access::{Trail, answer, skip};
use crate::fixtures::backend::Remote;
use crate::fixtures::peer::soon;

/// The tool `act` and the task `job` note the provider's token, and `profile` calls the provider's API.
async fn instance(provider: &StandIn, backend: &Remote, used: &Trail) -> (App, SignIn) {
    let sign_in = provider.sign_in(&["anyone"]);
    let (keeper, used) = (sign_in.clone(), used.clone());
    let act = async move |_: NoArgs, cx: Context| {
        used.add(keeper.provider_token(cx.caller()).await?);
        Ok("acted")
    };
    let http = legacy::Client::builder(TokioExecutor::new()).build_http();
    let api = Api::remote(&provider.url(), http).as_user(&sign_in);
    let server = sharing(backend)
        .tasks(Tasks::new(backend.clone()))
        .tool(Tool::new("act", "Act."), act.clone())
        .tool(Tool::new("job", "Act later.").require_task(), act)
        .merge(api.tool(Tool::new("profile", "Read the profile."), Endpoint::get("/api/v3/user")));
    let service = McpService::new(server.build().unwrap()).authenticator(sign_in.clone());
    (App::of(tests::serve(service).await), sign_in)
}

#[tokio::test]
async fn a_tool_a_task_and_an_api_act_with_the_users_token() {
    let (provider, used) = (
        StandIn::start(Shape::GitHub, Account::at_work()).await,
        Trail::default(),
    );
    let (app, _) = instance(&provider, &Remote::new(), &used).await;
    let client = app.bearing(&provider.connect(&app).await);
    assert_eq!(answer(&client, "act").await, "acted");
    assert_eq!(used.take(), ["canary-access-1"]);
    assert!(answer(&client, "profile").await.contains("ada-l"));

    let capabilities = json!({ "extensions": { "io.modelcontextprotocol/tasks": {} } });
    let meta = json!({ "io.modelcontextprotocol/clientCapabilities": capabilities });
    let call = modern("tools/call", json!({ "name": "job", "_meta": meta }));
    assert_eq!(client.post(&call).await.json().await["result"]["resultType"], "task");
    let in_the_task = soon(async {
        loop {
            if let Some(token) = used.take().pop() {
                return token;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    });
    assert_eq!(in_the_task.await, "canary-access-1");
}

#[tokio::test]
async fn parallel_calls_on_two_instances_refresh_it_once() {
    let provider = StandIn::start(Shape::Google, Account::at_work()).await;
    let (backend, used) = (Remote::new(), Trail::default());
    let start = || instance(&provider, &backend, &used);
    let apps = [start().await.0, start().await.0];
    let tokens = provider.connect(&apps[0]).await;
    skip(3000).await;
    let tokens = apps[0].refresh(&tokens, &[]).await;
    skip(600).await;
    let mut calls = JoinSet::new();
    for client in apps.iter().cycle().take(6).map(|app| app.bearing(&tokens)) {
        calls.spawn(async move { answer(&client, "act").await });
    }
    assert_eq!(calls.join_all().await, ["acted"; 6]);
    assert_eq!(used.take(), ["canary-access-2"; 6]);
    assert_eq!(provider.account().heard.matches("grant_type=refresh_token").count(), 1);
}

#[tokio::test]
async fn there_is_none_for_another_user_or_once_the_provider_refuses_to_refresh_it() {
    let provider = StandIn::start(Shape::GitHub, Account::at_work()).await;
    let (app, sign_in) = instance(&provider, &Remote::new(), &Trail::default()).await;
    let user = Caller::new("583231");
    provider.connect(&app).await;
    assert_eq!(sign_in.provider_token(&user).await.unwrap(), "canary-access-1");
    for other in [Caller::anonymous(), Caller::new("1"), user.clone().with_tenant("acme")] {
        sign_in.provider_token(&other).await.unwrap_err();
    }
    provider.account().is_revoked = true;
    skip(3600).await;
    let error = sign_in.provider_token(&user).await.unwrap_err();
    assert!(error.to_string().contains("connect this server again"), "{error}");
    assert!(sign_in.connections(&user).await.unwrap().is_empty());
}

#[tokio::test]
async fn it_never_reaches_the_client_the_backend_or_the_log_and_the_clients_never_reaches_the_provider() {
    let (log, _guard) = Log::start();
    for shape in SHAPES {
        let (provider, backend) = (StandIn::start(shape, Account::at_work()).await, Remote::new());
        let ((app, _), mut browser) = (
            instance(&provider, &backend, &Trail::default()).await,
            Browser::default(),
        );
        let callback = provider.callback(&mut browser, &app).await;
        let back = browser.visit(&app, &callback).await;
        let tokens = app.redeem(&back, &[]).await;
        let refreshed = app.refresh(&tokens, &[]).await;
        let profile = answer(&app.bearing(&refreshed), "profile").await;
        assert!(profile.contains("ada-l"), "{profile}");

        let stored = backend.take_traffic().written.concat();
        let stored = String::from_utf8_lossy(&stored);
        assert!(!stored.is_empty());
        assert!(!format!("{back:?} {tokens:?} {refreshed:?} {stored}").contains("canary"));
        assert!(!provider.account().heard.contains("mcp_"));
        log.take("oauth/callback").await;
    }
}
