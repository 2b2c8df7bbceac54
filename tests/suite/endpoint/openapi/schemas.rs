//! Imported schemas are rewritten like derived ones, and stay small however their types refer to one another.

use axum::routing::post;

use crate::endpoint::*;

/// An operation that takes and returns the schema `A`.
fn round_trip(schemas: Value) -> Value {
    let operation = json!({ "requestBody": json_content(to("A")), "responses": { "200": json_content(to("A")) } });
    let mut document = document("post", "/", operation);
    document["components"] = json!({ "schemas": schemas });
    document
}

/// An operation that only returns it.
fn returning(schemas: Value) -> Value {
    let mut document = round_trip(schemas);
    document["paths"]["/"]["post"]["requestBody"].take();
    document
}

fn answering(document: Value, answer: Value) -> Server {
    let router = Router::new().route("/", post(async move || axum::Json(answer)));
    server(Api::in_process(router).import(Operations::of(document).all().with_output_schemas()))
}

async fn published(schemas: Value) -> (Value, Value) {
    let mut tool = listed(&server(import_with_output_schemas(round_trip(schemas))))
        .await
        .remove(0);
    (
        tool["inputSchema"]["properties"]["body"].take(),
        tool["outputSchema"].take(),
    )
}

#[tokio::test]
async fn references_and_all_of_become_one_portable_object() {
    let (input, output) = published(json!({
        "A": { "allOf": [to("Base"), { "required": ["size"], "properties": { "size": to("Size") } }] },
        "Base": {
            "type": "object", "example": {}, "xml": {}, "x-internal": true,
            "properties": { "example": { "type": "string", "default": { "$ref": "data" } } },
        },
        "Size": {
            "type": "integer", "format": "int32", "minimum": 0, "exclusiveMinimum": true, "exclusiveMaximum": false,
        },
    }))
    .await;
    let mut expected = json!({ "type": "object", "required": ["size"], "properties": {
        "example": { "type": "string", "default": { "$ref": "data" } },
        "size": { "type": "integer", "exclusiveMinimum": 0 },
    } });
    assert_eq!(output, expected);
    expected["additionalProperties"] = false.into();
    assert_eq!(input, expected);
}

#[tokio::test]
async fn null_is_allowed_in_a_result_and_in_a_required_argument_in_every_spelling() {
    for field in [
        json!({ "type": "string", "nullable": true }),
        json!({ "type": "string", "enum": ["a"], "nullable": true }),
        json!({ "allOf": [to("Text")], "nullable": true }),
        json!({ "allOf": [to("Text"), { "nullable": true }] }),
        json!({ "$ref": "#/components/schemas/Text", "nullable": true }),
        json!({ "type": "string", "oneOf": [to("Text")], "nullable": true }),
        json!({ "type": ["string", "null"] }),
        json!({ "oneOf": [{ "type": "null" }, to("Text")] }),
    ] {
        let object = json!({ "type": "object", "required": ["must"], "properties": { "must": field, "may": field } });
        let schemas = json!({ "A": object, "Text": { "type": "string" } });
        let optional = &published(schemas.clone()).await.0["properties"]["may"];
        assert!(
            optional["type"] == "string" && !optional.to_string().contains("null"),
            "{optional}"
        );

        let nulls = json!({ "must": null, "may": null });
        let server = answering(round_trip(schemas), nulls.clone());
        assert_eq!(call(&server, json!({ "body": nulls })).await.unwrap(), nulls, "{field}");
        assert_refused(&server, json!({ "body": { "must": 1 } }), "body.must").await;
    }
}

#[tokio::test]
async fn read_only_fields_are_not_arguments_and_write_only_fields_are_not_results() {
    let (input, output) = published(json!({
        "A": { "allOf": [to("Base"), { "required": ["name", "password"] }] },
        "Base": { "type": "object", "required": ["id", "made"], "properties": {
            "id": { "type": "integer", "readOnly": true },
            "made": { "allOf": [to("Stamp")] },
            "name": { "type": "string" },
            "password": { "type": "string", "writeOnly": true },
        } },
        "Stamp": { "type": "string", "readOnly": true },
    }))
    .await;
    for (schema, fields) in [
        (input, json!(["name", "password"])),
        (output, json!(["id", "made", "name"])),
    ] {
        assert_eq!(
            json!(schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>()),
            fields
        );
        assert_eq!(schema["required"], fields);
    }
}

