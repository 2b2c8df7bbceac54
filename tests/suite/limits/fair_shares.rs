//! One caller or tenant who takes all the sessions, listeners or calls that it can does not lock out the others.

use mcp_tower::transport::{Call, Request};
use mcp_tower::{Caller, Context, Error, McpService, NoArgs, Notifier, Progress, Server, Sessions, Tool};
use serde_json::{Value, json};
use tests::{Client, legacy, modern, tool_call};

use crate::fixtures::handlers::{Probe, ask_name, builder, named, serve_to_callers, text};
use crate::fixtures::peer::{asks_anything, initialize, open_session};

const CAP: usize = 8;

/// What a caller may hold while nobody else holds any.
const SHARE: usize = 6;

fn handshake() -> Value {
    initialize("2025-11-25", &asks_anything())
}

async fn slow(_: NoArgs, cx: Context) -> Result<String, Error> {
    cx.progress(Progress::new(1));
    Ok(std::future::pending().await)
}

fn slow_call() -> Value {
    modern("tools/call", json!({ "name": "slow", "_meta": { "progressToken": 1 } }))
}

fn slow_server() -> Server {
    builder().tool(Tool::new("slow", "A tool."), slow).build().unwrap()
}

/// Starts calls until one is refused.
async fn all_it_can(server: &Server, caller: Option<Caller>) -> Vec<Call> {
    let mut running = Vec::new();
    loop {
        let mut request = Request::parse(slow_call().to_string());
        if let Some(caller) = &caller {
            request = request.caller(caller.clone());
        }
        let mut call = server.call(request);
        let first = call.next().await.unwrap();
        if first.is_reply() {
            assert_eq!(first.status(), 503);
            return running;
        }
        running.push(call);
    }
}

async fn ping(session: &Client) -> u16 {
    session.post(&legacy("ping", json!({}))).await.status.as_u16()
}

#[tokio::test]
async fn sessions_are_shared_out_once_they_run_out() {
    let service = McpService::new(builder().build().unwrap()).sessions(Sessions::new().max(CAP));
    let [ada, bob, _] = serve_to_callers(service).await;
    let mut hers = Vec::new();
    for _ in 0..SHARE {
        hers.push(open_session(&ada, &handshake()).await);
    }
    assert_eq!(ada.post(&handshake()).await.status, 503);
    assert_eq!(ping(&hers[0]).await, 200);

    for _ in 0..3 {
        assert_eq!(ping(&open_session(&bob, &handshake()).await).await, 200);
    }
    assert_eq!(bob.post(&handshake()).await.status, 503);
    assert_eq!(ada.post(&handshake()).await.status, 503);
    // Those that she used least recently went.
    for (session, status) in hers.iter().zip([200, 404, 404, 200, 200, 200]) {
        assert_eq!(ping(session).await, status);
    }
}

