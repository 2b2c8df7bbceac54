//! What a client is told when a handler fails.

use std::io;

use mcp_tower::testing::TestClient;
use mcp_tower::{Error, NoArgs, Prompt, Resource, Revision, Tool};
use serde_json::{Value, json};

use crate::fixtures::in_process::{builder, client};

/// A tool, a resource and a prompt that all fail in this way.
fn failing(fail: fn() -> Error) -> TestClient {
    let handler = move || async move { Err::<String, _>(fail()) };
    let server = builder()
        .map_error(|error: &io::Error| (error.kind() == io::ErrorKind::NotFound).then(|| Error::tool("no such file")))
        .tool(Tool::new("t", "Fail."), move |_: NoArgs, _cx| handler())
        .resource(Resource::new("test://r", "r"), move |_cx| handler())
        .prompt(Prompt::new("p", "Fail."), move |_: NoArgs, _cx| handler());
    client(server)
}

#[tokio::test]
async fn deliberate_errors_are_shown_as_a_tool_result() {
    let cases: [(fn() -> Error, _, _); 4] = [
        (|| Error::tool("out of stock"), "out of stock", None),
        (|| io::Error::from(io::ErrorKind::NotFound).into(), "no such file", None),
        (Error::not_found, "not found", None),
        (|| Error::denied("wrong tenant"), "not permitted", Some("wrong tenant")),
    ];
    for (fail, message, cause) in cases {
        let error = failing(fail).call::<Value>("t", json!({})).await.unwrap_err();
        assert_eq!((error.code(), error.message(), error.cause()), (None, message, cause));
    }
}

#[tokio::test]
async fn an_internal_error_or_a_panic_shows_only_a_reference() {
    let cases: [fn() -> Error; 2] = [|| io::Error::other("a secret").into(), || panic!("a secret")];
    for client in cases.map(failing) {
        for (error, code) in [
            (client.call::<Value>("t", json!({})).await.unwrap_err(), None),
            (client.read::<String>("test://r").await.unwrap_err(), Some(-32603)),
            (client.prompt("p", json!({})).await.unwrap_err(), Some(-32603)),
        ] {
            let first_line = error.message().lines().next().unwrap();
            let reference = first_line.strip_prefix("internal error (reference ").unwrap();
            assert_eq!((error.code(), reference.len()), (code, 17), "{error}");
            assert!(error.cause().unwrap().contains("a secret"));
        }
    }
}

#[tokio::test]
async fn a_missing_and_a_denied_resource_look_like_an_unknown_one() {
    for (revision, code) in [(Revision::V2025_11_25, -32002), (Revision::V2026_07_28, -32602)] {
        let other = builder().resource(Resource::new("test://other", "other"), |_cx| async { Ok("") });
        let unknown = client(other)
            .revision(revision)
            .read::<String>("test://r")
            .await
            .unwrap_err();
        for client in [failing(Error::not_found), failing(|| Error::denied("wrong tenant"))] {
            let error = client.revision(revision).read::<String>("test://r").await.unwrap_err();
            assert_eq!((error.code(), error.message()), (Some(code), unknown.message()));
        }
    }
}
