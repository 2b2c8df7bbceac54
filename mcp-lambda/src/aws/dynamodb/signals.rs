//! Signals, as numbered items that subscribers poll for.

use std::convert::Infallible;
use std::time::Duration;

use aws_sdk_dynamodb::types::ReturnValue;
use mcp_tower::BoxError;
use mcp_tower::backend::{Signal, Signals};
use tokio::time::{Instant, sleep};

use super::table::{Table, format, item, now_millis, number, read_number, read_text, text};

/// The item that has the number of the latest.
const LATEST: &str = "signal#latest";

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How long a signal may be missing after its number was taken, before its publisher counts as dead.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);

/// How many milliseconds a signal is kept.
const LIFETIME: u64 = 600_000;

/// A subscriber that is further behind, as after a freeze, starts afresh.
const MAX_BACKLOG: u64 = 1000;

pub(super) async fn publish(table: &Table, message: &str) -> Result<(), BoxError> {
    let update = table
        .update(LATEST.to_owned())
        .update_expression("SET #format = :format ADD #number :one")
        .expression_attribute_names("#format", "format")
        .expression_attribute_names("#number", "number")
        .expression_attribute_values(":format", format())
        .expression_attribute_values(":one", number(1))
        .return_values(ReturnValue::AllNew);
    let taken = read_number(&update.send().await?.attributes.unwrap_or_default(), "number")?;
    let signal = item(
        format!("signal#{taken}"),
        now_millis()? + LIFETIME,
        [("message", text(message))],
    );
    table.put(signal).send().await?;
    Ok(())
}

async fn latest(table: &Table) -> Result<u64, BoxError> {
    let item = table.get(LATEST.to_owned()).await?;
    item.map_or(Ok(0), |item| read_number(&item, "number"))
}

pub(super) async fn subscribe(table: &Table, signals: Signals) -> Result<Infallible, BoxError> {
    let mut last = latest(table).await?;
    signals.send(Signal::Subscribed);
    loop {
        sleep(POLL_INTERVAL).await;
        let latest = latest(table).await?;
        if latest.checked_sub(last).is_none_or(|backlog| backlog > MAX_BACKLOG) {
            return Err("this instance has missed signals".into());
        }
        let seen = Instant::now();
        while last < latest {
            match table.get(format!("signal#{}", last + 1)).await? {
                Some(item) => {
                    signals.send(Signal::Message(read_text(&item, "message")?.as_bytes()));
                    last += 1;
                }
                None if seen.elapsed() < PUBLISH_TIMEOUT => sleep(POLL_INTERVAL).await,
                None => return Err("a signal was numbered, and never stored".into()),
            }
        }
    }
}
