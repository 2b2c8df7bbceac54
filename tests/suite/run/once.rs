//! A step or a nested call that has finished does not run again, and one yes permits one run.

use std::io;

use mcp_tower::testing::TestClient;
use mcp_tower::transport::Invocation;
use mcp_tower::{
    Builder, CallInfo, Content, Context, Error, Interceptor, Json, McpService, Next, NoArgs, Reply, Resource,
    ResourceContents, Revision, Role, Tasks, Tool, ToolResult,
};
use serde_json::{Value, json};

use super::{Amount, amount, confirmed};
use crate::fixtures::access::Trail;
use crate::fixtures::handlers::{ask_name, builder, complaint, named, text};
use crate::fixtures::peer::{Peer, Way};

/// A server with the tool `refund`, which asks for a confirmation, and whose runs the trail shows.
fn shop() -> (Trail, Builder<Trail>) {
    let trail = Trail::default();
    let builder = builder().tasks(Tasks::in_memory()).state(trail.clone());
    (
        trail,
        builder.tool(Tool::new("refund", "Refund.").confirm("Refund it?"), refund),
    )
}

async fn refund(Amount { amount }: Amount, cx: Context<Trail>) -> Result<Json<u32>, Error> {
    cx.state().add(amount.to_string());
    Ok(Json(amount))
}

async fn refund_three(_: NoArgs, cx: Context<Trail>) -> Result<String, Error> {
    let mut total = 0;
    for id in 1..=3 {
        total += cx.call_tool("refund", amount(id)).await?.data::<u32>()?;
    }
    Ok(format!("refunded {total}"))
}

fn agreeing(builder: Builder<Trail>) -> TestClient {
    let client = TestClient::new(&builder.build().unwrap());
    client
        .answer("mcp.confirm", confirmed(true))
        .answer("who", named("Ada"))
}

#[tokio::test]
async fn three_confirmations_make_three_refunds() {
    let (trail, shop) = shop();
    let shop = shop
        .tool(Tool::new("all", "Refund all."), refund_three)
        .tool(Tool::new("all_later", "Refund all.").task(), refund_three);
    let server = shop.build().unwrap();
    for way in Way::ALL {
        let (reply, asked) = Peer::new(way, &server).await.call("all", &confirmed(true)).await;
        assert_eq!((text(&reply), asked.len()), ("refunded 6", 3));
        assert_eq!(trail.take(), ["1", "2", "3"]);
    }
    let client = TestClient::new(&server).answer("mcp.confirm", confirmed(true));
    let task = client.start_task("all_later", json!({})).await.unwrap();
    assert_eq!(task.finish::<String>().await.unwrap(), "refunded 6");
    assert_eq!(trail.take(), ["1", "2", "3"]);
}

#[tokio::test]
async fn a_replayed_call_gives_the_result_that_it_gave() {
    let rich = async |_: NoArgs, _| {
        let link = Resource::new("doc://1", "one")
            .title("One")
            .mime_type("text/csv")
            .meta("k", 1);
        Ok(ToolResult::new()
            .content(Content::text("text").audience(Role::User))
            .content(Content::image([1], "image/png"))
            .content(Content::audio([2], "audio/wav"))
            .content(Content::link(link))
            .content(Content::resource("doc://2", ResourceContents::binary([3]).meta("k", 2)))
            .structured(json!([1.5, "two"]))
            .meta("k", 3))
    };
    let (_, shop) = shop();
    let client = agreeing(shop.tool(Tool::new("rich", "Rich."), rich).tool(
        Tool::new("relay", "Relay."),
        async |_: NoArgs, cx| {
            let reply = cx.call_tool("rich", json!({})).await?;
            ask_name(&cx, "who").await?;
            Ok(reply)
        },
    ));
    let call = async |name| client.request("tools/call", json!({ "name": name })).await.unwrap();
    assert_eq!(call("relay").await, call("rich").await);
}

#[tokio::test]
async fn a_result_too_large_to_carry_is_an_error_only_if_the_handler_must_run_again() {
    async fn large(Amount { amount }: Amount, cx: Context<Trail>) -> Result<String, Error> {
        let size = cx.call_tool("dump", json!({})).await?.text().len();
        match amount {
            0 => {}
            1 => drop(ask_name(&cx, "who").await?),
            _ => cx.become_task().await?,
        }
        Ok(size.to_string())
    }
    let (trail, shop) = shop();
    let client = agreeing(
        shop.tool(Tool::new("large", "Large.").may_become_task(), large)
            .tool(Tool::new("large_task", "Large.").task(), large)
            .tool(Tool::new("dump", "Dump."), async |_: NoArgs, cx| {
                cx.state().add("dump");
                Ok("x".repeat(5 << 20))
            }),
    );
    for tool in ["large", "large_task"] {
        assert_eq!(client.call::<String>(tool, amount(0)).await.unwrap(), "5242880");
        assert_eq!(trail.take(), ["dump"]);
    }
    let legacy = client.clone().revision(Revision::V2025_11_25);
    for (client, tool, then) in [
        (&client, "large", 1),
        (&client, "large", 2),
        (&legacy, "large", 1),
        (&client, "large_task", 1),
    ] {
        let error = client.call::<String>(tool, amount(then)).await.unwrap_err();
        let message = error.message();
        assert!(
            message.contains("too large to carry") && message.contains("1 call of `dump`"),
            "{message}"
        );
        assert_eq!(trail.take(), ["dump"]);
    }
}

