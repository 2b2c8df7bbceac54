//! Codes, tokens and connections.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_tower::backend::Memory;
use mcp_tower::{BoxError, Caller, Error};
use serde_json::json;
use tests::legacy;
use tokio::task::{JoinSet, yield_now};

use super::fixture::{App, Browser, REDIRECT, VERIFIER, alone, instance, login, login_at, service};
use crate::exchange::logs::Log;
use crate::fixtures::access::{answer, challenge, skip};
use crate::fixtures::backend::{Network, Remote};

#[tokio::test]
async fn a_code_needs_its_verifier_its_client_its_redirect_and_its_resource() {
    let app = alone(login()).await;
    let back = Browser::of("ada").allow(&app, &[]).await;
    for (name, value, outcome) in [
        ("code_verifier", "", "invalid_grant"),
        ("code_verifier", &VERIFIER.to_lowercase(), "invalid_grant"),
        ("client_id", "vault", "invalid_grant"),
        ("client_id", "nobody", "invalid_client"),
        ("redirect_uri", "https://evil.test/callback", "invalid_grant"),
        ("resource", "https://bank.test/mcp", "invalid_target"),
        ("grant_type", "password", "unsupported_grant_type"),
        ("resource", "https://shop.test/mcp?tenant=1", "ok"),
    ] {
        let answer = app.redeem(&back, &[(name, value), ("client_secret", "hush")]).await;
        assert_eq!(answer.outcome(), outcome, "{name}={value}");
    }
}

#[tokio::test]
async fn a_code_that_is_used_twice_ends_its_connection() {
    let app = alone(login()).await;
    let back = Browser::of("ada").allow(&app, &[]).await;
    let tokens = app.redeem(&back, &[]).await;
    assert_eq!(app.whoami(&tokens).await, "ada read write");
    assert_eq!(app.redeem(&back, &[]).await.outcome(), "invalid_grant");
    assert_eq!(app.whoami(&tokens).await, "401");
    assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_grant");
}

#[tokio::test]
async fn a_code_lasts_a_minute_an_access_token_fifteen_and_an_idle_connection_thirty_days() {
    let app = alone(login()).await;
    let (back, tokens) = (Browser::of("ada").allow(&app, &[]).await, app.connect("bob", &[]).await);
    skip(61).await;
    assert_eq!(app.redeem(&back, &[]).await.outcome(), "invalid_grant");
    assert_eq!(app.whoami(&tokens).await, "bob read");
    skip(14 * 60).await;
    assert_eq!(app.whoami(&tokens).await, "401");
    let tokens = app.refresh(&tokens, &[]).await;
    assert_eq!(app.whoami(&tokens).await, "bob read");
    skip(30 * 24 * 3600 + 1).await;
    assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_grant");
}

#[tokio::test]
async fn a_token_works_only_as_its_own_kind_and_at_its_own_resource() {
    let backend = Remote::new();
    let shop = instance(&backend, login()).await;
    let mut bank = instance(&backend, login_at("https://bank.test/mcp")).await;
    bank.resource.clear();
    let tokens = shop.connect("ada", &[]).await;
    assert_eq!(bank.whoami(&tokens).await, "401");
    assert_eq!(bank.refresh(&tokens, &[]).await.outcome(), "invalid_grant");

    let relabelled = tokens.get("access_token").replace("mcp_at1_", "mcp_rt1_");
    let refreshed = shop.refresh(&tokens, &[("refresh_token", &relabelled)]).await;
    assert_eq!(refreshed.outcome(), "invalid_grant");
    let wrong = shop.with("authorization", &format!("Bearer {}", tokens.get("refresh_token")));
    assert_eq!(answer(&wrong.server, "private").await, "401");
}

#[tokio::test]
async fn a_repeated_refresh_within_the_grace_signs_out_neither_process() {
    let app = alone(login()).await;
    let first = app.connect("bob", &[]).await;
    let sibling = app.refresh(&first, &[]).await;
    skip(40).await;
    let late = app.refresh(&first, &[]).await;
    skip(120).await;
    for tokens in [sibling, late] {
        assert_eq!(app.whoami(&tokens).await, "bob read");
        assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "ok");
    }
}

#[tokio::test]
async fn a_refresh_token_that_is_reused_after_the_grace_ends_its_connection_and_no_other() {
    let app = alone(login()).await;
    let (first, other) = (app.connect("bob", &[]).await, app.connect("bob", &[]).await);
    let second = app.refresh(&first, &[]).await;
    skip(61).await;
    for tokens in [&first, &second] {
        assert_eq!(app.refresh(tokens, &[]).await.outcome(), "invalid_grant");
    }
    assert_eq!(
        [app.whoami(&second).await, app.whoami(&other).await],
        ["401", "bob read"]
    );
}

/// Lets other requests run between a read and the write that follows it.
#[derive(Clone)]
struct Interleaving;

