//! What is not understood is an error, or a warning and a skipped operation.

use crate::endpoint::*;

const BUNDLE: &str = "which is never fetched; bundle the document into one file";

/// A document with the operation `it`, and one more path.
fn beside(item: Value) -> Value {
    let mut document = document("get", "/", json!({ "tags": ["good"] }));
    document["paths"]["/other"] = item;
    document
}

fn importing(operations: Operations) -> Group {
    Api::in_process(echo()).import(operations)
}

#[test]
fn an_operation_in_another_file_is_an_error_that_says_to_bundle() {
    let document = beside(json!({ "delete": { "$ref": "other.yml" } }));
    assert_mistake(import(document.clone()), BUNDLE);
    assert_warning(&server(importing(Operations::of(document).tag("good"))), BUNDLE);
    assert_mistake(import(beside(json!({ "$ref": "other.yml" }))), BUNDLE);
    assert_mistake(
        import(json!({ "openapi": "3.0.0", "paths": { "$ref": "paths.yml" } })),
        BUNDLE,
    );

    let nothing_else = json!({ "openapi": "3.0.0", "paths": { "/": { "delete": { "$ref": "other.yml" } } } });
    assert_mistake(importing(Operations::of(nothing_else).all().skip_unusable()), BUNDLE);
}

#[tokio::test]
async fn a_reference_within_the_document_keeps_the_fields_on_both_its_ends() {
    let filter =
        |name: &str| json!([{ "in": "query", "name": name, "required": true, "schema": { "type": "string" } }]);
    let server = server(import(json!({
        "openapi": "3.1.0",
        "paths": { "/": { "$ref": "#/x-item", "parameters": filter("shop") } },
        "x-item": { "delete": { "$ref": "#/x-operation", "operationId": "it" } },
        "x-operation": { "parameters": filter("tag") },
    })));
    assert_eq!(
        listed(&server).await[0]["inputSchema"]["required"],
        json!(["shop", "tag"])
    );
}

#[tokio::test]
async fn an_option_skips_what_cannot_be_a_tool() {
    let bad_type = json!({ "requestBody": json_content(json!({ "type": "text", "pattern": "(" })) });
    for (item, warning) in [
        (
            json!({ "get": { "responses": { "302": {} } } }),
            "(GET /other) is skipped: it answers only with a redirect",
        ),
        (
            json!({ "get": { "$ref": "other.yml" } }),
            "(GET /other) is skipped: it has a `$ref` to `other.yml`",
        ),
        (
            json!({ "get": "Lists them." }),
            "(GET /other) is skipped: it is not an object",
        ),
        (
            json!({ "$ref": "other.yml" }),
            "path `/other` is skipped: it has a `$ref` to `other.yml`",
        ),
        (
            json!({ "post": { "responses": { "200": json_content(json!({ "$ref": "order.yml" })) } } }),
            "`post_other` is skipped: it has an output schema that has a `$ref` to `order.yml`",
        ),
        (
            json!({ "post": bad_type }),
            "`post_other` is skipped: it has an input schema that does not compile",
        ),
    ] {
        assert_eq!(mistakes(import_with_output_schemas(beside(item.clone()))).len(), 1);
        let server = server(importing(
            Operations::of(beside(item)).all().with_output_schemas().skip_unusable(),
        ));
        assert_warning(&server, warning);
        assert_eq!(listed(&server).await.len(), 1);
        let skipped = TestClient::new(&server).call::<Value>("post_other", json!({})).await;
        assert_eq!(skipped.unwrap_err().code(), Some(-32602));
    }
}

#[test]
fn skipping_does_not_hide_the_applications_own_mistakes() {
    let of = || Operations::of(beside(json!({}))).all().skip_unusable();
    assert_mistake(importing(of().tag("bad")), "has the tag `bad`");
    let broken = json!({ "requestBody": json_content(json!({ "minimum": "none" })) });
    let only = Operations::of(document("post", "/", broken)).all().skip_unusable();
    assert_mistake(importing(only), "does not compile");
    assert_mistake(importing(of().customize(|_, tool| tool.scope("a b"))), "bad scope");
    let two = Operations::of(beside(json!({ "get": {} }))).all().skip_unusable();
    let found = mistakes(importing(two.customize(|_, tool| tool.input_schema(json!([])))));
    assert!(found.len() == 2 && found[0].contains("is not an object"), "{found:?}");
}

#[test]
fn what_is_served_otherwise_than_it_is_written_is_a_warning() {
    let optional_body = json!({ "content": { "application/json": { "schema": { "type": "object" } } } });
    for (item, warning) in [
        (json!({ "GET": {} }), "has `GET`, which is skipped"),
        (json!({ "query": {} }), "has `query`, which is skipped"),
        (json!({ "delete": { "paramters": [] } }), "has the field `paramters`"),
        (
            json!({ "get": { "requestBody": optional_body } }),
            "has an optional body, which is not sent",
        ),
        (
            json!({ "post": { "requestBody": { "schema": {} } } }),
            "has a `requestBody` with no `content`",
        ),
        (
            json!({ "post": { "requestBody": json_content("string".into()) } }),
            "has `\"string\"` in place of a schema",
        ),
        (
            json!({ "get": { "servers": [{ "url": "https://files.example" }] } }),
            "has its own server, `https://files.example`",
        ),
    ] {
        let mut document = beside(item);
        document["servers"] = json!([{ "url": "https://api.example" }]);
        assert_warning(&server(import(document)), warning);
    }
}

#[test]
fn a_base_url_that_lacks_the_documents_prefix_is_a_warning() {
    let mut document = beside(json!({}));
    document["servers"] = json!([{ "url": "https://api.example/v2" }]);
    let at = |url| server(Api::remote(url, echo()).import(Operations::of(document.clone()).all()));
    assert_warning(&at("http://127.0.0.1/"), "puts its paths under `/v2`");
    assert_eq!(at("http://127.0.0.1/v2").warnings(), [""; 0]);
}

#[tokio::test]
async fn an_operation_of_another_server_is_not_sent_to_this_one() {
    let mut document = beside(json!({ "servers": [{ "url": "https://files.example" }], "delete": {} }));
    document["servers"] = json!([{ "url": "https://api.example" }, { "url": "https://test.example/" }]);
    let at = |url, operations| Api::remote(url, echo()).import(operations);
    let all = || Operations::of(document.clone()).all();
    for (url, name, uri, elsewhere) in [
        (
            "https://api.example",
            "it",
            "https://api.example/",
            "https://files.example",
        ),
        (
            "https://test.example",
            "it",
            "https://test.example/",
            "https://files.example",
        ),
        (
            "https://files.example",
            "delete_other",
            "https://files.example/other",
            "https://api.example",
        ),
    ] {
        assert_mistake(at(url, all()), &format!("is served at `{elsewhere}`"));
        let server = server(at(url, all().skip_unusable()));
        assert_eq!((server.warnings().len(), listed(&server).await.len()), (1, 1));
        let sent: Value = TestClient::new(&server).call(name, json!({})).await.unwrap();
        assert_eq!(sent["uri"], uri);
    }

    // No request, and so no credential, goes to an address that only the document has.
    let gateway = server(at("https://gateway.example", all()));
    let sent: Value = TestClient::new(&gateway).call("delete_other", json!({})).await.unwrap();
    assert_eq!(sent["uri"], "https://gateway.example/other");
}
