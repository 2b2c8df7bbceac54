//! What one tenant's flood leaves of the workers, the backend and the memory.

use std::collections::HashSet;

use mcp_tower::backend::Memory;
use tokio::task::JoinSet;

use super::receiver::{Receiver, URL, hook, subscribe};
use super::streams::Stream;
use super::*;
use crate::fixtures::backend::{Narrow, Remote};

fn on_narrow_backend(events: &Events) -> Server {
    let backend = Remote::over(Memory::new(), Narrow::default());
    billing(events, event()).backend(backend).build().unwrap()
}

fn client(server: &Server, number: usize, tenant: &str) -> TestClient {
    TestClient::new(server).caller(user(&number.to_string(), tenant))
}

/// Gives each of so many callers of `zenith` an endpoint.
async fn crowd(server: &Server, callers: usize) {
    for number in 0..callers {
        let hook = hook(&format!("https://zenith.test/{number}"));
        ask(&client(server, number, "zenith"), "subscribe", hook).await.unwrap();
    }
}

async fn emit_large(events: &Events, invoices: impl IntoIterator<Item = u32>, bytes: usize) {
    for invoice in invoices {
        let note = "x".repeat(bytes);
        let emitting = events.emit(PAID, Audience::tenant("acme"), Paid { invoice, note });
        emitting.await.unwrap();
    }
}

/// One of these renewals moves its subscription to the next period of eight days.
#[tokio::test(start_paused = true)]
async fn a_renewal_whose_place_is_taken_meanwhile_stays_within_the_quota() {
    let events = Events::new().max_subscriptions(1).subscription_lifetime(Duration::MAX);
    let slow_for_some = event().authorize(async |cx| {
        if cx.caller().extra::<()>().is_some() {
            wait(2).await;
        }
        Ok(true)
    });
    let server = billing(&events, slow_for_some).build().unwrap();
    Receiver::default().serve(&server).finish().await;
    let (quick, hook) = (client(&server, 0, "acme"), |number: u32| {
        hook(&format!("{URL}{number}"))
    });
    let slow = TestClient::new(&server).caller(user("0", "acme").with_extra(()));
    ask(&quick, "subscribe", hook(0)).await.unwrap();
    for number in 0..2 {
        wait(5 * 24 * 3600).await;
        let (renewal, ()) = tokio::join!(ask(&slow, "subscribe", hook(number)), async {
            wait(1).await;
            ask(&quick, "unsubscribe", hook(number)).await.unwrap();
            ask(&quick, "subscribe", hook(number + 1)).await.unwrap();
        });
        assert_eq!(renewal.unwrap_err().code(), Some(-32025));
    }
}

#[tokio::test(start_paused = true)]
async fn subscriptions_that_are_revived_at_once_stay_within_the_quota() {
    let (server, receiver) = (
        on_narrow_backend(&Events::new().max_subscriptions(2)),
        Receiver::default(),
    );
    let _workers = receiver.serve(&server);
    let mut revivals = JoinSet::new();
    let hooks: Vec<_> = (0..6).map(|number| hook(&format!("{URL}{number}"))).collect();
    for hook in &hooks {
        for method in ["subscribe", "unsubscribe"] {
            ask(&ada(&server), method, hook.clone()).await.unwrap();
        }
    }
    for hook in hooks {
        let client = ada(&server);
        revivals.spawn(async move { usize::from(ask(&client, "subscribe", hook).await.is_ok()) });
    }
    assert_eq!(revivals.join_all().await.into_iter().sum::<usize>(), 2);
}

#[tokio::test(start_paused = true)]
async fn subscribers_are_found_by_a_label_for_each_audience() {
    let (backend, events, receiver) = (Remote::new(), Events::new(), Receiver::default());
    let server = billing(&events, event()).backend(backend.clone()).build().unwrap();
    let _workers = receiver.serve(&server);
    subscribe(&ada(&server)).await.unwrap();
    let ada = Audience::caller(&user("ada", "acme"));
    for to in [Audience::everyone(), Audience::tenant("acme"), ada] {
        wait(1).await;
        events.emit(PAID, to, paid(1)).await.unwrap();
        assert_eq!(receiver.invoices_after(1).await, [1]);
    }
    assert_eq!(backend.take_traffic().lists_without_label, 0);
}

#[tokio::test(start_paused = true)]
async fn a_tenants_backlog_neither_lengthens_a_lap_nor_holds_up_a_retry_nor_starves_its_own_callers() {
    const CALLERS: usize = 600;
    let (backend, events, receiver) = (Remote::new(), Events::new(), Receiver::default());
    let server = billing(&events, event()).backend(backend.clone()).build().unwrap();
    let _workers = receiver.serve(&server);
    crowd(&server, CALLERS).await;
    subscribe(&ada(&server)).await.unwrap();
    wait(1).await;
    receiver.take();
    receiver.answer(|message| (message.url == URL).then_some(500));
    events.emit(PAID, Audience::everyone(), paid(1)).await.unwrap();
    wait(1).await;
    receiver.answer(|message| (message.url == URL).then_some(200));
    wait(2).await;
    let mut messages = receiver.take();
    assert!(messages.iter().any(|message| message.is_accepted));

    let pages = backend.take_traffic().due_pages;
    let longest_lap = pages.split(String::is_empty).map(<[_]>::len).max();
    assert!(longest_lap <= Some(3), "{longest_lap:?}");
    wait(30).await;
    messages.extend(receiver.take());
    let tried: HashSet<_> = messages.iter().map(|message| &message.url).collect();
    assert_eq!(tried.len(), CALLERS + 1);
}