#[tokio::test]
async fn a_recursive_type_is_validated_at_every_depth() {
    let document = round_trip(json!({
        "A": { "type": "object", "properties": { "size": { "type": "integer" }, "parts": to("Parts") } },
        "Parts": { "type": "array", "items": to("A") },
    }));
    let tree = |size: Value| (0..10).fold(json!({ "size": size }), |part, _| json!({ "parts": [part] }));
    let server = answering(document.clone(), tree(1.into()));
    let tool = &listed(&server).await[0];
    assert!(
        tool["inputSchema"]["$defs"]["A"].is_object() && !tool.to_string().contains("components"),
        "{tool}"
    );
    assert_eq!(
        call(&server, json!({ "body": tree(2.into()) })).await.unwrap(),
        tree(1.into())
    );
    assert_refused(&server, json!({ "body": tree("big".into()) }), "size: expected integer").await;

    let error = call(&answering(document, tree("big".into())), json!({ "body": {} }))
        .await
        .unwrap_err();
    assert!(
        error.message().contains("differs from the API's description"),
        "{error}"
    );
}

#[tokio::test]
async fn subtypes_may_extend_the_type_that_lists_them() {
    let subtype = |field: &str| json!({ "allOf": [to("A"), { "required": [field], "properties": { field: {} } }] });
    let pet = json!({ "properties": { "name": { "type": "string" } }, "oneOf": [to("Cat"), to("Dog")] });
    let cat = json!({ "name": "Tom", "purrs": true });
    let server = answering(
        round_trip(json!({ "A": pet, "Cat": subtype("purrs"), "Dog": subtype("barks") })),
        cat.clone(),
    );
    assert_eq!(call(&server, json!({ "body": cat })).await.unwrap(), cat);
    assert_refused(&server, json!({ "body": { "name": 1, "purrs": true } }), "body.name").await;
}

#[tokio::test]
async fn what_the_document_allows_can_be_sent() {
    for (schema, body) in [
        (json!({ "type": "object" }), json!({ "any": 1 })),
        (json!({ "type": "object", "properties": {} }), json!({ "any": 1 })),
        (
            json!({ "properties": { "a": {} }, "additionalProperties": true }),
            json!({ "any": 1 }),
        ),
        (
            json!({ "properties": { "a": {} }, "required": ["unlisted"] }),
            json!({ "unlisted": 1 }),
        ),
        (
            json!({ "properties": { "a": { "required": true, "description": null } }, "required": [] }),
            json!({ "a": 1 }),
        ),
        (
            json!({ "properties": { "a": {}, "b": {} }, "oneOf": [{ "required": ["a"] }, { "required": ["b"] }] }),
            json!({ "b": 1 }),
        ),
    ] {
        let server = answering(round_trip(json!({ "A": schema })), body.clone());
        assert_eq!(
            call(&server, json!({ "body": body }))
                .await
                .unwrap_or_else(|error| panic!("{schema}: {error}")),
            body
        );
    }
}

#[tokio::test]
async fn formats_bind_arguments_but_not_results() {
    let stamp = json!({ "A": { "type": "string", "format": "date-time" } });
    let server = answering(round_trip(stamp), "2026-01-01T00:00:00".into());
    assert_eq!(
        call(&server, json!({ "body": "2026-01-01T00:00:00Z" })).await.unwrap(),
        "2026-01-01T00:00:00"
    );
    assert_refused(&server, json!({ "body": "yesterday" }), "date-time").await;
}

#[tokio::test]
async fn a_tool_has_an_output_schema_only_if_every_success_is_json() {
    let (number, text) = (
        json_content(json!({ "type": "integer" })),
        json_content(json!({ "type": "string" })),
    );
    let wrapped = |key: &str, schema| json!({ "type": "object", "properties": { key: schema }, "required": [key] });
    let list = json!({ "type": "array", "items": {} });
    for (responses, expected) in [
        (
            json!({ "200": number, "404": text, "default": text }),
            wrapped("result", json!({ "type": "integer" })),
        ),
        (
            json!({ "2XX": json_content(json!({ "type": "array" })) }),
            wrapped("items", list),
        ),
        (
            json!({ "200": number, "201": text }),
            wrapped(
                "result",
                json!({ "anyOf": [{ "type": "integer" }, { "type": "string" }] }),
            ),
        ),
        (json!({ "200": number, "204": {} }), Value::Null),
        (
            json!({ "200": { "content": { "image/png": { "schema": { "format": "binary" } } } } }),
            Value::Null,
        ),
        (json!({ "default": number }), Value::Null),
    ] {
        let server = server(import_with_output_schemas(document(
            "get",
            "/",
            json!({ "responses": responses }),
        )));
        assert_eq!(listed(&server).await[0]["outputSchema"], expected, "{responses}");
    }
}

#[tokio::test]
async fn results_are_validated_only_with_output_schemas() {
    let document = returning(json!({ "A": { "type": "integer" } }));
    assert!(
        call(&server(import_with_output_schemas(document.clone())), json!({}))
            .await
            .is_err()
    );

    let server = server(import(document));
    assert_eq!(listed(&server).await[0].get("outputSchema"), None);
    assert_eq!(call(&server, json!({})).await.unwrap()["method"], "POST");
}

