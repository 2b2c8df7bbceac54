//! Several issuers on one service: who is advertised, who sees which token, and whose users are whose.

use std::time::Duration;

use http::Method;
use http::request::Parts;
use jsonwebtoken::get_current_timestamp;
use mcp_tower::auth::{ApiKeys, Authenticator, Decision, KeyDigest, KeyStore, OAuth};
use mcp_tower::{BoxError, Caller, McpService, RateLimit};
use serde_json::{Value, json};
use tests::{Client, serve};

use super::issuer::{Issuer, Key};
use crate::fixtures::access::{Trail, answer, bearing, challenge, keys, server};

fn accepting(issuers: impl IntoIterator<Item = OAuth>) -> McpService {
    issuers
        .into_iter()
        .fold(McpService::new(server()), McpService::authenticator)
}

async fn who(client: &Client, token: &str) -> String {
    answer(&bearing(client, token), "private").await
}

#[tokio::test]
async fn every_issuer_of_a_resource_is_advertised_once_and_a_step_up_is_in_its_own_terms() {
    let [one, other, third] = [Issuer::start().await, Issuer::start().await, Issuer::start().await];
    let elsewhere = OAuth::new(&third.url, "https://mcp.example/other").unwrap();
    let prefixed = other.oauth().scope_prefix("api://app/");
    let client = serve(accepting([one.oauth(), prefixed, one.oauth().audience("a"), elsewhere])).await;
    let metadata = client
        .at("/.well-known/oauth-protected-resource")
        .send(Method::GET, "")
        .await;
    assert_eq!(
        metadata.json().await["authorization_servers"],
        json!([one.url, other.url])
    );

    for (issuer, expected) in [(&one, "read write"), (&other, "api://app/read api://app/write")] {
        let challenge = challenge(&bearing(&client, &issuer.token(json!({}))), "scoped").await;
        let first_scope = challenge.split(" scope=\"").nth(1).unwrap().split('"').next();
        assert_eq!(first_scope, Some(expected));
    }
}

#[tokio::test]
async fn no_issuer_can_name_anothers_user() {
    let (one, other) = (Issuer::start().await, Issuer::start().await);
    let service = accepting([one.oauth(), other.oauth()])
        .keep_subjects_of(&one.url)
        .rate_limit(RateLimit::new(1, Duration::from_secs(600)));
    let client = serve(service).await;
    let (first, second) = (&one.url, &other.url);
    for (issuer, subject, expected) in [
        (&one, "ada".to_owned(), "ada".to_owned()),
        (&one, "a#b".into(), "a#b".into()),
        (&other, "ada".into(), format!("{second}#ada")),
        (&one, format!("{second}#ada"), format!("{first}#{second}#ada")),
        (
            &one,
            format!("{first}#{second}#ada"),
            format!("{first}#{first}#{second}#ada"),
        ),
        (&one, "ada".into(), "429".into()),
    ] {
        assert_eq!(who(&client, &issuer.token(json!({ "sub": subject }))).await, expected);
    }
}

#[tokio::test]
async fn a_single_issuers_subjects_are_left_alone() {
    let one = Issuer::start().await;
    let twice = serve(accepting([one.oauth(), one.oauth().audience("a")]).authenticator(keys())).await;
    let odd = format!("{}#ada", one.url);
    assert_eq!(who(&twice, &one.token(json!({ "aud": "a" }))).await, "ada");
    assert_eq!(who(&twice, &one.token(json!({ "sub": odd }))).await, odd);
}

#[tokio::test]
async fn names_do_not_depend_on_the_order_of_the_issuers() {
    let (one, other) = (Issuer::start().await, Issuer::start().await);
    let [ones, others] = [&one, &other].map(|issuer| format!("{}#ada", issuer.url));
    for order in [[&one, &other], [&other, &one]] {
        let service = accepting(order.map(Issuer::oauth));
        for (service, expected) in [(service.clone(), &*ones), (service.keep_subjects_of(&one.url), "ada")] {
            let client = serve(service).await;
            assert_eq!(who(&client, &one.token(json!({}))).await, expected);
            assert_eq!(who(&client, &other.token(json!({}))).await, others);
        }
    }
    let left = serve(accepting([other.oauth()]).keep_subjects_of(&one.url)).await;
    assert_eq!(who(&left, &other.token(json!({}))).await, others);
}

/// An application's own check of opaque tokens, whose issuer is down.
struct Down(Trail);

impl Authenticator for Down {
    async fn authenticate(&self, _: &Parts) -> Decision {
        self.0.add("asked");
        Decision::Unavailable
    }
}

