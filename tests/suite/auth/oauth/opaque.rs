//! Opaque tokens: what the issuer's answer must say, and how seldom it is asked.

use std::sync::atomic::Ordering;
use std::time::Duration;

use jsonwebtoken::get_current_timestamp;
use mcp_tower::McpService;
use mcp_tower::auth::OAuth;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::issuer::{INTROSPECTION, Issuer, METADATA, RESOURCE, changed};
use crate::exchange::logs::Log;
use crate::fixtures::access::{request_from, respond, server, skip};

fn service(oauth: OAuth) -> McpService {
    McpService::new(server()).authenticator(oauth)
}

/// The answer to a token from this address.
fn show_from(service: &McpService, token: &str, peer: Option<&str>) -> impl Future<Output = String> + use<> {
    let (service, mut request) = (service.clone(), request_from(peer));
    let bearer = format!("Bearer {token}").parse().unwrap();
    request.headers_mut().insert("authorization", bearer);
    async move { respond(&service, request).await }
}

fn show(service: &McpService, token: &str) -> impl Future<Output = String> + use<> {
    show_from(service, token, Some("192.0.2.1"))
}

#[tokio::test]
async fn the_answer_must_pass_the_checks_of_a_jwts_claims() {
    let (issuer, now) = (Issuer::start().await, get_current_timestamp());
    let service = service(issuer.introspecting());
    let table = [
        (
            json!({ "scope": "read write", "token_type": "Bearer" }),
            "ada read write",
        ),
        (json!({ "iss": null, "exp": null }), "ada"),
        (json!({ "sub": null, "username": "bob", "client_id": "app" }), "bob"),
        (json!({ "sub": null, "client_id": "robot" }), "robot"),
        (json!({ "sub": null }), "401"),
        (json!({ "aud": "https://other.example" }), "401"),
        (json!({ "aud": null }), "401"),
        (json!({ "iss": "https://other.example" }), "401"),
        (json!({ "exp": now - 60 }), "401"),
        (json!({ "exp": "never" }), "401"),
        (json!({ "nbf": now + 60 }), "401"),
        (json!({ "token_use": "refresh_token" }), "401"),
        (json!({ "token_type": "refresh_token" }), "401"),
        (json!({ "cnf": { "jkt": "thumbprint" } }), "401"),
    ];
    for (number, (changes, expected)) in table.into_iter().enumerate() {
        let token = format!("{number}|a+b/c=&token=%41");
        issuer.grant(&token, changes.clone());
        assert_eq!(show(&service, &token).await, expected, "{changes}");
    }
}

#[tokio::test]
async fn the_secret_goes_in_the_form_if_the_issuer_offers_nothing_else() {
    const OWN: &str = "introspection_endpoint_auth_methods_supported";
    const TOKEN: &str = "token_endpoint_auth_methods_supported";
    let (post, both) = (["client_secret_post"], ["client_secret_post", "client_secret_basic"]);
    for (methods, is_post) in [
        (json!({ OWN: post, TOKEN: both }), true),
        (json!({ TOKEN: post }), true),
        (json!({ OWN: both, TOKEN: post }), false),
    ] {
        let issuer = Issuer::start().await;
        issuer.put(METADATA, changed(issuer.metadata(&issuer.url), methods));
        issuer.site.takes_only_post.store(is_post, Ordering::Relaxed);
        let oauth = || {
            issuer
                .oauth()
                .introspect("server", if is_post { "s3&c=r+t" } else { "s3cret" })
        };
        let given = oauth().introspection_url(&format!("{}{INTROSPECTION}", issuer.url));
        // Where the URL is given, only a refusal shows that the metadata is needed.
        for (oauth, requests) in [(oauth(), 2), (given.unwrap(), 2 + usize::from(is_post))] {
            let service = service(oauth);
            for token in ["first", "second"] {
                issuer.grant(token, json!({}));
                assert_eq!(show(&service, token).await, "ada");
            }
            assert_eq!(issuer.site.asked.take().len(), requests);
        }
    }
}

#[tokio::test]
async fn the_issuer_is_not_asked_unless_that_is_set_and_the_text_could_be_a_token() {
    let issuer = Issuer::start().await;
    issuer.grant("good", json!({}));
    assert_eq!(show(&service(issuer.oauth()), "good").await, "401");
    for token in ["two words", &"a".repeat(8193)] {
        assert_eq!(show(&service(issuer.introspecting()), token).await, "401");
    }
    assert!(issuer.site.asked.take().is_empty());
}

#[tokio::test]
async fn an_answer_is_reused_for_30_seconds_and_never_after_the_tokens_expiry() {
    let issuer = Issuer::start().await;
    let service = service(issuer.introspecting().leeway(Duration::ZERO));
    issuer.grant("good", json!({}));
    assert_eq!(show(&service, "good").await, "ada");
    issuer.revoke("good");
    skip(20).await;
    assert_eq!(show(&service, "good").await, "ada");
    skip(10).await;
    for _ in 0..3 {
        assert_eq!(show(&service, "good").await, "401");
    }
    assert_eq!(issuer.site.asked.take(), ["good", "good"]);

    issuer.grant("brief", json!({ "exp": get_current_timestamp() + 2 }));
    assert_eq!(show(&service, "brief").await, "ada");
    sleep(Duration::from_secs(3)).await;
    assert_eq!(show(&service, "brief").await, "401");
    assert_eq!(issuer.site.asked.take(), ["brief"]);
}

