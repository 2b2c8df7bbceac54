//! Swagger 2.0 says the same things in other words.

use crate::endpoint::*;

fn swagger(operation: Value) -> Value {
    let order = json!({ "type": "object", "required": ["item"], "properties": { "item": { "type": "string" } } });
    json!({
        "swagger": "2.0",
        "basePath": "/v1",
        "paths": document("post", "/{id}", operation)["paths"],
        "parameters": { "order": { "in": "body", "name": "order", "required": true, "schema": { "$ref": "#/definitions/Order" } } },
        "responses": { "Order": { "schema": { "$ref": "#/definitions/Order" } } },
        "definitions": { "Order": order },
    })
}

#[tokio::test]
async fn parameters_a_body_and_a_response_have_their_schemas() {
    let server = server(import_with_output_schemas(swagger(json!({
        "parameters": [
            { "in": "path", "name": "id", "type": "integer", "required": true, "description": "Its number." },
            { "in": "query", "name": "limit", "type": "integer", "maximum": 5, "exclusiveMaximum": true },
            { "$ref": "#/parameters/order" },
        ],
        "responses": { "200": { "$ref": "#/responses/Order" } },
    }))));
    let tool = &listed(&server).await[0];
    let mut order = json!({ "type": "object", "required": ["item"], "properties": { "item": { "type": "string" } } });
    assert_eq!(tool["outputSchema"], order);
    order["additionalProperties"] = false.into();
    let expected = json!({
        "id": { "type": "integer", "description": "Its number." },
        "limit": { "type": "integer", "exclusiveMaximum": 5 },
        "body": order,
    });
    assert_eq!(tool["inputSchema"]["properties"], expected);
    assert_eq!(tool["inputSchema"]["required"], json!(["id", "body"]));
}

#[tokio::test]
async fn a_list_is_written_in_its_collection_format() {
    for (format, written) in [
        (json!(null), "tag=a,b"),
        (json!("ssv"), "tag=a%20b"),
        (json!("pipes"), "tag=a%7Cb"),
        (json!("multi"), "tag=a&tag=b"),
    ] {
        let list = |place| json!({ "in": place, "name": "tag", "type": "array", "items": { "type": "string" }, "collectionFormat": format });
        let server = server(import(swagger(
            json!({ "parameters": [list("query"), list("formData")] }),
        )));
        let arguments = json!({ "id": "7", "tag": ["a", "b"], "body": { "tag": ["a", "b"] } });
        let sent = call(&server, arguments).await.unwrap();
        assert_eq!([&sent["uri"], &sent["body"]], [&format!("/7?{written}"), written]);
    }
}

#[tokio::test]
async fn a_body_has_the_type_that_the_operation_consumes() {
    let field = json!({ "in": "formData", "name": "item", "type": "string", "required": true });
    let order = json!({ "$ref": "#/parameters/order" });
    for (parameter, consumes, content_type) in [
        (&order, json!(null), "application/json"),
        (
            &order,
            json!(["text/xml", "application/hal+json"]),
            "application/hal+json",
        ),
        (&field, json!(null), "application/x-www-form-urlencoded"),
        (&field, json!(["multipart/form-data"]), "multipart/form-data; boundary="),
    ] {
        let server = server(import(swagger(
            json!({ "parameters": [parameter], "consumes": consumes }),
        )));
        let sent = call(&server, json!({ "id": "7", "body": { "item": "tea" } }))
            .await
            .unwrap();
        assert!(
            sent["headers"]["content-type"]
                .as_str()
                .unwrap()
                .starts_with(content_type),
            "{sent}"
        );
        assert_refused(&server, json!({ "id": "7" }), "body").await;
    }
}

#[test]
fn what_cannot_be_a_tool_is_named() {
    let file = json!({ "in": "formData", "name": "photo", "type": "file", "required": true });
    let bytes = json!({ "in": "body", "name": "archive", "schema": { "type": "string", "format": "binary" } });
    let tabs = json!({ "in": "query", "name": "tag", "type": "array", "collectionFormat": "tsv" });
    for (operation, reason) in [
        (json!({ "parameters": [file] }), "takes a body of multipart/form-data"),
        (
            json!({ "parameters": [bytes] }),
            "takes a body of application/octet-stream",
        ),
        (json!({ "parameters": [bytes, file] }), "has more than one body"),
        (json!({ "parameters": [tabs] }), "the `collectionFormat` `tsv`"),
        (
            json!({ "produces": ["application/pdf"], "responses": { "200": { "schema": { "type": "file" } } } }),
            "answers only with a file",
        ),
        (
            json!({ "produces": ["application/x-tar"], "responses": { "200": {} } }),
            "answers only with a file",
        ),
    ] {
        assert_mistake(import(swagger(operation)), reason);
    }
}