#[tokio::test(start_paused = true)]
async fn an_event_for_everyone_reaches_each_tenant_before_all_of_a_large_one() {
    let (events, receiver) = (Events::new(), Receiver::default());
    let server = on_narrow_backend(&events);
    let _workers = receiver.serve(&server);
    crowd(&server, 200).await;
    for tenant in ["a", "b", "c", "d", "e"] {
        subscribe(&client(&server, 0, tenant)).await.unwrap();
    }
    wait(1).await;
    receiver.take();
    events.emit(PAID, Audience::everyone(), paid(1)).await.unwrap();
    wait(5).await;
    let messages = receiver.take();
    let last = messages.iter().rposition(|message| message.url == URL);
    assert!(messages.len() == 205 && last < Some(50), "{last:?}");
}

#[tokio::test(start_paused = true)]
async fn a_read_does_not_queue_behind_all_of_another_tenants() {
    let server = on_narrow_backend(&Events::new());
    let mut flood = JoinSet::new();
    for number in 0..200 {
        let client = client(&server, number, "zenith");
        flood.spawn(async move { poll(&client, &Value::Null).await });
    }
    flood.join_next().await;
    poll(&ada(&server), &Value::Null).await;
    while flood.try_join_next().is_some() {}
    assert!(flood.len() > 150, "{}", flood.len());
}

#[tokio::test(start_paused = true)]
async fn an_emit_does_not_queue_behind_all_of_another_tenants() {
    let events = Events::new();
    let _server = on_narrow_backend(&events);
    let mut flood = JoinSet::new();
    for number in 0..200 {
        let (events, to) = (events.clone(), Audience::caller(&user(&number.to_string(), "zenith")));
        flood.spawn(async move { events.emit(PAID, to, paid(1)).await.unwrap() });
    }
    flood.join_next().await;
    emit(&events, [1]).await;
    while flood.try_join_next().is_some() {}
    assert!(flood.len() > 150, "{}", flood.len());
}

#[tokio::test]
async fn a_read_of_large_events_among_many_small_ones_takes_about_a_page() {
    let (backend, events) = (Remote::new(), Events::new());
    let server = billing(&events, event()).backend(backend.clone()).build().unwrap();
    let start = poll(&ada(&server), &Value::Null).await;
    emit_large(&events, 0..9, 240_000).await;
    emit(&events, 9..300).await;
    backend.take_traffic();
    poll(&ada(&server), &start).await;
    assert!(backend.take_traffic().part_bytes_read < 1_300_000);
    assert_eq!(drain(&ada(&server), &start).await.0, Vec::from_iter(0..300));
}

#[tokio::test(start_paused = true)]
async fn the_pages_of_slow_streams_count_toward_the_memory_budget_and_all_arrive() {
    let events = Events::new();
    let server = billing(&events, event()).max_bytes_in_flight(500_000).build().unwrap();
    let start = poll(&ada(&server), &Value::Null).await;
    emit_large(&events, 0..8, 30_000).await;
    emit_large(&events, [8], 100_000).await;
    let mut streams = Vec::new();
    for _ in 0..3 {
        let mut stream = Stream::open(&server, json!({ "cursor": start["cursor"] }));
        stream.next("active").await;
        stream.next("event").await;
        streams.push(stream);
    }
    let large = json!({ "padding": "x".repeat(40_000) });
    ask(&ada(&server), "poll", large.clone()).await.unwrap_err();
    ask(&client(&server, 0, "zenith"), "poll", large).await.unwrap();

    let mut readers = JoinSet::new();
    for mut stream in streams {
        readers.spawn(async move {
            for invoice in 1..9 {
                assert_eq!(stream.next("event").await["data"]["invoice"], invoice);
            }
        });
    }
    readers.join_all().await;
}

#[tokio::test(start_paused = true)]
async fn other_tenants_cannot_use_up_the_challenges_to_a_host() {
    let ((_, server), receiver) = (plain(), Receiver::default());
    let _workers = receiver.serve(&server);
    receiver.answer(|_| Some(404));
    for (tenant, callers, challenges) in [("zenith", 76, 2250), ("bolt", 26, 756)] {
        for number in 0..callers * 30 {
            subscribe(&client(&server, number / 30, tenant)).await.unwrap_err();
        }
        assert_eq!(receiver.take().len(), challenges);
    }
    receiver.answer(|_| Some(200));
    subscribe(&ada(&server)).await.unwrap();
}