/// `A` and 40 more types, each made by `link` of a reference to the next.
fn chain(link: impl Fn(Value) -> Value, last: Value) -> Value {
    let links = (0..40).map(|n| (n.to_string(), link(to(n + 1))));
    links.chain([("A".into(), to(0)), ("40".into(), last)]).collect()
}

async fn assert_input_is_cut(schemas: &Value) {
    let server = server(import(round_trip(schemas.clone())));
    assert_warning(&server, "deep is neither described nor checked");
    assert!(listed(&server).await[0]["inputSchema"].to_string().len() < 512 << 10);
    assert_refused(&server, json!({ "body": { "unlisted": 1 } }), "unlisted").await;
}

#[tokio::test]
async fn a_large_input_loses_its_inner_descriptions_before_its_checks() {
    let leaf = json!({ "type": "integer", "description": "Long. ".repeat(2000) });
    let wide = json!({ "properties": (0..30).map(|n| (format!("n{n}"), to("Leaf"))).collect::<Value>() });
    let outer = json!({ "properties": { "inner": { "description": "Kept.", "allOf": [wide] } } });
    let server = server(import(round_trip(json!({ "A": outer, "Leaf": leaf }))));
    assert_warning(&server, "its inner fields have no descriptions");
    let inner = &listed(&server).await[0]["inputSchema"]["properties"]["body"]["properties"]["inner"];
    assert_eq!(inner["description"], "Kept.");
    assert_eq!(inner["properties"]["n7"], json!({ "type": "integer" }));
    assert_refused(&server, json!({ "body": { "inner": { "n7": "x" } } }), "body.inner.n7").await;
}

#[tokio::test]
async fn references_that_multiply_are_cut_short() {
    let doubling = |next: Value| json!({ "type": "object", "properties": { "left": next, "right": next } });
    for last in [json!({ "type": "string" }), to(0)] {
        let schemas = chain(doubling, last);
        assert_input_is_cut(&schemas).await;

        let deep = (0..10).fold(json!({}), |left, _| json!({ "left": left }));
        let server = answering(returning(schemas.clone()), deep.clone());
        let output = &listed(&server).await[0]["outputSchema"];
        assert_eq!(
            output.pointer(&"/properties/left".repeat(4)),
            Some(&json!({ "type": "object" }))
        );
        assert_eq!(call(&server, json!({})).await.unwrap(), deep);
        assert!(
            call(&answering(returning(schemas), json!({ "left": 1 })), json!({}))
                .await
                .is_err()
        );
    }
}

#[tokio::test]
async fn wide_and_shallow_references_that_multiply_are_bounded_too() {
    let wide = |next: Value| json!({ "properties": (0..30).map(|n| (n.to_string(), next.clone())).collect::<Value>() });
    let mut schemas = chain(wide, json!({}));
    schemas["8"] = json!({});
    assert_input_is_cut(&schemas).await;
    assert!(
        listed(&server(import_with_output_schemas(returning(schemas)))).await[0]["outputSchema"]
            .to_string()
            .len()
            < 32 << 10
    );
}

#[tokio::test]
async fn unions_that_multiply_the_fields_beside_them_are_bounded_too() {
    let forms: Vec<_> = (0..8).map(|n| json!({ "minProperties": n })).collect();
    let mut schemas = chain(
        |next| json!({ "properties": { "next": next }, "oneOf": forms }),
        json!({}),
    );
    schemas["20"] = json!({});
    assert_input_is_cut(&schemas).await;
    assert!(
        listed(&server(import_with_output_schemas(returning(schemas)))).await[0]["outputSchema"]
            .to_string()
            .len()
            < 64 << 10
    );
}

fn taking(schemas: Value) -> Server {
    let mut document = round_trip(schemas);
    document["paths"]["/"]["post"]["responses"].take();
    server(import(document))
}

