//! How the issuer's keys are found, kept and refreshed.

use mcp_tower::auth::OAuth;
use serde_json::{Value, json};
use tests::Client;
use tokio::task::{JoinHandle, JoinSet};

use super::issuer::{Issuer, Key, METADATA, RESOURCE, changed};
use crate::fixtures::access::{answer, bearing, behind, skip};

struct Rig {
    issuer: Issuer,
    client: Client,
}

impl Rig {
    async fn start() -> Self {
        let issuer = Issuer::start().await;
        Self {
            client: behind(issuer.oauth()).await,
            issuer,
        }
    }

    fn spawn(&self, key: &Key) -> JoinHandle<String> {
        let client = bearing(&self.client, &key.sign(&self.issuer.claims(json!({}))));
        tokio::spawn(async move { answer(&client, "private").await })
    }

    /// A token signed with `key` gets this answer, at the cost of this many fetches.
    async fn expect(&self, key: &Key, answer: &str, fetches: usize) {
        assert_eq!(
            (&*self.spawn(key).await.unwrap(), self.issuer.fetches()),
            (answer, fetches)
        );
    }
}

#[tokio::test]
async fn metadata_is_looked_for_where_the_specification_says_and_in_its_order() {
    let with_path = [
        "/.well-known/oauth-authorization-server/tenant",
        "/.well-known/openid-configuration/tenant",
        "/tenant/.well-known/openid-configuration",
    ];
    let without = [METADATA, "/.well-known/openid-configuration"];
    for (path, places) in [
        ("", &without[..]),
        ("/", &without),
        ("/tenant", &with_path),
        ("/tenant/", &with_path),
    ] {
        for found in 0..places.len() {
            let issuer = Issuer::start().await;
            let url = format!("{}{path}", issuer.url);
            issuer.put(METADATA, Value::Null);
            issuer.put(places[found], issuer.metadata(&url));
            let client = behind(OAuth::new(&url, RESOURCE).unwrap()).await;
            assert_eq!(
                answer(&bearing(&client, &issuer.token(json!({ "iss": url }))), "private").await,
                "ada"
            );
            assert_eq!(issuer.site.requests.take(), [&places[..=found], &["/keys"]].concat());
        }
    }
}

#[tokio::test]
async fn documents_that_cannot_be_trusted_are_an_outage() {
    let faults: [fn(&Issuer); 7] = [
        |issuer| issuer.put(METADATA, issuer.metadata("https://other.example")),
        |issuer| issuer.put(METADATA, issuer.metadata(&format!("{}/", issuer.url))),
        |issuer| issuer.put(METADATA, json!({ "issuer": issuer.url })),
        |issuer| {
            issuer.put(
                METADATA,
                changed(issuer.metadata(&issuer.url), json!({ "jwks_uri": "/keys" })),
            )
        },
        |issuer| issuer.put("/keys", json!({ "error": "busy" })),
        |issuer| {
            issuer.put(
                "/keys",
                json!({ "keys": [issuer.key.jwk], "padding": "x".repeat(1 << 20) }),
            )
        },
        |issuer| {
            issuer.put("/moved", json!({ "keys": [issuer.key.jwk] }));
            issuer.put("/keys", json!("/moved"));
        },
    ];
    for (row, fault) in faults.into_iter().enumerate() {
        let rig = Rig::start().await;
        fault(&rig.issuer);
        assert_eq!(rig.spawn(&rig.issuer.key).await.unwrap(), "503", "row {row}");
    }
}

#[tokio::test]
async fn keys_are_kept_until_they_are_old() {
    let rig = Rig::start().await;
    let (key, next) = (&rig.issuer.key, Key::new("next"));
    rig.expect(key, "ada", 1).await;
    rig.issuer.publish(&[&next.jwk]);
    skip(200).await;
    rig.expect(key, "ada", 0).await;
    skip(101).await;
    rig.expect(key, "401", 1).await;
    rig.expect(&next, "ada", 0).await;
}

#[tokio::test]
async fn an_unknown_key_id_is_looked_up_at_a_bounded_rate() {
    let rig = Rig::start().await;
    let [second, third] = ["second", "third"].map(Key::new);
    rig.expect(&rig.issuer.key, "ada", 1).await;
    rig.issuer.publish(&[&second.jwk]);
    rig.expect(&second, "ada", 1).await;
    rig.issuer.publish(&[&second.jwk, &third.jwk]);
    for id in ["third", "made", "up"] {
        rig.expect(&Key::new(id), "401", 0).await;
    }
    skip(10).await;
    rig.expect(&third, "ada", 1).await;
}

#[tokio::test]
async fn keys_are_kept_through_an_outage() {
    let rig = Rig::start().await;
    let (key, next) = (&rig.issuer.key, Key::new("next"));
    rig.expect(key, "ada", 1).await;
    rig.issuer.put("/keys", Value::Null);
    skip(86_400).await;
    rig.expect(key, "ada", 1).await;
    rig.expect(key, "ada", 0).await;
    rig.expect(&Key::new("first"), "401", 0).await;
    // Its key may be a new one, and a 401 would make its client throw a good token away.
    rig.expect(&next, "503", 0).await;
    rig.issuer.publish(&[&next.jwk]);
    skip(10).await;
    rig.expect(&next, "ada", 1).await;
    rig.expect(key, "401", 0).await;
}

#[tokio::test]
async fn an_outage_with_no_keys_is_a_503_until_it_ends() {
    let rig = Rig::start().await;
    rig.issuer.put("/keys", Value::Null);
    rig.expect(&rig.issuer.key, "503", 1).await;
    assert_eq!(answer(&rig.client, "public").await, "401");
    assert_eq!(answer(&bearing(&rig.client, "not a token"), "public").await, "401");
    rig.issuer.publish(&[&rig.issuer.key.jwk]);
    skip(1).await;
    rig.expect(&rig.issuer.key, "ada", 1).await;
}

#[tokio::test]
async fn requests_share_one_fetch_even_if_the_first_of_them_leaves() {
    let rig = Rig::start().await;
    let stall = rig.issuer.site.stall.write().await;
    let first = rig.spawn(&rig.issuer.key);
    rig.issuer.site.was_asked.notified().await;
    first.abort();
    let others: JoinSet<_> = (0..8).map(|_| rig.spawn(&rig.issuer.key)).collect();
    // By the time this is answered, the requests before it are waiting.
    assert_eq!(answer(&rig.client, "public").await, "401");
    drop(stall);
    assert!(
        others
            .join_all()
            .await
            .into_iter()
            .all(|answer| answer.unwrap() == "ada")
    );
    assert_eq!(rig.issuer.site.requests.take(), [METADATA, "/keys"]);
}

#[tokio::test]
async fn an_issuer_that_hangs_holds_up_one_request_for_five_seconds() {
    let rig = Rig::start().await;
    let key = &rig.issuer.key;
    rig.expect(key, "ada", 1).await;
    rig.issuer.site.was_asked.notified().await;
    let _stall = rig.issuer.site.stall.write().await;
    skip(301).await;
    let held = rig.spawn(key);
    rig.issuer.site.was_asked.notified().await;
    rig.expect(key, "ada", 0).await;
    assert!(!held.is_finished());
    skip(5).await;
    assert_eq!(held.await.unwrap(), "ada");
}
