//! One server serves the earlier draft that ChatGPT follows beside the specification.

use mcp_tower::Revision;
use mcp_tower::events::{Audience, Events};
use serde_json::json;

use super::receiver::{Receiver, URL, hook};
use super::*;

const CALLBACK: &str = "https://connectors.api.openai.com/webhook/mcp-events/1";

#[tokio::test]
async fn the_capability_is_at_the_top_level_too_in_both_handshakes() {
    let client = ada(&plain().1);
    let legacy = client.clone().revision(Revision::V2025_11_25);
    for (client, method) in [(client, "server/discover"), (legacy, "initialize")] {
        assert_eq!(
            client.request(method, json!({})).await.unwrap()["capabilities"]["events"],
            json!({})
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_client_that_shows_it_follows_the_draft_gets_it() {
    let declared = json!({ "io.modelcontextprotocol/clientCapabilities": { "extensions": { "io.modelcontextprotocol/events": {} } } });
    for (revision, agent, url, meta, is_draft) in [
        (Revision::V2026_07_28, "node", URL, json!({}), false),
        (
            Revision::V2026_07_28,
            "node",
            "https://notopenai.com/",
            json!({}),
            false,
        ),
        (Revision::V2026_07_28, "openai-mcp/1.0.0", CALLBACK, declared, false),
        (Revision::V2026_07_28, "node", CALLBACK, json!({}), true),
        (Revision::V2026_07_28, "openai-mcp/1.0.0", URL, json!({}), true),
        (Revision::V2025_11_25, "node", URL, json!({}), true),
    ] {
        let (events, receiver) = (Events::new(), Receiver::default());
        let block = |text: &str| {
            if text == "poison" {
                mcp_tower::Verdict::Block("no".into())
            } else {
                mcp_tower::Verdict::Allow
            }
        };
        let server = billing(&events, event().output_guard(block)).build().unwrap();
        let _workers = receiver.serve(&server);
        let (client, mut params) = (ada(&server).revision(revision).header("user-agent", agent), hook(url));
        params["_meta"] = meta;
        assert_eq!(ask(&client, "unsubscribe", params.clone()).await.is_ok(), is_draft);
        receiver.answer(|_| Some(500));
        let code = ask(&client, "subscribe", params.clone()).await.unwrap_err().code();
        assert_eq!(code, Some(if is_draft { -32015 } else { -32027 }));

        receiver.answer(|_| Some(200));
        ask(&client, "subscribe", params.clone()).await.unwrap();
        receiver.take();
        for (id, note) in [("in_1", ""), ("in.2\né", ""), ("in_3", "poison")] {
            events
                .emit_with_id(
                    PAID,
                    Audience::everyone(),
                    id,
                    Paid {
                        invoice: 1,
                        note: note.into(),
                    },
                )
                .await
                .unwrap();
        }
        wait(1).await;
        let messages = receiver.take();
        assert_eq!(ask(&client, "subscribe", params).await.unwrap()["truncated"], is_draft);
        assert_eq!(
            (messages.len(), &messages[0].body["eventId"]),
            (if is_draft { 2 } else { 3 }, &json!("in_1"))
        );
        for message in messages {
            assert_eq!(message.body["eventId"] == message.header("webhook-id"), is_draft);
        }
    }
}
