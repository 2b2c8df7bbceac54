//! A value that an interceptor lends for the length of a call.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::{
    Builder, CallInfo, Content, Context, Error, Interceptor, Next, NoArgs, Reply, Server, Tool, ToolResult, Verdict,
};
use serde_json::{Value, json};

use crate::fixtures::access::Trail;
use crate::fixtures::handlers::{ask_name, named};

/// Lends each call a trail of its own, and adds that to this one if the call succeeds.
struct Transactions(Trail);

impl Interceptor for Transactions {
    async fn around(&self, call: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        if call.has_value::<Trail>() {
            return next.run().await;
        }
        let writes = Arc::new(Trail::default());
        let reply = next.run_with_value(&writes).await?;
        let writes = Arc::into_inner(writes).ok_or("the library kept the value")?;
        self.0.add(writes.take().join(" "));
        Ok(reply)
    }
}

fn tool(name: &str) -> Tool {
    Tool::new(name, "A tool.")
}

fn write(cx: &Context, what: &str) -> Result<(), Error> {
    cx.value::<Trail>().map(|writes| writes.add(what))
}

fn builder() -> (Trail, Builder) {
    let committed = Trail::default();
    let builder = Server::builder("books", "1.0").interceptor(Transactions(committed.clone()));
    (
        committed,
        builder.tool(tool("line"), async |_: NoArgs, cx| write(&cx, "line")),
    )
}

async fn run(builder: Builder) -> Result<String, mcp_tower::testing::TestError> {
    let client = TestClient::new(&builder.build().unwrap()).answer("who", named("Ada"));
    client.call("it", json!({})).await
}

#[tokio::test]
async fn nested_calls_share_the_value_and_a_kept_context_loses_it() {
    let ((committed, builder), (keep, kept)) = (builder(), std::sync::mpsc::channel());
    let builder = builder.tool(tool("it"), async move |_: NoArgs, cx| {
        write(&cx, "invoice")?;
        keep.send(cx.clone()).unwrap();
        cx.call_tool("line", json!({})).await
    });
    assert_eq!(run(builder).await.unwrap(), "ok");
    assert_eq!(committed.take(), ["invoice line"]);
    assert!(write(&kept.recv().unwrap(), "late").is_err());
}

#[tokio::test]
async fn the_hook_learns_of_every_failure_before_it_commits() {
    let text = |text: &str| ToolResult::new().content(Content::text(text));
    let data = |id: Value| text("ok").structured(json!({ "id": id }));
    let schema = json!({ "type": "object", "properties": { "id": { "type": ["integer", "string"], "maximum": 9 } } });
    let guard = |text: &str| {
        if text == "4242" {
            Verdict::Block("a card".into())
        } else {
            Verdict::Allow
        }
    };
    for is_task in [false, true] {
        for (result, expected) in [
            (Some(data(json!(1))), "ok"),
            (None, "no such customer"),
            (Some(text("overdrawn").error()), "overdrawn"),
            (Some(data(json!(10))), "internal error"),
            (Some(data(json!("4242"))), "Blocked"),
            (Some(data(json!("x".repeat(2000)))), "too large"),
        ] {
            let (committed, builder) = builder();
            let it = tool("it").output_schema(schema.clone()).output_guard(guard);
            let builder =
                builder
                    .max_result_size(2000)
                    .tool(if is_task { it.task() } else { it }, async |_: NoArgs, cx| {
                        write(&cx, "invoice")?;
                        result.ok_or(Error::tool("no such customer"))
                    });
            let said = run(builder).await.unwrap_or_else(|error| error.message().to_owned());
            assert!(
                said.contains(expected) || (expected == "ok" && said.contains("id")),
                "{said}"
            );
            assert_eq!(committed.take().len(), usize::from(expected == "ok"), "{said}");
        }
    }
}

#[tokio::test]
async fn a_commit_is_never_followed_by_a_reply_that_is_too_large() {
    let mut outcomes = Vec::new();
    for size in (700..1000).step_by(7) {
        let (committed, builder) = builder();
        let builder = builder
            .max_result_size(1000)
            .tool(tool("it"), async move |_: NoArgs, _| Ok("x".repeat(size)));
        outcomes.push((run(builder).await.is_ok(), !committed.take().is_empty()));
    }
    outcomes.dedup();
    assert_eq!(outcomes, [(true, true), (false, false)]);
}

#[tokio::test]
async fn a_result_that_is_marked_as_an_error_reaches_the_client_whole() {
    let failed = ToolResult::new()
        .content(Content::text("overdrawn"))
        .structured(json!({ "by": 3 }))
        .error();
    let server = builder()
        .1
        .tool(tool("it"), async |_: NoArgs, _| Ok(failed))
        .build()
        .unwrap();
    let result = TestClient::new(&server)
        .request("tools/call", json!({ "name": "it" }))
        .await
        .unwrap();
    assert_eq!(
        (&result["isError"], &result["structuredContent"]),
        (&json!(true), &json!({ "by": 3 }))
    );
}

