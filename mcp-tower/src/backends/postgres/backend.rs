//! Jobs, counts and signals, as statements. `schema.sql` has the tables and the functions.

use std::convert::Infallible;
use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use mcp_core::backend::{Backend, Due, Job, Listing, Signal, Signals, Write, Written};
use mcp_core::tasks::Status;
use mcp_core::{Allowance, BoxError, RateStore, Usage};
use sha2::{Digest, Sha256};
use tokio::time::sleep;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::database::Parameter;
use super::definition::Postgres;

/// How often a subscriber looks for signals. `LISTEN` would hear nothing through PgBouncer, and not say so.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How many signals are read at once.
const SIGNAL_BATCH: i64 = 1000;

/// Some three centuries, in milliseconds.
const MAX_WINDOW: u128 = 10_000_000_000_000;

fn int(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn unsigned(row: &Row, column: usize) -> Result<u64, BoxError> {
    Ok(row.try_get::<_, i64>(column)?.try_into().unwrap_or(0))
}

impl Postgres {
    /// Runs a query whose rows are one `bytea` each.
    async fn blobs(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Bytes>, BoxError> {
        let rows = self.0.query(sql, parameters).await?;
        rows.iter()
            .map(|row| Ok(row.try_get::<_, Vec<u8>>(0)?.into()))
            .collect()
    }

    async fn row(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Row, BoxError> {
        Ok(self
            .0
            .query(sql, parameters)
            .await?
            .pop()
            .ok_or("Postgres gave no row")?)
    }
}

impl Backend for Postgres {
    async fn write(&self, write: Write<'_>) -> Result<Written, BoxError> {
        let Write { job, previous, .. } = write;
        let parts: Vec<&[u8]> = write.parts.iter().map(AsRef::as_ref).collect();
        let open = Status::ALL.iter().filter(|status| !status.has_ended());
        let open: Vec<_> = open.map(|status| status.as_str()).collect();
        let drop_below = previous.filter(|previous| previous.parts.start < job.parts.start);
        let sql = r#"select "mcp".write_job(
            $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22)"#;
        let parameters: &[Parameter<'_>] = &[
            (&job.queue, Type::TEXT),
            (&job.id, Type::TEXT),
            (&job.tenant, Type::TEXT),
            (&job.caller, Type::TEXT),
            (&job.tool, Type::TEXT),
            (&job.status.as_str(), Type::TEXT),
            (&job.lane(), Type::TEXT),
            (&job.due.map(int), Type::INT8),
            (&int(job.expires), Type::INT8),
            (&job.position(), Type::TEXT),
            (&int(job.version), Type::INT8),
            (&job.to_bytes(), Type::BYTEA),
            (&previous.map(|job| int(job.version)), Type::INT8),
            (&parts, Type::BYTEA_ARRAY),
            (&int(write.first_part()), Type::INT8),
            (&drop_below.map(|_| int(job.parts.start)), Type::INT8),
            (&write.quota.map(int), Type::INT8),
            (&open, Type::TEXT_ARRAY),
            (&Job::first_position(write.now), Type::TEXT),
            (&Vec::from(job.accounts()), Type::TEXT_ARRAY),
            (&int(job.charged_until()), Type::INT8),
            (&write.growth(), Type::INT8),
        ];
        let rows = match self.0.write_job(sql, parameters).await {
            Err(error) if error.is_permanent() => return Ok(Written::Rejected(error.into())),
            rows => rows?,
        };
        match rows.first().map(|row| row.try_get(0)).transpose()? {
            Some("stored") => Ok(Written::Stored),
            Some("conflict") => Ok(Written::Conflict),
            Some("over quota") => Ok(Written::OverQuota),
            _ => Err("the function `write_job` gave an answer that this version does not know".into()),
        }
    }

    async fn head(&self, queue: &str, id: &str) -> Result<Option<Bytes>, BoxError> {
        let sql = r#"select head from "mcp".jobs where queue = $1 and id = $2"#;
        Ok(self.blobs(sql, &[(&queue, Type::TEXT), (&id, Type::TEXT)]).await?.pop())
    }

    async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, BoxError> {
        let sql = r#"select bytes from "mcp".parts
            where queue = $1 and id = $2 and number >= $3 and number < $4 order by number"#;
        let parameters: &[Parameter<'_>] = &[
            (&job.queue, Type::TEXT),
            (&job.id, Type::TEXT),
            (&int(numbers.start), Type::INT8),
            (&int(numbers.end), Type::INT8),
        ];
        self.blobs(sql, parameters).await
    }

    async fn due(&self, due: Due<'_>) -> Result<Vec<Bytes>, BoxError> {
        let parameters: &[Parameter<'_>] = &[
            (&due.queue, Type::TEXT),
            (&due.after, Type::TEXT),
            (&int(due.lanes), Type::INT8),
            (&int(due.per_lane), Type::INT8),
            (&int(due.now), Type::INT8),
        ];
        self.blobs(r#"select * from "mcp".due_jobs($1, $2, $3, $4, $5)"#, parameters)
            .await
    }

    async fn list(&self, listing: Listing<'_>) -> Result<Vec<Bytes>, BoxError> {
        // It is planned for each call, with its values, so the filters that are null drop out.
        let sql = r#"select head from "mcp".jobs
            where queue = $1 and status = $2 and place < $3 and place > $4
              and ($5 is null or tenant = $5) and ($6 is null or caller = $6) and ($7 is null or tool = $7)
            order by place desc limit $8"#;
        let parameters: &[Parameter<'_>] = &[
            (&listing.queue, Type::TEXT),
            (&listing.status.as_str(), Type::TEXT),
            (&listing.before, Type::TEXT),
            (&Job::first_position(listing.now), Type::TEXT),
            (&listing.tenant, Type::TEXT),
            (&listing.caller, Type::TEXT),
            (&listing.tool, Type::TEXT),
            (&int(listing.limit), Type::INT8),
        ];
        self.blobs(sql, parameters).await
    }

    async fn total(&self, queue: &str, status: Status, now: u64) -> Result<u64, BoxError> {
        let sql = r#"select count(*) from "mcp".jobs where queue = $1 and status = $2 and place > $3"#;
        let parameters: &[Parameter<'_>] = &[
            (&queue, Type::TEXT),
            (&status.as_str(), Type::TEXT),
            (&Job::first_position(now), Type::TEXT),
        ];
        unsigned(&self.row(sql, parameters).await?, 0)
    }

    async fn stored_bytes(&self, job: &Job, now: u64) -> Result<[u64; 3], BoxError> {
        let sql = r#"select coalesce(sum(bytes) filter (where account = $3), 0)::bigint,
                coalesce(sum(bytes) filter (where account = $4), 0)::bigint,
                coalesce(sum(bytes) filter (where account = $5), 0)::bigint
            from "mcp".accounts where queue = $1 and charged_until > $2 and account in ($3, $4, $5)"#;
        let [all, tenant, caller] = job.accounts();
        let parameters: &[Parameter<'_>] = &[
            (&job.queue, Type::TEXT),
            (&int(now), Type::INT8),
            (&all, Type::TEXT),
            (&tenant, Type::TEXT),
            (&caller, Type::TEXT),
        ];
        let row = self.row(sql, parameters).await?;
        Ok([unsigned(&row, 0)?, unsigned(&row, 1)?, unsigned(&row, 2)?])
    }

    async fn publish(&self, message: &str) -> Result<(), BoxError> {
        self.0
            .query(r#"select "mcp".publish($1)"#, &[(&message, Type::TEXT)])
            .await?;
        Ok(())
    }

    async fn subscribe(&self, signals: Signals) -> Result<Infallible, BoxError> {
        let newest = r#"select coalesce(max(number), 0) from "mcp".signals"#;
        let mut last: i64 = self.row(newest, &[]).await?.try_get(0)?;
        signals.send(Signal::Subscribed);
        loop {
            // The last one that was read comes again, unless it has expired. Then later ones come in its place.
            let sql = r#"select number, case when number > $1 then message end from "mcp".signals
                where number >= $1 order by number limit $2"#;
            let rows = self
                .0
                .query(sql, &[(&last, Type::INT8), (&SIGNAL_BATCH, Type::INT8)])
                .await?;
            if rows.is_empty() && last > 0 {
                return Err("the database has lost signals, as one does that is restored".into());
            }
            for row in &rows {
                if let Some(message) = row.try_get::<_, Option<&str>>(1)? {
                    last += 1;
                    if row.try_get::<_, i64>(0)? != last {
                        return Err("signals expired before this instance had read them".into());
                    }
                    signals.send(Signal::Message(message.as_bytes()));
                }
            }
            if int(rows.len()) < SIGNAL_BATCH {
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

impl RateStore for Postgres {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        let window = int(allowance.window().as_millis().clamp(1, MAX_WINDOW));
        let key = Sha256::digest(format!("v1 {window} {}", allowance.key()));
        let parameters: &[Parameter<'_>] = &[(&&key[..], Type::BYTEA), (&window, Type::INT8)];
        let row = self
            .row(r#"select * from "mcp".count_request($1, $2)"#, parameters)
            .await?;
        Ok(Usage::new(
            unsigned(&row, 0)?,
            Duration::from_millis(unsigned(&row, 1)?),
        ))
    }
}
