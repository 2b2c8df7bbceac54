//! Guards see what passes between a handler and its client before the reply.

use mcp_tower::testing::TestClient;
use mcp_tower::{
    Builder, Context, Error, LogLevel, NoArgs, Progress, Resource, ResourceTemplate, Sampling, Tasks, Tool, Verdict,
};
use serde_json::{Value, json};

use crate::fixtures::handlers::{Name, accept, ask_name, builder, complaint, named};
use crate::fixtures::peer::{Peer, Way};

fn guard(text: &str) -> Verdict {
    if text.contains("forbidden") {
        Verdict::Block("not nice".into())
    } else if text.contains("secret") {
        Verdict::Redact(text.replace("secret", "[hidden]"))
    } else {
        Verdict::Allow
    }
}

async fn talk(Name { name }: Name, cx: Context) -> Result<(), Error> {
    cx.progress(Progress::new(1).message(&name));
    cx.log(LogLevel::Error, json!({ "nested": [name] }));
    tokio::task::yield_now().await;
    cx.elicit::<Name>("form", &name).await?;
    cx.elicit_url("url", &name, format!("https://example.com/{name}"))
        .await?;
    cx.sample("sample", Sampling::new(&name, 1).system_prompt(&name))
        .await?;
    Ok(())
}

/// Only `outer` has the guard.
fn talking() -> Builder {
    builder()
        .client_logs()
        .tool(Tool::new("talk", "Talk.").confirm("Talk of a secret?"), talk)
        .tool(
            Tool::new("outer", "Talk.").output_guard(guard),
            async |Name { name }, cx| cx.call_tool("talk", json!({ "name": name })).await,
        )
}

async fn converse(builder: Builder, way: Way, tool: &str, name: &str) -> (Value, Vec<Value>) {
    let mut peer = Peer::new(way, &builder.build().unwrap()).await;
    if !way.is_modern() {
        peer.request("logging/setLevel", json!({ "level": "debug" })).await;
    }
    let meta = json!({ "progressToken": 1, "io.modelcontextprotocol/logLevel": "debug" });
    let params = json!({ "name": tool, "arguments": { "name": name }, "_meta": meta });
    let answer = |asked: &Value| match asked["params"]["requestedSchema"]["properties"].get("confirm") {
        Some(_) => accept(json!({ "confirm": true })),
        None if asked["method"] == "elicitation/create" => named("Ada"),
        None => json!({ "model": "m", "content": { "type": "text", "text": "hi" } }),
    };
    peer.converse("tools/call", params, answer).await
}

#[tokio::test]
async fn progress_logs_and_questions_are_redacted() {
    for way in Way::ALL {
        for (builder, tool) in [(talking().output_guard(guard), "talk"), (talking(), "outer")] {
            let (reply, heard) = converse(builder, way, tool, "secret").await;
            assert!(reply["result"]["isError"].is_null(), "{reply}");
            for method in [
                "notifications/progress",
                "notifications/message",
                "elicitation/create",
                "sampling/createMessage",
            ] {
                assert!(heard.iter().any(|message| message["method"] == method), "{method}");
            }
            for message in heard.iter().map(Value::to_string) {
                assert!(message.contains("[hidden]") && !message.contains("secret"), "{message}");
            }
        }
    }
}

#[tokio::test]
async fn a_blocked_report_loses_its_text_and_a_blocked_question_fails_the_call() {
    let server = builder()
        .client_logs()
        .output_guard(guard)
        .tool(Tool::new("talk", "Talk."), talk);
    let (reply, heard) = converse(server, Way::ModernHttp, "talk", "forbidden").await;
    assert_eq!(complaint(&reply), "Blocked: not nice");
    let params: Vec<_> = heard.iter().map(|message| &message["params"]).collect();
    assert_eq!(params, [&json!({ "progressToken": 1, "progress": 1.0 })]);
}

#[tokio::test]
async fn answers_are_scanned_as_the_handler_would_get_them() {
    let server = builder()
        .guard(guard)
        .tasks(Tasks::in_memory())
        .tool(Tool::new("form", "Ask."), async |_: NoArgs, cx| {
            ask_name(&cx, "it").await
        })
        .tool(Tool::new("task", "Ask.").task(), async |_: NoArgs, cx| {
            ask_name(&cx, "it").await
        })
        .tool(Tool::new("sample", "Ask."), async |_: NoArgs, cx| {
            cx.sample("it", Sampling::new("Hi", 1)).await.map(drop)
        })
        .tool(Tool::new("roots", "Ask."), async |_: NoArgs, cx| {
            cx.roots("it").await.map(drop)
        });
    let server = server.build().unwrap();
    for (tool, answer) in [
        ("form", named("forbidden")),
        ("form", accept(json!(r#"{"name":"\u0066orbidden"}"#))),
        ("task", named("forbidden")),
        (
            "sample",
            json!({ "model": "m", "content": { "type": "text", "text": "forbidden" } }),
        ),
        ("roots", json!({ "roots": [{ "uri": "file:///forbidden" }] })),
    ] {
        let client = TestClient::new(&server).answer("it", answer);
        let error = client.call::<Value>(tool, json!({})).await.unwrap_err();
        assert_eq!(error.message(), "Blocked: not nice", "{tool}");
    }
}

#[tokio::test]
async fn a_tasks_status_is_redacted_whoever_reports_it() {
    let tool = Tool::new("render", "Render.").task().output_guard(guard);
    let server = builder().tasks(Tasks::in_memory()).tool(tool, async |_: NoArgs, cx| {
        cx.progress(Progress::new(1).message("a secret"));
        cx.delegate::<(), _, _>(async |_| Ok(())).await
    });
    let server = server.build().unwrap();
    let task = TestClient::new(&server).start_task("render", json!({})).await.unwrap();
    assert_eq!(task.run().await.unwrap()["statusMessage"], "a [hidden] (1)");
    let progress = Progress::new(2).message("another secret");
    assert!(server.report_task_progress(task.id(), progress).await.unwrap());
    assert_eq!(task.get().await.unwrap()["statusMessage"], "another [hidden] (2)");
}

#[tokio::test]
async fn listed_resources_are_redacted_or_left_out() {
    let template = ResourceTemplate::new("doc://{name}", "doc").list(async |_| {
        let listed = [
            ("doc://1", "a secret"),
            ("doc://2", "forbidden"),
            ("doc://secret", "three"),
        ];
        Ok(listed.map(|(uri, name)| Resource::new(uri, name)).to_vec())
    });
    let server = builder()
        .output_guard(guard)
        .resource_template(template, async |_: Name, _| Ok(""));
    let listed = TestClient::new(&server.build().unwrap())
        .request("resources/list", json!({}))
        .await
        .unwrap();
    assert_eq!(
        listed["resources"],
        json!([{ "uri": "doc://1", "name": "a [hidden]", "mimeType": "text/plain" }])
    );
}
