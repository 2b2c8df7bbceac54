//! Clients that cannot answer, or do not.

use std::time::Duration;

use mcp_tower::{Builder, Context, Error, McpService, NoArgs, Sampling, Server, Tool};
use serde_json::{Value, json};
use tests::{serve, tool_call};

use crate::fixtures::handlers::{Probe, ask_name, complaint, named, text};
use crate::fixtures::peer::{Peer, Way};

async fn ask_late(_: NoArgs, cx: Context<Probe>) -> Result<String, Error> {
    cx.state().hold().await;
    ask_name(&cx, "name").await
}

fn server(configure: fn(Builder<Probe>) -> Builder<Probe>) -> (Probe, Server) {
    let (probe, builder) = Probe::builder();
    let tool = |name| Tool::new(name, "Ask.");
    let builder = configure(builder)
        .tool(tool("form"), async |_: NoArgs, cx| ask_name(&cx, "name").await)
        .tool(tool("url"), async |_: NoArgs, cx| {
            cx.elicit_url("q", "Go.", "https://a.example").await.map(drop)
        })
        .tool(tool("sample"), async |_: NoArgs, cx| {
            cx.sample("q", Sampling::new("?", 1)).await.map(drop)
        })
        .tool(tool("roots"), async |_: NoArgs, cx| cx.roots("q").await.map(drop))
        .tool(tool("late").run_to_completion(), ask_late);
    (probe, builder.build().unwrap())
}

/// A legacy client with the call's id, and the question that it has been sent.
async fn asked(way: Way, server: &Server) -> (Peer, u64, Value) {
    let mut peer = Peer::new(way, server).await;
    let (id, question) = (
        peer.start("tools/call", json!({ "name": "form" })).await,
        peer.next().await,
    );
    assert_eq!(question["method"], "elicitation/create");
    (peer, id, question)
}

#[tokio::test]
async fn a_client_is_told_which_capability_it_lacks() {
    let (_, server) = server(|builder| builder);
    for way in Way::ALL {
        let mut peer = Peer::declaring(way, &server, "2025-11-25", json!({})).await;
        for (tool, name, required) in [
            ("form", "form elicitation", json!({ "elicitation": { "form": {} } })),
            ("url", "URL elicitation", json!({ "elicitation": { "url": {} } })),
            ("sample", "sampling", json!({ "sampling": {} })),
            ("roots", "roots", json!({ "roots": {} })),
        ] {
            let reply = peer.request("tools/call", json!({ "name": tool })).await;
            assert!(complaint(&reply).starts_with(&format!("this needs {name},")), "{reply}");
            if way.is_modern() {
                assert_eq!(reply["error"]["code"], -32021);
                assert_eq!(reply["error"]["data"]["requiredCapabilities"], required);
            }
        }
    }
    assert_eq!(
        serve(McpService::new(server))
            .await
            .post(&tool_call("form", json!({})))
            .await
            .status,
        400
    );
}

#[tokio::test]
async fn an_error_for_an_answer_fails_the_question() {
    for way in Way::LEGACY {
        let (mut peer, _, question) = asked(way, &server(|builder| builder).1).await;
        peer.tell(json!({ "id": question["id"], "error": { "code": -1, "message": "no" } }))
            .await;
        assert_eq!(
            complaint(&peer.next().await),
            "the client gave no usable answer to `name`"
        );
    }
}

#[tokio::test]
async fn a_question_that_times_out_is_withdrawn() {
    for way in Way::LEGACY {
        let (_, server) = server(|builder| builder.answer_timeout(Duration::from_millis(20)));
        let (mut peer, _, question) = asked(way, &server).await;
        let withdrawal = peer.next().await;
        assert_eq!(withdrawal["method"], "notifications/cancelled");
        assert_eq!(withdrawal["params"]["requestId"], question["id"]);
        assert!(complaint(&peer.next().await).starts_with("timed out"));
    }
}

#[tokio::test]
async fn waiting_for_a_person_does_not_use_up_the_calls_timeout() {
    for way in Way::LEGACY {
        let (_, server) = server(|builder| builder.timeout(Duration::from_millis(20)));
        let (mut peer, _, question) = asked(way, &server).await;
        tokio::time::sleep(Duration::from_millis(60)).await;
        peer.tell(json!({ "id": question["id"], "result": named("Ada") })).await;
        assert_eq!(text(&peer.next().await), "Ada");
    }
}

#[tokio::test]
async fn the_end_of_the_session_fails_its_questions() {
    for way in Way::LEGACY {
        let (mut peer, ..) = asked(way, &server(|builder| builder).1).await;
        peer.leave().await;
        assert_eq!(peer.next().await["method"], "notifications/cancelled");
        assert_eq!(
            complaint(&peer.next().await),
            "the session ended before the question was answered"
        );
    }
}

#[tokio::test]
async fn a_call_can_be_cancelled_while_it_waits() {
    for way in Way::LEGACY {
        let (probe, server) = server(|builder| builder);
        let (mut peer, id, question) = asked(way, &server).await;
        peer.cancel(id).await;
        probe.sees("cancelled").await;
        peer.tell(json!({ "id": question["id"], "result": named("Ada") })).await;
        peer.request("ping", json!({})).await;
        assert_eq!(probe.count("ok"), 0);
    }
}

#[tokio::test]
async fn a_cancelled_call_does_not_wait_on_a_question_that_nobody_hears() {
    for way in Way::LEGACY {
        let (probe, server) = server(|builder| builder);
        let mut peer = Peer::new(way, &server).await;
        let id = peer.start("tools/call", json!({ "name": "late" })).await;
        probe.sees("held").await;
        peer.cancel(id).await;
        peer.request("ping", json!({})).await;
        probe.release();
        probe.sees("failed").await;
    }
}
