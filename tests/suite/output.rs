//! What a handler's return value becomes.

use std::collections::BTreeMap;

use mcp_tower::{
    Builder, Content, Json, NoArgs, Resource, ResourceContents, Revision, Role, Tool, ToolOutput, ToolResult,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tests::legacy;

use crate::fixtures::in_process::{REVISIONS, answer, builder, client, listed};

fn returning<R: ToolOutput + Clone + Send + Sync + 'static>(result: R) -> Builder {
    builder().tool(Tool::new("t", "A tool."), |_: NoArgs, _cx| async { Ok(result) })
}

async fn result(server: Builder, revision: Revision) -> Value {
    client(server)
        .revision(revision)
        .request("tools/call", json!({ "name": "t" }))
        .await
        .unwrap()
}

#[derive(Clone, Serialize, JsonSchema)]
struct Point {
    x: u8,
}

#[tokio::test]
async fn a_typed_result_has_one_shape_in_every_revision() {
    for (server, structured, has_schema) in [
        (returning(Json(Point { x: 1 })), json!({ "x": 1 }), true),
        (
            returning(Json(BTreeMap::from([("a".to_owned(), 1)]))),
            json!({ "a": 1 }),
            true,
        ),
        (
            returning(Json(vec![Point { x: 1 }])),
            json!({ "items": [{ "x": 1 }] }),
            true,
        ),
        (returning(Json(7)), json!({ "result": 7 }), true),
        (returning(Json("a")), json!({ "result": "a" }), true),
        (
            returning(Json(Some(Point { x: 1 }))),
            json!({ "result": { "x": 1 } }),
            true,
        ),
        (returning(Json(None::<Point>)), json!({ "result": null }), true),
        (returning(Json(json!({ "a": 1 }))), json!({ "a": 1 }), false),
        (returning(Json(json!([1]))), json!({ "items": [1] }), false),
        (returning(Json(Value::Null)), json!({ "result": null }), false),
    ] {
        let client = client(server);
        let schema = listed(&client).await.get("outputSchema").cloned();
        assert_eq!(
            schema.map(|schema| jsonschema::is_valid(&schema, &structured)),
            has_schema.then_some(true)
        );
        for revision in REVISIONS {
            let result = client
                .clone()
                .revision(revision)
                .request("tools/call", json!({ "name": "t" }))
                .await
                .unwrap();
            assert_eq!(result["structuredContent"], structured);
            assert_eq!(
                result["content"],
                json!([{ "type": "text", "text": structured.to_string() }])
            );
        }
    }
}

#[tokio::test]
async fn text_has_no_structured_content() {
    for (server, text) in [
        (returning("a\n\"b\""), "a\n\"b\""),
        (returning(String::new()), ""),
        (returning(()), "ok"),
    ] {
        assert_eq!(
            result(server, Revision::V2025_11_25).await,
            json!({ "content": [{ "type": "text", "text": text }] })
        );
    }
}

#[tokio::test]
async fn every_block_is_sent_and_one_that_the_revision_lacks_becomes_text() {
    let blocks = vec![
        Content::text("a").audience(Role::User).priority(2.0),
        Content::image(b"png", "image/png"),
        Content::audio(b"wav", "audio/wav"),
        Content::link(Resource::new("file:///a", "a").size(3)),
        Content::resource("file:///b", ResourceContents::binary(b"bin")),
    ];
    let expected = json!([
        { "type": "text", "text": "a", "annotations": { "audience": ["user"], "priority": 1.0 } },
        { "type": "image", "data": "cG5n", "mimeType": "image/png" },
        { "type": "audio", "data": "d2F2", "mimeType": "audio/wav" },
        { "type": "resource_link", "uri": "file:///a", "name": "a", "size": 3 },
        { "type": "resource", "resource": { "uri": "file:///b", "mimeType": "application/octet-stream", "blob": "Ymlu" } },
    ]);
    assert_eq!(
        result(returning(blocks.clone()), Revision::V2025_06_18).await["content"],
        expected
    );
    for (revision, audio) in [(Revision::V2024_11_05, "text"), (Revision::V2025_03_26, "audio")] {
        let content = result(returning(blocks.clone()), revision).await["content"].take();
        assert_eq!(
            (&content[2]["type"], &content[3]["text"]),
            (&json!(audio), &json!("a: file:///a"))
        );
    }
}

