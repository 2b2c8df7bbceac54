//! A header is an argument only where the application says so, and never if it is a credential.

use http::HeaderName;

use crate::endpoint::*;

fn needing(names: &[&str]) -> Operations {
    let header =
        |name: &&str| json!({ "in": "header", "name": name, "required": true, "schema": { "type": "string" } });
    let mut document = document(
        "delete",
        "/",
        json!({ "parameters": names.iter().map(header).collect::<Value>() }),
    );
    document["components"] =
        json!({ "securitySchemes": { "key": { "type": "apiKey", "in": "header", "name": "X-Shop" } } });
    Operations::of(document).all()
}

fn name(text: &str) -> HeaderName {
    text.parse().unwrap()
}

#[test]
fn a_required_header_that_nothing_is_known_to_send_is_a_warning() {
    let api = Api::in_process(echo());
    assert_warning(
        &server(api.import(needing(&["X-Dangerous"]))),
        "`it` (DELETE /) requires the header `X-Dangerous`",
    );
    let cookie = json!({ "parameters": [{ "in": "cookie", "name": "region", "required": true }] });
    assert_warning(
        &server(import(document("get", "/", cookie))),
        "requires the cookie `region`",
    );

    let forwarding = api.forward_header(name("x-region"));
    let quiet = server(forwarding.import(needing(&["X-Region", "Accept", "Content-Type", "Authorization"])));
    assert_eq!(quiet.warnings(), [""; 0]);
}

#[test]
fn one_warning_covers_every_operation_that_needs_a_header() {
    let item = json!({ "get": { "parameters": [{ "in": "header", "name": "Version", "required": true }] } });
    let paths: Value = (0..9).map(|n| (format!("/{n}"), item.clone())).collect();
    let server = server(import(json!({ "openapi": "3.1.0", "paths": paths })));
    assert!(
        matches!(server.warnings(), [only] if only.ends_with("`get_5` and 3 more)")),
        "{:?}",
        server.warnings()
    );
}

#[tokio::test]
async fn a_named_header_is_an_argument_that_stays_in_its_line() {
    let operations = needing(&["If-Match", "Idempotency-Key"]).header_argument(name("if-match"));
    let server = server(Api::in_process(echo()).import(operations.header_argument(name("idempotency-key"))));
    assert_eq!(server.warnings(), [""; 0]);
    let with = |tag: &str| json!({ "If-Match": tag, "Idempotency-Key": "k" });
    assert_eq!(
        call(&server, with("\"v1\"")).await.unwrap()["headers"]["if-match"],
        "\"v1\""
    );
    assert_refused(&server, json!({}), "If-Match").await;
    for bad in ["a\r\nX-Admin: 1", "é", &"x".repeat(8001)] {
        assert_refused(&server, with(bad), "If-Match: must be at most 8000 printable ASCII").await;
    }
}

#[test]
fn a_credential_or_a_routing_header_cannot_be_made_an_argument() {
    let api = Api::in_process(echo()).forward_header(name("x-tenant"));
    let credentials = [
        "Authorization",
        "Cookie",
        "X-Shop",
        "X-API-Key",
        "PRIVATE-TOKEN",
        "X-Registry-Auth",
        "X_Shop",
        "AccessToken",
        "XApiKey",
        "X-JWT-Assertion",
    ];
    let routing = [
        "Host",
        "Content-Length",
        "X-HTTP-Method-Override",
        "X-Forwarded-For",
        "X_Forwarded_For",
    ];
    for (headers, problem) in [
        (&credentials[..], "is a credential"),
        (&routing, "routed"),
        (&["X-Tenant"], "also forwarded"),
    ] {
        for header in headers {
            assert_mistake(
                api.import(needing(&[header]).header_argument(name(header)).skip_unusable()),
                problem,
            );
        }
    }
    assert_mistake(
        api.import(needing(&["X-Dry-Run"]).header_argument(name("x-dryrun"))),
        "no operation",
    );
}
