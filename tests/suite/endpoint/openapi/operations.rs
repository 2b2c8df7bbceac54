//! Which operations become tools, under what names, and which cannot.

use crate::endpoint::*;

fn shop() -> Value {
    json!({ "openapi": "3.1.0", "paths": {
        "x-note": 1,
        "/orders": {
            "get": {
                "operationId": "listOrders", "tags": ["orders"],
                "summary": "List orders.", "description": "Newest first.",
            },
            "delete": { "operationId": "purge", "tags": ["orders", "admin"], "deprecated": true, "summary": "Purge." },
        },
        "/orders/{id}": { "$ref": "#/components/pathItems/order" },
        "/health": { "get": { "operationId": "health", "x-tool": true, "summary": "Up?", "description": "Up? Ask." } },
    }, "components": { "pathItems": { "order": { "get": { "tags": ["orders"] } } } } })
}

async fn names(operations: Operations) -> Vec<String> {
    let tools = listed(&server(Api::in_process(echo()).import(operations))).await;
    let mut names: Vec<_> = tools
        .iter()
        .map(|tool| tool["name"].as_str().unwrap().to_owned())
        .collect();
    names.sort();
    names
}

#[tokio::test]
async fn operations_are_chosen_by_id_tag_or_predicate() {
    let of = || Operations::of(shop());
    for (operations, expected) in [
        (of().id("health"), &["health"][..]),
        (of().id("get_orders_by_id"), &["get_orders_by_id"]),
        (of().tag("orders"), &["get_orders_by_id", "listOrders", "purge"]),
        (of().tag("admin").id("purge").id("health"), &["health", "purge"]),
        (
            of().matching(|op| op.method() == "GET" && op.path() == "/orders" && !op.has_tag("none")),
            &["listOrders"],
        ),
        (of().matching(|op| op.definition()["x-tool"] == true), &["health"]),
        (
            of().except("purge").all(),
            &["get_orders_by_id", "health", "listOrders"],
        ),
    ] {
        assert_eq!(names(operations).await, expected);
    }
}

#[test]
fn a_choice_that_selects_nothing_is_a_build_error() {
    let of = || Operations::of(shop());
    for (operations, expected) in [
        (of(), "no OpenAPI operation is chosen"),
        (of().matching(|_| false), "no OpenAPI operation is chosen"),
        (of().id("health").id("listorders"), "has the id `listorders`"),
        (of().tag("order"), "has the tag `order`"),
        (of().all().except("prune"), "has the id `prune`"),
        (Operations::of(shop().to_string().into()).all(), "give a parsed one"),
    ] {
        assert_mistake(Api::in_process(echo()).import(operations), expected);
    }
}

#[tokio::test]
async fn descriptions_and_hints_come_from_the_operation() {
    let tools = listed(&server(import(shop()))).await;
    for (name, description, read_only) in [
        ("listOrders", "List orders.\n\nNewest first.", true),
        ("health", "Up? Ask.", true),
        ("purge", "Deprecated. Purge.", false),
        ("get_orders_by_id", "GET /orders/{id}", true),
    ] {
        let tool = tools.iter().find(|tool| tool["name"] == name).unwrap();
        assert_eq!(tool["description"], description);
        assert_eq!(tool["annotations"]["readOnlyHint"], read_only);
    }
}

#[tokio::test]
async fn a_customized_tool_keeps_the_schemas_and_hints_that_it_does_not_set() {
    let operations = Operations::of(shop()).id("get_orders_by_id").base_path("/v2/");
    let operations = operations
        .customize(|_, _| it())
        .customize(|operation, tool| tool.title(operation.path()));
    let server = server(Api::in_process(echo()).import(operations));
    let tool = &listed(&server).await[0];
    assert_eq!(
        (&tool["title"], &tool["annotations"]["readOnlyHint"]),
        (&json!("/orders/{id}"), &json!(true))
    );
    assert_eq!(tool["inputSchema"]["required"], json!(["id"]));
    assert_eq!(
        call(&server, json!({ "id": "7" })).await.unwrap()["uri"],
        "/v2/orders/7"
    );
}