impl Network for Interleaving {
    async fn pass<T: Send>(&self, call: impl Future<Output = Result<T, BoxError>> + Send) -> Result<T, BoxError> {
        let answer = call.await;
        for _ in 0..10 {
            yield_now().await;
        }
        answer
    }
}

#[tokio::test]
async fn parallel_refreshes_on_several_instances_all_succeed_and_leave_one_family() {
    let backend = Remote::over(Memory::new(), Interleaving);
    let start = || instance(&backend, login());
    let apps = [start().await, start().await, start().await];
    let (first, mut refreshes) = (Arc::new(apps[0].connect("bob", &[]).await), JoinSet::new());
    for index in 0..6 {
        let (app, first) = (apps[index % 3].clone(), first.clone());
        refreshes.spawn(async move { app.refresh(&first, &[]).await });
    }
    let siblings = refreshes.join_all().await;
    skip(61).await;
    for tokens in &siblings[..5] {
        assert_eq!(apps[1].refresh(tokens, &[]).await.outcome(), "ok", "{tokens:?}");
    }
    // In a forked family, the last sibling's token would outlive the rotation of the others'.
    let latest = apps[0].refresh(&siblings[0], &[]).await;
    skip(61).await;
    for tokens in [&siblings[5], &latest] {
        assert_eq!(apps[2].refresh(tokens, &[]).await.outcome(), "invalid_grant");
    }
}

