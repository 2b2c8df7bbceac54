use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mcp_tower::auth::{ApiKeys, KeyDigest, KeyStore};
use mcp_tower::{BoxError, Caller, McpService};
use serde_json::json;
use tests::tool_call;

use crate::fixtures::access::{answer, bearing, behind, challenge, keys, request_from, respond, server};

#[tokio::test]
async fn a_key_is_read_from_one_header() {
    let service = McpService::new(server()).authenticator(keys().key("clé", Caller::new("zoé")));
    let table: [(&[(&str, &str)], &str); 19] = [
        (&[], "anonymous"),
        (&[("authorization", "Bearer ada-key")], "ada"),
        (&[("authorization", "bearer   bob-key ")], "bob"),
        (&[("authorization", "Bearer clé")], "zoé"),
        (&[("x-api-key", "ada-key")], "ada"),
        (&[("authorization", "Bearer ada-key"), ("x-api-key", "bob-key")], "ada"),
        (&[("authorization", "Bearer ada-key"), ("x-api-key", "wrong")], "ada"),
        (&[("authorization", "Bearer wrong"), ("x-api-key", "ada-key")], "401"),
        (&[("authorization", "Basic ada-key"), ("x-api-key", "ada-key")], "401"),
        (&[("authorization", ""), ("x-api-key", "ada-key")], "401"),
        (&[("authorization", "ada-key")], "401"),
        (&[("authorization", "Bearer ADA-KEY")], "401"),
        (&[("authorization", "Bearer ada-ke")], "401"),
        (&[("authorization", "Bearer ada-key2")], "401"),
        (&[("authorization", "Bearer ")], "401"),
        (&[("x-api-key", "")], "401"),
        (&[("x-api-key", "Bearer ada-key")], "401"),
        (
            &[("authorization", "Bearer ada-key"), ("authorization", "Bearer bob-key")],
            "401",
        ),
        (&[("x-api-key", "ada-key"), ("x-api-key", "ada-key")], "401"),
    ];
    for (headers, expected) in table {
        let mut request = request_from(None);
        for (name, value) in headers {
            request
                .headers_mut()
                .append(*name, value.as_bytes().try_into().unwrap());
        }
        assert_eq!(respond(&service, request).await, expected, "{headers:?}");
    }
}

#[tokio::test]
async fn no_keys_and_empty_keys_admit_nobody() {
    for keys in [
        ApiKeys::new(),
        ApiKeys::new()
            .key("", Caller::new("empty"))
            .key(" ", Caller::new("blank")),
    ] {
        let client = behind(keys).await;
        assert_eq!(answer(&client, "private").await, "401");
        for key in ["", " ", "anything"] {
            assert_eq!(answer(&bearing(&client, key), "private").await, "401");
            assert_eq!(answer(&client.with("x-api-key", key), "private").await, "401");
        }
    }
}

#[tokio::test]
async fn a_key_read_from_a_file_works_despite_its_newline() {
    let client = behind(ApiKeys::new().key("secret\r\n", Caller::new("ada"))).await;
    assert_eq!(answer(&bearing(&client, "secret"), "private").await, "ada");
}

#[tokio::test]
async fn nothing_suggests_an_oauth_flow() {
    let client = behind(keys().realm("the \"orders\"\r\n API")).await;
    let expected = r#"ApiKey realm="the \"orders\" API""#;
    assert_eq!(challenge(&client, "private").await, expected);
    let reply = client.post(&tool_call("private", json!({}))).await.json().await;
    assert_eq!(
        (&reply["id"], &reply["error"]["data"]["challenge"]),
        (&json!(1), &json!(expected))
    );
    assert_eq!(challenge(&bearing(&client, "ada-key"), "scoped").await, "");
    for name in [
        "oauth-protected-resource",
        "oauth-protected-resource/mcp",
        "oauth-authorization-server",
    ] {
        assert_eq!(
            client
                .at(&format!("/.well-known/{name}"))
                .send(http::Method::GET, "")
                .await
                .status,
            404
        );
    }
}

/// Subjects by the hex of their key's digest. `None` while it is down.
#[derive(Clone)]
struct Table(Arc<Mutex<Option<HashMap<String, &'static str>>>>);

impl KeyStore for Table {
    async fn find(&self, digest: KeyDigest) -> Result<Option<Caller>, BoxError> {
        let rows = self.0.lock().unwrap();
        Ok(rows
            .as_ref()
            .ok_or("the database is down")?
            .get(&digest.to_string())
            .copied()
            .map(Caller::new))
    }
}

#[tokio::test]
async fn a_store_revokes_one_key_and_fails_closed() {
    let row = |key, subject| (KeyDigest::of(key).to_string(), subject);
    let table = Table(Arc::new(Mutex::new(Some(
        [row("cy-key", "cy"), row("di-key", "di")].into(),
    ))));
    let client = behind(keys().store(table.clone())).await;
    let answers = async || {
        let mut answers = Vec::new();
        for key in ["ada-key", "cy-key", "di-key", "wrong"] {
            answers.push(answer(&bearing(&client, key), "public").await);
        }
        answers
    };
    assert_eq!(answers().await, ["ada", "cy", "di", "401"]);
    *table.0.lock().unwrap() = Some([row("di-key", "di")].into());
    assert_eq!(answers().await, ["ada", "401", "di", "401"]);
    *table.0.lock().unwrap() = None;
    assert_eq!(answers().await, ["ada", "503", "503", "503"]);
}

#[test]
fn a_digest_is_the_sha_256_that_other_tools_print_and_debug_shows_none_of_it() {
    let digest = KeyDigest::of("abc");
    assert_eq!(
        digest.to_string(),
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(format!("{digest:?}"), "KeyDigest { .. }");
    assert_eq!(format!("{:?}", keys()), r#"ApiKeys { keys: 2, realm: "mcp", .. }"#);
}

#[tokio::test]
async fn a_key_that_two_callers_were_given_admits_neither() {
    let keys = keys()
        .key("ada-key", Caller::new("ada").with_scopes(["write"]))
        .key("bob-key", Caller::new("bob"));
    let client = behind(keys).await;
    assert_eq!(answer(&bearing(&client, "ada-key"), "private").await, "401");
    assert_eq!(answer(&bearing(&client, "bob-key"), "private").await, "bob");
}