#[tokio::test]
async fn what_a_question_has_rolled_back_is_never_skipped_as_done() {
    for is_step in [false, true] {
        let (committed, builder) = builder();
        let builder = builder.tool(tool("it"), async move |_: NoArgs, cx| {
            if is_step {
                cx.step("write", async || write(&cx, "invoice")).await?;
            } else {
                cx.call_tool("line", json!({})).await?;
            }
            ask_name(&cx, "who").await
        });
        let error = run(builder).await.unwrap_err();
        assert!(error.cause().unwrap().contains("before using the value"), "{error}");
        assert!(
            !error.message().contains("not undone") && committed.take().is_empty(),
            "{error}"
        );
    }
}

#[tokio::test]
async fn plain_writes_are_made_again_after_a_question_and_other_steps_are_not() {
    let ((committed, builder), mailed) = (builder(), Trail::default());
    let mail = mailed.clone();
    let builder = builder.tool(tool("it"), async move |_: NoArgs, cx| {
        let send = async || {
            mail.add("mail");
            Ok(())
        };
        cx.step("mail", send).await?;
        write(&cx, "invoice")?;
        ask_name(&cx, "who").await
    });
    assert_eq!(run(builder).await.unwrap(), "Ada");
    assert_eq!(
        (committed.take(), mailed.take()),
        (vec!["invoice".into()], vec!["mail".into()])
    );
}

/// Writes if it is told to, and then ends as it is told to.
async fn half(how: Value, cx: Context) -> Result<ToolResult, Error> {
    if how["writes"] == true {
        write(&cx, "half")?;
    }
    if how["calls"] == true {
        cx.call_tool("line", json!({})).await?;
    }
    match how["ends"].as_str() {
        Some("error") => Err(Error::tool("overdrawn")),
        Some("marked") => Ok(ToolResult::new().content(Content::text("overdrawn")).error()),
        Some("panic") => panic!("on purpose"),
        _ => std::future::pending().await,
    }
}

#[tokio::test(start_paused = true)]
async fn half_of_a_nested_write_is_never_committed() {
    for ends in ["error", "marked", "panic", "never"] {
        for how in [
            json!({ "ends": ends, "writes": true }),
            json!({ "ends": ends, "calls": true }),
        ] {
            let (committed, builder) = builder();
            let builder = builder
                .tool(tool("half"), half)
                .tool(tool("it"), async move |_: NoArgs, cx| {
                    _ = tokio::time::timeout(Duration::from_secs(1), cx.call_tool("half", how)).await;
                    Ok("went on")
                });
            let error = run(builder).await.unwrap_err();
            assert!(error.cause().unwrap().contains("`half` failed after using"), "{error}");
            assert!(!error.message().contains("not undone"), "{error}");
            assert!(committed.take().is_empty());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_that_cannot_have_written_may_fail_beside_those_that_write() {
    for (half_tool, how) in [
        (tool("half").timeout(Duration::from_secs(1)), json!({ "ends": "never" })),
        (tool("half").read_only(), json!({ "ends": "error", "writes": true })),
    ] {
        let (committed, builder) = builder();
        let builder = builder
            .tool(half_tool, half)
            .tool(tool("it"), async move |_: NoArgs, cx| {
                let (half, line) = tokio::join!(cx.call_tool("half", how), cx.call_tool("line", json!({})));
                assert!(half.is_err());
                line
            });
        assert_eq!(run(builder).await.unwrap(), "ok");
        assert!(committed.take()[0].ends_with("line"));
    }
}

struct Retry;

impl Interceptor for Retry {
    async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        match next.run().await {
            Ok(reply) => Ok(reply),
            Err(_) => next.run().await,
        }
    }
}

#[tokio::test]
async fn a_retry_never_commits_a_write_twice() {
    for is_outside in [true, false] {
        let (committed, has_failed) = (Trail::default(), Arc::new(AtomicBool::new(false)));
        let (builder, transactions) = (Server::builder("books", "1.0"), Transactions(committed.clone()));
        let builder = match is_outside {
            true => builder.interceptor(Retry).interceptor(transactions),
            false => builder.interceptor(transactions).interceptor(Retry),
        };
        let builder = builder.tool(tool("it"), async move |_: NoArgs, cx| {
            write(&cx, "invoice")?;
            has_failed
                .swap(true, Relaxed)
                .then_some("ok")
                .ok_or(Error::tool("busy"))
        });
        assert_eq!(run(builder).await.is_ok(), is_outside);
        assert_eq!(committed.take(), vec!["invoice"; usize::from(is_outside)]);
    }
}
