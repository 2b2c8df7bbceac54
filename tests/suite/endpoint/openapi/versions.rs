//! What the versions of OpenAPI say differently.

use crate::endpoint::*;

fn in_version(version: &str, path: &str, operation: Value) -> Server {
    let mut document = document("post", path, operation);
    document["openapi"] = version.into();
    server(import(document))
}

#[tokio::test]
async fn allow_reserved_passes_what_cannot_end_a_value() {
    let text = "a/b:c,d?%2B%z &e=f+#[é]";
    let written = "a/b:c,d?%2B%25z%20%26e%3Df%2B%23%5B%C3%A9%5D";
    let string = json!({ "type": "string" });
    let form = json!({ "schema": { "properties": { "f": string } }, "encoding": { "f": { "allowReserved": true } } });
    let operation = json!({
        "parameters": [
            { "in": "query", "name": "q", "allowReserved": true, "schema": string },
            { "in": "query", "name": "plain", "schema": string },
        ],
        "requestBody": { "content": { "application/x-www-form-urlencoded": form } },
    });
    let arguments = json!({ "q": text, "plain": "a/%2B", "body": { "f": text } });
    let sent = call(&in_version("3.0.3", "/", operation), arguments).await.unwrap();
    assert_eq!(sent["uri"], format!("/?q={written}&plain=a%2F%252B"));
    assert_eq!(sent["body"], format!("f={written}"));
}

#[tokio::test]
async fn allow_reserved_applies_to_a_path_since_3_2_and_never_leaves_its_segment() {
    let id = json!({ "in": "path", "name": "id", "allowReserved": true, "schema": { "type": "string" } });
    let server = |version| in_version(version, "/{id}", json!({ "parameters": [id] }));
    for (version, uri) in [("3.1.0", "/a%3Ab%2F%3F%2540"), ("3.2.0", "/a:b%2F%3F%40")] {
        let sent = call(&server(version), json!({ "id": "a:b/?%40" })).await.unwrap();
        assert_eq!(sent["uri"], uri);
    }
    assert_refused(
        &server("3.2.0"),
        json!({ "id": "%2e%2E" }),
        "must not be empty, `.` or `..`",
    )
    .await;
}

#[tokio::test]
async fn the_siblings_of_a_reference_bind_only_since_3_1() {
    let schemas = json!({ "Text": { "type": "string" }, "Open": { "type": "object" } });
    let short = json!({ "$ref": "#/components/schemas/Text", "maxLength": 1, "format": "uuid", "description": "A." });
    let taking = |version, body: &Value| server(import(posting(version, body.clone(), schemas.clone())));
    let ignoring = taking("3.0.3", &short);
    assert_sent(&ignoring, "long".into()).await;
    assert_eq!(
        published_body(&ignoring).await,
        json!({ "type": "string", "description": "A." })
    );
    assert_refused(&taking("3.1.0", &short), json!({ "body": "long" }), "body").await;

    let wider = json!({ "$ref": "#/components/schemas/Open", "properties": { "a": { "type": "string" } } });
    assert_warning(&taking("3.0.3", &wider), "has `properties` beside a `$ref`");
}

#[tokio::test]
async fn a_part_of_a_multipart_form_has_a_style_only_since_3_1() {
    let schema = json!({ "properties": { "tags": { "type": "array", "items": { "type": "string" } } } });
    let form = json!({ "schema": schema, "encoding": { "tags": { "style": "pipeDelimited", "allowReserved": true } } });
    let operation = json!({ "requestBody": { "content": { "multipart/form-data": form } } });
    for (version, parts) in [("3.0.3", &["a", "%41"][..]), ("3.1.0", &["a|%41"])] {
        let server = in_version(version, "/", operation.clone());
        let sent = call(&server, json!({ "body": { "tags": ["a", "%41"] } }))
            .await
            .unwrap();
        let contents = sent["body"].as_str().unwrap().split("\r\n\r\n").skip(1);
        let contents: Vec<_> = contents.filter_map(|content| content.lines().next()).collect();
        assert_eq!(contents, parts);
    }
}

#[tokio::test]
async fn a_reference_may_name_an_anchor_or_an_id_since_3_1() {
    let schemas = json!({
        "Count/1": { "$anchor": "count", "type": "integer" },
        "Order": {
            "$id": "https://shop.example/schemas/order",
            "$defs": { "size": { "$anchor": "count", "type": "boolean" } },
            "properties": {
                "anchored": { "$ref": "#count" },
                "pointed": { "$ref": "#/$defs/size" },
                "sibling": { "$ref": "../schemas/note#text" },
                "named": to("Note"),
            },
        },
        "Note": { "$id": "https://shop.example/schemas/note", "$anchor": "text", "type": "string" },
    });
    let body = json!({ "properties": {
        "count": { "$ref": "#count" },
        "order": { "$ref": "https://shop.example/schemas/order" },
    } });
    let fields = published_body(&server(import(posting("3.1.0", body, schemas.clone())))).await["properties"].take();
    assert_eq!(fields["count"]["type"], "integer");
    for (name, kind) in [
        ("anchored", "boolean"),
        ("pointed", "boolean"),
        ("sibling", "string"),
        ("named", "string"),
    ] {
        assert_eq!(fields["order"]["properties"][name]["type"], kind, "{name}");
    }
    let old = posting("3.0.3", json!({ "$ref": "#count" }), schemas);
    assert_mistake(import(old), "has a `$ref` to `#count`, which is not in the document");
}