#[tokio::test]
async fn listeners_are_shared_out_once_they_run_out() {
    let server = builder().notifier(Notifier::new()).max_listeners(CAP);
    let server = server.tool(Tool::new("tool", "A tool."), async |_: NoArgs, _| Ok(()));
    let [ada, bob, _] = serve_to_callers(McpService::new(server.build().unwrap())).await;
    let listen = modern(
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    let mut streams = Vec::new();
    for client in [&ada; SHARE].into_iter().chain([&bob; 3]) {
        streams.push(client.post(&listen).await);
        assert_eq!(streams.last().unwrap().status, 200);
    }
    assert_eq!(bob.post(&listen).await.status, 503);
    assert_eq!(ada.post(&listen).await.status, 503);
    for displaced in streams.drain(..2) {
        assert_eq!(
            displaced.events().await.last().unwrap()["result"]["resultType"],
            "complete"
        );
    }
    // Ending gave back no place that had already passed to him.
    assert_eq!(bob.post(&listen).await.status, 503);
}

#[tokio::test]
async fn a_call_that_waits_for_an_answer_gives_way_to_another_callers() {
    let server = builder()
        .max_calls_in_flight(CAP)
        .tool(Tool::new("ask", "Ask."), async |_: NoArgs, cx| {
            ask_name(&cx, "name").await
        })
        .tool(Tool::new("quick", "A tool."), async |_: NoArgs, _| Ok("ran"))
        .tool(Tool::new("slow", "A tool."), slow);
    let [ada, bob, _] = serve_to_callers(McpService::new(server.build().unwrap()).sessions(Sessions::new())).await;
    let session = open_session(&ada, &handshake()).await;
    let mut waiting = Vec::new();
    for id in 0..SHARE {
        let mut call = legacy("tools/call", json!({ "name": "ask" }));
        call["id"] = id.into();
        let mut stream = session.post(&call).await;
        let question = stream.event().await.unwrap();
        waiting.push((stream, question["id"].clone()));
    }
    let quick = tool_call("quick", json!({}));
    assert_eq!(ada.post(&quick).await.status, 503);
    let _his_share = bob.post(&slow_call()).await;
    assert_eq!(text(&bob.post(&quick).await.json().await), "ran");

    let (oldest, _) = waiting.remove(0);
    assert_eq!(oldest.events().await.last().unwrap()["error"]["code"], 503);
    for (stream, id) in waiting {
        session
            .post(&json!({ "jsonrpc": "2.0", "id": id, "result": named("Ada") }))
            .await;
        assert_eq!(text(stream.events().await.last().unwrap()), "Ada");
    }
}

#[tokio::test]
async fn running_calls_leave_room_for_others_and_a_setting_bounds_each_caller() {
    for (per_caller, hers, next_statuses) in [(usize::MAX, SHARE, [503, 200]), (2, 2, [429, 200])] {
        let (probe, server) = Probe::builder();
        let server = server.max_calls_in_flight(CAP).max_calls_per_caller(per_caller);
        let server = server.tool(Tool::new("work", "Work."), async |_: NoArgs, cx| {
            cx.progress(Progress::new(1));
            cx.state().hold().await;
            Ok("done")
        });
        let [ada, bob, _] = serve_to_callers(McpService::new(server.build().unwrap())).await;
        let work = modern("tools/call", json!({ "name": "work", "_meta": { "progressToken": 1 } }));
        let mut running = Vec::new();
        for _ in 0..hers {
            running.push(ada.post(&work).await);
        }
        let next = [ada.post(&work).await, bob.post(&work).await];
        assert_eq!(next.each_ref().map(|reply| reply.status.as_u16()), next_statuses);
        (0..=CAP).for_each(|_| probe.release());
        for call in running {
            assert_eq!(text(call.events().await.last().unwrap()), "done");
        }
        assert_eq!(ada.post(&work).await.status, 200);
    }
}

#[tokio::test]
async fn each_caller_may_run_three_quarters_of_what_the_others_leave() {
    let server = slow_server();
    let mut running = Vec::new();
    for (name, share) in [("ada", 768), ("bob", 192), ("eve", 48)] {
        running.push(all_it_can(&server, Some(Caller::new(name))).await);
        assert_eq!(running.last().unwrap().len(), share);
    }
    running.clear();
    assert_eq!(all_it_can(&server, Some(Caller::new("eve"))).await.len(), 768);
}

#[tokio::test]
async fn a_tenant_has_one_share_however_many_callers_it_has() {
    let server = slow_server();
    let of = |tenant, number: u8| Some(Caller::new(number.to_string()).with_tenant(tenant));
    let mut running = Vec::new();
    for number in 0..20 {
        running.push(all_it_can(&server, of("acme", number)).await);
    }
    let counts: Vec<_> = running.iter().map(Vec::len).collect();
    assert_eq!((&counts[..2], counts.iter().sum()), (&[576, 144][..], 768));
    assert_eq!(all_it_can(&server, of("bolt", 0)).await.len(), 144);
}

#[tokio::test]
async fn the_only_possible_caller_may_run_everything() {
    let server = slow_server();
    for caller in [None, Some(Caller::local())] {
        assert_eq!(all_it_can(&server, caller).await.len(), 1024);
    }
}

#[tokio::test]
async fn a_tenant_whose_many_callers_each_listen_once_gives_way() {
    let server = builder().notifier(Notifier::new()).max_listeners(CAP);
    let server = server.tool(Tool::new("slow", "A tool."), slow).build().unwrap();
    let listen = json!({ "notifications": { "toolsListChanged": true } });
    let listen = modern("subscriptions/listen", listen).to_string();
    let (mut streams, mut accepted) = (Vec::new(), Vec::new());
    for tenant in ["acme", "bolt"] {
        for number in 0..CAP {
            let caller = Caller::new(number.to_string()).with_tenant(tenant);
            let mut stream = server.call(Request::parse(listen.clone()).caller(caller));
            if !stream.next().await.unwrap().is_reply() {
                accepted.push(tenant);
                streams.push(stream);
            }
        }
    }
    assert_eq!(accepted, [["acme"; SHARE].as_slice(), &["bolt"; 3]].concat());
}
