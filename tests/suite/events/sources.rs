//! Events that the application keeps in a table of its own.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use mcp_tower::events::{Audience, Events, Page, Query};
use mcp_tower::{Context, Error, NoArgs, Server};
use serde_json::{Value, json};

use super::receiver::{Receiver, subscribe};
use super::*;

/// Each row's number is its invoice's.
pub(super) type Table = Arc<Mutex<Vec<u32>>>;

async fn read(_: NoArgs, query: Query<u32>, cx: Context<Table>) -> Result<Page<Paid, u32>, Error> {
    let rows = cx.state().lock().unwrap();
    let mut page = match (query.after, rows.first()) {
        _ if rows.contains(&u32::MAX) => return Err("the table is locked".into()),
        (None, _) => return Ok(Page::at(rows.last().copied().unwrap_or(0))),
        (Some(after), Some(first)) if after + 1 < *first => Page::after_gap(first - 1),
        (Some(after), _) => Page::at(after),
    };
    for row in rows.iter().filter(|row| Some(**row) > query.after).take(query.limit) {
        page.push(*row, SystemTime::now(), paid(*row));
    }
    Ok(page)
}

pub(super) fn over_table() -> (Table, Events, Server) {
    let (table, events) = (Table::default(), Events::new());
    let server = Server::builder("billing", "1.0")
        .events(events.clone())
        .state(table.clone());
    (table, events, server.event_source(event(), read).build().unwrap())
}

#[tokio::test]
async fn a_table_is_polled_in_pages_and_says_when_rows_are_gone() {
    let (table, events, server) = over_table();
    let (client, start) = (ada(&server), poll(&ada(&server), &Value::Null).await);
    table.lock().unwrap().extend(1..=230);
    assert_eq!(poll(&client, &start).await["events"][0]["eventId"], "1");
    let (heard, truncated, _) = drain(&client, &start).await;
    assert_eq!((heard, truncated), ((1..=230).collect(), false));
    table.lock().unwrap().drain(..228);
    let (heard, truncated, _) = drain(&client, &start).await;
    assert_eq!((heard, truncated), (vec![229, 230], true));

    let error = events.emit(PAID, Audience::everyone(), paid(1)).await.unwrap_err();
    assert!(error.to_string().contains("has a source of its own"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_webhook_gets_a_row_at_once_if_that_is_announced_and_otherwise_within_a_minute() {
    let ((table, events, server), receiver) = (over_table(), Receiver::default());
    let _workers = receiver.serve(&server);
    subscribe(&ada(&server)).await.unwrap();
    wait(1).await;
    table.lock().unwrap().push(1);
    events.announce(PAID, Audience::tenant("zenith")).await.unwrap();
    assert_eq!(receiver.invoices_after(1).await, [0; 0]);
    events.announce(PAID, Audience::tenant("acme")).await.unwrap();
    assert_eq!(receiver.invoices_after(1).await, [1]);
    table.lock().unwrap().push(2);
    assert_eq!(receiver.invoices_after(61).await, [2]);

    // A source that fails for a long time ends nothing.
    *table.lock().unwrap() = vec![9, u32::MAX];
    assert_eq!(receiver.after(1200).await, [""; 0]);
    table.lock().unwrap().pop();
    let bodies = receiver.after(31).await;
    assert_eq!((&bodies[0]["type"], invoices(&bodies)), (&json!("gap"), vec![9]));
}

#[tokio::test]
async fn a_source_that_would_replay_its_history_or_repeat_a_row_is_an_error_that_says_so() {
    let source = async |_: NoArgs, query: Query<u32>, _| {
        let mut page = Page::at(query.after.unwrap_or(0));
        page.push(1, SystemTime::now(), paid(1));
        Ok(page)
    };
    let server = Server::builder("billing", "1.0")
        .event_source(event(), source)
        .build()
        .unwrap();
    for (cursor, cause) in [(None, "no position"), (Some("1.MQ"), "only those after")] {
        let error = ask(&ada(&server), "poll", json!({ "cursor": cursor }))
            .await
            .unwrap_err();
        assert!(error.cause().unwrap().contains(cause), "{error:?}");
    }
}
