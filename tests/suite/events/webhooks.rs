//! Subscribing, and what an endpoint is sent.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_tower::backend::Memory;
use mcp_tower::events::{Audience, Events};
use mcp_tower::testing::TestClient;
use mcp_tower::{Server, Tasks};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::receiver::{KEY, Received, Receiver, URL, hook, secret, subscribe};
use super::*;
use crate::fixtures::backend::Remote;

fn with(mut params: Value, field: &str, value: Value) -> Value {
    params[field] = value;
    params
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_is_verified_once_for_each_caller_and_gets_signed_events() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    let subscription = subscribe(&ada(&server)).await.unwrap();
    let [challenge] = &receiver.take()[..] else {
        panic!("not one challenge")
    };
    assert!(challenge.is_signed_with(&KEY) && challenge.header("webhook-id").starts_with("msg_verification_"));
    let filtered = with(hook(URL), "arguments", json!({ "from": 0 }));
    assert_ne!(
        ask(&ada(&server), "subscribe", filtered).await.unwrap()["id"],
        subscription["id"]
    );
    assert_eq!(receiver.take().len(), 0);
    subscribe(&TestClient::new(&server).caller(user("ada", "zenith")))
        .await
        .unwrap();
    assert_eq!(receiver.take().len(), 1);

    events
        .emit_with_id(PAID, Audience::tenant("acme"), "in_1", paid(1))
        .await
        .unwrap();
    wait(1).await;
    let [one, other] = &receiver.take()[..] else {
        panic!("not two messages")
    };
    assert_ne!(one.header("webhook-id"), other.header("webhook-id"));
    assert!(
        [one, other]
            .iter()
            .any(|message| subscription["id"] == message.header("x-mcp-subscription-id"))
    );
    assert!(one.is_signed_with(&KEY) && !one.is_signed_with(&[8; 32]));
    assert_eq!(
        (&one.body["eventId"], &one.body["name"]),
        (&json!("in_1"), &json!(PAID))
    );
    assert_eq!(drain(&ada(&server), &one.body).await.0, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_does_not_consent_gets_nothing_more_and_few_challenges() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    for (status, reason) in [
        (Some(404), "challenge_failed"),
        (Some(302), "challenge_failed"),
        (None, "timeout"),
    ] {
        receiver.answer(move |_| status);
        let error = subscribe(&ada(&server)).await.unwrap_err();
        assert_eq!(
            (error.code(), error.data()),
            (Some(-32027), Some(&json!({ "reason": reason })))
        );
    }
    receiver.answer(|_| Some(404));
    for number in 0..100 {
        ask(&ada(&server), "subscribe", hook(&format!("{URL}/{number}")))
            .await
            .unwrap_err();
    }
    assert_eq!(subscribe(&ada(&server)).await.unwrap_err().code(), Some(-32025));
    emit(&events, [1]).await;
    wait(100).await;
    assert_eq!(receiver.take().len(), 30);
}

#[tokio::test]
async fn a_bad_subscription_is_refused_before_anything_is_sent() {
    let ((_, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    let delivery = |field, value: &str| json!({ "delivery": with(hook(URL)["delivery"].take(), field, value.into()) });
    for (params, code) in [
        (json!({}), -32602),
        (json!({ "delivery": { "url": URL } }), -32602),
        (delivery("secret", &secret(&[1; 23])), -32602),
        (delivery("secret", &secret(&[1; 65])), -32602),
        (delivery("secret", &secret(&KEY)[6..]), -32602),
        (delivery("url", "hooks"), -32602),
        (delivery("url", "https://me:pw@hooks.test/"), -32602),
        (delivery("mode", "email"), -32026),
        (with(hook(URL), "arguments", json!({ "from": -1 })), -32602),
        (with(hook(URL), "cursor", json!("mine")), -32602),
    ] {
        assert_eq!(
            ask(&ada(&server), "subscribe", params.clone())
                .await
                .unwrap_err()
                .code(),
            Some(code),
            "{params}"
        );
    }
    for method in ["subscribe", "unsubscribe"] {
        assert_eq!(
            ask(&TestClient::new(&server), method, hook(URL))
                .await
                .unwrap_err()
                .code(),
            Some(-32024)
        );
    }
    assert_eq!(receiver.take().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_lapses_unless_it_is_renewed_and_then_goes_on_from_its_clients_cursor() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    let short = with(hook(URL), "ttlMs", json!(30_000));
    let first = ask(&ada(&server), "subscribe", short.clone()).await.unwrap();
    emit(&events, [1]).await;
    let heard = receiver.after(20).await;
    // An old cursor does not take a live subscription back.
    let renewed = ask(
        &ada(&server),
        "subscribe",
        with(short, "cursor", first["cursor"].clone()),
    )
    .await
    .unwrap();
    assert_eq!(
        (&renewed["id"], &renewed["cursor"]),
        (&first["id"], &heard[0]["cursor"])
    );
    assert_eq!(renewed["deliveryStatus"]["lastError"], Value::Null);
    wait(20).await;
    emit(&events, [2]).await;
    let heard = receiver.after(11).await;
    assert_eq!(invoices(&heard), [2]);
    emit(&events, [3]).await;
    assert_eq!(receiver.invoices_after(100).await, [0; 0]);

    let again = with(
        with(hook(URL), "cursor", heard[0]["cursor"].clone()),
        "ttlMs",
        Value::Null,
    );
    let again = ask(&ada(&server), "subscribe", again).await.unwrap();
    assert!(again["refreshBefore"].is_string() && again.get("deliveryStatus").is_none());
    assert_eq!(receiver.invoices_after(1).await, [3]);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_is_renewed_for_weeks_misses_and_repeats_nothing() {
    let (events, receiver) = (Events::new().subscription_lifetime(Duration::MAX), Receiver::default());
    let server = billing(&events, event()).build().unwrap();
    for invoice in 0..40 {
        let workers = receiver.serve(&server);
        emit(&events, Some(invoice).filter(|invoice| *invoice > 0)).await;
        subscribe(&ada(&server)).await.unwrap();
        assert_eq!(
            receiver.invoices_after(2).await,
            Vec::from_iter(Some(u64::from(invoice)).filter(|invoice| *invoice > 0))
        );
        workers.finish().await;
        wait(15 * 3600).await;
    }
    ask(&ada(&server), "unsubscribe", hook(URL)).await.unwrap();
    assert_eq!(
        ask(&ada(&server), "unsubscribe", hook(URL)).await.unwrap_err().code(),
        Some(-32023)
    );
}

#[tokio::test(start_paused = true)]
async fn only_its_caller_can_unsubscribe_and_that_frees_its_place() {
    let (events, receiver) = (Events::new().max_subscriptions(1), Receiver::default());
    let server = billing(&events, event()).build().unwrap();
    let (_workers, other) = (receiver.serve(&server), hook("https://hooks.test/2"));
    subscribe(&ada(&server)).await.unwrap();
    subscribe(&ada(&server)).await.unwrap();
    let error = ask(&ada(&server), "subscribe", other.clone()).await.unwrap_err();
    assert_eq!(
        (error.code(), error.data()),
        (Some(-32025), Some(&json!({ "limit": "subscriptions", "max": 1 })))
    );
    let bob = TestClient::new(&server).caller(user("bob", "acme"));
    let error = ask(&bob, "unsubscribe", hook(URL)).await.unwrap_err();
    assert_eq!(error.data(), Some(&json!({ "kind": "subscription" })));

    ask(&ada(&server), "unsubscribe", with(hook(URL), "arguments", json!({})))
        .await
        .unwrap();
    emit(&events, [1]).await;
    assert_eq!(receiver.invoices_after(100).await, [0; 0]);
    ask(&ada(&server), "subscribe", other).await.unwrap();
    assert_eq!(subscribe(&ada(&server)).await.unwrap_err().code(), Some(-32025));
}

#[tokio::test(start_paused = true)]
async fn a_new_secret_signs_beside_the_old_for_five_minutes_and_neither_is_stored_in_the_clear() {
    let (backend, events, receiver) = (Remote::new(), Events::new(), Receiver::default());
    let server = billing(&events, event()).backend(backend.clone()).build().unwrap();
    let _workers = receiver.serve(&server);
    subscribe(&ada(&server)).await.unwrap();
    let mut rotated = hook(URL);
    rotated["delivery"]["secret"] = secret(&[8; 64]).into();
    ask(&ada(&server), "subscribe", rotated).await.unwrap();
    for is_within_grace in [true, false] {
        emit(&events, [1]).await;
        wait(301).await;
        let message = receiver.take().pop().unwrap();
        assert_eq!(
            (message.is_signed_with(&[8; 64]), message.is_signed_with(&KEY)),
            (true, is_within_grace)
        );
    }
    for bytes in backend.take_traffic().written {
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !text.contains(&secret(&KEY)[6..20]) && !text.contains("hooks.test"),
            "{text}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_is_down_for_half_an_hour_is_tried_ever_less_and_loses_nothing() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    let start = subscribe(&ada(&server)).await.unwrap();
    receiver.take();
    receiver.answer(|_| Some(503));
    emit(&events, 0..150).await;
    wait(1800).await;
    let tries = receiver.take();
    let of_first: Vec<_> = tries
        .iter()
        .filter(|message| invoices([&message.body]) == [0])
        .collect();
    assert!(
        (15..25).contains(&of_first.len()) && tries.len() < 75,
        "{}",
        tries.len()
    );
    assert!(
        of_first
            .iter()
            .all(|message| message.header("webhook-id") == of_first[0].header("webhook-id"))
    );
    assert_ne!(
        of_first[0].header("webhook-timestamp"),
        of_first[5].header("webhook-timestamp")
    );

    receiver.answer(|_| Some(200));
    let renewed = subscribe(&ada(&server)).await.unwrap();
    assert_eq!(
        (&renewed["deliveryStatus"]["lastError"], &renewed["cursor"]),
        (&json!("http_5xx"), &start["cursor"])
    );
    let mut heard = receiver.invoices_after(2).await;
    heard.sort_unstable();
    assert_eq!(heard, Vec::from_iter(0..150));
}

#[tokio::test(start_paused = true)]
async fn an_event_that_an_endpoint_keeps_failing_holds_back_the_cursor_and_no_other_event() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    subscribe(&ada(&server)).await.unwrap();
    receiver.answer(|message| match invoices([&message.body])[..] {
        [1] => Some(410),
        [2] => Some(413),
        [3..=6] => Some(500),
        _ => Some(200),
    });
    emit(&events, 1..=7).await;
    wait(600).await;
    let tries = receiver.take();
    let count = |invoice| {
        tries
            .iter()
            .filter(|message| invoices([&message.body]) == [invoice])
            .count()
    };
    assert_eq!([1, 2, 7].map(count), [1, 1, 1]);
    let last = tries.iter().find(|message| invoices([&message.body]) == [7]).unwrap();
    assert_eq!(drain(&ada(&server), &last.body).await.0, [3, 4, 5, 6, 7]);

    // It is given up in the end, and the client is told.
    let bodies = receiver.after(900).await;
    assert!(
        !bodies.is_empty() && bodies.iter().all(|body| body["type"] == "gap"),
        "{bodies:?}"
    );
    emit(&events, [8]).await;
    let bodies = receiver.after(1).await;
    assert_eq!(
        (invoices(&bodies), drain(&ada(&server), &bodies[0]).await.0),
        (vec![8], vec![])
    );
}

#[tokio::test(start_paused = true)]
async fn dead_endpoints_delay_no_other() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    for caller in 0..5 {
        let client = TestClient::new(&server).caller(user(&caller.to_string(), "zenith"));
        for from in 0..100 {
            ask(
                &client,
                "subscribe",
                with(hook("https://dead.test/"), "arguments", json!({ "from": from })),
            )
            .await
            .unwrap();
        }
    }
    subscribe(&ada(&server)).await.unwrap();
    receiver.answer(|message| (message.url == URL).then_some(200));
    for invoice in 100..110 {
        events.emit(PAID, Audience::everyone(), paid(invoice)).await.unwrap();
        assert_eq!(receiver.invoices_after(1).await, [u64::from(invoice)]);
    }
}

#[test]
fn what_a_crashed_instance_had_not_finished_is_sent_by_another_under_the_same_id() {
    let (backend, receiver) = (Memory::new(), Receiver::default());
    let life = |work: &dyn Fn(Events, Server) -> std::pin::Pin<Box<dyn Future<Output = ()>>>| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_time()
            .start_paused(true)
            .build()
            .unwrap()
            .block_on(async {
                let events = Events::new();
                let server = billing(&events, event()).backend(backend.clone()).build().unwrap();
                let _workers = receiver.serve(&server);
                work(events, server).await;
            });
    };
    let hanging = receiver.clone();
    life(&|events, server| {
        let hanging = hanging.clone();
        Box::pin(async move {
            subscribe(&ada(&server)).await.unwrap();
            hanging.answer(|_| None);
            emit(&events, [1, 2]).await;
            wait(1).await;
        })
    });
    let unanswered = receiver.take().pop().unwrap();
    receiver.answer(|_| Some(200));
    life(&|_, _| Box::pin(wait(25)));
    let messages = receiver.take();
    assert_eq!(invoices(messages.iter().map(|message| &message.body)), [1, 2]);
    assert_eq!(messages[0].header("webhook-id"), unanswered.header("webhook-id"));
}

#[tokio::test(start_paused = true)]
async fn on_a_host_that_is_woken_for_each_job_a_lost_wake_up_is_made_good_by_the_sweep() {
    let (queue, events, receiver) = (Arc::new(Mutex::new(Vec::new())), Events::new(), Receiver::default());
    let sent = queue.clone();
    let tasks = Tasks::default().wake_with(async move |wake_up| {
        sent.lock().unwrap().push(wake_up.task_id);
        Ok(())
    });
    let server = billing(&events, event())
        .backend(Memory::new())
        .tasks(tasks)
        .build()
        .unwrap();
    let _none = receiver.serve(&server);
    let consume = async || {
        for _ in 0..20 {
            let Some(id) = queue.lock().unwrap().pop() else { return };
            assert!(
                server
                    .run_task(&id, (Instant::now() + Duration::from_secs(30)).into_std())
                    .await
            );
        }
        panic!("the wake-ups do not end");
    };
    subscribe(&ada(&server)).await.unwrap();
    consume().await;
    emit(&events, [1]).await;
    assert_eq!(receiver.invoices_after(5).await, [0; 0]);
    consume().await;
    assert_eq!(receiver.invoices_after(0).await, [1]);

    emit(&events, [2]).await;
    queue.lock().unwrap().clear();
    wait(1).await;
    server.sweep_tasks().await.unwrap();
    consume().await;
    assert_eq!(receiver.invoices_after(0).await, [2]);
}

#[tokio::test]
async fn an_emit_is_one_write_however_many_subscribe() {
    let (backend, events, receiver) = (Remote::new(), Events::new(), Receiver::default());
    let server = billing(&events, event()).backend(backend.clone()).build().unwrap();
    receiver.serve(&server).finish().await;
    for from in 0..20 {
        ask(
            &ada(&server),
            "subscribe",
            with(hook(URL), "arguments", json!({ "from": from })),
        )
        .await
        .unwrap();
    }
    backend.take_traffic();
    emit(&events, 0..10).await;
    assert_eq!(backend.take_traffic().writes, 10);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_takes_no_gap_is_told_of_one_when_it_renews_but_loses_nothing_while_it_is_down() {
    let ((events, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    let rare = with(hook(URL), "arguments", json!({ "from": 1000 }));
    let is_truncated = async || ask(&ada(&server), "subscribe", rare.clone()).await.unwrap()["truncated"] == true;
    assert!(!is_truncated().await);
    let all_but = |failing| {
        move |message: &Received| {
            Some(if invoices([&message.body]).iter().any(|invoice| *invoice != failing) {
                200
            } else {
                400
            })
        }
    };
    // The later event is several pages on.
    receiver.answer(all_but(1001));
    emit(&events, [1001].into_iter().chain(0..300).chain([1002])).await;
    assert_eq!(receiver.invoices_after(10).await, [1002]);
    receiver.answer(|_| Some(503));
    wait(1200).await;
    receiver.answer(|_| Some(200));
    assert!(!is_truncated().await);
    assert_eq!(receiver.invoices_after(1).await, [1001]);

    receiver.answer(all_but(1003));
    emit(&events, 1003..1200).await;
    assert_eq!(receiver.invoices_after(1200).await.last(), Some(&1199));
    assert!(is_truncated().await && !is_truncated().await);
}

#[tokio::test]
async fn a_caller_cannot_fill_the_backend_by_subscribing_and_unsubscribing() {
    let (events, receiver) = (Events::new().max_subscriptions(2), Receiver::default());
    let server = billing(&events, event()).build().unwrap();
    let _workers = receiver.serve(&server);
    for from in 0..20 {
        for method in ["subscribe", "unsubscribe"] {
            ask(
                &ada(&server),
                method,
                with(hook(URL), "arguments", json!({ "from": from })),
            )
            .await
            .unwrap();
        }
    }
    let error = subscribe(&ada(&server)).await.unwrap_err();
    assert_eq!(
        error.data(),
        Some(&json!({ "limit": "new subscriptions per day", "max": 20 }))
    );
}
