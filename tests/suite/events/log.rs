//! Emitting, and polling the log.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mcp_tower::backend::Memory;
use mcp_tower::events::{Audience, Events};
use mcp_tower::testing::TestClient;
use mcp_tower::{Caller, NoArgs, Server, Tool};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::*;
use crate::fixtures::backend::Remote;
use crate::fixtures::handlers::{ask_name, named};

const DAY: u64 = 24 * 3600;

#[tokio::test]
async fn a_type_is_listed_with_its_schemas_and_the_modes_that_work() {
    let (_, server) = plain();
    let client = TestClient::new(&server);
    let discovered = client.request("server/discover", json!({})).await.unwrap();
    assert_eq!(
        discovered["capabilities"]["extensions"],
        json!({ "io.modelcontextprotocol/events": {} })
    );
    let listed = client.request("events/list", json!({})).await.unwrap();
    let listed = &listed["events"][0];
    assert_eq!(
        (&listed["name"], &listed["delivery"]),
        (&json!(PAID), &json!(["poll", "push"]))
    );
    assert_eq!(listed["inputSchema"]["properties"]["from"]["type"], "integer");
    assert_eq!(listed["payloadSchema"]["required"], json!(["invoice"]));
    assert_eq!(server.warnings(), [""; 0]);
}