#[tokio::test]
async fn a_client_with_a_secret_shows_it_to_redeem_to_refresh_and_to_revoke() {
    let app = alone(login()).await;
    let metadata = json!({ "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "client_secret_basic" });
    let registered = app.register(&metadata).await;
    for (id, secret) in [
        ("vault", "hush"),
        (&registered.get("client_id"), &registered.get("client_secret")),
    ] {
        let client = app.named(id, REDIRECT);
        let basic = |secret| {
            client.with(
                "authorization",
                &format!("Basic {}", STANDARD.encode(format!("{id}:{secret}"))),
            )
        };
        let back = Browser::of("ada").allow(&client, &[]).await;
        assert_eq!(client.redeem(&back, &[]).await.outcome(), "invalid_client");
        let tokens = client.redeem(&back, &[("client_secret", secret)]).await;
        let revoked = client.post("revoke", &[("token", &tokens.get("access_token"))]).await;
        assert_eq!(revoked.outcome(), "invalid_client");
        for (client, posted, status, outcome) in [
            (&client, "", 400, "invalid_client"),
            (&client, "wrong", 400, "invalid_client"),
            (&basic("wrong"), "", 401, "invalid_client"),
            (&app, "", 400, "invalid_grant"),
            (&basic(secret), "", 200, "ok"),
            (&client, secret, 200, "ok"),
        ] {
            let answer = client.refresh(&tokens, &[("client_secret", posted)]).await;
            assert_eq!((answer.status, &*answer.outcome()), (status, outcome));
        }
    }
}

#[tokio::test]
async fn a_user_whom_either_hook_refuses_cannot_sign_in_and_loses_the_connection_at_the_next_refresh() {
    for is_service_hook in [false, true] {
        let is_gone = Arc::new(AtomicBool::new(false));
        let flag = is_gone.clone();
        let hook = async move |caller: Caller| {
            if flag.load(SeqCst) {
                Err(Error::denied("left"))
            } else {
                Ok(caller)
            }
        };
        let service = if is_service_hook {
            service(&Remote::new(), login()).resolve_caller(hook)
        } else {
            service(&Remote::new(), login().check_user(hook))
        };
        let app = App::of(tests::serve(service).await);
        let tokens = app.connect("ada", &[]).await;
        is_gone.store(true, SeqCst);
        Browser::of("ada").authorize(&app, &[]).await.assert_is_dead_end(403);
        assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_grant");
        is_gone.store(false, SeqCst);
        assert_eq!(app.whoami(&tokens).await, "401");
    }
}

#[tokio::test]
async fn a_scope_that_a_user_has_lost_is_gone_after_the_next_refresh() {
    let backend = Remote::new();
    let tokens = instance(&backend, login()).await.connect("ada", &[]).await;
    let demoting = login().check_user(async |_| Ok(Caller::new("ada").with_scopes(["read", "admin"])));
    let app = instance(&backend, demoting).await;
    assert_eq!(app.whoami(&app.refresh(&tokens, &[]).await).await, "ada read");
}

#[tokio::test]
async fn the_application_lists_and_ends_connections_and_other_instances_follow_within_30_seconds() {
    let (backend, sign_in, ada) = (Remote::new(), login(), Caller::new("ada"));
    let (here, there) = (
        instance(&backend, sign_in.clone()).await,
        instance(&backend, login()).await,
    );
    let older = there.connect("ada", &[("scope", "read")]).await;
    skip(1).await;
    let (newer, bobs) = (there.connect("ada", &[]).await, there.connect("bob", &[]).await);
    let listed = sign_in.connections(&ada).await.unwrap();
    let shown: Vec<_> = listed
        .iter()
        .map(|one| format!("{} {} {}", one.client_name, one.redirect_host, one.scopes.join("+")))
        .collect();
    assert_eq!(shown, ["The App app.test read+write", "The App app.test read"]);
    assert_eq!([here.whoami(&older).await, there.whoami(&older).await], ["ada read"; 2]);

    for (user, has_it) in [
        (Caller::new("bob"), false),
        (ada.clone().with_tenant("acme"), false),
        (ada.clone(), true),
    ] {
        assert_eq!(sign_in.end_connection(&user, &listed[1].id).await.unwrap(), has_it);
    }
    assert_eq!(here.whoami(&older).await, "401");
    assert_eq!(there.refresh(&older, &[]).await.outcome(), "invalid_grant");
    skip(30).await;
    assert_eq!(
        [there.whoami(&older).await, there.whoami(&newer).await],
        ["401", "ada read write"]
    );

    let unredeemed = Browser::of("ada").allow(&there, &[]).await;
    sign_in.end_connections(&ada).await.unwrap();
    assert_eq!(there.redeem(&unredeemed, &[]).await.outcome(), "invalid_grant");
    assert_eq!(
        [here.whoami(&newer).await, here.whoami(&bobs).await],
        ["401", "bob read"]
    );
    assert!(sign_in.connections(&ada).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_call_needs_the_backend_once_in_30_seconds_and_an_outage_signs_nobody_out() {
    let backend = Remote::new();
    let app = instance(&backend, login()).await;
    let tokens = app.connect("bob", &[]).await;
    assert_eq!(app.whoami(&tokens).await, "bob read");
    backend.set_down(true);
    assert_eq!(app.whoami(&tokens).await, "bob read");
    skip(30).await;
    assert_eq!(app.whoami(&tokens).await, "503");
    assert_eq!(app.refresh(&tokens, &[]).await.status, 503);
    backend.set_down(false);
    assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "ok");
}

#[tokio::test]
async fn more_scopes_come_from_the_user_and_never_from_a_refresh() {
    let app = alone(login().initial_scopes(["read"])).await;
    let tokens = app.connect("ada", &[]).await;
    let challenge = challenge(&app.bearing(&tokens), "scoped").await;
    assert!(
        challenge.contains("insufficient_scope") && challenge.contains(r#"scope="read write""#),
        "{challenge}"
    );
    assert_eq!(
        app.refresh(&tokens, &[("scope", "write")]).await.outcome(),
        "invalid_scope"
    );
    assert_eq!(
        app.refresh(&tokens, &[("scope", "read write")]).await.get("scope"),
        "read"
    );
    let wider = app.connect("ada", &[("scope", "read write")]).await;
    assert_eq!(answer(&app.bearing(&wider), "scoped").await, "ada read write");
}

#[tokio::test]
async fn a_legacy_client_that_answers_a_403_with_a_refresh_is_sent_to_its_user_and_keeps_its_connection() {
    let app = alone(login()).await;
    let tokens = app.connect("ada", &[("scope", "read")]).await;
    let call = legacy("tools/call", json!({ "name": "scoped" }));
    assert_eq!(app.bearing(&tokens).post(&call).await.status, 403);
    assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_grant");
    // Codex's routine refresh names the scopes that it has.
    let routine = [("scope", "read offline_access")];
    assert_eq!(app.refresh(&tokens, &routine).await.outcome(), "ok");
    skip(11).await;
    assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "ok");
}

#[tokio::test]
async fn a_client_revokes_its_own_connection_with_either_token() {
    let app = alone(login()).await;
    assert_eq!(app.post("revoke", &[("token", "unknown")]).await.status, 200);
    for kind in ["access_token", "refresh_token"] {
        let tokens = app.connect("bob", &[]).await;
        for (client, expected) in [("vault", "bob read"), ("app", "401")] {
            let form = [
                ("token", &*tokens.get(kind)),
                ("client_id", client),
                ("client_secret", "hush"),
            ];
            assert_eq!(app.post("revoke", &form).await.status, 200);
            assert_eq!(app.whoami(&tokens).await, expected);
        }
        assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_grant");
    }
}

#[tokio::test]
async fn no_code_token_or_secret_is_logged() {
    let ((log, _guard), app) = (Log::start(), alone(login()).await);
    let back = Browser::of("ada").allow(&app, &[("state", "canary")]).await;
    let tokens = app.redeem(&back, &[]).await;
    app.whoami(&app.refresh(&tokens, &[]).await).await;
    app.refresh(&tokens, &[("client_id", "vault"), ("client_secret", "canary")])
        .await;
    app.redeem(&back, &[]).await;
    let text = log.take("a code was used again").await;
    for secret in ["mcp_code1_", "mcp_at1_", "mcp_rt1_", "mcp_offer1_", VERIFIER] {
        assert!(!text.contains(secret), "{text}");
    }
}
