//! Ten thousand events go to a hundred webhooks, while the instances that emit and send them are killed and their
//! endpoints fail.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Json, Path, State};
use axum::routing::post;
use fastrand::Rng;
use http::StatusCode;
use mcp_tower::events::{Audience, Event};
use mcp_tower::{Caller, Config, NoArgs, Server, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tests::{Client, modern};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::{Instant, sleep, timeout};

use crate::backend::{Backend, Kind};
use crate::on_each_backend;

on_each_backend!(every_emitted_event_arrives_whatever_dies);

const SEED: u64 = 1;
const EVENTS: usize = 10_000;
const SUBSCRIPTIONS: usize = 100;
const TENANTS: usize = 50;

/// How many events one call emits, and how many calls run at once.
const BURST: usize = 10;
const EMITTERS: usize = 4;

/// The time between one emitter's calls, which keeps events coming for as long as the faults do.
const PACE: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_secs(420);

const NAME: &str = "counted";

/// A copy of this program that has this variable serves as an instance, from the test of this name.
const SETTINGS: &str = "FLEET_EVENTS";
const ENTRY: &str = "events::every_emitted_event_arrives_whatever_dies::redis";

#[derive(Deserialize, JsonSchema, Serialize)]
struct Counted {
    tenant: String,
    number: usize,
}

#[derive(Deserialize, JsonSchema)]
struct Burst {
    first: usize,
}

fn key(subscriber: usize) -> String {
    format!("the-key-of-the-subscriber-with-number-{subscriber}")
}

/// Serves until its input closes.
async fn serve(backend: &str, endpoint: &str) {
    let server = Server::builder("counter", "1.0")
        .state_keys([[7; 32]])
        .event(Event::new(NAME, "A number."), |_: &NoArgs, _: &Counted, _| true)
        .tool(Tool::new("count", "Emit some numbers."), async |Burst { first }, cx| {
            let tenant = cx.caller().tenant().ok_or("no tenant")?.to_owned();
            for number in first..first + BURST {
                let (to, tenant) = (Audience::tenant(&tenant), tenant.clone());
                cx.emit(NAME, to, Counted { tenant, number }).await?;
            }
            Ok("emitted")
        });
    let mut config = Config::from_vars([("MCP_BACKEND_URL", backend), ("MCP_OUTBOUND_ALLOW", endpoint)]).unwrap();
    for subscriber in 0..SUBSCRIPTIONS {
        let caller = Caller::new(subscriber.to_string()).with_tenant((subscriber % TENANTS).to_string());
        config = config.with_api_key(key(subscriber), caller);
    }
    println!("\nat {}", tests::serve(config.service(server).unwrap()).await.address());
    tokio::task::spawn_blocking(|| std::io::stdin().lines().count())
        .await
        .unwrap();
}

async fn start(backend: &Backend, endpoint: &str) -> (Child, SocketAddr) {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "--nocapture", ENTRY])
        .env(SETTINGS, format!("{} {endpoint}", backend.url()))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    loop {
        if let Some(address) = lines.next_line().await.unwrap().unwrap().strip_prefix("at ") {
            return (child, address.parse().unwrap());
        }
    }
}

/// The result, unless the instance died or was unavailable.
async fn ask(instance: SocketAddr, subscriber: usize, method: &str, params: Value) -> Option<Value> {
    let (client, request) = (
        Client::new(instance).with("x-api-key", &key(subscriber)),
        modern(method, params),
    );
    // In a task of its own, since the client panics when its connection breaks.
    let asking = tokio::spawn(async move { client.post(&request).await.text().await });
    let mut reply: Value = serde_json::from_str(&asking.await.ok()?).ok()?;
    Some(reply["result"].take()).filter(|result| result.is_object() && result["isError"] != true)
}

/// What the endpoints have been sent.
#[derive(Default)]
struct Endpoints {
    /// Until when each is down.
    outages: HashMap<usize, Instant>,
    accepted: HashMap<usize, BTreeSet<usize>>,
    /// Some of the cursors, each with its subscriber, and all that it had accepted by then.
    cursors: Vec<(usize, Value, BTreeSet<usize>)>,
    messages: usize,
    failures: usize,
    strays: Vec<Value>,
}

async fn receive(
    Path(subscriber): Path<usize>,
    State((endpoints, rng)): State<(Arc<Mutex<Endpoints>>, Arc<Mutex<Rng>>)>,
    Json(body): Json<Value>,
) -> (StatusCode, Json<Value>) {
    if body["type"] == "verification" {
        return (StatusCode::OK, Json(body));
    }
    let (endpoints, rng) = (&mut *endpoints.lock().unwrap(), &mut *rng.lock().unwrap());
    endpoints.messages += 1;
    if body["data"]["tenant"] != (subscriber % TENANTS).to_string() {
        endpoints.strays.push(body.clone());
    }
    if rng.u32(..500) == 0 {
        endpoints
            .outages
            .insert(subscriber, Instant::now() + Duration::from_millis(rng.u64(..6000)));
    }
    if rng.u8(..50) == 0
        || endpoints
            .outages
            .get(&subscriber)
            .is_some_and(|until| Instant::now() < *until)
    {
        endpoints.failures += 1;
        return (StatusCode::SERVICE_UNAVAILABLE, Json(json!({})));
    }
    let accepted = endpoints.accepted.entry(subscriber).or_default();
    let number = body["data"]["number"].as_u64().unwrap_or_default() as usize;
    accepted.insert(number);
    // A cursor is most at risk while an earlier event is owed.
    let follows_gap = !number.is_multiple_of(BURST) && !accepted.contains(&(number - 1));
    if follows_gap || rng.u8(..100) == 0 {
        endpoints
            .cursors
            .push((subscriber, body["cursor"].clone(), accepted.clone()));
    }
    (StatusCode::OK, Json(json!({})))
}

