//! An API that strays from its description still gives the model its answer, and never has a write look failed.

use axum::body::Body;
use http::Response;
use mcp_tower::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

const JSON: (&str, &str) = ("content-type", "application/json");

fn answering(status: u16, headers: &'static [(&str, &str)], body: &'static str) -> Api {
    Api::in_process(Router::new().fallback(async move || {
        let mut response = Response::builder().status(status);
        for (name, value) in headers {
            response = response.header(*name, *value);
        }
        response.body(Body::from(body)).unwrap()
    }))
}

/// A POST whose answer has an `id`, may have a `note`, and has nothing else.
fn create() -> Operations {
    let order = json!({ "type": "object", "additionalProperties": false, "required": ["id"], "properties": {
        "id": { "type": "integer" }, "note": { "type": "string" },
    } });
    let responses = json!({
        "201": json_content(order),
        "303": { "description": "The order exists already." },
        "503": { "description": "The shop is closed." },
    });
    Operations::of(document("post", "/", json!({ "responses": responses }))).all()
}

fn checked() -> Operations {
    create().with_output_schemas()
}

async fn imported(api: Api, operations: Operations) -> Value {
    let server = server(api.import(operations));
    let result = result_of(&server, json!({})).await;
    // The official clients hold every result but an error to the published schema.
    if let Some(schema) = listed(&server).await[0].get("outputSchema")
        && result["isError"] != true
    {
        assert!(jsonschema::is_valid(schema, &result["structuredContent"]), "{result}");
    }
    result
}

#[tokio::test]
async fn a_null_or_an_unlisted_field_is_still_a_result() {
    for (body, structured) in [
        (r#"{"id":7,"new":true}"#, json!({ "id": 7, "new": true })),
        (r#"{"id":7,"note":null}"#, json!({ "id": 7 })),
    ] {
        let result = imported(answering(201, &[JSON], body), checked()).await;
        assert_eq!(
            (result.get("isError"), &result["structuredContent"]),
            (None, &structured)
        );
        assert_eq!(text_of(&result), body);
    }
}

#[tokio::test]
async fn a_response_that_strays_is_a_success_and_is_marked_only_under_an_output_schema() {
    for (status, headers, body, shown) in [
        (201, &[JSON][..], r#"{"id":null}"#, r#"{"id":null}"#),
        (201, &[JSON], "[7]", "[7]"),
        (200, &[JSON], "{\"id\":1}\n{\"id\":2}\n", "{\"id\":1}\n{\"id\":2}\n"),
        (200, &[("content-type", "application/x-ndjson")], "1\n2\n", "1\n2\n"),
        (200, &[("content-type", "text/html")], "<p>Done", "<p>Done"),
        (204, &[], "", "ok"),
        (
            304,
            &[],
            "",
            "304 Not Modified: the request succeeded, and nothing has changed",
        ),
        (
            201,
            &[("location", "/orders/7")],
            "",
            "201 Created\nLocation: /orders/7",
        ),
        (202, &[("location", "/jobs/7")], "", "202 Accepted\nLocation: /jobs/7"),
    ] {
        let text = text_of(&imported(answering(status, headers, body), checked()).await);
        assert!(
            text.starts_with("The request succeeded, so do not repeat it.") && text.ends_with(shown),
            "{text}"
        );

        let unchecked = imported(answering(status, headers, body), create()).await;
        assert!(
            unchecked.get("isError").is_none() && text_of(&unchecked).contains(shown),
            "{unchecked}"
        );
    }
}

#[tokio::test]
async fn a_stray_response_passes_the_output_guards() {
    let guard = |text: &str| {
        if text == "4242" {
            Verdict::Block("a card".into())
        } else {
            Verdict::Allow
        }
    };
    let guarded = checked().customize(move |_, tool| tool.output_guard(guard));
    let result = imported(answering(201, &[JSON], r#"{"id":null,"card":"4242"}"#), guarded).await;
    assert!(text_of(&result).starts_with("Blocked: a card\nThe call ran"));
}

#[tokio::test]
async fn a_write_whose_response_breaks_the_applications_own_type_succeeds_and_leaks_nothing() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Order {
        #[schemars(range(max = 100))]
        id: u32,
    }
    let schema =
        json!({ "type": "object", "required": ["id"], "properties": { "id": { "type": "integer", "maximum": 100 } } });
    for (status, headers, body) in [
        (201, &[JSON][..], r#"{"id":null,"card":4242}"#),
        (201, &[JSON], r#"{"id":4242}"#),
        (200, &[JSON], "4242\n4242"),
        (200, &[JSON, ("content-encoding", "br")], "4242"),
        (201, &[("location", "/4242")], ""),
        (304, &[], ""),
    ] {
        let api = answering(status, headers, body);
        let schema = schema.clone();
        let explicit = create().customize(move |_, tool| tool.output_schema(schema.clone()));
        for tools in [
            api.tool(it(), Endpoint::post("/").returns::<Order>()),
            api.import(explicit),
        ] {
            let result = result_of(&server(tools), json!({})).await;
            assert!(
                ["Do not repeat", "nothing has changed"]
                    .iter()
                    .any(|advice| text_of(&result).contains(advice))
                    && !result.to_string().contains("4242"),
                "{result}"
            );
            assert_eq!(result["isError"], true);
        }
    }
}

#[tokio::test]
async fn a_write_whose_response_is_too_large_is_not_asked_for_again() {
    let api = answering(201, &[JSON], r#"{"id":7}"#).max_response_size(4);
    let text = text_of(&imported(api, create()).await);
    assert!(
        text.contains("the limit is 4 bytes") && text.ends_with("Do not repeat the request"),
        "{text}"
    );
}

#[tokio::test]
async fn a_documented_redirect_or_server_error_can_be_shown_without_its_body() {
    for (status, operations, start) in [
        (
            503,
            create().show_server_errors(),
            "503 Service Unavailable: The shop is closed.",
        ),
        (500, create().show_server_errors(), "the endpoint did not confirm"),
        (503, create(), "the endpoint did not confirm"),
        (303, create(), "303 See Other: The order exists already."),
        (302, create().show_server_errors(), "the endpoint did not confirm"),
    ] {
        let text = text_of(&imported(answering(status, &[], "hunter2"), operations).await);
        assert!(text.starts_with(start) && !text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn a_tool_that_is_unlisted_or_not_opted_in_has_no_output_schema_to_break() {
    let api = answering(201, &[JSON], r#"{"id":null}"#);
    for tools in [
        Group::new().merge(api.import(checked())).unlisted(),
        api.import(checked().customize(|_, tool| tool.unlisted())),
        api.import(create()),
    ] {
        let result = result_of(&server(tools), json!({})).await;
        assert_eq!(result["structuredContent"], json!({ "id": null }));
        assert_eq!(result.get("isError"), None);
    }
}
