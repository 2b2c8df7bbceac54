//! The spellings of a URI, queries, and filling in a template.

use mcp_tower::testing::TestClient;
use mcp_tower::{Builder, Caller, Json, Resource, ResourceTemplate};
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fixtures::in_process::{builder, client};
use crate::properties::seeded;

fn template(text: &str) -> ResourceTemplate {
    ResourceTemplate::new(text, "t")
}

/// Adds a template that gives its placeholders, and the name that policy sees.
fn showing(server: Builder, template: ResourceTemplate) -> Builder {
    server.resource_template(template, async |values: Value, cx| Ok(Json(json!([values, cx.name()]))))
}

fn fixed(server: Builder, uri: &str) -> Builder {
    let resource = Resource::new(uri, "r").scope("read");
    server.resource(resource, async |cx| Ok(Json(json!([{}, cx.name()]))))
}

async fn code(client: &TestClient, uri: &str) -> Option<i64> {
    client.read::<Value>(uri).await.expect_err(uri).code()
}

#[tokio::test]
async fn a_uri_that_went_through_a_url_parser_is_found_under_its_own_policy() {
    let mut server = builder();
    for uri in ["KB://a", "file:///née^1", "file:///%C3%BC", "https://Example.com"] {
        server = fixed(server, uri);
    }
    for text in ["file:///docs/café/{name}", "Mixed://caf%c3%a9/{name}"] {
        server = showing(server, template(text).scope("read"));
    }
    for text in ["file:///{+any}", "kb://{+any}", "mixed://{+any}", "https://{+any}"] {
        server = showing(server, template(text));
    }
    let anyone = client(server);
    let reader = anyone.clone().caller(Caller::new("ada").with_scopes(["read"]));
    for (sent, expected) in [
        ("kb://a", json!([{}, "KB://a"])),
        ("file:///n%C3%A9e%5E1", json!([{}, "file:///née^1"])),
        ("FILE:///ü", json!([{}, "file:///%C3%BC"])),
        ("https://example.com/", json!([{}, "https://Example.com"])),
        (
            "file:///docs/caf%C3%A9/%C3%A4",
            json!([{ "name": "ä" }, "file:///docs/caf%C3%A9/%C3%A4"]),
        ),
        (
            "File:///docs/café/ä",
            json!([{ "name": "ä" }, "file:///docs/caf%C3%A9/%C3%A4"]),
        ),
        ("mixed://café/A", json!([{ "name": "A" }, "Mixed://caf%c3%a9/A"])),
    ] {
        assert_eq!(reader.read::<Value>(sent).await.unwrap(), expected, "{sent}");
        assert_eq!(code(&anyone, sent).await, Some(403), "{sent}");
    }
    assert_eq!(anyone.read::<Value>("kb://A").await.unwrap()[0], json!({ "any": "A" }));
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Products {
    page: Option<u32>,
    limit: Option<u8>,
    q: Option<String>,
}

#[tokio::test]
async fn a_querys_parameters_come_in_any_order_and_may_be_left_out() {
    let products = template("shop://products{?page,limit,q}");
    let client = client(builder().resource_template(products, async |products: Products, cx| {
        Ok(Json(json!([products.page, products.limit, products.q, cx.name()])))
    }));
    for (query, expected) in [
        ("", json!([null, null, null, "shop://products"])),
        ("?", json!([null, null, null, "shop://products"])),
        ("?page=2", json!([2, null, null, "shop://products?page=2"])),
        (
            "?limit=5&page=2.0",
            json!([2, 5, null, "shop://products?page=2&limit=5"]),
        ),
        ("?page=&limit=5", json!([null, 5, null, "shop://products?limit=5"])),
        (
            "?q=a%26b+c%2B/?=",
            json!([null, null, "a&b c+/?=", "shop://products?q=a%26b%20c%2B/?="]),
        ),
    ] {
        let uri = format!("shop://products{query}");
        assert_eq!(client.read::<Value>(&uri).await.unwrap(), expected, "{uri}");
    }
    for rest in [
        "?page=x",
        "?page=1&page=2",
        "?pages=1",
        "?page=1#a",
        "/a?page=1",
        "s",
        "?q=../a",
    ] {
        assert_eq!(code(&client, &format!("shop://products{rest}")).await, Some(-32602));
    }
}

#[tokio::test]
async fn adding_a_query_to_a_protected_uri_does_not_reach_a_broader_template() {
    let server = fixed(fixed(builder(), "doc:///secret"), "doc:///index");
    let server = showing(server, template("doc:///admin/{name}").scope("read"));
    let server = showing(server, template("doc:///index{?v}"));
    let client = client(showing(server, template("doc:///{+path}{?v}")));
    for uri in [
        "doc:///secret?v=1",
        "doc:///secret?",
        "doc:///%73ecret?v=1",
        "doc:///admin/a?v=1",
    ] {
        assert_eq!(code(&client, uri).await, Some(-32602), "{uri}");
    }
    for (uri, values) in [
        ("doc:///a/b?v=1", json!({ "path": "a/b", "v": "1" })),
        ("doc:///a", json!({ "path": "a" })),
        ("doc:///index?v=1", json!({ "v": "1" })),
    ] {
        assert_eq!(client.read::<Value>(uri).await.unwrap()[0], values);
    }
}

#[tokio::test]
async fn no_value_in_the_path_is_an_absolute_path() {
    let server = showing(builder(), template("doc:///admin/{+path}").scope("read"));
    let server = showing(server, template("doc:///{+path}"));
    let client = client(showing(server, template("log://{name}{?group}")));
    for uri in [
        "doc:////etc/passwd",
        "doc:///%2Fetc/passwd",
        "doc:///%5C%5Chost/share",
        "doc:///admin//a",
        "log://%2Fetc",
    ] {
        assert_eq!(code(&client, uri).await, Some(-32602), "{uri}");
    }
    let read = client.read::<Value>("log://a?group=/aws/b").await.unwrap();
    assert_eq!(read[0], json!({ "name": "a", "group": "/aws/b" }));
}

#[test]
fn filling_in_a_template_encodes_its_values() {
    let products = Products {
        page: None,
        limit: Some(5),
        q: Some("a&b".into()),
    };
    let uri = template("shop://products{?page,limit,q}").expand(products);
    assert_eq!(uri.unwrap(), "shop://products?limit=5&q=a%26b");
    let uri = template("x:///{name}").expand(json!({ "name": "How to #1 50%.md" }));
    assert_eq!(uri.unwrap(), "x:///How%20to%20%231%2050%25.md");

    for (values, problem) in [
        (json!({}), "`name` is missing"),
        (json!({ "name": "" }), "`name` is empty"),
        (json!({ "name": [1] }), "`name` is not a string"),
        (json!({ "name": "a/../b" }), "`name` has a NUL, or a segment"),
        (json!({ "name": "/a" }), "`name` is an absolute path"),
    ] {
        let error = template("x:///{name}").expand(values).unwrap_err();
        assert!(format!("{error:?}").contains(problem), "{error:?}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_template_reads_back_the_values_that_it_was_filled_in_with(
        text in prop::sample::select(vec!["x://{a}/{b}", "x:///é/{a}-{b}.md", "x://{+a}/{+b}", "x://{a}/{+b}", "x://{+a}{?b}"]),
        a in "z[-a/ #?%&=+é2F]{0,6}",
        b in "z[-a/ #?%&=+é2F]{0,6}",
    ) {
        let values = json!({ "a": a, "b": b });
        let uri = template(text).expand(&values).unwrap();
        let client = client(showing(builder(), template(text)));
        let read = fuzz::block_on(client.read::<Value>(&uri));
        prop_assert_eq!(&read.unwrap()[0], &values, "{}", uri);
    }
}
