//! A body takes the fields that its document allows: `readOnly` ones, and those that only an example has.

use crate::endpoint::*;

fn taking(body: Value) -> Server {
    let id = json!({ "type": "integer", "readOnly": true });
    let schemas = json!({
        "Id": { "properties": { "id": id } },
        "User": { "required": ["id"], "properties": { "id": id, "name": { "type": "string" } } },
    });
    server(import(posting("3.0.3", body, schemas)))
}

fn names(schema: &Value) -> Vec<&str> {
    let mut names: Vec<_> = schema["properties"]
        .as_object()
        .unwrap()
        .keys()
        .map(String::as_str)
        .collect();
    names.sort_unstable();
    names
}

#[tokio::test]
async fn a_read_only_field_that_another_part_requires_is_kept() {
    for (base, fields, required) in [
        ("Id", &["id"][..], json!(["id"])),
        ("User", &["id", "name"], Value::Null),
    ] {
        let server = taking(json!({ "allOf": [to(base), { "required": ["id"] }] }));
        let body = published_body(&server).await;
        assert_eq!((&names(&body)[..], &body["required"]), (fields, &required));
        assert_sent(&server, json!({ "id": 7 })).await;
        assert_refused(&server, json!({ "body": { "id": "x" } }), "body.id").await;
    }
}

#[tokio::test]
async fn a_read_only_field_is_not_offered_but_may_be_sent_back() {
    let server = taking(json!({ "type": "array", "items": to("User") }));
    let input = &listed(&server).await[0]["inputSchema"];
    assert_eq!(names(input), ["body"]);
    assert_eq!(
        input["properties"]["body"]["items"],
        json!({ "type": "object", "properties": { "name": { "type": "string" } }, "additionalProperties": false })
    );
    assert_sent(&server, json!([{ "name": "Ada" }, { "id": 7, "name": "Bo" }])).await;
    assert_refused(
        &server,
        json!({ "body": [{ "age": 7 }] }),
        "unknown field; allowed: name",
    )
    .await;
}

#[tokio::test]
async fn a_part_can_make_a_read_only_field_writable() {
    let server = taking(json!({ "allOf": [to("User"), { "properties": { "id": { "readOnly": false } } }] }));
    assert_eq!(published_body(&server).await["required"], json!(["id"]));
}

#[tokio::test]
async fn a_condition_keeps_its_read_only_field() {
    let server = taking(json!({ "allOf": [to("User")], "not": { "required": ["id", "name"] } }));
    assert_sent(&server, json!({ "name": "Ada" })).await;
}

#[tokio::test]
async fn a_field_that_only_an_example_has_is_published_and_sent() {
    let branch = |kind: &str| json!({ "properties": { "kind": { "enum": [kind] } } });
    let closed = json!({ "properties": { "a": { "type": "string" } }, "additionalProperties": false });
    let lines = json!({ "type": "array", "items": { "oneOf": [branch("tea"), branch("cake")] } });
    let mut document = posting(
        "3.0.3",
        json!({ "properties": { "lines": lines, "closed": closed } }),
        json!({}),
    );
    let example = json!({ "rush": true, "lines": [{ "kind": "cake", "slices": 2 }] });
    document["components"]["examples"] = json!({ "cake": { "value": example } });
    document["components"]["securitySchemes"] = json!({ "key": { "in": "query", "name": "shop_key" } });
    document["paths"]["/"]["post"]["requestBody"]["content"]["application/json"]["examples"] = json!({
        "cake": { "$ref": "#/components/examples/cake" },
        "wrong": { "value": { "shop_key": "k", "closed": { "b": 1 } } },
    });
    let server = server(import(document));
    let body = published_body(&server).await;
    assert_eq!(names(&body), ["closed", "lines", "rush"]);
    assert_eq!(body["properties"]["rush"]["type"], "boolean");
    assert_sent(&server, example).await;
    for (body, field) in [
        (json!({ "other": 1 }), "body.other"),
        (json!({ "closed": { "b": 1 } }), "body.closed.b"),
        (json!({ "lines": [{ "kind": "tea", "slices": 2 }] }), "body.lines[0]"),
    ] {
        assert_refused(&server, json!({ "body": body }), field).await;
    }
}