#[tokio::test]
async fn names_are_unique_and_acceptable_to_every_client() {
    let long = "x".repeat(54);
    let ids = [
        ("/a", "repos/list-for-user"),
        ("/b", "Orders.Get v2"),
        ("/c", "2fa"),
        ("/d", "注文"),
        ("/e", "list"),
        ("/f/{id}", "list"),
        ("/g.h", ""),
        ("/g/h", ""),
        ("/i", &format!("{long}1")),
        ("/j", &format!("{long}2")),
    ];
    let paths: Map<_, _> = ids
        .iter()
        .map(|(path, id)| ((*path).into(), json!({ "get": { "operationId": id } })))
        .collect();
    let document = json!({ "openapi": "3.0.0", "paths": paths });
    assert_eq!(server(import(document.clone())).warnings(), [""; 0]);

    let all = names(Operations::of(document.clone()).all()).await;
    assert_eq!(all[..5], ["Orders_Get_v2", "_2fa", "get_d", "get_e", "get_f_by_id"]);
    assert!(all[5..7].iter().all(|name| name.starts_with("get_g_h_")), "{all:?}");
    assert_eq!(all[7], "repos_list-for-user");
    assert!(
        all[8..].iter().all(|name| name.len() == 54 && name.starts_with("xxx")),
        "{all:?}"
    );
    assert_eq!(
        names(Operations::of(document).matching(|op| op.path() == "/e")).await,
        ["get_e"]
    );
}

#[test]
fn an_operation_that_cannot_be_expressed_is_named_with_the_reason() {
    let parameter = |parameter| json!({ "parameters": [parameter] });
    let body = |schema| json!({ "requestBody": json_content(schema) });
    let file = json!({ "content": { "application/pdf": {} } });
    for (operation, reason) in [
        (
            json!({ "requestBody": { "content": { "multipart/form-data": {} } } }),
            "takes a body of multipart/form-data",
        ),
        (json!({ "responses": { "200": file } }), "answers only with a file"),
        (
            json!({ "responses": { "302": {}, "404": {} } }),
            "answers only with a redirect",
        ),
        (
            body(json!({ "$ref": "other.json#/Order" })),
            "has a `$ref` to `other.json#/Order`, which is never fetched",
        ),
        (
            body(json!({ "$ref": "#/nowhere" })),
            "has a `$ref` to `#/nowhere`, which is not in the document",
        ),
        (body(json!({ "$dynamicRef": "#node" })), "has a `$dynamicRef`"),
        (
            parameter(json!({ "$ref": "#/paths/~1{id}/post/parameters/0" })),
            "has a `$ref` that leads in a circle",
        ),
        (
            parameter(json!({ "in": "query" })),
            "has a parameter without `name` or `in`",
        ),
        (
            parameter(json!({ "in": "body", "name": "order" })),
            "has the parameter `order` in `body`",
        ),
        (
            parameter(json!({ "in": "path", "name": "other" })),
            "has the path argument `other`, but no `{other}`",
        ),
        (
            parameter(json!({ "in": "path", "name": "id", "style": "matrix" })),
            "has the path parameter `id`, whose style",
        ),
        (
            parameter(json!({ "in": "path", "name": "id", "schema": { "type": "array" } })),
            "binds `{id}` to a list",
        ),
        (
            parameter(json!({ "in": "query", "name": "q", "style": "label" })),
            "gives `q` the style `label`",
        ),
        (
            json!({ "parameters": { "q": { "in": "query" } } }),
            "has `parameters` that are not a list",
        ),
        (
            json!({ "parameters": { "$ref": "common.yml" } }),
            "has a `$ref` to `common.yml`",
        ),
        (
            json!({ "requestBody": { "content": { "$ref": "body.yml" } } }),
            "has a `$ref` to `body.yml`",
        ),
        (
            body(json!({ "properties": { "$ref": "fields.yml" } })),
            "has a `$ref` as its `properties`",
        ),
    ] {
        assert_mistake(
            import(document("post", "/{id}", operation)),
            &format!("operation `it` (POST /{{id}}) {reason}"),
        );
    }
    let bad_pattern = body(json!({ "type": "string", "pattern": "(" }));
    assert_mistake(
        import(document("post", "/", bad_pattern)),
        "tool `it` has an input schema that does not compile",
    );
}

#[tokio::test]
async fn an_operation_that_is_not_chosen_cannot_fail_the_build() {
    let mut document = shop();
    document["paths"]["/upload"] = json!({ "post": { "requestBody": { "$ref": "#/nowhere" } } });
    assert_eq!(names(Operations::of(document).id("health")).await, ["health"]);
}
