//! What hosts are known to refuse is rewritten, or else warned of.

use std::collections::{BTreeMap, HashMap};

use mcp_tower::endpoint::{Api, Operations};
use mcp_tower::testing::TestClient;
use serde_json::{Value, json};

use super::patterns::{echoing, with_field};
use super::shapes::Of;
use crate::fixtures::in_process::{builder, echo, listed};

#[tokio::test]
async fn what_has_another_spelling_is_rewritten() {
    let local = "Format: date and time with no offset, such as 2030-01-31T09:30:00";
    let keys = r"Each key must match the regular expression ^\d+$";
    let given = |field| echoing(with_field(field).rewrite_given_schemas());
    for (server, field) in [
        (
            echo::<Of<BTreeMap<u32, bool>>>().build().unwrap(),
            json!({ "type": "object", "additionalProperties": { "type": "boolean" }, "description": keys }),
        ),
        (
            echo::<Of<HashMap<String, Value>>>().build().unwrap(),
            json!({ "type": "object", "additionalProperties": true }),
        ),
        (
            echo::<Of<chrono::NaiveDateTime>>().build().unwrap(),
            json!({ "type": "string", "description": local }),
        ),
        (
            given(json!({ "type": "integer", "enum": [3, 1, 2, 1] })),
            json!({ "type": "integer", "minimum": 1, "maximum": 3 }),
        ),
        (
            given(json!({ "type": "string", "enum": ["b", "a", "b"] })),
            json!({ "type": "string", "enum": ["b", "a"] }),
        ),
        (
            given(json!({ "type": "number", "multipleOf": 0.01 })),
            json!({ "type": "number", "description": "Must be a multiple of 0.01" }),
        ),
        (given(json!(false)), json!({ "not": {} })),
        (
            given(json!({ "type": ["string", "integer"], "minimum": 1, "maxLength": 2, "title": "T" })),
            json!({ "title": "T", "anyOf": [{ "type": "string", "maxLength": 2 }, { "type": "integer", "minimum": 1 }] }),
        ),
    ] {
        assert_eq!(
            listed(&TestClient::new(&server)).await["inputSchema"]["properties"]["v"],
            field
        );
        assert_eq!(server.warnings(), [""; 0], "{field}");
    }
}

#[test]
fn what_has_none_is_a_warning_with_its_fix() {
    let named = |name: &str| {
        let schema = json!({ "type": "object", "properties": { name: { "type": "string" } } });
        with_field(json!({ "type": "string" })).input_schema(schema)
    };
    let by_name = json!({ "type": "object", "patternProperties": { "^x": { "type": "string" } } });
    for (tool, warning) in [
        (named("ids[]"), "the argument `ids[]`"),
        (named("$filter"), "the argument `$filter`"),
        (named(&"a".repeat(65)), "the argument `aaa"),
        (
            with_field(json!({ "type": "integer", "enum": [1, 5] })),
            "an `enum` with the value 1",
        ),
        (
            with_field(json!({ "type": "string", "pattern": "^(?=a)" })),
            "the pattern `^(?=a)`",
        ),
        (with_field(by_name), "`patternProperties`"),
        (
            with_field(json!({ "type": "array", "items": {} })),
            "an input with no type",
        ),
    ] {
        for server in [tool.clone(), tool.rewrite_given_schemas()].map(echoing) {
            let found = server.warnings();
            assert!(
                matches!(found, [only] if only.contains(warning) && only.contains("; ")),
                "{found:?}"
            );
        }
    }
}

#[test]
fn an_explicit_schema_is_warned_of_what_rewriting_would_mend() {
    for (field, warning) in [
        (json!({ "type": ["string", "null"] }), "a list of types"),
        (json!({ "$ref": "#" }), "a `$ref`"),
        (json!({ "enum": ["a", "a"] }), "a repeated value"),
        (
            json!({ "type": "string", "format": "partial-time" }),
            "the format `partial-time`",
        ),
    ] {
        let server = echoing(with_field(field));
        let found = server.warnings();
        let has_fix = |only: &str| only.ends_with("call `Tool::rewrite_given_schemas`");
        assert!(
            matches!(found, [only] if only.contains(warning) && has_fix(only)),
            "{found:?}"
        );
    }
}

#[tokio::test]
async fn an_imported_tool_is_rewritten_and_warned_of_like_a_derived_one() {
    let name = json!({ "type": "string", "pattern": r"^[\w-.]+$" });
    let parameters = json!([
        { "in": "query", "name": "name", "schema": name },
        { "in": "query", "name": "size", "schema": { "type": "integer", "enum": [10, 50] } },
    ]);
    let result = json!({ "type": "object", "properties": { "name": name } });
    let responses = json!({ "200": { "content": { "application/json": { "schema": result } } } });
    let operation = json!({ "operationId": "it", "parameters": parameters, "responses": responses });
    let document = json!({ "openapi": "3.0.3", "paths": { "/": { "get": operation } } });
    let tools = Api::in_process(axum::Router::new()).import(Operations::of(document).all().with_output_schemas());
    let server = builder().merge(tools).build().unwrap();
    let found = server.warnings();
    assert!(
        matches!(found, [only] if only.contains("tool `it` has an `enum` with the value 10")),
        "{found:?}"
    );
    let tool = listed(&TestClient::new(&server)).await;
    assert_eq!(tool["inputSchema"]["properties"]["name"]["pattern"], r"^[\w\-.]+$");
    assert_eq!(tool["outputSchema"]["properties"]["name"]["pattern"], r"^[\w\-.]+$");
}
