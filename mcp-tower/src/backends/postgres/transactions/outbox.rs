//! The table in which events are committed with their cause, and wait until they are in their logs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use deadpool_postgres::{Object, Pool};
use mcp_core::internal::Outbox;
use mcp_core::{CallInfo, Error};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_postgres::Row;

const TABLE: &str = include_str!("outbox.sql");

/// A row belongs to whoever wrote or claimed it until it is due.
const INSERT: &str = "insert into mcp_outbox (queue, due, event)
    select $1, clock_timestamp() + interval '30 seconds', unnest($2::text[]) returning id, event";
const CLAIM: &str = "update mcp_outbox set due = now() + interval '30 seconds' where id in (
    select id from mcp_outbox where queue = $1 and due <= now() order by due, id limit 100 for update skip locked
) returning id, event";
const DELETE: &str = "delete from mcp_outbox where id = $1";

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// How long a reply waits for its events to reach their logs. Any that are left wait for a sweep.
const PATIENCE: Duration = Duration::from_secs(5);

async fn has_table(client: &Object) -> Result<bool, Error> {
    let row = client
        .query_one("select to_regclass('mcp_outbox') is not null", &[])
        .await?;
    Ok(row.try_get(0)?)
}

/// Writes the events that a call has emitted, in its transaction.
pub(super) async fn store(transaction: &Object, outbox: &Outbox, events: &[String]) -> Result<Vec<Row>, Error> {
    // Asking first lets a user who may not make tables use one that is there.
    if !has_table(transaction).await? {
        let one_at_a_time = "select pg_advisory_xact_lock(hashtext('mcp_outbox'));";
        transaction.batch_execute(&[one_at_a_time, TABLE].concat()).await?;
    }
    Ok(transaction.query(INSERT, &[&outbox.queue(), &events]).await?)
}

/// Moves committed rows to their logs. The call has succeeded, whatever becomes of this.
pub(super) async fn release(client: &Object, outbox: &Outbox, rows: Vec<Row>) {
    if let Ok(Err(error)) = timeout(PATIENCE, move_to_logs(client, outbox, rows)).await {
        warn(&error);
    }
}

async fn move_to_logs(client: &Object, outbox: &Outbox, mut rows: Vec<Row>) -> Result<(), Error> {
    rows.sort_by_key(|row| row.try_get::<_, i64>("id").ok());
    for row in rows {
        // One tenant's full log must not hold up another's events.
        match outbox.release(row.try_get("event")?).await {
            Ok(()) => _ = client.execute(DELETE, &[&row.try_get::<_, i64>("id")?]).await?,
            Err(error) => warn(&error),
        }
    }
    Ok(())
}

fn warn(error: &Error) {
    tracing::warn!(target: "mcp_tower::events", cause = %error, "a committed event is not in its log yet, and will be tried again");
}

/// Moves the rows that a crash or an outage left behind, until it is dropped.
#[derive(Default)]
pub(super) struct Sweeper(OnceLock<JoinSet<()>>);

impl Sweeper {
    /// Only a call can say which server this is.
    pub(super) fn start(&self, pool: &Pool, call: &CallInfo) {
        self.0.get_or_init(|| {
            Outbox::of(call)
                .into_iter()
                .map(|outbox| keep_sweeping(pool.clone(), outbox))
                .collect()
        });
    }
}

async fn keep_sweeping(pool: Pool, outbox: Arc<Outbox>) {
    while let Some(queue) = outbox.queue() {
        match sweep(&pool, &outbox, &queue).await {
            Ok(true) => continue,
            Ok(false) => {}
            Err(error) => tracing::warn!(target: "mcp_tower::events", cause = %error, "the outbox could not be read"),
        }
        sleep(SWEEP_INTERVAL).await;
    }
}

/// Returns whether any row was due.
async fn sweep(pool: &Pool, outbox: &Outbox, queue: &str) -> Result<bool, Error> {
    let client = pool.get().await?;
    if !has_table(&client).await? {
        return Ok(false);
    }
    let rows = client.query(CLAIM, &[&queue]).await?;
    let has_rows = !rows.is_empty();
    // The connection is the application's, so a backend that hangs must not keep it.
    timeout(PATIENCE, move_to_logs(&client, outbox, rows)).await??;
    Ok(has_rows)
}
