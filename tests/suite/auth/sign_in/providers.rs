//! Signing in at GitHub, Google or another OpenID provider.

use mcp_tower::auth::Claims;
use mcp_tower::{Caller, Config};
use serde_json::json;

use super::fixture::{App, Browser, REDIRECT, RESOURCE, STATE_KEY, alone, field, instance};
use super::stand_in::{Account, SHAPES, Shape, StandIn};
use crate::fixtures::access::{builder, skip};
use crate::fixtures::backend::Remote;

#[tokio::test]
async fn a_provider_admits_only_whom_a_rule_names_and_never_by_an_unverified_address() {
    type Change = fn(&mut Account);
    let usual: Change = |_| {};
    let unverified: Change = |account| account.is_unverified = true;
    let personal: Change = |account| account.hosted_domain = None;
    let (github, google) = (&SHAPES[..1], &SHAPES[1..]);
    let cases: [(&[Shape], &[&str], Change, bool); 16] = [
        (&SHAPES, &[], usual, false),
        (&SHAPES, &["anyone"], unverified, true),
        (&SHAPES, &["ada@ACME.test"], usual, true),
        (&SHAPES, &["bob@acme.test"], usual, false),
        (&SHAPES, &["@other.test", "@acme.test"], usual, true),
        (&SHAPES, &["@cme.test", "@test"], usual, false),
        (&SHAPES, &["ada@acme.test", "@acme.test"], unverified, false),
        (
            &SHAPES,
            &["@acme.test"],
            |account| account.address = "ada@acme.test.evil.test",
            false,
        ),
        (
            &SHAPES,
            &["@acme.test"],
            |account| account.address = "ada@acme.test@evil.test",
            false,
        ),
        (google, &["@acme.test"], personal, false),
        (google, &["ada@acme.test"], personal, true),
        (github, &["@acme.test"], personal, true),
        (github, &["org:acme"], usual, false),
        (
            github,
            &["org:acme"],
            |account| account.membership = Some("pending"),
            false,
        ),
        (
            github,
            &["org:other"],
            |account| account.membership = Some("active"),
            false,
        ),
        (
            github,
            &["org:other", "org:acme"],
            |account| account.membership = Some("active"),
            true,
        ),
    ];
    for (shapes, rules, change, is_admitted) in cases {
        for shape in shapes {
            let provider = StandIn::start(*shape, Account::at_work()).await;
            change(&mut provider.account());
            let app = alone(provider.sign_in(rules)).await;
            let back = provider.attempt(&app).await;
            assert_eq!(back.status, if is_admitted { 303 } else { 403 }, "{shape:?} {rules:?}");
            if is_admitted {
                assert_eq!(app.whoami(&app.redeem(&back, &[]).await).await, "583231 read write");
            }
        }
    }
}

#[tokio::test]
async fn the_user_is_told_of_the_provider_and_agrees_before_going_there_and_nothing_is_stored_yet() {
    for (shape, scopes) in SHAPES.into_iter().zip(["user:email drive", "openid email drive"]) {
        let (provider, backend) = (StandIn::start(shape, Account::at_work()).await, Remote::new());
        let app = instance(
            &backend,
            provider.sign_in(&["anyone"]).provider_scopes(["drive"]).unwrap(),
        )
        .await;
        let mut browser = Browser::default();
        for _ in 0..3 {
            let page = browser.authorize(&app, &[]).await;
            for expected in ["The App", REDIRECT, "<b>127.0.0.1</b>", scopes] {
                assert!(page.text.contains(expected), "{expected} in {page:?}");
            }
            Browser::default()
                .decide(&app, &page, "allow")
                .await
                .assert_is_dead_end(400);
            let away = browser.decide(&app, &page, "allow").await;
            assert_eq!([away.param("scope"), away.param("client_id")], [scopes, "shop"]);
            assert_eq!(away.param("redirect_uri"), "https://shop.test/mcp/oauth/callback");
            assert!(away.header("set-cookie").starts_with("__Host-"));
        }
        assert_eq!(backend.take_traffic().writes, 0);
    }
}

