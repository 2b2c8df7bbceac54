//! The browser's way from a client's request to its code.

use serde_json::{Value, json};

use super::fixture::{Browser, Pairs, REDIRECT, RESOURCE, alone, instance, login};
use crate::fixtures::access::skip;
use crate::fixtures::backend::Remote;

#[tokio::test]
async fn the_metadata_leads_from_the_resource_to_every_endpoint() {
    let app = alone(login()).await;
    let read = async |name: &str| {
        let page = Browser::default()
            .visit(&app, &format!("/.well-known/{name}/mcp"))
            .await;
        serde_json::from_str::<Value>(&page.text).unwrap()
    };
    let resource = read("oauth-protected-resource").await;
    assert_eq!(resource["authorization_servers"], json!([RESOURCE]));
    assert!(!resource.to_string().contains("offline_access"));
    let issuer = read("oauth-authorization-server").await;
    for (name, expected) in [
        ("issuer", json!(RESOURCE)),
        ("authorization_endpoint", json!("https://shop.test/mcp/oauth/authorize")),
        ("token_endpoint", json!("https://shop.test/mcp/oauth/token")),
        ("registration_endpoint", json!("https://shop.test/mcp/oauth/register")),
        ("revocation_endpoint", json!("https://shop.test/mcp/oauth/revoke")),
        ("code_challenge_methods_supported", json!(["S256"])),
        ("scopes_supported", json!(["read", "write", "offline_access"])),
        ("authorization_response_iss_parameter_supported", json!(true)),
        ("client_id_metadata_document_supported", json!(true)),
    ] {
        assert_eq!(issuer[name], expected, "{name}");
    }
}

#[tokio::test]
async fn a_stranger_goes_to_the_login_and_comes_back_and_each_step_may_reach_another_instance() {
    let backend = Remote::new();
    let start = || instance(&backend, login());
    let apps = [
        start().await,
        start().await,
        start().await,
        start().await,
        start().await,
    ];
    let mut browser = Browser::default();
    let to_login = browser.authorize(&apps[0], &[]).await;
    let return_to = to_login.header("location").strip_prefix("/login?next=").unwrap();
    assert!(return_to.starts_with("/mcp/") && !return_to.contains(['?', '&', '%', '+', '=']));

    let mut browser = browser.logged_in_as("ada");
    let page = browser.visit(&apps[1], return_to).await;
    let back = browser.decide(&apps[2], &page, "allow").await;
    assert!(back.header("location").starts_with("https://app.test/callback?"));
    assert_eq!([back.param("state"), back.param("iss")], ["a b&c", RESOURCE]);
    let tokens = apps[3].redeem(&back, &[]).await;
    assert_eq!(tokens.header("cache-control"), "no-store");
    assert_eq!(apps[4].whoami(&tokens).await, "ada read write");
}

#[tokio::test]
async fn the_page_says_who_asks_for_what_and_where_it_goes_each_time_and_cannot_be_framed() {
    let (app, mut browser) = (alone(login()).await, Browser::of("ada"));
    browser.allow(&app, &[]).await;
    let page = browser.authorize(&app, &[("scope", "read")]).await;
    for expected in ["The App", "<b>app.test</b>", REDIRECT, "See orders", "ada"] {
        assert!(page.text.contains(expected), "{expected}");
    }
    assert!(!page.text.contains("Change orders") && !page.text.contains("<script"));
    assert!(
        page.header("content-security-policy")
            .contains("frame-ancestors 'none'")
    );
    assert_eq!(page.header("x-frame-options"), "DENY");
    for expected in ["__Host-", "; Secure", "; HttpOnly", "; SameSite=Lax"] {
        assert!(page.header("set-cookie").contains(expected), "{expected}");
    }
}

#[tokio::test]
async fn a_token_has_the_scopes_that_were_both_asked_for_and_allowed() {
    let (app, modest) = (alone(login()).await, alone(login().initial_scopes(["read"])).await);
    for (app, user, asked, granted) in [
        (&app, "ada", "", "read write"),
        (&app, "ada", "write admin offline_access", "write"),
        (&app, "ada", "admin", ""),
        (&app, "bob", "read write", "read"),
        (&modest, "ada", "", "read"),
        (&modest, "ada", "read write", "read write"),
    ] {
        let tokens = app.connect(user, &[("scope", asked)]).await;
        assert_eq!(tokens.get("scope"), granted, "{user} {asked}");
        assert_eq!(app.whoami(&tokens).await, format!("{user} {granted}").trim());
    }
}

