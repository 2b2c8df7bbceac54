//! A credential is never an argument, wherever and however a document has it, and an error does not show one.

use http::{HeaderValue, StatusCode};

use crate::endpoint::*;

const FORM: &str = "application/x-www-form-urlencoded";

fn secured(mut document: Value) -> Value {
    let key = |location: &str, name: &str| json!({ "type": "apiKey", "in": location, "name": name });
    document["x-scheme"] = key("query", "sig");
    document["components"]["securitySchemes"] = json!({
        "a": { "$ref": "#/x-scheme" }, "b": key("header", "Shop-Key"), "c": key("header", "id"), "d": key("path", "bot"),
    });
    document
}

/// An object that requires each of `names`, and takes any other field.
fn object(names: &[&str]) -> Value {
    let properties: Value = names.iter().map(|name| (*name, json!({ "type": "string" }))).collect();
    json!({ "type": "object", "properties": properties, "required": names, "additionalProperties": true })
}

fn keys(schema: &Value) -> Vec<String> {
    let mut keys: Vec<_> = schema["properties"].as_object().unwrap().keys().cloned().collect();
    keys.sort();
    keys
}

#[tokio::test]
async fn a_query_parameter_that_is_a_credential_is_not_an_argument() {
    let declared = ["sig", "SIG", "sig[]", "shop_key", "shopKey"];
    let well_known = [
        "access_token",
        "accessToken",
        "Access-Token",
        "api_key",
        "client_secret",
    ];
    for name in declared.into_iter().chain(well_known) {
        let parameter = |name| json!({ "in": "query", "name": name, "required": true, "schema": { "type": "string" } });
        let parameters = [name, "id", "key", "page_token"].map(parameter);
        let server = server(import(secured(document(
            "get",
            "/",
            json!({ "parameters": parameters }),
        ))));
        assert_eq!(
            keys(&listed(&server).await[0]["inputSchema"]),
            ["id", "key", "page_token"]
        );
        assert_eq!(
            server.warnings().len(),
            usize::from(well_known.contains(&name)),
            "{name}"
        );
        let sent = call(&server, json!({ "id": "1", "key": "2", "page_token": "3" })).await;
        assert_eq!(sent.unwrap()["uri"], "/?id=1&key=2&page_token=3");
    }
}

#[tokio::test]
async fn a_field_that_is_a_credential_is_neither_published_nor_sent() {
    let schema = json!({ "allOf": [object(&["access_token", "id", "shop_key", "sig"])] });
    let parameter = |parameter: Value| json!({ "parameters": [parameter] });
    let content = |kind: &str| json!({ kind: { "schema": schema } });
    let body = |kind| json!({ "requestBody": { "content": content(kind) } });
    for (operation, kept) in [
        (
            parameter(json!({ "in": "query", "name": "body", "schema": schema })),
            &["id"][..],
        ),
        (
            parameter(json!({ "in": "querystring", "name": "body", "content": content(FORM) })),
            &["id"],
        ),
        (body(FORM), &["id"]),
        (body("multipart/form-data"), &["id"]),
        (body("application/json"), &["access_token", "id", "sig"]),
    ] {
        let mut document = secured(document("post", "/", operation));
        document["openapi"] = "3.2.0".into();
        let server = server(import(document));
        assert_eq!(
            keys(&listed(&server).await[0]["inputSchema"]["properties"]["body"]),
            kept
        );
        let fields: Value = kept.iter().map(|name| (*name, "1")).collect();
        call(&server, json!({ "body": fields })).await.unwrap();
        for name in ["shop_key", "Shop-Key", "sig", "accessToken"]
            .into_iter()
            .take(if kept == ["id"] { 4 } else { 2 })
        {
            let mut fields = fields.clone();
            fields[name] = "invented".into();
            assert_refused(&server, json!({ "body": fields }), "is a credential").await;
        }
    }
}

#[tokio::test]
async fn swagger_has_credentials_in_its_query_and_its_form() {
    let parameter = |location: &str, name: &str| json!({ "in": location, "name": name, "type": "string" });
    let parameters = [("query", "sig"), ("formData", "access_token"), ("formData", "text")];
    let operation = json!({ "parameters": parameters.map(|(location, name)| parameter(location, name)) });
    let server = server(import(json!({
        "swagger": "2.0",
        "paths": document("post", "/", operation)["paths"],
        "securityDefinitions": { "a": { "type": "apiKey", "in": "query", "name": "sig" } },
    })));
    let schema = &listed(&server).await[0]["inputSchema"];
    assert_eq!(
        [keys(schema), keys(&schema["properties"]["body"])],
        [["body"], ["text"]]
    );
}

#[test]
fn an_operation_with_a_credential_in_its_path_cannot_be_a_tool() {
    let document = secured(document("get", "/{bot}/me", json!({})));
    assert_mistake(import(document), "has the credential `bot` in its path");
}

#[tokio::test]
async fn a_typed_query_has_no_credential_either() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Query {
        access_token: String,
        text: String,
    }
    let server = echoing(Endpoint::get("/").query::<Query>());
    assert_eq!(keys(&listed(&server).await[0]["inputSchema"]), ["text"]);
    assert_warning(&server, "requires `access_token` in its query");
}

#[tokio::test]
async fn a_response_that_quotes_the_request_does_not_show_its_credentials() {
    for (method, status) in [("get", StatusCode::NOT_FOUND), ("trace", StatusCode::OK)] {
        let quoting =
            Router::new().fallback(async move |head: Parts| (status, format!("{} {:?}", head.uri, head.headers)));
        let api = Api::remote("http://shop.example", quoting).before_send(async |mut request, _| {
            request.uri = format!("{}?sig=hunter2%2Fquery&page=12345678", request.uri).parse()?;
            for (name, value) in [("authorization", "Bearer hunter2-token"), ("id", "hunter2-header")] {
                request.headers.insert(name, HeaderValue::from_static(value));
            }
            Ok(request)
        });
        let operations = Operations::of(secured(document(method, "/", json!({})))).all();
        let text = text_of(&result_of(&server(api.import(operations)), json!({})).await);
        assert!(
            text.contains("sig=***&page=12345678") && !text.contains("hunter2"),
            "{text}"
        );
    }
}
