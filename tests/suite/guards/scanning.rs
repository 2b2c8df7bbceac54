//! Where guards look, in what order, and the cap on results.

use std::sync::{Arc, Mutex};

use mcp_tower::testing::TestClient;
use mcp_tower::{
    Builder, Content, Error, Guard, Json, NoArgs, Prompt, Resource, ResourceContents, ResourceTemplate, Server, Tool,
    ToolResult, Verdict, guards,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fixtures::operation::{builder, open_tool};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Note {
    #[schemars(length(max = 6))]
    text: String,
}

fn block(text: &str) -> Verdict {
    if text.contains("bad") {
        Verdict::Block("not nice".into())
    } else {
        Verdict::Allow
    }
}

fn redact(text: &str) -> Verdict {
    if text.contains("secret") {
        Verdict::Redact(text.replace("secret", "[hidden]"))
    } else {
        Verdict::Allow
    }
}

fn client(builder: Builder) -> TestClient {
    TestClient::new(&builder.build().unwrap())
}

async fn refusal(client: &TestClient, tool: &str, arguments: Value) -> String {
    let error = client.call::<Value>(tool, arguments).await.unwrap_err();
    assert_eq!(error.code(), None, "{error}");
    error.message().into()
}

fn completion(prompt: &str, value: &str, filled: &str) -> Value {
    let (argument, context) = (
        json!({ "name": "text", "value": value }),
        json!({ "arguments": { "other": filled } }),
    );
    json!({ "ref": { "type": "ref/prompt", "name": prompt }, "argument": argument, "context": context })
}

fn with_other_items(builder: Builder) -> Builder {
    let prompt =
        Prompt::new("say", "Say it.").complete("text", |typed, _cx| async move { Ok(vec![typed.value().to_owned()]) });
    builder
        .prompt(prompt, |Note { text }, _cx| async { Ok(text) })
        .resource_template(
            ResourceTemplate::new("note://{text}", "note"),
            |note: Note, _cx| async { Ok(Json(note)) },
        )
}

#[tokio::test]
async fn every_string_and_key_is_scanned_at_any_depth() {
    let client = client(builder().guard(block));
    for arguments in [
        json!({ "a": "bad" }),
        json!({ "bad": 1 }),
        json!({ "a": [1, { "b": [null, { "bad": {} }] }] }),
    ] {
        assert_eq!(refusal(&client, "echo", arguments).await, "Blocked: not nice");
    }
    assert_eq!(
        client.call::<Value>("echo", json!({ "a": "good" })).await.unwrap(),
        json!({ "a": "good" })
    );
}

#[tokio::test]
async fn prompts_templates_and_completions_are_scanned() {
    let client = client(with_other_items(builder()).guard(block));
    let errors = [
        client.prompt("say", json!({ "text": "bad" })).await.map(drop),
        client.read::<String>("note://b%61d").await.map(drop),
        client
            .request("completion/complete", completion("say", "bad", ""))
            .await
            .map(drop),
        client
            .request("completion/complete", completion("say", "", "bad"))
            .await
            .map(drop),
    ];
    assert_eq!(
        errors.map(|error| error.unwrap_err().message().to_owned()),
        ["Blocked: not nice"; 4]
    );
}

#[tokio::test]
async fn guards_see_the_arguments_after_repair() {
    #[derive(Deserialize, JsonSchema)]
    struct Notes {
        notes: Vec<String>,
    }
    let count = |Notes { notes }, _cx| async move { Ok(Json(notes.len())) };
    let client = client(builder().tool(Tool::new("count", "Count.").guard(block), count));
    assert_eq!(
        refusal(&client, "count", json!({ "notes": r#"["b\u0061d"]"# })).await,
        "Blocked: not nice"
    );
    assert!(
        client.call::<Value>("echo", json!({ "a": "bad" })).await.is_ok(),
        "a tool's guard is its own"
    );
}

#[tokio::test]
async fn an_ignored_field_that_cannot_be_read_does_not_switch_guards_off() {
    let tool = Tool::new("note", "Note.").allow_unknown_fields().guard(block);
    let server = builder()
        .tool(tool, |Note { text }, _cx| async { Ok(text) })
        .build()
        .unwrap();
    let nested = (120..135)
        .chain([1000])
        .map(|depth| "[".repeat(depth) + &"]".repeat(depth));
    for extra in nested.chain([
        "1e999".into(),
        "9".repeat(400),
        r#""\ud800""#.into(),
        r#"{"\udc00":1}"#.into(),
    ]) {
        let params = format!(r#"{{"name":"note","arguments":{{"text":"bad","extra":{extra}}}}}"#);
        let request = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        let reply = server
            .call(mcp_tower::transport::Request::parse(request))
            .next()
            .await
            .unwrap()
            .into_bytes();
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert!(
            reply["result"]["isError"] == true || reply["error"].is_object(),
            "{extra}: {reply}"
        );
    }
}

#[tokio::test]
async fn guards_run_by_priority_and_then_in_the_order_they_were_added() {
    struct Ranked(&'static str, i32, Arc<Mutex<String>>);

    impl Guard for Ranked {
        fn check(&self, _: &str) -> Verdict {
            self.2.lock().unwrap().push_str(self.0);
            Verdict::Allow
        }

        fn priority(&self) -> i32 {
            self.1
        }
    }

    let seen = Arc::<Mutex<String>>::default();
    let ranked = |name, priority| Ranked(name, priority, seen.clone());
    let tool = open_tool("own").guard(ranked("c", 0)).guard(ranked("a", 5));
    let server = builder()
        .guard(ranked("d", -1))
        .guard(ranked("b", 0))
        .guard(guards::length(3));
    let client = client(server.tool(tool, |_: Value, _cx| async { Ok(()) }));
    assert_eq!(
        refusal(&client, "own", json!({ "long": 1 })).await,
        "Blocked: the text is longer than 3 characters"
    );
    client.call::<String>("own", json!({ "key": 1 })).await.unwrap();
    assert_eq!(*seen.lock().unwrap(), "abcd");
}

#[tokio::test]
async fn a_guard_that_panics_or_would_alter_an_argument_stops_the_call() {
    let arguments = || json!({ "a": "secret" });
    assert!(
        refusal(&client(builder().guard(redact)), "echo", arguments())
            .await
            .starts_with("Blocked: ")
    );
    let broken = |_: &str| -> Verdict { panic!("broken guard") };
    for server in [builder().guard(broken), builder().output_guard(broken)] {
        assert!(
            refusal(&client(server), "echo", arguments())
                .await
                .starts_with("internal error")
        );
    }
}

#[tokio::test]
async fn output_guards_redact_every_kind_of_result() {
    let blocks = |_: NoArgs, _cx| async {
        Ok(ToolResult::new()
            .content(Content::text("secret"))
            .content(Content::link(
                Resource::new("a://secret", "secret")
                    .description("secret")
                    .meta("a", "secret"),
            ))
            .content(Content::resource("a://secret", ResourceContents::text("secret")))
            .meta("note", json!(["secret"])))
    };
    let client = client(
        with_other_items(builder())
            .tool(Tool::new("blocks", "Blocks."), blocks)
            .output_guard(redact),
    );
    let requests = [
        (
            "tools/call",
            json!({ "name": "echo", "arguments": { "secret": ["a \"secret\""] } }),
        ),
        ("tools/call", json!({ "name": "fail", "arguments": { "a": "secret" } })),
        ("tools/call", json!({ "name": "blocks" })),
        (
            "prompts/get",
            json!({ "name": "say", "arguments": { "text": "secret" } }),
        ),
        ("resources/read", json!({ "uri": "note://s%65cret" })),
        ("completion/complete", completion("say", "secret", "")),
    ];
    for (method, params) in requests {
        let result = client.request(method, params).await.unwrap().to_string();
        assert!(result.contains("[hidden]") && !result.contains("secret"), "{result}");
    }
}

#[tokio::test]
async fn a_result_is_withheld_when_it_is_blocked_or_redaction_would_break_it() {
    let note = |note: Note, _cx| async { Ok(Json(note)) };
    let client = client(
        builder()
            .tool(Tool::new("note", "Note.").read_only().output_guard(block), note)
            .output_guard(redact),
    );
    assert_eq!(
        refusal(&client, "note", json!({ "text": "bad" })).await,
        "Blocked: not nice"
    );
    assert!(
        refusal(&client, "note", json!({ "text": "secret" }))
            .await
            .starts_with("internal error")
    );
    assert!(
        refusal(&client, "echo", json!({ "secret": 1, "[hidden]": 2 }))
            .await
            .contains("merge")
    );
}

#[tokio::test]
async fn a_result_or_an_error_over_the_cap_says_what_to_do() {
    let server = Server::builder("test", "1.0")
        .tool(Tool::new("small", "Small."), |_: NoArgs, _cx| async {
            Ok("x".repeat(500))
        })
        .tool(Tool::new("result", "Large.").read_only(), |_: NoArgs, _cx| async {
            Ok("x".repeat(1000))
        })
        .tool(Tool::new("error", "Large."), |_: NoArgs, _cx| async {
            Err::<(), _>(Error::tool("x".repeat(2000)))
        });
    let client = client(server.max_result_size(1000));
    assert_eq!(client.call::<String>("small", json!({})).await.unwrap().len(), 500);
    for tool in ["result", "error"] {
        let message = refusal(&client, tool, json!({})).await;
        assert!(message.contains("the limit is 1000); ask for less"), "{message}");
    }
}

#[tokio::test]
async fn bytes_that_can_be_read_as_text_pass_the_output_guards() {
    let cases: [(&[u8], _, Option<&[u8]>); 7] = [
        (b"a secret", "application/octet-stream", Some(b"a [hidden]")),
        (b"caf\xe9", "text/plain", Some(b"caf\xe9")),
        (b"\x89PNG\0bad", "image/png", Some(b"\x89PNG\0bad")),
        (b"caf\xe9 bad", "text/plain", None),
        (b"caf\xe9 bad", "application/octet-stream", None),
        (b"caf\xe9 secret", "text/plain", None),
        (b"b\0a\0d\0", "Text/CSV; charset=utf-16le", None),
    ];
    for (bytes, mime_type, expected) in cases {
        let contents = ResourceContents::binary(bytes).mime_type(mime_type);
        let server = builder()
            .output_guard(block)
            .output_guard(redact)
            .resource(
                Resource::new("x://early", "early").mime_type(mime_type),
                async move |_| Ok(bytes.to_vec()),
            )
            .resource(Resource::new("x://late", "late"), async move |_| Ok(contents));
        let client = client(server);
        for uri in ["x://early", "x://late"] {
            match client.read::<Vec<u8>>(uri).await {
                Ok(read) => assert_eq!(Some(&read[..]), expected, "{uri} {bytes:?}"),
                Err(error) => assert!(expected.is_none() && error.message().contains("Blocked"), "{error}"),
            }
        }
    }
}

#[tokio::test]
async fn an_image_that_is_text_passes_the_output_guards() {
    let server = builder()
        .output_guard(block)
        .tool(open_tool("draw").read_only(), async |_: Value, _| {
            Ok(Content::image("<svg>bad</svg>", "image/svg+xml"))
        });
    assert_eq!(refusal(&client(server), "draw", json!({})).await, "Blocked: not nice");
}