#[tokio::test]
async fn one_token_causes_one_request_even_if_its_first_sender_leaves() {
    let issuer = Issuer::start().await;
    let service = service(issuer.introspecting().introspection_cache_for(Duration::ZERO));
    issuer.grant("good", json!({}));
    assert_eq!(show(&service, "good").await, "ada");
    issuer.site.was_asked.notified().await;

    let stall = issuer.site.stall.write().await;
    let first = tokio::spawn(show(&service, "good"));
    issuer.site.was_asked.notified().await;
    first.abort();
    let waiting: JoinSet<_> = (0..50).map(|_| show(&service, "good")).collect();
    sleep(Duration::from_millis(50)).await;
    drop(stall);
    assert_eq!(waiting.join_all().await, ["ada"; 50]);
    assert_eq!(issuer.site.asked.take(), ["good", "good"]);
}

#[tokio::test]
async fn a_flood_of_wrong_tokens_is_not_passed_on_and_spares_the_others() {
    let issuer = Issuer::start().await;
    let service = service(issuer.introspecting().introspection_cache_for(Duration::ZERO));
    for token in ["known", "new"] {
        issuer.grant(token, json!({}));
    }
    assert_eq!(show(&service, "known").await, "ada");

    issuer.site.asked.take();
    let start = Instant::now();
    let wrong = |number| {
        show_from(
            &service,
            &format!("wrong-{number}"),
            Some(&format!("2001:db8::{number}")),
        )
    };
    let answers = (0..900).map(wrong).collect::<JoinSet<_>>().join_all().await;
    // An address has 10 misses a second, and 16 more may be on their way when those run out.
    let asked = issuer.site.asked.take().len() as u64;
    assert!(asked <= (10 + 16) * (start.elapsed().as_secs() + 1), "{asked}");
    let refused = answers.iter().filter(|answer| *answer == "401").count() as u64;
    assert!(refused == asked && answers.iter().all(|answer| answer == "401" || answer == "503"));

    assert_eq!(show_from(&service, "known", Some("2001:db8::1")).await, "ada");
    assert_eq!(show(&service, "new").await, "ada");
}

#[tokio::test]
async fn wrong_tokens_from_unknown_or_many_addresses_keep_nobody_from_signing_in() {
    let issuer = Issuer::start().await;
    issuer.grant("new", json!({}));
    for are_known in [false, true] {
        let service = service(issuer.introspecting());
        let from = |number: u8, token: &str| {
            let peer = are_known.then(|| format!("192.0.2.{number}"));
            show_from(&service, token, peer.as_deref())
        };
        let flood: JoinSet<_> = (1..=120)
            .map(|number| from(number, &format!("wrong-{number}")))
            .collect();
        assert_eq!(flood.join_all().await, ["401"; 120]);
        assert_eq!(from(200, "new").await, "ada");
    }
}

#[tokio::test]
async fn without_an_audience_the_answer_must_say_that_the_token_is_for_access() {
    let issuer = Issuer::start().await;
    let service = service(issuer.introspecting().client_ids(["app"]));
    let answer = json!({ "active": true, "sub": "ada", "client_id": "app", "scope": "read" });
    let table = [
        (json!({}), "401"),
        (json!({ "token_type": "N_A" }), "401"),
        (json!({ "token_type": "Bearer", "token_use": "refresh_token" }), "401"),
        (json!({ "token_type": "Bearer" }), "ada read"),
        (json!({ "token_use": "access" }), "ada read"),
        (json!({ "aud": RESOURCE }), "ada read"),
    ];
    for (number, (changes, expected)) in table.into_iter().enumerate() {
        let token = format!("token-{number}");
        issuer.say(&token, changed(answer.clone(), changes.clone()));
        assert_eq!(show(&service, &token).await, expected, "{changes}");
    }
}

#[tokio::test]
async fn many_users_sign_in_at_once_and_only_so_many_answers_are_kept() {
    let issuer = Issuer::start().await;
    let service = service(issuer.introspecting().introspection_cache_for(Duration::MAX));
    let tokens: Vec<_> = (0..150).map(|number| format!("token-{number}")).collect();
    // At most 139 of these fit in 8 MiB.
    let padding = "x".repeat(60_000);
    for token in &tokens {
        issuer.grant(token, json!({ "padding": padding }));
    }
    for expected in [150..=150, 11..=75] {
        for batch in tokens.chunks(75) {
            let answers: JoinSet<_> = batch.iter().map(|token| show(&service, token)).collect();
            assert_eq!(answers.join_all().await, ["ada"; 75]);
        }
        let asked = issuer.site.asked.take().len();
        assert!(expected.contains(&asked), "{asked}");
    }
}

#[tokio::test]
async fn an_outage_is_a_503_that_is_logged_without_the_token_and_soon_forgotten() {
    let (issuer, (log, _guard)) = (Issuer::start().await, Log::start());
    let service = service(issuer.introspecting());
    issuer.grant("canary", json!({}));
    assert_eq!(show(&service, "canary").await, "ada");
    for answer in [
        Value::Null,
        json!("canary"),
        json!({ "active": "true", "sub": "canary" }),
        json!({ "active": true, "padding": "x".repeat(70_000) }),
    ] {
        issuer.say("canary", answer);
        skip(30).await;
        assert_eq!(show(&service, "canary").await, "503");
        log.take("could not be asked about a token").await;
    }

    issuer.grant("canary", json!({}));
    skip(1).await;
    issuer.site.was_asked.notified().await;
    let stall = issuer.site.stall.write().await;
    let waiting = tokio::spawn(show(&service, "canary"));
    issuer.site.was_asked.notified().await;
    skip(5).await;
    assert_eq!(waiting.await.unwrap(), "503");
    drop(stall);
    skip(1).await;
    assert_eq!(show(&service, "canary").await, "ada");

    let locked_out = self::service(issuer.oauth().introspect("server", "canary"));
    assert_eq!(show(&locked_out, "canary").await, "503");
    log.take("401 Unauthorized").await;
}