#[tokio::test]
async fn no_field_passes_that_a_part_of_the_schema_forbids() {
    let open = |name: &str| json!({ "type": "object", "properties": { name: { "type": "integer" } } });
    let with = |name: &str, keyword: &str, value: Value| {
        let mut schema = open(name);
        schema[keyword] = value;
        schema
    };
    let parts = [
        open("a"),
        with("a", "additionalProperties", false.into()),
        with("b", "additionalProperties", false.into()),
        with("b", "additionalProperties", true.into()),
        with("a", "additionalProperties", json!({ "type": "string" })),
        with("b", "additionalProperties", json!({ "type": "string" })),
        with("b", "unevaluatedProperties", false.into()),
        json!({ "additionalProperties": false, "patternProperties": { "^[ac]$": {} } }),
        json!({ "properties": { "a": false } }),
        json!({ "anyOf": [open("b"), with("c", "additionalProperties", false.into())] }),
    ];
    let bodies = [
        json!({}),
        json!({ "a": 1 }),
        json!({ "b": 1 }),
        json!({ "c": 1 }),
        json!({ "a": 1, "b": 1 }),
    ];
    for (left, right) in parts
        .iter()
        .flat_map(|left| parts.iter().map(move |right| (left, right)))
    {
        let schema = json!({ "allOf": [left, right] });
        let as_written = jsonschema::draft202012::new(&schema).unwrap();
        let server = taking(json!({ "A": schema }));
        for body in &bodies {
            let is_sent = call(&server, json!({ "body": body })).await.is_ok();
            let is_listed = |name: &String| schema.to_string().contains(&format!("\"{name}\""));
            // An object is closed to fields that nobody lists, and each branch of a union to those of the others.
            if body.as_object().unwrap().keys().all(is_listed) && !schema.to_string().contains("anyOf") {
                assert_eq!(is_sent, as_written.is_valid(body), "{body} in {schema}");
            } else {
                assert!(!is_sent || as_written.is_valid(body), "{body} in {schema}");
            }
        }
    }

    let server = taking(json!({ "A": { "allOf": [parts[1], open("b")] } }));
    assert_warning(&server, "refuses the field `b`");
    let published = &listed(&server).await[0]["inputSchema"]["properties"]["body"]["properties"];
    assert_eq!(*published, json!({ "a": { "type": "integer" } }));

    let server = taking(json!({ "A": { "allOf": [open("a"), open("b")], "unevaluatedProperties": false } }));
    assert!(call(&server, json!({ "body": { "a": 1, "b": 1 } })).await.is_ok());
}

#[tokio::test]
async fn common_slips_of_spelling_keep_their_plain_meaning() {
    for (schema, good, bad) in [
        (
            json!({ "properties": { "a": {} }, "required": ["a", "a"] }),
            json!({ "a": 1 }),
            json!({}),
        ),
        (
            json!({ "type": ["integer", "integer"], "enum": [1, 1] }),
            json!(1),
            json!(2),
        ),
        (
            json!({ "type": "integer", "maximum": "100", "description": 7 }),
            json!(100),
            json!(101),
        ),
        (json!({ "type": "integer", "enum": ["1", "2"] }), json!(1), json!(3)),
        (
            json!({ "type": "string", "enum": [1, true] }),
            json!("true"),
            json!("2"),
        ),
        (
            json!({ "type": "string", "minLength": 1, "maxLength": 1e30 }),
            json!("a"),
            json!(""),
        ),
        (
            json!({ "type": "integer", "x-nullable": true }),
            json!(null),
            json!("a"),
        ),
        (
            json!({ "$recursiveAnchor": true, "properties": { "n": { "type": "integer" }, "or": { "$recursiveRef": "#" } } }),
            json!({ "or": { "or": { "n": 1 } } }),
            json!({ "or": { "or": { "n": "x" } } }),
        ),
    ] {
        let server = taking(json!({ "A": schema }));
        let sent = call(&server, json!({ "body": good })).await.unwrap();
        assert_eq!(sent["body"], good.to_string(), "{schema}");
        assert_refused(&server, json!({ "body": bad }), "body").await;
    }
}

#[tokio::test]
async fn a_pattern_in_a_lax_dialect_is_enforced_and_published_in_the_strict_one() {
    let name = json!({ "type": "string", "pattern": r"^[\w-.]+$" });
    let schemas = json!({ "A": { "properties": { "name": name } } });
    let (input, output) = published(schemas.clone()).await;
    for schema in [input, output] {
        assert_eq!(schema["properties"]["name"]["pattern"], r"^[\w\-.]+$", "{schema}");
    }
    let server = taking(schemas);
    call(&server, json!({ "body": { "name": "a-b.c" } })).await.unwrap();
    assert_refused(&server, json!({ "body": { "name": "a/b" } }), "body.name").await;
}

#[test]
fn what_hosts_refuse_in_an_imported_input_is_a_warning() {
    for (schema, warning) in [
        (
            json!({ "type": "string", "pattern": "^(?!x)" }),
            "has the pattern `^(?!x)`",
        ),
        (
            json!({ "type": "integer", "enum": [1, 5] }),
            "has an `enum` with the value 1",
        ),
        (json!({ "type": "string", "enum": [] }), "has an empty `enum`"),
    ] {
        assert_warning(&taking(json!({ "A": schema })), warning);
    }
}

#[tokio::test]
async fn a_quoted_default_is_published_in_its_own_type() {
    for (kind, written, default) in [
        ("number", "1.25", json!(1.25)),
        ("boolean", "false", json!(false)),
        ("string", "1", json!("1")),
    ] {
        let (input, _) = published(json!({ "A": { "type": kind, "default": written } })).await;
        assert_eq!(input["default"], default);
    }
}