#[tokio::test]
async fn only_png_jpeg_gif_and_webp_are_image_blocks() {
    let left_out = |kind| format!("[{kind} image, which is left out because models read only PNG, JPEG, GIF and WebP]");
    for (bytes, given, field, expected) in [
        (&b"a"[..], "image/gif", "mimeType", "image/gif".into()),
        (b"a", "Image/JPG; q=1", "mimeType", "image/jpeg".into()),
        (b"RIFF\0\0\0\0WEBPVP8 ", "image/png", "mimeType", "image/webp".into()),
        (b"<?xml?><svg/>", "image/svg+xml", "text", "<?xml?><svg/>".into()),
        (b"\x1f\x8b", "image/svg+xml", "text", left_out("image/svg+xml")),
        (b"BM", "image/bmp", "text", left_out("image/bmp")),
        (b"II*\0", "image/png", "text", left_out("image/tiff")),
    ] {
        let result = result(returning(Content::image(bytes, given)), Revision::V2025_06_18).await;
        assert_eq!(result["content"][0][field], expected, "{result}");
    }
}

#[tokio::test]
async fn a_result_can_be_spelled_out() {
    let spelled = ToolResult::new()
        .content(Content::text("a"))
        .structured(json!([1]))
        .error()
        .meta("com.example/k", 1);
    let result = result(returning(spelled), Revision::V2026_07_28).await;
    assert_eq!(
        (&result["structuredContent"], &result["isError"]),
        (&json!({ "items": [1] }), &json!(true))
    );
    assert_eq!(result["_meta"]["com.example/k"], 1);
    assert_eq!(result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "test");
}

#[tokio::test]
async fn a_result_that_breaks_its_schema_does_not_leave() {
    #[derive(Clone, Serialize, JsonSchema)]
    struct Account {
        id: u8,
        #[schemars(skip)]
        password: &'static str,
    }
    #[derive(Clone, Serialize, JsonSchema)]
    struct Rated {
        #[schemars(range(max = 5))]
        stars: u8,
    }

    for (server, cause) in [
        (
            returning(Json(vec![Account {
                id: 1,
                password: "hunter2",
            }])),
            "items/additionalProperties",
        ),
        (returning(Json(Rated { stars: 6 })), "stars/maximum"),
        (returning(Json(f64::NAN)), "type"),
    ] {
        let error = client(server).call::<Value>("t", json!({})).await.unwrap_err();
        assert!(
            error.message().starts_with("internal error") && error.cause().unwrap().contains(cause),
            "{error}"
        );
        assert!(!error.to_string().contains("hunter2"));
    }
}

#[tokio::test]
async fn a_message_is_one_line_whatever_raw_json_the_result_holds() {
    #[derive(Clone, Serialize, JsonSchema)]
    struct Stored(#[schemars(with = "Value")] Box<RawValue>);

    let stored = Stored(RawValue::from_string("{\r\n\"a\": \"\\n\"\n}".into()).unwrap());
    let server = returning(Json(stored)).build().unwrap();
    let (_, text) = answer(&server, legacy("tools/call", json!({ "name": "t" })).to_string())
        .await
        .unwrap();
    assert!(!text.contains(['\r', '\n']), "{text}");
    assert_eq!(
        serde_json::from_str::<Value>(&text).unwrap()["result"]["structuredContent"],
        json!({ "a": "\n" })
    );
}

#[tokio::test]
async fn a_float_that_json_cannot_hold_never_becomes_null() {
    #[derive(Clone, Serialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Reading {
        Some { levels: Vec<(u8, Option<f32>)> },
    }

    let nested = |level| {
        Json(Reading::Some {
            levels: vec![(1, level)],
        })
    };
    for server in [
        returning(Json(Some(f64::INFINITY))),
        returning(Json(BTreeMap::from([("a", Some(f64::NEG_INFINITY))]))),
        returning(nested(Some(f32::NAN))),
    ] {
        let error = client(server).call::<Value>("t", json!({})).await.unwrap_err();
        assert!(error.message().starts_with("internal error"), "{error}");
        assert!(error.cause().unwrap().contains("infinite or NaN"), "{error:?}");
    }
    let none = client(returning(nested(None))).call::<Value>("t", json!({})).await;
    assert_eq!(none.unwrap(), json!({ "kind": "Some", "levels": [[1, null]] }));
}

#[tokio::test]
async fn nor_does_it_in_a_step_or_in_the_arguments_for_another_tool() {
    let level = Some(f64::INFINITY);
    let server = builder()
        .tasks(mcp_tower::Tasks::in_memory())
        .tool(Tool::new("step", "Store.").task(), async move |_: NoArgs, cx| {
            cx.step("level", async || Ok(level)).await.map(drop)
        })
        .tool(Tool::new("inner", "Take."), async |_: Value, _cx| Ok(()))
        .tool(Tool::new("outer", "Pass on."), async move |_: NoArgs, cx| {
            let arguments = BTreeMap::from([("level", level)]);
            cx.call_tool("inner", arguments).await
        });
    let client = client(server);
    for tool in ["step", "outer"] {
        let error = client.call::<Value>(tool, json!({})).await.unwrap_err();
        assert!(error.message().starts_with("internal error"), "{tool}: {error}");
    }
}
