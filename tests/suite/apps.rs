//! Pages, and the tools that have them.

use std::sync::mpsc;

use mcp_tower::apps::{App, DisplayMode, Permission};
use mcp_tower::testing::TestClient;
use mcp_tower::{Builder, Caller, Catalog, Group, NoArgs, Resource, ResourceContents, Tool, Verdict};
use serde_json::json;

use crate::fixtures::access::{column, ran};
use crate::fixtures::in_process::{REVISIONS, builder, client, contents, listed, mistakes};

const URI: &str = "ui://shop/sales";
const HTML: &str = "<!doctype html><p>Sales</p>";
const MIME_TYPE: &str = "text/html;profile=mcp-app";

fn page() -> App {
    App::new(URI, "sales", HTML)
}

fn tool(name: &str) -> Tool {
    Tool::new(name, "Report the sales.")
}

fn with_tool(tool: Tool) -> Builder {
    builder().tool(tool, ran::<NoArgs>)
}

#[tokio::test]
async fn a_page_is_sent_with_its_policy_in_every_revision() {
    let page = page()
        .connect_domain("https://api.example.com/")
        .connect_domain("wss://*.example.com:8443")
        .resource_domain("http://localhost:*")
        .frame_domain("https://maps.example.com")
        .base_uri_domain("https://cdn.example.com")
        .permission(Permission::Camera)
        .permission(Permission::Microphone)
        .permission(Permission::Geolocation)
        .permission(Permission::ClipboardWrite)
        .domain("shop.example.com")
        .prefers_border(false)
        .display_modes([
            DisplayMode::Fullscreen,
            DisplayMode::Inline,
            DisplayMode::PictureInPicture,
        ])
        .meta("com.example/owner", "sales");
    let meta = json!({ "com.example/owner": "sales", "ui": {
        "csp": {
            "connectDomains": ["https://api.example.com", "wss://*.example.com:8443"],
            "resourceDomains": ["http://localhost:*"],
            "frameDomains": ["https://maps.example.com"],
            "baseUriDomains": ["https://cdn.example.com"],
        },
        "permissions": { "camera": {}, "microphone": {}, "geolocation": {}, "clipboardWrite": {} },
        "domain": "shop.example.com",
        "prefersBorder": false,
        "availableDisplayModes": ["fullscreen", "inline", "pip"],
        "preferredDisplayMode": "fullscreen",
    } });
    let server = with_tool(tool("report").app(URI)).app(page).build().unwrap();
    for revision in REVISIONS {
        let client = TestClient::new(&server).revision(revision);
        let expected = json!({ "uri": URI, "mimeType": MIME_TYPE, "text": HTML, "_meta": meta });
        assert_eq!(contents(&client, URI).await.unwrap(), expected);
        let list = client.request("resources/list", json!({})).await.unwrap();
        let expected = json!([{ "uri": URI, "name": "sales", "mimeType": MIME_TYPE, "_meta": meta }]);
        assert_eq!(list["resources"], expected);
        let expected = json!({ "ui": { "resourceUri": URI }, "ui/resourceUri": URI });
        assert_eq!(listed(&client).await["_meta"], expected);
    }
}

#[tokio::test]
async fn a_page_asks_for_nothing_by_default() {
    let expected = json!({ "uri": URI, "mimeType": MIME_TYPE, "text": HTML, "_meta": { "ui": { "csp": {} } } });
    assert_eq!(contents(&client(builder().app(page())), URI).await.unwrap(), expected);
}

#[tokio::test]
async fn a_page_may_use_blob_and_data_urls() {
    let by_methods = page()
        .connect_domain("blob:")
        .resource_domain("data:")
        .frame_domain("blob:");
    let csp = json!({ "connectDomains": ["blob:"], "resourceDomains": ["data:"], "frameDomains": ["blob:"] });
    for page in [by_methods, page().meta("ui", json!({ "csp": csp }))] {
        let read = contents(&client(builder().app(page)), URI).await.unwrap();
        assert_eq!(read["_meta"]["ui"]["csp"], csp);
    }
    assert!(mistakes(builder().app(page().base_uri_domain("data:"))).contains("allows the bad domain"));
}

#[tokio::test]
async fn only_a_server_whose_tools_have_pages_declares_the_extension() {
    for (tool, expected) in [
        (tool("report").app(URI), json!({ "io.modelcontextprotocol/ui": {} })),
        (tool("report"), json!(null)),
    ] {
        let discovered = client(with_tool(tool).app(page()))
            .request("server/discover", json!({}))
            .await;
        assert_eq!(discovered.unwrap()["capabilities"]["extensions"], expected);
    }
}

