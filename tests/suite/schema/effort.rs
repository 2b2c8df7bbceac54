//! The work of one validation is bounded by the schema and the value together.

use mcp_tower::{Json, Tool};
use serde_json::{Value, json};

use crate::fixtures::in_process::{builder, client};

const REFUSAL: &str = "arguments: checking this much against the schema could take over 1000000000 steps";

fn object(field: Value) -> Value {
    json!({ "type": "object", "properties": { "v": field } })
}

async fn assert_says(field: &Value, v: Value, expected: &str) {
    let tool = Tool::new("t", "A tool.").input_schema(object(field.clone()));
    let client = client(builder().tool(tool, async |_: Value, _cx| Ok("ran")));
    let said = client.call::<String>("t", json!({ "v": v })).await;
    let said = said.unwrap_or_else(|error| error.message().to_owned());
    assert!(said.contains(expected), "{said:.300}");
}

fn list_of_choices() -> Value {
    let choices: Vec<_> = (0..25_000).map(|n| [n]).collect();
    json!({ "type": "array", "items": { "enum": choices } })
}

#[tokio::test]
async fn many_values_are_not_compared_with_many_choices() {
    let field = list_of_choices();
    let many = json!(vec![[24_999]; 19_000]);
    assert_says(&field, json!([[24_999], [0]]), "ran").await;
    assert_says(&field, many.to_string().into(), REFUSAL).await;
    assert_says(&field, many, REFUSAL).await;
}

#[tokio::test]
async fn a_result_is_held_to_the_same_bound() {
    let tool = Tool::new("t", "A tool.").output_schema(object(list_of_choices()));
    let client = client(builder().tool(tool, async |value: Value, _cx| Ok(Json(value))));
    assert!(client.call::<Value>("t", json!({ "v": [[0]] })).await.is_ok());
    assert!(
        client
            .call::<Value>("t", json!({ "v": vec![[0]; 19_000] }))
            .await
            .is_err()
    );
}

#[tokio::test]
async fn a_long_string_is_not_matched_against_wide_patterns() {
    let patterns = (0..10).map(|n| json!({ "not": { "pattern": format!("a[ab]{{{}}}c", 500 + n) } }));
    let all = json!({ "allOf": patterns.collect::<Value>() });
    let long = "ab".repeat(250_000);
    assert_says(&all, "ab".repeat(100).into(), "ran").await;
    assert_says(&all, long.as_str().into(), REFUSAL).await;
    assert_says(&json!({ "propertyNames": all }), json!({ &long: 1 }), REFUSAL).await;
    assert_says(
        &json!({ "patternProperties": { "a[ab]{500}c": {} } }),
        json!({ &long: 1 }),
        REFUSAL,
    )
    .await;
    assert_says(&json!({ "pattern": "^(?:(?=.*$).)*$" }), long.into(), REFUSAL).await;
}

#[tokio::test]
async fn a_pattern_counts_as_often_as_references_lead_to_it() {
    let field = |references: usize| {
        let branches = vec![json!({ "$ref": "#/properties/v/$defs/wide" }); references];
        json!({ "anyOf": branches, "$defs": { "wide": { "pattern": "a[ab]{500}c" } } })
    };
    let text = Value::from("x".repeat(5_000));
    assert_says(&field(1), text.clone(), "v: must match").await;
    assert_says(&field(400), text, REFUSAL).await;
}

#[tokio::test]
async fn a_large_value_passes_where_it_meets_only_the_cheap_parts_of_a_schema() {
    let words: Vec<_> = (0..5_000).map(|n| format!("w{n}")).collect();
    let field = json!({ "properties": {
        "choices": list_of_choices(),
        "file": { "pattern": "^[A-Za-z0-9+/]*={0,2}$" },
        "lines": { "items": { "pattern": "^.{1,1000}$" } },
        "words": { "items": { "enum": words } },
    }});
    let v =
        json!({ "file": "QUJD".repeat(250_000), "lines": vec!["x".repeat(900); 500], "words": vec!["w4999"; 50_000] });
    assert_says(&field, v, "ran").await;
}
