//! A write that ran is never reported as if it had not.

use std::time::Duration;

use mcp_tower::testing::TestClient;
use mcp_tower::{
    Builder, CallInfo, Caller, Error, Interceptor, Json, McpService, Next, NoArgs, Reply, Tasks, Tool, Verdict,
};
use serde_json::{Value, json};

use super::{Amount, amount, confirmed};
use crate::fixtures::handlers::{builder, complaint};
use crate::fixtures::in_process::client;
use crate::fixtures::peer::{Peer, Way};

const RAN: &str = "The call ran, and only its result is lost. Do not repeat it.";
const MAY_HAVE_RUN: &str = "The call may have taken effect. Check before you repeat it.";

/// Tools whose handlers succeed, with a result that cannot be sent.
fn losing_results(hint: fn(Tool) -> Tool) -> Builder {
    let tool = |name| hint(Tool::new(name, "Do it."));
    let schema = json!({ "type": "object", "required": ["id"] });
    builder()
        .tasks(Tasks::in_memory())
        .max_result_size(1000)
        .tool(tool("misfit").output_schema(schema), async |_: NoArgs, _| {
            Ok(Json(json!({})))
        })
        .tool(tool("large"), async |_: NoArgs, _| Ok("x".repeat(2000)))
        .tool(tool("unwritable"), async |_: NoArgs, _| Ok(Json(f64::NAN)))
        .tool(
            tool("blocked").output_guard(|text: &str| {
                if text == "secret" {
                    Verdict::Block("no".into())
                } else {
                    Verdict::Allow
                }
            }),
            async |_: NoArgs, _| Ok("secret"),
        )
}

const LOSING: [&str; 4] = ["misfit", "large", "unwritable", "blocked"];

#[tokio::test]
async fn a_write_whose_result_is_lost_says_that_it_ran() {
    for hint in [|tool| tool, |tool: Tool| tool.idempotent(true), Tool::task] {
        let client = client(losing_results(hint));
        for tool in LOSING {
            let error = client.call::<Value>(tool, json!({})).await.unwrap_err();
            assert!(
                error.message().ends_with(RAN) && !error.message().contains("ask for less"),
                "{tool}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn a_read_whose_result_is_lost_may_be_repeated() {
    let client = client(losing_results(Tool::read_only));
    for tool in LOSING {
        let error = client.call::<Value>(tool, json!({})).await.unwrap_err();
        assert!(!error.message().contains("repeat"), "{tool}: {error}");
        assert_eq!(error.message().contains("ask for less"), tool == "large");
    }
}

#[tokio::test]
async fn a_nested_write_whose_result_is_lost_is_reported_by_its_caller() {
    let outer = async |_: NoArgs, cx: mcp_tower::Context| cx.call_tool("misfit", json!({})).await;
    let client = client(losing_results(|tool| tool).tool(Tool::new("outer", "Outer."), outer));
    let error = client.call::<Value>("outer", json!({})).await.unwrap_err();
    assert!(
        error.message().contains("is not undone: 1 call of `misfit`."),
        "{error}"
    );
}

#[tokio::test]
async fn a_refusal_after_two_refunds_names_them() {
    let server = builder()
        .tool(
            Tool::new("refund", "Refund.").confirm("Refund it?"),
            async |_: Amount, _| Ok(()),
        )
        .tool(Tool::new("all", "Refund all."), async |_: NoArgs, cx| {
            for id in 1..=3 {
                cx.call_tool("refund", amount(id)).await?;
            }
            Ok(())
        });
    let server = server.build().unwrap();
    for way in Way::ALL {
        let answer = |asked: &Value| confirmed(!asked["params"]["message"].as_str().unwrap().ends_with('3'));
        let mut peer = Peer::new(way, &server).await;
        let (reply, _) = peer.converse("tools/call", json!({ "name": "all" }), answer).await;
        assert_eq!(
            complaint(&reply),
            "the user did not confirm this call, so it was not run\n\
             Part of the call ran before that, and is not undone: 2 calls of `refund`. Do not repeat that part."
        );
    }
}

#[tokio::test]
async fn a_client_is_not_invited_to_send_again_a_call_that_has_written() {
    let two = |first: &'static str| {
        async move |_: NoArgs, cx: mcp_tower::Context| {
            cx.call_tool(first, json!({})).await?;
            cx.call_tool("admin", json!({})).await
        }
    };
    let server = builder()
        .tool(Tool::new("read", "Read.").read_only(), async |_: NoArgs, _| Ok(()))
        .tool(Tool::new("write", "Write."), async |_: NoArgs, _| Ok(()))
        .tool(Tool::new("admin", "Admin.").scope("admin"), async |_: NoArgs, _| Ok(()))
        .tool(Tool::new("after_read", "Both."), two("read"))
        .tool(Tool::new("after_write", "Both."), two("write"));
    let client = TestClient::new(&server.build().unwrap()).caller(Caller::new("ada"));
    assert_eq!(
        client
            .call::<Value>("after_read", json!({}))
            .await
            .unwrap_err()
            .status(),
        403
    );
    let error = client.call::<Value>("after_write", json!({})).await.unwrap_err();
    assert_eq!((error.status().as_u16(), error.code()), (200, None));
    assert!(
        error.message().contains("requires: admin") && error.message().contains("1 call of `write`"),
        "{error}"
    );
}

struct FailsAfter;

impl Interceptor for FailsAfter {
    async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        next.run().await?;
        Err("the audit table is full".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_is_cut_short_or_whose_hook_fails_may_have_taken_effect() {
    let server = builder()
        .timeout(Duration::from_secs(1))
        .tool(Tool::new("slow", "Slow."), async |_: NoArgs, _| {
            std::future::pending::<Result<(), Error>>().await
        })
        .tool(
            Tool::new("hooked", "Hooked.").interceptor(FailsAfter),
            async |_: NoArgs, _| Ok(()),
        );
    let client = McpService::new(server.build().unwrap()).test_client();
    for tool in ["slow", "hooked"] {
        let error = client.call::<Value>(tool, json!({})).await.unwrap_err();
        assert!(error.message().ends_with(MAY_HAVE_RUN), "{error}");
    }
}
