//! A type of event has the policy of any other item, for as long as a subscription lives.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use mcp_tower::events::{Audience, Event, Events};
use mcp_tower::testing::{Contract, TestClient};
use mcp_tower::{
    CallInfo, Caller, Catalog, Error, Group, Interceptor, Item, Json, Method, Next, NoArgs, Reply, Server, Tasks,
    Verdict,
};
use serde_json::{Value, json};

use super::receiver::{Receiver, URL, hook, subscribe};
use super::streams::Stream;
use super::*;

#[derive(Clone, Default)]
struct Switch(Arc<AtomicBool>);

impl Switch {
    fn is_on(&self) -> bool {
        self.0.load(SeqCst)
    }
}

/// Hides everything once it is on, and lets nobody ask for invoices from 13 on.
impl Interceptor for Switch {
    fn visible(&self, _: &Caller, _: &Item) -> bool {
        !self.is_on()
    }

    async fn before(&self, call: &CallInfo) -> Result<(), Error> {
        if call.arguments()["from"] == 13 {
            Err(Error::denied("unlucky"))
        } else {
            Ok(())
        }
    }
}

#[tokio::test]
async fn scopes_sign_in_and_hooks_are_checked_in_every_mode() {
    let (receiver, hidden) = (Receiver::default(), Switch::default());
    let server = billing(&Events::new(), event().scope("read"))
        .interceptor(hidden.clone())
        .build()
        .unwrap();
    let _workers = receiver.serve(&server);
    let client = |caller| TestClient::new(&server).caller(caller);
    let reader = client(Caller::new("ada").with_scopes(["read"]));
    for method in ["poll", "stream", "subscribe"] {
        let code = async |client: &TestClient, from: &str| {
            let mut params = hook(URL);
            params["arguments"] = json!({ "from": from });
            ask(client, method, params).await.unwrap_err().code().unwrap()
        };
        assert_eq!(code(&client(Caller::anonymous()), "1").await, 401);
        assert_eq!(code(&client(Caller::new("bob")), "1").await, 403);
        assert_eq!(code(&reader, "13").await, -32024);
        hidden.0.store(true, SeqCst);
        assert_eq!(code(&reader, "1").await, -32023);
        assert_eq!(
            reader.request("events/list", json!({})).await.unwrap()["events"],
            json!([])
        );
        hidden.0.store(false, SeqCst);
    }
    assert_eq!(receiver.take().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_who_loses_access_in_any_way_gets_nothing_more_and_is_told() {
    for way in ["authorizer", "visibility", "restore_caller"] {
        let (events, receiver, lost) = (Events::new(), Receiver::default(), Switch::default());
        let switch = lost.clone();
        let server = match way {
            "authorizer" => billing(&events, event().authorize(async move |_| Ok(!switch.is_on()))),
            "visibility" => billing(&events, event()).interceptor(switch),
            _ => billing(&events, event()).tasks(Tasks::default().restore_caller(async move |caller| {
                if switch.is_on() {
                    Err(Error::denied("left"))
                } else {
                    Ok(caller)
                }
            })),
        };
        let server = server.build().unwrap();
        let _workers = receiver.serve(&server);
        subscribe(&ada(&server)).await.unwrap();
        let mut stream = Stream::open(&server, json!({}));
        stream.next("active").await;
        emit(&events, [1]).await;
        assert_eq!(receiver.invoices_after(1).await, [1]);
        stream.next("event").await;

        lost.0.store(true, SeqCst);
        emit(&events, [2]).await;
        let bodies = receiver.after(200).await;
        assert_eq!(
            (bodies.len(), &bodies[0]["type"], &bodies[0]["error"]["code"]),
            (1, &json!("terminated"), &json!(-32024))
        );
        // A stream has a request, whose credential the transport checks.
        if way != "restore_caller" {
            stream.next("heartbeat").await;
            assert_eq!(stream.next("terminated").await["error"]["code"], -32024);
            stream.assert_ends().await;
        }
    }
}

#[tokio::test]
async fn a_webhook_whose_policy_needs_its_request_is_refused_and_not_ended_later() {
    let (receiver, has_plan) = (Receiver::default(), async |cx: mcp_tower::Context| {
        Ok(cx.caller().extra::<u8>().is_some())
    });
    let restoring = Tasks::default().restore_caller(async |caller| Ok(caller.with_extra(1_u8)));
    for (tasks, code) in [(Tasks::default(), Some(-32024)), (restoring, None)] {
        let server = billing(&Events::new(), event().authorize(has_plan))
            .tasks(tasks)
            .build()
            .unwrap();
        let _workers = receiver.serve(&server);
        let client = TestClient::new(&server).caller(Caller::new("ada").with_extra(1_u8));
        assert_eq!(subscribe(&client).await.err().and_then(|error| error.code()), code);
    }
}

#[tokio::test(start_paused = true)]
async fn guards_redact_a_payload_or_leave_it_out_as_a_gap() {
    let guard = |text: &str| match text {
        "secret" => Verdict::Redact("…".into()),
        "poison" => Verdict::Block("poison".into()),
        _ => Verdict::Allow,
    };
    let (events, receiver) = (Events::new(), Receiver::default());
    let server = billing(&events, event()).output_guard(guard).build().unwrap();
    let _workers = receiver.serve(&server);
    let start = subscribe(&ada(&server)).await.unwrap();
    for (invoice, note) in [(1, "poison"), (2, "secret")] {
        events
            .emit(
                PAID,
                Audience::everyone(),
                Paid {
                    invoice,
                    note: note.into(),
                },
            )
            .await
            .unwrap();
    }
    let (page, redacted) = (poll(&ada(&server), &start).await, json!({ "invoice": 2, "note": "…" }));
    assert_eq!(
        (&page["events"][0]["data"], &page["truncated"]),
        (&redacted, &json!(true))
    );
    let bodies = receiver.after(1).await;
    assert_eq!(
        (bodies.len(), &bodies[0]["type"], &bodies[1]["data"]),
        (2, &json!("gap"), &redacted)
    );
}

/// Blanks each note, or else answers from a cache.
struct Around(bool);

impl Interceptor for Around {
    async fn around(&self, _: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        let payloads: Vec<Paid> = if self.0 { next.run().await?.data()? } else { Vec::new() };
        Reply::new(Json(
            payloads.into_iter().map(|old| paid(old.invoice)).collect::<Vec<_>>(),
        ))
    }
}

#[tokio::test]
async fn a_hook_around_a_read_can_change_its_payloads_but_not_stand_in_for_it() {
    let events = Events::new();
    let server = billing(&events, event()).interceptor(Around(true)).build().unwrap();
    let mut subscription = ada(&server).subscribe(PAID, json!({})).await.unwrap();
    events
        .emit(
            PAID,
            Audience::everyone(),
            Paid {
                invoice: 1,
                note: "private".into(),
            },
        )
        .await
        .unwrap();
    assert_eq!(subscription.events::<Paid>().await.unwrap(), [paid(1)]);

    let server = billing(&events, event()).interceptor(Around(false)).build().unwrap();
    let error = ada(&server).subscribe(PAID, json!({})).await.unwrap_err();
    assert!(error.cause().unwrap().contains("must read the source"), "{error:?}");
}

#[tokio::test(start_paused = true)]
async fn a_catalogs_type_is_its_tenants_alone_and_its_subscriptions_end_with_it() {
    let (events, receiver, removed) = (Events::new(), Receiver::default(), Switch::default());
    let switch = removed.clone();
    let server = Server::builder("billing", "1.0")
        .events(events.clone())
        .catalogs(async move |cx| {
            let load = async || Ok(Group::new().event(event(), |_: &NoArgs, _: &Paid, _| true));
            Ok((cx.caller().tenant() == Some("acme") && !switch.is_on()).then(|| Catalog::new("own", 1, load)))
        });
    let server = server.build().unwrap();
    let _workers = receiver.serve(&server);
    let other = TestClient::new(&server).caller(user("zed", "zenith"));
    assert_eq!(other.subscribe(PAID, json!({})).await.unwrap_err().code(), Some(-32023));
    subscribe(&ada(&server)).await.unwrap();
    emit(&events, [1]).await;
    assert_eq!(receiver.invoices_after(1).await, [1]);

    // For a while it may be only this instance that lacks it.
    removed.0.store(true, SeqCst);
    emit(&events, [2]).await;
    assert_eq!(receiver.after(200).await, [""; 0]);
    removed.0.store(false, SeqCst);
    assert_eq!(receiver.invoices_after(31).await, [2]);
    removed.0.store(true, SeqCst);
    assert_eq!(
        receiver.after(400).await[0]["error"]["data"],
        json!({ "kind": "event" })
    );
}

#[tokio::test]
async fn the_contract_check_covers_arguments_and_payloads() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("contract.json");
    let contract = async |server: Server| Contract::of(&TestClient::new(&server)).await.unwrap();
    contract(plain().1).await.save(&path).unwrap();
    contract(plain().1).await.check(&path).unwrap();
    let with =
        |name| Server::builder("billing", "1.0").event(Event::new(name, "Changed."), |_: &NoArgs, _: &Value, _| true);
    for (name, causes) in [
        (PAID, &["`from`", "invoice.paid"][..]),
        ("other", &["event `invoice.paid` is gone"]),
    ] {
        let report = contract(with(name).build().unwrap())
            .await
            .check(&path)
            .unwrap_err()
            .to_string();
        assert!(causes.iter().all(|cause| report.contains(cause)), "{report}");
    }
}

#[test]
fn mistakes_in_a_definition_stop_the_build() {
    let error = billing(&Events::new(), event())
        .event(event(), |_: &NoArgs, _: &Paid, _| true)
        .event(Event::new("count", "A number."), |_: &NoArgs, _: &u32, _| true)
        .event(Event::new("a b", ""), |_: &NoArgs, _: &Paid, _| true)
        .method(Method::new("events/poll"), async |_: NoArgs, _| Ok(Json(paid(1))))
        .build()
        .unwrap_err()
        .to_string();
    for mistake in [
        "the same name",
        "not an object",
        "bad name",
        "no description",
        "reserved",
    ] {
        assert!(error.contains(mistake), "{mistake}: {error}");
    }
}