/// Every number after the cursor, as a client that went on from there would get them.
async fn replay(instance: SocketAddr, subscriber: usize, mut cursor: Value) -> BTreeSet<usize> {
    let mut numbers = BTreeSet::new();
    loop {
        let mut page = ask(
            instance,
            subscriber,
            "events/poll",
            json!({ "name": NAME, "cursor": cursor }),
        )
        .await
        .unwrap();
        assert_eq!(page["truncated"], false);
        let events = page["events"].as_array().unwrap().iter();
        numbers.extend(events.map(|event| event["data"]["number"].as_u64().unwrap() as usize));
        if page["hasMore"] == false {
            return numbers;
        }
        cursor = page["cursor"].take();
    }
}

async fn every_emitted_event_arrives_whatever_dies(kind: Kind) {
    if let Ok(settings) = std::env::var(SETTINGS) {
        let (backend, endpoint) = settings.split_once(' ').unwrap();
        return serve(backend, endpoint).await;
    }
    let (backend, endpoints) = (Backend::up(kind).await, Arc::<Mutex<Endpoints>>::default());
    let state = (endpoints.clone(), Arc::new(Mutex::new(Rng::with_seed(SEED))));
    let receiver = Client::of(Router::new().route("/{subscriber}", post(receive)).with_state(state)).await;
    let origin = format!("http://{}", receiver.address());
    let start = || start(&backend, &origin);
    let instances = RefCell::new([start().await, start().await, start().await]);
    let instance = |turn: usize| instances.borrow()[turn % 3].1;
    for subscriber in 0..SUBSCRIPTIONS {
        let delivery =
            json!({ "url": format!("{origin}/{subscriber}"), "secret": format!("whsec_{}", "A".repeat(32)) });
        let params = json!({ "name": NAME, "delivery": delivery });
        ask(instance(subscriber), subscriber, "events/subscribe", params)
            .await
            .unwrap();
    }

    // A call that fails may have emitted some of its numbers, so the next has new ones.
    let (emitted, calls) = (RefCell::new(vec![BTreeSet::new(); TENANTS]), RefCell::new(0..));
    let total = || emitted.borrow().iter().map(BTreeSet::len).sum::<usize>();
    let emit = async || {
        let mut pace = tokio::time::interval(PACE);
        while total() < EVENTS {
            pace.tick().await;
            let call: usize = calls.borrow_mut().next().unwrap();
            let (tenant, first) = (call % TENANTS, call * BURST);
            let params = json!({ "name": "count", "arguments": { "first": first } });
            if ask(instance(call), tenant, "tools/call", params).await.is_some() {
                emitted.borrow_mut()[tenant].extend(first..first + BURST);
            }
        }
    };
    let kill = async {
        let (mut rng, mut kills) = (Rng::with_seed(SEED), 0);
        while total() < EVENTS {
            // By progress, so that a slow machine has no more kills than a fast one.
            let next = EVENTS.min(total() + rng.usize(300..1000));
            while total() < next {
                sleep(PACE).await;
            }
            let successor = start().await;
            let (mut victim, _) = std::mem::replace(&mut instances.borrow_mut()[rng.usize(..3)], successor);
            victim.kill().await.unwrap();
            kills += 1;
        }
        kills
    };
    let has_arrived = || {
        let (emitted, endpoints) = (emitted.borrow(), endpoints.lock().unwrap());
        let accepted = |subscriber| endpoints.accepted.get(&subscriber);
        (0..SUBSCRIPTIONS)
            .all(|subscriber| accepted(subscriber).is_some_and(|all| all.is_superset(&emitted[subscriber % TENANTS])))
    };
    let began = Instant::now();
    let running = async {
        let [first, second, third, fourth]: [_; EMITTERS] = std::array::from_fn(|_| emit());
        let (kills, ..) = tokio::join!(kill, first, second, third, fourth);
        while !has_arrived() {
            sleep(Duration::from_millis(500)).await;
        }
        kills
    };
    let kills = timeout(DEADLINE, running).await.expect("some event never arrived");

    let took = began.elapsed();
    let Endpoints {
        cursors,
        messages,
        failures,
        strays,
        ..
    } = std::mem::take(&mut *endpoints.lock().unwrap());
    println!(
        "{} events in {took:.0?}: {kills} kills, {messages} messages, {failures} failed, {} cursors",
        total(),
        cursors.len()
    );
    assert_eq!(strays, [""; 0], "an endpoint got a gap, or another tenant's event");
    assert!(kills > 3 && failures > 100 && cursors.len() > 100);
    for (subscriber, cursor, accepted) in cursors.into_iter().step_by(4) {
        let replayed = replay(instance(0), subscriber, cursor).await;
        let emitted = emitted.borrow();
        let lost = emitted[subscriber % TENANTS]
            .iter()
            .find(|number| !accepted.contains(number) && !replayed.contains(number));
        assert_eq!(lost, None, "a cursor of {subscriber} passed an event that was owed");
    }
}