#[tokio::test]
async fn a_server_without_events_has_none_of_their_methods() {
    let server = Server::builder("empty", "1.0").build().unwrap();
    for method in ["list", "poll", "stream", "subscribe", "unsubscribe"] {
        assert_eq!(
            ask(&ada(&server), method, json!({})).await.unwrap_err().code(),
            Some(-32601)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_hears_in_order_what_is_for_everyone_its_tenant_and_itself_and_nothing_else() {
    let (events, server) = plain();
    emit(&events, [99]).await;
    let callers = [
        user("ada", "acme"),
        user("bob", "acme"),
        user("ada", "zenith"),
        Caller::new("ada"),
    ];
    let mut subscriptions = Vec::new();
    for caller in &callers {
        let client = TestClient::new(&server).caller(caller.clone());
        subscriptions.push(client.subscribe(PAID, json!({})).await.unwrap());
    }
    let mut filtered = ada(&server).subscribe(PAID, json!({ "from": "2" })).await.unwrap();
    let audiences = [
        Audience::caller(&callers[0]),
        Audience::tenant("acme"),
        Audience::everyone(),
        Audience::caller(&callers[3]),
        Audience::caller(&Caller::anonymous()),
        Audience::tenant("acme"),
    ];
    for (invoice, to) in (0..).zip(audiences) {
        events.emit(PAID, to, paid(invoice)).await.unwrap();
        wait(1).await;
    }
    for (mut subscription, heard) in subscriptions
        .into_iter()
        .zip([&[0, 1, 2, 5][..], &[1, 2, 5], &[2], &[2, 3]])
    {
        let heard: Vec<_> = heard.iter().copied().map(paid).collect();
        assert_eq!(subscription.events::<Paid>().await.unwrap(), heard);
        assert_eq!(subscription.events::<Paid>().await.unwrap(), []);
    }
    assert_eq!(filtered.events::<Paid>().await.unwrap(), [paid(2), paid(5)]);
}

#[tokio::test]
async fn a_cursor_replays_a_page_at_a_time_with_the_same_ids() {
    let (events, server) = plain();
    let (client, start) = (ada(&server), poll(&ada(&server), &Value::Null).await);
    assert_eq!((&start["events"], &start["nextPollMs"]), (&json!([]), &json!(5000)));
    events
        .emit_with_id(PAID, Audience::tenant("acme"), "in_0", paid(0))
        .await
        .unwrap();
    emit(&events, 1..250).await;
    let params = json!({ "cursor": start["cursor"], "maxEvents": 2 });
    let page = ask(&client, "poll", params.clone()).await.unwrap();
    assert_eq!(
        (invoices(page["events"].as_array().unwrap()), &page["hasMore"]),
        (vec![0, 1], &json!(true))
    );
    assert_eq!(page["events"][0]["eventId"], "in_0");
    assert_eq!(ask(&client, "poll", params).await.unwrap(), page);
    let (rest, truncated, _) = drain(&client, &page).await;
    assert_eq!((rest, truncated), ((2..250).collect(), false));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_lost_or_repeated_from_one_day_to_the_next() {
    let events = Events::new().log_age(Duration::from_secs(10 * DAY));
    let server = billing(&events, event()).build().unwrap();
    let (client, mut rng) = (ada(&server), fastrand::Rng::with_seed(1));
    let start = poll(&client, &Value::Null).await;
    let (mut page, mut heard) = (start.clone(), Vec::new());
    // From two minutes before a midnight, so that the minute in which a day settles is among the steps.
    wait(2 * DAY - mcp_tower::transport::RecordStore::now() / 1000 % DAY - 120).await;
    for invoice in 0..60 {
        emit(&events, [invoice]).await;
        wait(if invoice < 30 { 10 } else { rng.u64(..DAY / 4) }).await;
        if rng.bool() || invoice == 59 {
            let (more, truncated, last) = drain(&client, &page).await;
            assert!(!truncated);
            heard.extend(more);
            page = last;
        }
    }
    assert_eq!(heard, Vec::from_iter(0..60));
    assert_eq!(drain(&client, &start).await.0, heard);
}

#[tokio::test(start_paused = true)]
async fn a_poll_is_truncated_only_if_events_may_be_gone() {
    let (events, server) = plain();
    let (client, start) = (ada(&server), poll(&ada(&server), &Value::Null).await);
    emit(&events, [1]).await;
    wait(DAY - 1).await;
    emit(&events, [2]).await;
    let (heard, truncated, mut quiet) = drain(&client, &start).await;
    assert_eq!((heard, truncated), (vec![1, 2], false));

    let recent = ask(
        &client,
        "poll",
        json!({ "cursor": start["cursor"], "maxAgeMs": 60_000 }),
    )
    .await
    .unwrap();
    assert_eq!(
        (invoices(recent["events"].as_array().unwrap()), &recent["truncated"]),
        (vec![2], &json!(true))
    );
    // An empty poll moves the cursor on.
    for _ in 0..4 {
        wait(DAY - 1).await;
        let (heard, truncated, last) = drain(&client, &quiet).await;
        assert_eq!((heard, truncated), (vec![], false));
        quiet = last;
    }
    emit(&events, [3]).await;
    let (heard, truncated, _) = drain(&client, &start).await;
    assert_eq!((heard, truncated), (vec![3], true));
}

#[tokio::test]
async fn a_full_log_drops_its_oldest_events_and_says_so() {
    let events = Events::new().max_log_size(4000);
    let server = billing(&events, event()).build().unwrap();
    let (client, start) = (ada(&server), poll(&ada(&server), &Value::Null).await);
    emit(&events, 0..200).await;
    let (heard, truncated, _) = drain(&client, &start).await;
    assert!(truncated && (15..40).contains(&heard.len()), "{heard:?}");
    assert_eq!(heard, Vec::from_iter(heard[0]..200));
}

#[tokio::test]
async fn a_tenant_that_fills_its_share_of_the_backend_loses_its_own_oldest_events_only() {
    let events = Events::new().max_log_size(u64::MAX);
    let mut backend = Remote::new();
    backend.capacity = Some(2 << 20);
    let server = billing(&events, event()).backend(backend).build().unwrap();
    let other = TestClient::new(&server).caller(user("zed", "zenith"));
    let (start, others) = (
        poll(&ada(&server), &Value::Null).await,
        poll(&other, &Value::Null).await,
    );
    let large = |invoice| Paid {
        invoice,
        note: "x".repeat(10_000),
    };
    for invoice in 0..100 {
        events
            .emit(PAID, Audience::tenant("acme"), large(invoice))
            .await
            .unwrap();
    }
    events.emit(PAID, Audience::tenant("zenith"), large(7)).await.unwrap();
    let (heard, truncated, _) = drain(&ada(&server), &start).await;
    assert!(truncated && heard.len() < 50 && heard.last() == Some(&99), "{heard:?}");
    assert_eq!(drain(&other, &others).await.0, [7]);
}

#[tokio::test]
async fn a_cursor_from_before_a_restart_without_a_backend_is_truncated() {
    let start = poll(&ada(&plain().1), &Value::Null).await;
    let (events, server) = plain();
    emit(&events, [1]).await;
    let (heard, truncated, _) = drain(&ada(&server), &start).await;
    assert_eq!((heard, truncated), (vec![1], true));
}

#[tokio::test(start_paused = true)]
async fn instances_that_emit_at_once_store_each_event_once_and_sealed_even_if_writes_are_repeated() {
    let backend = Remote::new();
    backend.network.repeats_writes.store(true, SeqCst);
    let handles = [Events::new(), Events::new(), Events::new()];
    let servers = handles
        .each_ref()
        .map(|events| billing(events, event()).backend(backend.clone()).build().unwrap());
    let start = poll(&ada(&servers[0]), &Value::Null).await;
    let mut emitting = JoinSet::new();
    for invoice in 0..90 {
        let events = handles[invoice as usize % 3].clone();
        emitting.spawn(async move { emit(&events, [invoice]).await });
    }
    emitting.join_all().await;
    let mut heard = drain(&ada(&servers[1]), &start).await.0;
    heard.sort_unstable();
    assert_eq!(heard, Vec::from_iter(0..90));
    for bytes in backend.take_traffic().written {
        let text = String::from_utf8_lossy(&bytes);
        assert!(!text.contains("\"invoice\"") && !text.contains("acme"), "{text}");
    }
    backend.set_down(true);
    let error = handles[0].emit(PAID, Audience::everyone(), paid(1)).await.unwrap_err();
    assert!(error.to_string().contains("it is down"), "{error}");
}

#[tokio::test]
async fn a_bad_emit_says_why_and_stores_nothing() {
    let (events, server) = plain();
    let mut subscription = ada(&server).subscribe(PAID, json!({})).await.unwrap();
    for (name, payload, cause) in [
        ("invoice.payed", json!({ "invoice": 1 }), "is not one of this server's"),
        (PAID, json!({ "invoice": "one" }), "does not fit its schema"),
        (PAID, json!([1]), "not an object"),
        (
            PAID,
            json!({ "invoice": 1, "note": "x".repeat(256_000) }),
            "may have 256000",
        ),
    ] {
        let error = events.emit(name, Audience::everyone(), payload).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(subscription.events::<Paid>().await.unwrap(), []);
    let error = Events::new()
        .emit(PAID, Audience::everyone(), paid(1))
        .await
        .unwrap_err();
    assert!(error.to_string().contains("`Builder::events`"), "{error}");
}

#[tokio::test]
async fn a_bad_poll_gets_the_code_that_the_specification_gives_it() {
    let (_, server) = plain();
    for (params, code) in [
        (json!({ "name": "nothing" }), -32023),
        (json!({}), -32602),
        (json!({ "name": PAID, "arguments": { "form": 1 } }), -32602),
        (json!({ "name": PAID, "arguments": [] }), -32602),
        (json!({ "name": PAID, "cursor": "mine" }), -32602),
        (json!({ "name": PAID, "cursor": 7 }), -32602),
    ] {
        let error = ada(&server).request("events/poll", params.clone()).await.unwrap_err();
        assert_eq!(error.code(), Some(code), "{params}");
    }
    let lenient = json!({ "arguments": null, "cursor": "", "maxEvents": 0, "maxAgeMs": 1.5e3 });
    assert_eq!(ask(&ada(&server), "poll", lenient).await.unwrap()["truncated"], false);
}

#[tokio::test]
async fn a_handler_that_runs_again_after_a_question_does_not_emit_again() {
    let server = billing(&Events::new(), event()).tool(Tool::new("pay", "Pay."), async |_: NoArgs, cx| {
        for _ in 0..2 {
            cx.emit(PAID, Audience::caller(cx.caller()), paid(1)).await?;
        }
        ask_name(&cx, "who").await
    });
    let client = ada(&server.build().unwrap()).answer("who", named("Cy"));
    let mut subscription = client.subscribe(PAID, json!({})).await.unwrap();
    assert_eq!(client.call::<String>("pay", json!({})).await.unwrap(), "Cy");
    assert_eq!(subscription.events::<Paid>().await.unwrap(), [paid(1), paid(1)]);
}

#[tokio::test(start_paused = true)]
async fn an_event_that_an_old_instance_cannot_read_waits_for_a_deploy_and_then_is_a_gap() {
    let (backend, events) = (Memory::new(), Events::new());
    let new = Server::builder("billing", "1.0")
        .state_keys([STATE_KEY])
        .events(events.clone());
    let _new = new
        .event(event(), |_: &NoArgs, _: &Value, _| true)
        .backend(backend.clone())
        .build()
        .unwrap();
    let old = billing(&Events::new(), event()).backend(backend).build().unwrap();
    let start = poll(&ada(&old), &Value::Null).await;
    events
        .emit(PAID, Audience::tenant("acme"), json!({ "invoice": "A-1" }))
        .await
        .unwrap();
    emit(&events, [2]).await;
    let (heard, truncated, page) = drain(&ada(&old), &start).await;
    assert_eq!((heard, truncated), (vec![], false));
    wait(301).await;
    let (heard, truncated, _) = drain(&ada(&old), &page).await;
    assert_eq!((heard, truncated), (vec![2], true));
}

#[tokio::test(start_paused = true)]
async fn events_whose_key_is_retired_are_a_gap_however_busy_their_log_is() {
    let (backend, events) = (Memory::new(), Events::new());
    let old = billing(&events, event()).backend(backend.clone()).build().unwrap();
    let start = poll(&ada(&old), &Value::Null).await;
    emit(&events, 0..150).await;
    wait(301).await;
    let new = billing(&events, event())
        .backend(backend)
        .state_keys([[9; 32]])
        .build()
        .unwrap();
    emit(&events, [150]).await;
    let (heard, truncated, _) = drain(&ada(&new), &start).await;
    assert_eq!((heard, truncated), (vec![150], true));
}

#[tokio::test(start_paused = true)]
async fn a_backend_that_has_lost_its_data_is_a_gap_although_its_log_has_grown_past_the_cursor() {
    let events = Events::new();
    let start = || billing(&events, event()).backend(Memory::new()).build().unwrap();
    let before = start();
    emit(&events, 0..2).await;
    let cursor = poll(&ada(&before), &Value::Null).await;
    wait(1).await;
    let after = start();
    emit(&events, 2..6).await;
    let (heard, truncated, _) = drain(&ada(&after), &cursor).await;
    assert_eq!((heard, truncated), (vec![2, 3, 4, 5], true));
}
