//! Events, with no socket unless a test says so. Most tests pause the clock, so their waits take no time.

mod draft;
mod log;
mod policy;
mod receiver;
mod sharing;
mod sockets;
mod sources;
mod stored;
mod streams;
mod webhooks;

use std::time::Duration;

use mcp_tower::events::{Audience, Event, Events};
use mcp_tower::testing::{TestClient, TestError};
use mcp_tower::{Builder, Caller, Server};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const PAID: &str = "invoice.paid";
const STATE_KEY: &str = "0123456789abcdef0123456789abcdef";

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// Only invoices from this number on.
    from: Option<u32>,
}

#[derive(Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
struct Paid {
    invoice: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    note: String,
}

fn paid(invoice: u32) -> Paid {
    let note = String::new();
    Paid { invoice, note }
}

fn event() -> Event {
    Event::new(PAID, "An invoice was paid.")
}

fn billing(events: &Events, event: Event) -> Builder {
    Server::builder("billing", "1.0")
        .state_keys([STATE_KEY])
        .events(events.clone())
        .event(event, |filter: &Filter, paid: &Paid, _| {
            paid.invoice >= filter.from.unwrap_or(0)
        })
}

fn plain() -> (Events, Server) {
    let events = Events::new();
    let server = billing(&events, event()).build().unwrap();
    (events, server)
}

fn user(subject: &str, tenant: &str) -> Caller {
    Caller::new(subject).with_tenant(tenant)
}

fn ada(server: &Server) -> TestClient {
    TestClient::new(server).caller(user("ada", "acme"))
}

/// To the tenant `acme`.
async fn emit(events: &Events, invoices: impl IntoIterator<Item = u32>) {
    for invoice in invoices {
        events
            .emit(PAID, Audience::tenant("acme"), paid(invoice))
            .await
            .unwrap();
    }
}

/// `params` are those beside the name.
async fn ask(client: &TestClient, method: &str, mut params: Value) -> Result<Value, TestError> {
    params["name"] = PAID.into();
    client.request(&format!("events/{method}"), params).await
}

async fn poll(client: &TestClient, after: &Value) -> Value {
    ask(client, "poll", json!({ "cursor": after["cursor"] })).await.unwrap()
}

fn invoices<'a>(events: impl IntoIterator<Item = &'a Value>) -> Vec<u64> {
    let invoice = |event: &Value| event["data"]["invoice"].as_u64();
    events.into_iter().filter_map(invoice).collect()
}

/// The invoices of every page after this one, whether any page was truncated, and the last page.
async fn drain(client: &TestClient, after: &Value) -> (Vec<u64>, bool, Value) {
    let (mut all, mut truncated, mut page) = (Vec::new(), false, after.clone());
    loop {
        page = poll(client, &page).await;
        all.extend(invoices(page["events"].as_array().unwrap()));
        truncated |= page["truncated"].as_bool().unwrap();
        if page["hasMore"] == false {
            return (all, truncated, page);
        }
    }
}

async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
