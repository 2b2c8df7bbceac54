//! The headers and the files that an operation answers with.

use axum::response::AppendHeaders;

use crate::endpoint::*;

type Headers = &'static [(&'static str, &'static str)];

fn answering(operations: Operations, headers: Headers, body: &'static [u8]) -> Server {
    let router = Router::new().fallback(async move || (AppendHeaders(headers.to_vec()), axum::body::Body::from(body)));
    let api = Api::in_process(router).before_send(async |mut request: Parts, _| {
        request.headers.insert("x-api-key", "our-own-key".parse()?);
        Ok(request)
    });
    server(api.import(operations.all()))
}

/// The same operation in OpenAPI 3 and in Swagger 2.0.
fn in_both_versions(content_type: &str, schema: Value, headers: Value) -> [Operations; 2] {
    let response = json!({ "headers": headers, "content": { content_type: { "schema": schema } } });
    let modern = document("get", "/", json!({ "responses": { "200": response } }));
    let responses = json!({ "200": { "headers": headers, "schema": schema } });
    let operation = json!({ "operationId": "it", "produces": [content_type], "responses": responses });
    [
        modern,
        json!({ "swagger": "2.0", "paths": { "/": { "get": operation } } }),
    ]
    .map(Operations::of)
}

#[tokio::test]
async fn the_model_reads_documented_headers_and_no_cookie_or_credential() {
    const HEADERS: Headers = &[
        ("content-type", "application/json"),
        ("link", "</?page=2&access_token=abc&k=our-own-key>; rel=\"next\""),
        ("x-total-count", "70"),
        ("x-pagination-token", "p2"),
        ("set-cookie", "session=1"),
        ("x-auth-token", "t"),
        ("x-ratelimit-limit", "60"),
        ("x-undocumented", "u"),
    ];
    let documented: Value = HEADERS[..7]
        .iter()
        .map(|(name, _)| (name.to_uppercase(), json!({})))
        .collect();
    for operations in in_both_versions("application/json", json!({ "type": "array" }), documented) {
        let result = result_of(&answering(operations.with_output_schemas(), HEADERS, b"[1]"), json!({})).await;
        assert_eq!(result["structuredContent"], json!({ "items": [1] }));
        assert_eq!(
            text_of(&result),
            "{\"items\":[1]}\nResponse headers:\nlink: </?page=2&access_token=***&k=***>; rel=\"next\"\n\
             x-total-count: 70\nx-pagination-token: p2"
        );
    }
}

#[tokio::test]
async fn a_link_to_the_next_page_needs_no_documentation() {
    const LINKS: [(Headers, &str); 2] = [
        (
            &[("link", "</2>; rel=next")],
            "a\nResponse headers:\nlink: </2>; rel=next",
        ),
        (&[("link", "</next.css>; rel=\"preload\"")], "a"),
    ];
    for (headers, text) in LINKS {
        let server = answering(Operations::of(document("get", "/", json!({}))), headers, b"a");
        assert_eq!(text_of(&result_of(&server, json!({})).await), text);
    }
}

#[tokio::test]
async fn a_file_that_is_text_or_json_is_served() {
    const FILES: [(Headers, &str); 5] = [
        (&[("content-type", "application/x-mpegURL")], "#EXTM3U"),
        (&[("content-type", "audio/x-mpegurl")], "#EXTM3U"),
        (&[("content-type", "application/octet-stream")], "12:00 started"),
        (&[("content-type", "application/csv")], "a,b"),
        (&[("content-type", "application/json")], "{\"a\":1}"),
    ];
    for (headers, text) in FILES {
        let file = json!({ "type": "string", "format": "binary" });
        for operations in in_both_versions(headers[0].1, file, json!({})) {
            let server = answering(operations.with_output_schemas(), headers, text.as_bytes());
            let result = result_of(&server, json!({})).await;
            assert_eq!((&*text_of(&result), result.get("isError")), (text, None));
        }
    }
}

#[tokio::test]
async fn a_file_that_turns_out_binary_or_too_large_is_an_error() {
    for (body, error) in [(&b"\0\xff"[..], "cannot return its 2 bytes"), (b"12345", "too large")] {
        let [operations, _] = in_both_versions("application/octet-stream", json!({ "format": "binary" }), json!({}));
        let api = Api::in_process(Router::new().fallback(async move || body)).max_response_size(4);
        let refusal = call(&server(api.import(operations.all())), json!({}))
            .await
            .unwrap_err();
        assert!(refusal.message().contains(error), "{refusal}");
    }
}