#[tokio::test]
async fn a_callback_works_once_on_any_instance_and_only_in_the_browser_that_agreed() {
    for shape in SHAPES {
        let (provider, backend) = (StandIn::start(shape, Account::at_work()).await, Remote::new());
        let start = || instance(&backend, provider.sign_in(&["anyone"]));
        let (here, there) = (start().await, start().await);
        let (mut agreed, mut other) = (Browser::default(), Browser::default());
        provider.callback(&mut other, &here).await;
        let callback = provider.callback(&mut agreed, &here).await;
        for mut victim in [Browser::default(), other] {
            victim.visit(&there, &callback).await.assert_is_dead_end(400);
        }
        assert_eq!(provider.account().issued, 0);

        let copy = agreed.clone();
        assert_ne!(agreed.visit(&there, &callback).await.param("code"), "");
        for mut again in [agreed, copy] {
            again.visit(&here, &callback).await.assert_is_dead_end(400);
        }
    }
}

#[tokio::test]
async fn a_user_who_refuses_at_the_provider_goes_back_to_the_client_and_one_who_takes_ten_minutes_does_not() {
    let provider = StandIn::start(Shape::GitHub, Account::at_work()).await;
    let (app, mut browser) = (alone(provider.sign_in(&["anyone"])).await, Browser::default());
    let callback = provider.callback(&mut browser, &app).await;
    let refusal = callback.replace("code=canary-code", "error=access_denied");
    let back = browser.clone().visit(&app, &refusal).await;
    assert_eq!([back.param("error"), back.param("iss")], ["access_denied", RESOURCE]);
    skip(601).await;
    browser.visit(&app, &callback).await.assert_is_dead_end(400);
}

#[tokio::test]
async fn an_id_token_of_another_sign_in_client_issuer_or_user_is_refused() {
    let provider = StandIn::start(Shape::Google, Account::at_work()).await;
    let app = alone(provider.sign_in(&["anyone"])).await;
    for claim in [
        ("nonce", json!("other")),
        ("nonce", json!(null)),
        ("aud", json!("other")),
        ("azp", json!("other")),
        ("iss", json!("https://evil.test")),
        ("sub", json!("1")),
        ("exp", json!(1)),
    ] {
        provider.account().wrong_claim = Some(claim);
        provider.attempt(&app).await.assert_is_dead_end(503);
    }
    provider.account().wrong_claim = None;
    assert_eq!(provider.connect(&app).await.outcome(), "ok");
    assert_eq!(field(&provider.account().query, "access_type"), "offline");
}

#[tokio::test]
async fn a_user_who_has_lost_access_at_the_provider_is_refused_at_the_next_refresh() {
    let losses: [fn(&mut Account); 2] = [
        |account| account.is_revoked = true,
        |account| account.address = "ada@elsewhere.test",
    ];
    for shape in SHAPES {
        for lose in losses {
            let provider = StandIn::start(shape, Account::at_work()).await;
            let app = alone(provider.sign_in(&["@acme.test"])).await;
            let tokens = app.refresh(&provider.connect(&app).await, &[]).await;
            assert_eq!(app.whoami(&tokens).await, "583231 read write");
            lose(&mut provider.account());
            assert_eq!(app.refresh(&tokens, &[]).await.outcome(), "invalid_grant");
            assert_eq!(app.whoami(&tokens).await, "401");
        }
    }
}

#[tokio::test]
async fn an_outage_of_the_provider_at_a_refresh_keeps_the_connection() {
    let providers = [
        StandIn::start(Shape::GitHub, Account::at_work()).await,
        StandIn::start(Shape::Google, Account::at_work()).await,
    ];
    for provider in providers {
        let app = alone(provider.sign_in(&["anyone"])).await;
        provider.account().wrong_claim = Some(("exp", json!(u32::MAX)));
        let mut tokens = provider.connect(&app).await;
        // The second time, the provider's own token has expired too.
        for seconds in [0, 3600] {
            skip(seconds).await;
            provider.account().is_down = true;
            assert_eq!(app.refresh(&tokens, &[]).await.status, 503);
            skip(61).await;
            provider.account().is_down = false;
            tokens = app.refresh(&tokens, &[]).await;
            assert_eq!(app.whoami(&tokens).await, "583231 read write");
        }
    }
}

