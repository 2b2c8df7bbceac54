//! What stops a handler, and what does not.

use std::time::Duration;

use mcp_tower::transport::Request;
use mcp_tower::{Context, Error, McpService, NoArgs, Progress, Server, Sessions, Tool};
use serde_json::json;
use tests::{legacy, serve};

use crate::fixtures::handlers::{Probe, cancel_first, complaint, text};
use crate::fixtures::peer::{Peer, Way, initialize, open_session, soon};

async fn work(_: NoArgs, cx: Context<Probe>) -> Result<&'static str, Error> {
    let spawned = cx.clone();
    tokio::spawn(async move {
        spawned.cancelled().await;
        spawned.state().note("observed");
    });
    cx.progress(Progress::new(1));
    cx.state().hold().await;
    cx.progress(Progress::new(2));
    cx.state().note(if cx.is_cancelled() {
        "finished unheard"
    } else {
        "finished"
    });
    Ok("done")
}

fn server() -> (Probe, Server) {
    let (probe, builder) = Probe::builder();
    let brief = Duration::from_millis(20);
    let builder = builder
        .max_calls_in_flight(1)
        .tool(Tool::new("read", "Read."), work)
        .tool(Tool::new("write", "Write.").run_to_completion(), work)
        .tool(Tool::new("brief_read", "Read.").timeout(brief), work)
        .tool(
            Tool::new("brief_write", "Write.").timeout(brief).run_to_completion(),
            work,
        );
    (probe, builder.build().unwrap())
}

/// Starts a call that is held halfway, with its response streaming or yet to begin.
async fn held(way: Way, tool: &str, streams: bool) -> (Probe, Peer, u64) {
    let (probe, server) = server();
    let mut peer = Peer::new(way, &server).await;
    let meta = json!({ "progressToken": streams.then_some(1) });
    let id = peer.start("tools/call", json!({ "name": tool, "_meta": meta })).await;
    probe.sees("held").await;
    if streams {
        assert_eq!(peer.next().await["method"], "notifications/progress");
    }
    (probe, peer, id)
}

#[tokio::test]
async fn cancelling_drops_the_handler_and_tells_what_it_spawned() {
    for (way, streams) in Way::ALL.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (probe, mut peer, id) = held(way, "read", streams).await;
        peer.cancel(id).await;
        probe.sees("cancelled").await;
        probe.sees("observed").await;

        // The cancelled call sends nothing more, and has given up its place.
        probe.release();
        assert_eq!(
            text(&peer.request("tools/call", json!({ "name": "read" })).await),
            "done"
        );
        assert_eq!((probe.count("finished"), probe.count("finished unheard")), (1, 0));
    }
}

#[tokio::test]
async fn a_tool_that_runs_to_completion_finishes_unheard() {
    for (way, streams) in Way::ALL.into_iter().flat_map(|way| [(way, false), (way, true)]) {
        let (probe, mut peer, id) = held(way, "write", streams).await;
        peer.cancel(id).await;
        probe.sees("observed").await;
        probe.release();
        probe.sees("finished unheard").await;
        peer.request("tools/list", json!({})).await;
        assert_eq!((probe.count("ok"), probe.count("cancelled")), (1, 0));
    }
}

#[tokio::test]
async fn a_timeout_is_a_cancellation_that_is_answered() {
    for way in Way::ALL {
        let (probe, mut peer, _) = held(way, "brief_read", false).await;
        assert!(complaint(&peer.next().await).starts_with("timed out"));
        probe.sees("observed").await;

        let (probe, mut peer, _) = held(way, "brief_write", false).await;
        assert!(complaint(&peer.next().await).contains("still running"));
        probe.release();
        probe.sees("finished unheard").await;
    }
}

#[tokio::test]
async fn a_legacy_disconnect_is_not_a_cancellation() {
    for streams in [false, true] {
        let (probe, mut peer, id) = held(Way::LegacyHttp, "read", streams).await;
        peer.disconnect(id).await;
        // Round trips, in which the server notices the closed connection.
        for _ in 0..3 {
            peer.request("ping", json!({})).await;
        }
        probe.release();
        probe.sees("finished").await;
        assert_eq!(probe.count("observed"), 0);
    }
}

#[tokio::test]
async fn a_legacy_call_can_be_cancelled_after_its_connection_is_lost() {
    let (probe, mut peer, id) = held(Way::LegacyHttp, "read", true).await;
    peer.disconnect(id).await;
    peer.request("ping", json!({})).await;
    peer.cancel(id).await;
    probe.sees("cancelled").await;
}

#[tokio::test]
async fn a_cancellation_that_names_no_call_is_ignored() {
    for way in [Way::ModernStdio, Way::LegacyStdio, Way::LegacyHttp] {
        let (probe, mut peer, id) = held(way, "read", false).await;
        for params in [
            json!({ "requestId": id + 1 }),
            json!({ "requestId": id.to_string() }),
            json!({}),
            json!(null),
        ] {
            peer.tell(json!({ "method": "notifications/cancelled", "params": params }))
                .await;
        }
        peer.request("tools/list", json!({})).await;
        probe.release();
        assert_eq!(text(&peer.next().await), "done");
    }
}

#[tokio::test]
async fn a_legacy_request_cancelled_before_its_response_gets_no_body() {
    let (probe, server) = server();
    let client = serve(McpService::new(server).sessions(Sessions::new())).await;
    let session = open_session(&client, &initialize("2025-11-25", &json!({}))).await;
    let call = legacy("tools/call", json!({ "name": "read" }));
    let (reply, _) = tokio::join!(session.post(&call), async {
        probe.sees("held").await;
        session.post(&cancel_first()).await
    });
    assert_eq!((reply.status.as_u16(), reply.text().await.as_str()), (202, ""));
}

#[tokio::test]
async fn outside_a_session_nobody_can_cancel_a_call_by_its_id() {
    let (probe, server) = server();
    let client = serve(McpService::new(server)).await;
    let reply = client
        .post(&legacy(
            "tools/call",
            json!({ "name": "read", "_meta": { "progressToken": 1 } }),
        ))
        .await;
    assert_eq!(client.post(&cancel_first()).await.status, 202);
    probe.release();
    assert_eq!(text(reply.events().await.last().unwrap()), "done");
}

#[tokio::test]
async fn shutdown_waits_for_a_write_whose_client_has_gone() {
    let (probe, server) = server();
    let service = McpService::new(server);
    let call = tests::modern(
        "tools/call",
        json!({ "name": "write", "_meta": { "progressToken": 1 } }),
    );
    drop(serve(service.clone()).await.post(&call).await);
    probe.sees("observed").await;
    probe.release();
    soon(service.shutdown()).await;
    assert_eq!(probe.count("finished unheard"), 1);
}

#[tokio::test]
async fn dropping_a_call_cancels_it_unless_it_must_outlive_its_client() {
    let modern = tests::modern as fn(_, _) -> _;
    for (request, tool, end) in [
        (modern, "read", "cancelled"),
        (modern, "write", "finished unheard"),
        (legacy, "read", "finished"),
    ] {
        let (probe, server) = server();
        let message = request("tools/call", json!({ "name": tool, "_meta": { "progressToken": 1 } }));
        let mut call = server.call(Request::parse(message.to_string()));
        assert!(!call.next().await.unwrap().is_reply());
        drop(call);
        probe.release();
        probe.sees(end).await;
    }
}