#[tokio::test]
async fn state_that_would_not_fit_the_next_request_is_an_error() {
    let (_, shop) = shop();
    let server = shop.tool(Tool::new("large", "Large."), async |_: NoArgs, cx| {
        cx.step("large", async || Ok("x".repeat(2000))).await?;
        ask_name(&cx, "who").await
    });
    let service = McpService::new(server.build().unwrap()).max_body_size(2000);
    let client = service.test_client().answer("who", named("Ada"));
    let error = client.call::<String>("large", json!({})).await.unwrap_err();
    assert!(
        error.message().contains("too large to carry") && error.message().contains("1 step"),
        "{error}"
    );
}

#[tokio::test]
async fn a_task_may_make_more_calls_than_it_can_record() {
    let (trail, shop) = shop();
    let client = agreeing(shop.tool(Tool::new("note", "Note."), refund).tool(
        Tool::new("many", "Many.").task().idempotent(true),
        async |_: NoArgs, cx| {
            for id in 0..10_010 {
                cx.call_tool("note", amount(id)).await?;
            }
            cx.step("last", async || Ok(())).await?;
            tokio::task::yield_now().await;
            Ok("done")
        },
    ));
    // A crash would repeat the calls that have no record, so it fails the task.
    let task = client.start_task("many", json!({})).await.unwrap();
    let crashed = task.kill_after_steps(10_002).await.unwrap();
    assert_eq!((&crashed["status"], trail.take().len()), (&json!("failed"), 10_010));
}

struct Retry;

impl Interceptor for Retry {
    async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        match next.run().await {
            Err(error) if error.downcast_ref::<io::Error>().is_some() => next.run().await,
            result => result,
        }
    }
}

#[tokio::test]
async fn a_hook_that_retries_repeats_only_the_call_that_failed_and_that_with_a_new_yes() {
    let (trail, shop) = shop();
    let outer = Tool::new("outer", "Outer.").interceptor(Retry);
    let shop = shop
        .tool(Tool::new("flaky", "Flaky."), async |_: NoArgs, cx| {
            let is_first = cx.state().take() == ["1"];
            cx.state().add("flaky");
            if is_first {
                Err(io::Error::other("reset").into())
            } else {
                Ok("done")
            }
        })
        .tool(outer, async |_: NoArgs, cx| {
            cx.call_tool("refund", amount(1)).await?;
            cx.call_tool("flaky", json!({})).await
        });
    assert_eq!(agreeing(shop).call::<String>("outer", json!({})).await.unwrap(), "done");
    assert_eq!(trail.take(), ["flaky"]);

    struct RetryAny;
    impl Interceptor for RetryAny {
        async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
            match next.run().await {
                Err(_) => next.run().await,
                result => result,
            }
        }
    }
    let (trail, shop) = self::shop();
    let shop = shop
        .tool(Tool::new("fails", "Fail.").confirm("Try?"), async |_: NoArgs, cx| {
            cx.state().add("try");
            Err::<(), _>(Error::tool("no"))
        })
        .tool(
            Tool::new("outer", "Outer.").interceptor(RetryAny),
            async |_: NoArgs, cx| cx.call_tool("fails", json!({})).await,
        );
    let server = shop.build().unwrap();
    for way in Way::ALL {
        let (reply, asked) = Peer::new(way, &server).await.call("outer", &confirmed(true)).await;
        assert_eq!((complaint(&reply), asked.len(), trail.take().len()), ("no", 2, 2));
    }
}

/// Runs the handler for the amount that was sent, and for the next two.
struct FanOut;

impl Interceptor for FanOut {
    async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        next.run().await?;
        next.run_with(amount(2)).await?;
        next.run_with(amount(3)).await
    }
}

#[tokio::test]
async fn a_hook_that_runs_a_confirmed_tool_three_times_has_three_effects() {
    let (trail, shop) = shop();
    let each = Tool::new("each", "Refund each.")
        .confirm("Refund it?")
        .interceptor(FanOut);
    let client = agreeing(shop.tool(each, refund));
    for revision in [Revision::V2025_11_25, Revision::V2026_07_28] {
        let last = client.clone().revision(revision).call::<u32>("each", amount(1)).await;
        assert_eq!(
            (last.unwrap(), trail.take()),
            (3, ["1", "2", "3"].map(String::from).to_vec())
        );
    }
}