#[tokio::test]
async fn only_the_user_and_the_browser_that_were_asked_can_agree_and_only_for_ten_minutes() {
    let (app, mut asked, mut other) = (alone(login()).await, Browser::of("ada"), Browser::of("ada"));
    let page = asked.authorize(&app, &[]).await;
    other.authorize(&app, &[]).await;
    for (mut browser, app) in [
        (Browser::of("ada"), app.clone()),
        (other, app.clone()),
        (asked.clone().logged_in_as("bob"), app.clone()),
        (asked.clone(), app.with("origin", "https://evil.test")),
    ] {
        browser.decide(&app, &page, "allow").await.assert_is_dead_end(400);
    }
    let own_page = app.with("origin", "https://shop.test");
    assert_ne!(asked.decide(&own_page, &page, "allow").await.param("code"), "");
    skip(601).await;
    asked.decide(&app, &page, "allow").await.assert_is_dead_end(400);
}

#[tokio::test]
async fn a_user_who_cancels_sends_the_client_an_error_and_no_code() {
    let (app, mut browser) = (alone(login()).await, Browser::of("ada"));
    let page = browser.authorize(&app, &[]).await;
    let back = browser.decide(&app, &page, "deny").await;
    assert_eq!(
        ["error", "code", "state", "iss"].map(|name| back.param(name)),
        ["access_denied", "", "a b&c", RESOURCE]
    );
}

#[tokio::test]
async fn a_request_that_skips_pkce_or_wants_a_token_directly_or_for_another_server_gets_an_error_with_iss() {
    let app = alone(login()).await;
    let cases: [(Pairs<'_>, &str); 7] = [
        (
            &[("code_challenge", ""), ("code_challenge_method", "")],
            "invalid_request",
        ),
        (&[("code_challenge", "short")], "invalid_request"),
        (&[("code_challenge_method", "")], "invalid_request"),
        (&[("code_challenge_method", "plain")], "invalid_request"),
        (&[("response_type", "token")], "unsupported_response_type"),
        (&[("response_type", "code token")], "unsupported_response_type"),
        (&[("resource", "https://bank.test/mcp")], "invalid_target"),
    ];
    for (changes, error) in cases {
        let back = Browser::of("ada").authorize(&app, changes).await;
        assert_eq!(
            ["error", "code", "state", "iss"].map(|name| back.param(name)),
            [error, "", "a b&c", RESOURCE]
        );
        assert!(!back.header("location").contains("mcp_at"));
    }
}

#[tokio::test]
async fn a_browser_is_never_sent_to_a_redirect_that_is_not_registered() {
    let app = alone(login()).await;
    for redirect in [
        "https://evil.test/callback",
        "https://app.test.evil.test/callback",
        "https://app.test@evil.test/callback",
        "https://app.test:8443/callback",
        "https://app.test/callback/../other",
        "https://app.test/callback/",
        "https://app.test/callback?next=1",
        "https://app.test/callback#part",
        "http://app.test/callback",
        "http://localhost/callback",
        "javascript:alert(1)",
    ] {
        for response_type in ["code", "token"] {
            let changes = [("redirect_uri", redirect), ("response_type", response_type)];
            Browser::of("ada")
                .authorize(&app, &changes)
                .await
                .assert_is_dead_end(400);
        }
    }
}

#[tokio::test]
async fn a_bad_request_does_not_redirect_to_a_site_that_registered_itself() {
    let app = alone(login()).await;
    let registered = app.register(&json!({ "redirect_uris": [REDIRECT] })).await;
    let app = app.named(&registered.get("client_id"), REDIRECT);
    let page = Browser::default().authorize(&app, &[("response_type", "token")]).await;
    page.assert_is_dead_end(400);
}

#[tokio::test]
async fn a_clients_name_stays_text_on_the_librarys_page_and_on_the_applications() {
    let custom = login().consent_page(|consent| format!("<h1>Ours: {}</h1>{}", consent.client_name, consent.form));
    for (sign_in, is_custom) in [(login(), false), (custom, true)] {
        let (app, mut browser) = (alone(sign_in).await, Browser::of("<script>"));
        let metadata = json!({ "client_name": "\"><script>alert(1)</script>\u{202e}", "redirect_uris": [REDIRECT] });
        let app = app.named(&app.register(&metadata).await.get("client_id"), REDIRECT);
        let page = browser.authorize(&app, &[("state", "\"><script>")]).await;
        assert!(page.text.contains("&quot;&gt;&lt;script&gt;alert(1)"), "{page:?}");
        assert!(!page.text.contains("<script") && !page.text.contains('\u{202e}'));
        assert_eq!(page.text.starts_with("<h1>Ours"), is_custom);
        assert!(
            page.header("content-security-policy")
                .contains("frame-ancestors 'none'")
        );
        assert_ne!(browser.decide(&app, &page, "allow").await.param("code"), "");
    }
}