#[tokio::test]
async fn an_issuers_jwt_goes_nowhere_else_whatever_is_wrong_with_it() {
    let (issuer, opaque, trail) = (Issuer::start().await, Issuer::start().await, Trail::default());
    let client = serve(accepting([opaque.introspecting(), issuer.oauth()]).authenticator(Down(trail.clone()))).await;
    let expired = issuer.token(json!({ "exp": get_current_timestamp() - 60 }));
    assert_eq!(who(&client, &expired).await, "401");
    assert_eq!(who(&client, &issuer.token(json!({ "aud": "other" }))).await, "401");
    issuer.put("/keys", Value::Null);
    assert_eq!(
        who(&client, &Key::new("new").sign(&issuer.claims(json!({})))).await,
        "503"
    );
    assert_eq!((trail.take(), opaque.site.asked.take()), (vec![], vec![]));

    issuer.publish(&[&issuer.key.jwk]);
    let service = McpService::new(server())
        .authenticator(Down(trail.clone()))
        .authenticator(issuer.oauth());
    assert_eq!(who(&serve(service).await, &expired).await, "401");
    assert!(trail.take().is_empty());
}

#[tokio::test]
async fn an_opaque_token_goes_to_one_issuer_at_most() {
    let [any, signing, prefixed] = [Issuer::start().await, Issuer::start().await, Issuer::start().await];
    let issuers = [
        any.introspecting(),
        signing.oauth(),
        prefixed.introspecting().introspection_prefix("p_"),
    ];
    let client = serve(accepting(issuers).keep_subjects_of(&any.url)).await;
    any.grant("good", json!({}));
    prefixed.grant("p_good", json!({}));
    let strangers_jwt = any
        .key
        .sign_with(json!({ "alg": "ES512" }), &json!({ "iss": "https://other.example" }));
    for (token, expected) in [
        ("good", "ada"),
        ("bad", "401"),
        ("p_good", &format!("{}#ada", prefixed.url)),
        ("p_bad", "401"),
        (&strangers_jwt, "401"),
        (&any.token(json!({})), "ada"),
    ] {
        assert_eq!(who(&client, token).await, expected, "{token}");
    }
    let asked = [any, signing, prefixed].map(|issuer| issuer.site.asked.take());
    assert_eq!(asked, [vec!["good", "bad"], vec![], vec!["p_good", "p_bad"]]);
}

#[tokio::test]
async fn a_token_that_could_be_either_issuers_goes_to_neither() {
    let (one, other) = (Issuer::start().await, Issuer::start().await);
    one.grant("at_b_1", json!({}));
    for (first, second) in [("", ""), ("at_", "at_b_"), ("at_b_", "at_")] {
        let issuers = [(&one, first), (&other, second)];
        let issuers = issuers.map(|(issuer, prefix)| issuer.introspecting().introspection_prefix(prefix));
        assert_eq!(who(&serve(accepting(issuers)).await, "at_b_1").await, "401");
    }
    assert_eq!((one.site.asked.take(), other.site.asked.take()), (vec![], vec![]));
}

/// Has the keys `sk_stored` and `stored`, unless it is down.
struct Store {
    is_down: bool,
}

impl KeyStore for Store {
    async fn find(&self, digest: KeyDigest) -> Result<Option<Caller>, BoxError> {
        if self.is_down {
            return Err("the store is down".into());
        }
        let is_known = ["sk_stored", "stored"].map(KeyDigest::of).contains(&digest);
        Ok(is_known.then(|| Caller::new("cy")))
    }
}

#[tokio::test]
async fn no_api_key_is_sent_to_an_issuer() {
    let issuer = Issuer::start().await;
    issuer.grant("at_good", json!({}));
    let tokens = ["sk_fixed", "sk_stored", "stored", "sk_mistyped", "at_good"];
    for (key_prefix, token_prefix, is_down, expected) in [
        ("", "", false, ["bob", "cy", "cy", "401", "401"]),
        ("", "", true, ["bob", "503", "503", "503", "503"]),
        ("sk_", "", false, ["bob", "cy", "cy", "401", "ada"]),
        ("sk_", "", true, ["bob", "503", "503", "503", "503"]),
        ("", "at_", false, ["bob", "cy", "cy", "401", "ada"]),
        ("", "at_", true, ["bob", "503", "503", "503", "ada"]),
    ] {
        let keys = ApiKeys::new().prefix(key_prefix).key("sk_fixed", Caller::new("bob"));
        let keys = keys.store(Store { is_down });
        let oauth = issuer.introspecting().introspection_prefix(token_prefix);
        for service in [
            accepting([]).authenticator(keys.clone()).authenticator(oauth.clone()),
            accepting([oauth]).authenticator(keys),
        ] {
            let client = serve(service).await;
            for (token, expected) in tokens.into_iter().zip(expected) {
                let case = format!("{token} with {key_prefix:?}, {token_prefix:?} and {is_down}");
                assert_eq!(who(&client, token).await, expected, "{case}");
            }
        }
        assert!(issuer.site.asked.take().iter().all(|token| token == "at_good"));
    }
}