#[tokio::test]
async fn runs_with_other_arguments_do_not_share_their_calls() {
    let (trail, shop) = shop();
    let each = Tool::new("each", "Refund each.").interceptor(FanOut);
    let shop = shop.tool(Tool::new("note", "Note."), refund);
    let client = agreeing(shop.tool(each, async |_: Amount, cx| cx.call_tool("note", amount(7)).await));
    client.call::<Value>("each", amount(1)).await.unwrap();
    assert_eq!(trail.take(), ["7", "7", "7"]);
}

/// The request that answers the first round of `tool`'s questions with a yes.
async fn first_yes(peer: &mut Peer, tool: &str, arguments: Value) -> Value {
    let mut params = json!({ "name": tool, "arguments": arguments });
    let asked = peer.request("tools/call", params.clone()).await["result"].take();
    let keys = asked["inputRequests"].as_object().unwrap().keys();
    params["inputResponses"] = keys.map(|key| (key.clone(), confirmed(true))).collect();
    params["requestState"] = asked["requestState"].clone();
    params
}

#[tokio::test]
async fn a_yes_that_is_sent_twice_runs_the_tool_once() {
    let (trail, shop) = shop();
    let server = shop
        .tool(Tool::new("all", "Refund all."), refund_three)
        .build()
        .unwrap();
    let mut peer = Peer::new(Way::ModernHttp, &server).await;
    for (tool, arguments) in [("refund", amount(1)), ("all", json!({}))] {
        let yes = first_yes(&mut peer, tool, arguments).await;
        assert!(peer.request("tools/call", yes.clone()).await["result"].is_object());
        let again = peer.request("tools/call", yes).await;
        assert!(complaint(&again).contains("has been used already"), "{again}");
        assert_eq!(trail.take(), ["1"]);
    }
}

/// It never expires. Its journal has a step, and the record of a call, which a task stores in the same form.
const FORMAT_2: &str = "\
    v2.xnKLQtoX8Q1WARlgR3HCCHi3God7-5wg97Qo_dUPtseWTk6_QPzkZmFayoa8kyOGO2SsPNkgQJt0MH23O06ehVai5c-w3QxaB\
    s4OYFccOG4jgiJAWkju71ENFB27FroI0DlDrXwv6Er1VBvTdusbO9noZCTJ35ApJI8xF4fFARGgjUWoNhkEIZMX--zgKD26i0ZCs\
    AN6M2dmyHTr2QK1jnjT-jfZTkPIt3lr4GMPtnjKVoHCqOQY0F_h97-amMk2FiRmSwQv0kAfrQbg1nlmlOavgiupe3u10wyb2rUQD\
    zt69wi-Nq9PifRbu-ChYjrA50Y2sjEo5mu2NgoYJyhY6NckHlLRA1U7-eUQ01HziZm1FzjJoNA3XPFMnPSj0VHvVgD1VmWchFX4o\
    K3LGDi1";

#[tokio::test]
async fn state_of_format_2_stays_readable() {
    let (trail, shop) = shop();
    let shop = shop.state_keys(["an old key of thirty-two bytes..."]);
    let server =
        shop.tool(Tool::new("note", "Note."), refund)
            .tool(Tool::new("outer", "Outer."), async |_: NoArgs, cx| {
                let step = cx.step("first", async || {
                    cx.state().add("step");
                    Ok(5)
                });
                let (first, second): (u32, u32) = (step.await?, cx.call_tool("note", amount(7)).await?.data()?);
                Ok(format!("{first}, {second}, {}", ask_name(&cx, "who").await?))
            });
    let mut peer = Peer::new(Way::ModernHttp, &server.build().unwrap()).await;
    let params = json!({ "name": "outer", "requestState": FORMAT_2, "inputResponses": { "who": named("Ada") } });
    assert_eq!(text(&peer.request("tools/call", params).await), "5, 7, Ada");
    assert!(trail.take().is_empty());
}

#[tokio::test]
async fn a_serverless_host_asks_nothing_without_a_state_key() {
    let trail = Trail::default();
    let shop = builder().state(trail.clone());
    let shop = shop.tool(Tool::new("refund", "Refund.").confirm("Refund it?"), refund);
    let service = McpService::new(shop.build().unwrap());
    let client = service
        .test_client()
        .extension(Invocation::new())
        .answer("mcp.confirm", confirmed(true));
    let error = client.call::<u32>("refund", amount(1)).await.unwrap_err();
    assert!(error.message().contains("MCP_STATE_KEY"), "{error}");
    assert!(trail.take().is_empty());
}
