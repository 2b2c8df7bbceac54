//! A field is cleared only on purpose, and a null that might have been meant so is never left out in silence.

use crate::endpoint::*;

const NOTE: &str = "none was cleared: ";

fn update(method: &str) -> Operations {
    let note = json!({ "type": "string", "nullable": true });
    let lines = json!({ "type": "array", "items": { "properties": { "note": note } } });
    let schema = json!({ "properties": { "note": note, "lines": lines, "size": { "type": "integer" } } });
    let limit = json!({ "in": "query", "name": "limit", "schema": { "type": "integer" } });
    let operation = json!({ "parameters": [limit], "requestBody": json_content(schema) });
    Operations::of(document(method, "/", operation)).all()
}

fn serving(operations: Operations) -> Server {
    server(Api::in_process(echo()).import(operations))
}

#[tokio::test]
async fn the_result_names_the_nulls_that_were_left_out() {
    for method in ["patch", "put", "post"] {
        for (body, sent, named) in [
            (json!({ "note": null }), "{}", "body.note"),
            (json!(r#"{"note":null}"#), "{}", "body.note"),
            (json!({ "size": "" }), "{}", "body.size"),
            (json!({ "size": "null" }), "{}", "body.size"),
            (json!(r#"{"size":""}"#), "{}", "body.size"),
            (
                json!({ "lines": [{ "note": null }] }),
                r#"{"lines":[{}]}"#,
                "body.lines[0].note",
            ),
        ] {
            let result = result_of(&serving(update(method)), json!({ "body": body, "limit": null })).await;
            assert_eq!(result["structuredContent"]["body"], sent);
            assert_eq!(result["content"][0]["text"], result["structuredContent"].to_string());
            assert!(text_of(&result).ends_with(&format!("{NOTE}{named}")), "{result}");
        }
    }
    let whole = result_of(
        &serving(update("patch")),
        json!({ "body": { "note": "null" }, "limit": null }),
    )
    .await;
    assert!(!text_of(&whole).contains(NOTE), "{whole}");

    let lines = vec![json!({ "note": null }); 1000];
    let many = result_of(&serving(update("patch")), json!({ "body": { "lines": lines } })).await;
    assert!(text_of(&many).ends_with("body.lines[19].note, and more"));
}

fn changing(schema: Value) -> Server {
    let content = json!({ "application/json": { "schema": { "$ref": "#/x-body" } } });
    let mut document = document("patch", "/", json!({ "requestBody": { "content": content } }));
    document["x-body"] = schema;
    server(import(document))
}

async fn sent(server: &Server, arguments: Value) -> Value {
    let echoed = call(server, arguments).await.unwrap();
    serde_json::from_str(echoed["body"].as_str().unwrap()).unwrap()
}

fn nullable() -> Value {
    json!({ "type": "string", "nullable": true })
}

#[tokio::test]
async fn a_strict_client_clears_only_what_it_names() {
    for method in ["patch", "put", "post"] {
        let server = serving(update(method));
        assert_eq!(server.warnings(), [""; 0]);
        let body = json!({ "note": null, "size": null, "lines": [{ "note": null }, { "note": null }] });
        for (clear, expected, unsent) in [
            (Value::Null, json!({ "lines": [{}, {}] }), 4),
            (json!([]), json!({ "lines": [{}, {}] }), 4),
            (json!(["body.note"]), json!({ "note": null, "lines": [{}, {}] }), 3),
            (
                json!(["body.lines[1].note"]),
                json!({ "lines": [{}, { "note": null }] }),
                3,
            ),
        ] {
            let arguments = json!({ "body": body, "limit": null, "clear": clear });
            assert_eq!(sent(&server, arguments.clone()).await, expected, "{method}");
            let text = text_of(&result_of(&server, arguments).await);
            let (advice, named) = text.split_once(NOTE).unwrap();
            assert!(
                advice.contains("`clear`") && named.split(", ").count() == unsent,
                "{text}"
            );
        }
    }
}

#[tokio::test]
async fn the_schema_offers_the_nullable_optional_fields_and_no_null() {
    let address = json!({ "nullable": true, "properties": { "flat": nullable(), "city": { "type": "string" } } });
    let server = changing(json!({ "allOf": [
        { "properties": { "address": address, "due": nullable(), "owner": nullable(), "title": { "type": "string" } } },
        { "required": ["owner"], "properties": { "title": { "description": "Never null." } } },
    ] }));
    let properties = &listed(&server).await[0]["inputSchema"]["properties"];
    let paths = ["body.address", "body.due", "body.address.flat"];
    assert_eq!(properties["clear"]["items"], json!({ "type": "string", "enum": paths }));
    assert_eq!(properties["body"]["properties"]["due"], json!({ "type": "string" }));

    let arguments = json!({ "body": { "owner": null, "address": {} }, "clear": ["body.address.flat"] });
    assert_eq!(
        sent(&server, arguments).await,
        json!({ "owner": null, "address": { "flat": null } })
    );

    let nothing = changing(json!({ "properties": { "title": { "type": "string" } } }));
    assert_eq!(
        listed(&nothing).await[0]["inputSchema"]["properties"].get("clear"),
        None
    );
}

#[tokio::test]
async fn a_field_can_be_cleared_in_a_recursive_type_a_map_a_union_or_under_any_name() {
    let noted = json!({ "properties": { "note": nullable() } });
    let server = changing(json!({ "properties": {
        "note": nullable(),
        "next": { "$ref": "#/x-body" },
        "map": { "type": "object", "additionalProperties": noted },
        "either": { "oneOf": [{ "type": "integer" }, noted] },
        "a.b": noted,
        "any": {},
    } }));
    for (body, path, expected) in [
        (Value::Null, "body.note", json!({ "note": null })),
        (
            json!({ "next": { "next": {} } }),
            "body.next.next.note",
            json!({ "next": { "next": { "note": null } } }),
        ),
        (
            json!({ "map": { "x.y": {} } }),
            "body.map.x.y.note",
            json!({ "map": { "x.y": { "note": null } } }),
        ),
        (
            json!({ "either": {} }),
            "body.either.note",
            json!({ "either": { "note": null } }),
        ),
        (
            json!({ "a.b": {} }),
            "body.a.b.note",
            json!({ "a.b": { "note": null } }),
        ),
        (json!({ "any": null }), "body.note", json!({ "note": null })),
        (json!({}), "body.any", json!({ "any": null })),
    ] {
        assert_eq!(sent(&server, json!({ "body": body, "clear": [path] })).await, expected);
    }
    let untyped = result_of(&server, json!({ "body": { "any": null } })).await;
    assert!(text_of(&untyped).ends_with(&format!("{NOTE}body.any")), "{untyped}");
}

#[tokio::test]
async fn what_cannot_be_cleared_is_refused() {
    let server = serving(update("patch"));
    for (body, path, problem) in [
        (json!({}), "body.size", "is not an optional field that may be null"),
        (json!({}), "body.admin", "is not an optional field"),
        (json!({}), "body", "is not an optional field"),
        (json!({}), "limit", "is not an optional field"),
        (json!({ "note": "x" }), "body.note", "is also given a value"),
        (json!({}), "body.lines[0].note", "is inside something that is not sent"),
        (json!({ "lines": [] }), "body.lines[0].note", "is inside something"),
    ] {
        let arguments = json!({ "body": body, "clear": [path] });
        assert_refused(&server, arguments, &format!("clear: `{path}` {problem}")).await;
    }
}

#[tokio::test]
async fn a_parameter_named_clear_keeps_its_name() {
    let parameter = json!({ "in": "query", "name": "clear", "schema": { "type": "boolean" } });
    let body = json_content(json!({ "properties": { "note": nullable() } }));
    let server = server(import(document(
        "put",
        "/",
        json!({ "parameters": [parameter], "requestBody": body }),
    )));
    let arguments = json!({ "body": {}, "clear": true, "clear_fields": ["body.note"] });
    let echoed = call(&server, arguments).await.unwrap();
    assert_eq!([&echoed["uri"], &echoed["body"]], ["/?clear=true", r#"{"note":null}"#]);
}

#[tokio::test]
async fn a_typed_patch_clears_in_the_same_way() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code)]
    struct Change {
        note: Option<String>,
    }
    let server = echoing(Endpoint::patch("/").body::<Change>("change"));
    let result = result_of(&server, json!({ "change": { "note": null } })).await;
    assert!(text_of(&result).ends_with(&format!("{NOTE}change.note")), "{result}");
    let arguments = json!({ "change": {}, "clear": ["change.note"] });
    assert_eq!(sent(&server, arguments).await, json!({ "note": null }));
}

#[tokio::test]
async fn a_tool_that_keeps_nulls_needs_no_list() {
    let keeping = serving(update("patch").customize(|_, tool| tool.keep_nulls()));
    assert_eq!(
        listed(&keeping).await[0]["inputSchema"]["properties"].get("clear"),
        None
    );
    assert!(!text_of(&result_of(&keeping, json!({ "body": { "note": null } })).await).contains(NOTE));
}

#[tokio::test]
async fn a_rule_about_a_field_sees_it_being_cleared() {
    struct KeepsNote;

    impl mcp_tower::Interceptor for KeepsNote {
        async fn before(&self, call: &mcp_tower::CallInfo) -> Result<(), mcp_tower::Error> {
            match call.arguments()["body"].get("note") {
                Some(_) => Err(mcp_tower::Error::denied("the note may not change")),
                None => Ok(()),
            }
        }
    }

    let server = serving(update("patch").customize(|_, tool| tool.interceptor(KeepsNote)));
    let client = mcp_tower::testing::TestClient::new(&server);
    let name = crate::fixtures::in_process::listed(&client).await["name"].take();
    let call = async |arguments| client.call::<Value>(name.as_str().unwrap(), arguments).await;
    assert!(call(json!({ "body": { "note": null } })).await.is_ok());
    assert_eq!(
        call(json!({ "body": {}, "clear": ["body.note"] }))
            .await
            .unwrap_err()
            .message(),
        "not permitted"
    );
}
