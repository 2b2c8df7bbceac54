//! Strangers who make the server ask other sites.

use axum::Router;
use http::{HeaderMap, Uri};
use mcp_tower::McpService;
use serde_json::json;
use tests::Client;
use tokio::task::JoinSet;

use super::fixture::{App, Browser, REDIRECT, login, service};
use super::stand_in::{Account, Shape, StandIn};
use crate::fixtures::backend::Remote;

/// `app` from two addresses, which a header makes up.
async fn stranger_and_user(service: McpService) -> [App; 2] {
    let service = service.peer_address(|request| request.headers.get("x-peer")?.to_str().ok()?.parse().ok());
    let app = App::of(Client::of(Router::new().fallback_service(service)).await);
    ["192.0.2.1", "192.0.2.2"].map(|address| app.with("x-peer", address))
}

#[tokio::test]
async fn documents_that_hang_do_not_lock_out_a_new_client() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let publish = async |uri: Uri, headers: HeaderMap| {
        if uri.path() != "/good" {
            std::future::pending::<()>().await;
        }
        let id = format!("http://{}/good", headers["host"].to_str().unwrap());
        json!({ "client_id": id, "redirect_uris": [REDIRECT] }).to_string()
    };
    let origin = format!("http://{}", Client::of(Router::new().fallback(publish)).await.address());
    let [stranger, user] = stranger_and_user(service(&Remote::new(), login()).allow_outbound([&origin])).await;
    let mut flood = JoinSet::new();
    for number in 0..257 {
        let forged = format!("198.51.{}.{}", number / 256, number % 256);
        let app = stranger.with("x-peer", "10.0.0.5").with("x-forwarded-for", &forged);
        let app = app.named(&format!("{origin}/{number}"), REDIRECT);
        flood.spawn(async move { Browser::default().authorize(&app, &[]).await });
    }
    flood.join_next().await.unwrap().unwrap().assert_is_dead_end(503);
    let user = user.named(&format!("{origin}/good"), REDIRECT);
    user.connect("ada", &[]).await;
}

#[tokio::test]
async fn a_flood_of_failing_codes_is_kept_from_the_provider_and_locks_out_nobody_else() {
    flood_with_codes(|senders| senders).await;
}

#[tokio::test]
async fn a_flood_of_codes_through_a_proxy_locks_out_nobody_else_behind_it() {
    for proxy in ["10.0.0.1", "::1", "unknown"] {
        // Each claims to be the other, and the proxies add the truth.
        let hops = [
            "é, 192.0.2.2, 192.0.2.1:4000, 10.0.0.2",
            "192.0.2.1, 192.0.2.2, 10.0.0.2",
        ];
        flood_with_codes(|[app, _]| hops.map(|hops| app.with("x-peer", proxy).with("x-forwarded-for", hops))).await;
    }
}

#[tokio::test]
async fn a_public_peer_cannot_pass_its_flood_off_as_anothers() {
    flood_with_codes(|[stranger, user]| [stranger.with("x-forwarded-for", "192.0.2.2"), user]).await;
}

#[tokio::test]
async fn a_private_peer_cannot_lock_out_the_client_of_another() {
    let claim = |app: &App, peer| app.with("x-peer", peer).with("x-forwarded-for", "192.0.2.2");
    flood_with_codes(|[app, _]| [claim(&app, "10.0.0.5"), claim(&app, "10.0.0.1")]).await;
}

/// `route` says how the stranger and the user reach the server.
async fn flood_with_codes(route: impl Fn([App; 2]) -> [App; 2]) {
    let provider = StandIn::start(Shape::GitHub, Account::at_work()).await;
    let [stranger, user] = route(stranger_and_user(service(&Remote::new(), provider.sign_in(&["anyone"]))).await);
    let mut browser = Browser::default();
    let callback = provider.callback(&mut browser, &stranger).await;
    provider.account().is_down = true;
    let mut flood = JoinSet::new();
    for _ in 0..100 {
        let (mut browser, app, callback) = (browser.clone(), stranger.clone(), callback.clone());
        flood.spawn(async move { browser.visit(&app, &callback).await.assert_is_dead_end(503) });
    }
    flood.join_all().await;
    let asked = provider.account().heard.matches("/access_token").count();
    assert!((10..100).contains(&asked), "{asked}");
    provider.account().is_down = false;
    assert_eq!(provider.connect(&user).await.outcome(), "ok");
}