#[tokio::test]
async fn the_application_names_a_providers_user_and_their_scopes_from_the_claims() {
    let provider = StandIn::start(Shape::GitHub, Account::at_work()).await;
    let sign_in = provider.sign_in(&["anyone"]).check_user(async |caller: Caller| {
        let login = caller.extra::<Claims>().unwrap().get("login").unwrap();
        Ok(Caller::new(login.as_str().unwrap()).with_scopes(["read"]))
    });
    let app = alone(sign_in).await;
    let tokens = app.refresh(&provider.connect(&app).await, &[]).await;
    assert_eq!(app.whoami(&tokens).await, "ada-l read");
}

/// Variables that sign users in at `url`, with some replaced. An empty one is left out.
fn config(url: &str, changes: &[(&str, &str)]) -> Result<Config, String> {
    let usual = [
        ("MCP_STATE_KEY", STATE_KEY),
        ("MCP_OAUTH_RESOURCE", RESOURCE),
        ("MCP_SIGN_IN_PROVIDER", url),
        ("MCP_SIGN_IN_CLIENT_ID", "shop"),
        ("MCP_SIGN_IN_CLIENT_SECRET", "canary-secret"),
        ("MCP_SIGN_IN_ALLOW", "bob@other.test,@acme.test"),
    ];
    let kept = usual
        .iter()
        .filter(|(name, _)| changes.iter().all(|(other, _)| other != name));
    let vars = kept.chain(changes).copied().filter(|(_, value)| !value.is_empty());
    Config::from_vars(vars).map_err(|error| error.to_string())
}

#[tokio::test]
async fn variables_turn_it_on() {
    for (shape, name) in [
        (Shape::GitHub, "GitHub"),
        (Shape::Google, "google"),
        (Shape::Google, ""),
    ] {
        let provider = StandIn::start(shape, Account::at_work()).await;
        let url = provider.url();
        let mut changes = vec![("MCP_SIGN_IN_SCOPES", r#"{"read":"See orders"}"#)];
        if !name.is_empty() {
            changes.extend([("MCP_SIGN_IN_PROVIDER", name), ("MCP_SIGN_IN_PROVIDER_URL", &url)]);
        }
        let config = config(&url, &changes).unwrap();
        assert!(!format!("{config:?}").contains("canary"));
        let app = App::of(tests::serve(config.service(builder()).unwrap()).await);
        let registered = app.register(&json!({ "redirect_uris": [REDIRECT] })).await;
        let app = app.named(&registered.get("client_id"), REDIRECT);
        assert_eq!(app.whoami(&provider.connect(&app).await).await, "583231 read");
    }
}

#[test]
fn a_mistake_in_the_variables_names_its_variable_and_not_the_secret() {
    for (name, value) in [
        ("MCP_OAUTH_RESOURCE", ""),
        ("MCP_OAUTH_RESOURCE", "http://shop.test/mcp"),
        ("MCP_SIGN_IN_PROVIDER", ""),
        ("MCP_SIGN_IN_PROVIDER", "gitlab"),
        ("MCP_SIGN_IN_PROVIDER_URL", "http://git.test"),
        ("MCP_SIGN_IN_CLIENT_ID", ""),
        ("MCP_SIGN_IN_CLIENT_SECRET", ""),
        ("MCP_SIGN_IN_ALLOW", ""),
        ("MCP_SIGN_IN_ALLOW", "acme.test"),
        ("MCP_SIGN_IN_ALLOW", "*"),
        ("MCP_SIGN_IN_ALLOW", "org:acme"),
    ] {
        let error = config("http://127.0.0.1:1", &[(name, value)]).unwrap_err();
        assert!(
            error.contains(name) && !error.contains("canary"),
            "{name}={value}: {error}"
        );
    }
}