#[tokio::test]
async fn a_tool_for_the_page_is_marked_and_not_searched_but_anyone_can_call_it() {
    let entrypoints = json!([{ "type": "global" }]);
    let refresh = tool("refresh")
        .app_only()
        .meta("ui", json!({ "entrypoints": entrypoints }));
    let client = client(with_tool(refresh).tool(tool("report"), ran::<NoArgs>).tool_search());
    let expected = json!({ "ui": { "visibility": ["app"], "entrypoints": entrypoints } });
    assert_eq!(listed(&client).await["_meta"], expected);
    client.call::<String>("refresh", json!({})).await.unwrap();

    let search = json!({ "name": "search_tools", "arguments": { "query": "sales" } });
    let found = client.request("tools/call", search).await.unwrap().to_string();
    assert!(found.contains("report") && !found.contains("refresh"), "{found}");
    // The second is repaired, and so takes another way.
    for arguments in [json!({}), json!("{}")] {
        for (name, is_run) in [("report", true), ("refresh", false)] {
            let call = json!({ "name": "call_tool", "arguments": { "name": name, "arguments": arguments } });
            let result = client.request("tools/call", call).await;
            assert_eq!(result.is_ok_and(|result| result["isError"] != true), is_run, "{name}");
        }
    }
}

#[test]
fn a_tool_that_names_no_page_stops_the_build() {
    let text = Resource::new("ui://shop/text", "text");
    for uri in ["ui://shop/sale", "ui://shop/text", "sales", ""] {
        let server = with_tool(tool("report").app(uri)).app(page());
        let found = mistakes(server.resource(text.clone(), async |_| Ok("text")));
        assert!(
            found.contains(&format!("tool `report` names the page {uri:?}")),
            "{found}"
        );
        assert!(found.starts_with(file!()), "{found}");
    }
}

#[test]
fn a_malformed_domain_stops_the_build() {
    let origins = [
        "",
        "*",
        "https://*",
        "example.com",
        "https://",
        "ftp://example.com",
        "https://example.com/api",
        "https://example.com?a",
        "https://user@example.com",
        "https://example..com",
        "https://a.*.example.com",
        "https://example.com:",
        "https://example.com:99999",
        "https://bücher.example",
        "https://a.example https://b.example",
        "https://example.com; script-src *",
        "https://example.com\n",
        "'unsafe-eval'",
        "https:",
        "blob: *",
    ];
    for allow in [
        App::connect_domain,
        App::resource_domain,
        App::frame_domain,
        App::base_uri_domain,
    ] {
        for origin in origins {
            let found = mistakes(builder().app(allow(page(), origin)));
            assert!(
                found.contains(&format!("app `sales` allows the bad domain {origin:?}")),
                "{found}"
            );
        }
    }
    for domain in ["", "*.example.com", "example.com/page", "a b"] {
        assert!(mistakes(builder().app(page().domain(domain))).contains("has the bad domain"));
    }
}

#[test]
fn a_page_needs_a_ui_uri_and_html() {
    assert!(mistakes(builder().app(App::new("app://sales", "sales", HTML))).contains("use one like `ui://"));
    let made = Resource::new("app://sales", "sales").mime_type(MIME_TYPE);
    let server = with_tool(tool("report").app("app://sales")).resource(made, async |_| Ok(HTML));
    assert!(mistakes(server).contains("hosts show only one like `ui://"));
    assert!(mistakes(builder().app(App::new(URI, "sales", "sales.html"))).contains("has no HTML"));
    assert!(mistakes(builder().app(page()).app(page())).contains("has the same URI"));
}

#[tokio::test]
async fn a_page_has_its_own_access_rules() {
    let server = with_tool(tool("report").public().app(URI))
        .app(page().scope("sales"))
        .build()
        .unwrap();
    assert!(server.warnings()[0].contains("tool `report` is public, but its page is not"));
    let refused = contents(&TestClient::new(&server).caller(Caller::new("ada")), URI).await;
    assert!(refused.unwrap_err().message().contains("requires: sales"));
}

#[tokio::test]
async fn a_catalog_leaves_out_a_tool_whose_page_is_missing() {
    let (sender, reported) = mpsc::channel();
    let load = async || {
        let mut group = Group::new();
        for (name, uri) in [
            ("fixed", URI),
            ("own", "ui://own"),
            ("missing", "ui://none"),
            ("bad", "ui://bad"),
        ] {
            group = group.tool(tool(name).app(uri), ran::<NoArgs>);
        }
        let bad = App::new("ui://bad", "bad", HTML).connect_domain("*");
        Ok(group.app(App::new("ui://own", "own", HTML)).app(bad))
    };
    let client = client(builder().app(page()).catalogs(async move |_| {
        Ok(Some(
            Catalog::new("all", 1, load).on_mistakes(move |mistakes| sender.send(mistakes).unwrap()),
        ))
    }));
    let list = client.request("tools/list", json!({})).await.unwrap();
    assert_eq!(column(&list["tools"], "name"), ["fixed", "own"]);
    assert_eq!(reported.try_recv().unwrap().mistakes().len(), 3);
}

#[tokio::test]
async fn a_resource_can_be_a_page_and_its_meta_passes_the_guards() {
    let redact = |text: &str| match text {
        "secret" => Verdict::Redact("***".into()),
        _ => Verdict::Allow,
    };
    let made = Resource::new(URI, "sales").mime_type(MIME_TYPE);
    let server = with_tool(tool("report").app(URI))
        .output_guard(redact)
        .resource(made, async |_| {
            Ok(ResourceContents::text(HTML).meta("com.example/keys", json!(["secret", "plain"])))
        });
    let read = contents(&client(server), URI).await.unwrap();
    assert_eq!(read["_meta"], json!({ "com.example/keys": ["***", "plain"] }));
}
