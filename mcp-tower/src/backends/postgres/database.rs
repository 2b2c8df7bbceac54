//! The connections to one schema, and the upkeep of its tables.
//!
//! No statement is prepared by name, and nothing outlasts a transaction, so PgBouncer may pool in any mode but
//! `statement`. The functions in the schema keep their own plans.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, Transaction};
use mcp_core::BoxError;
use tokio::time::{Instant, timeout};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{IsolationLevel, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::target::Target;
use crate::outbound::tls;
use crate::support::util::lock;

const SCHEMA: &str = include_str!("schema.sql");
const VERSION: i32 = 1;

/// How the schema is named in this crate's SQL.
const PLACEHOLDER: &str = "\"mcp\"";

/// How long a statement may take, with the wait for a connection. It is well within the grace of a lapsed lease.
const TIMEOUT: Duration = Duration::from_secs(5);

/// How often an instance that uses the database deletes what has expired.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// Gateways forget a quiet connection without telling either end, and using it then costs a whole timeout.
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

#[derive(Clone)]
pub(super) struct Options {
    pub(super) target: Target,
    pub(super) schema: String,
    pub(super) max_connections: usize,
}

pub(super) struct Database {
    pub(super) options: Options,
    /// Jobs are written apart from the rest, so that no flood of requests keeps a worker from renewing its lease.
    job_writes: Pool,
    others: Pool,
    has_tables: AtomicBool,
    /// Whether a statement would by default not see what was committed while it waited for a lock.
    needs_read_committed: AtomicBool,
    last_sweep: Mutex<Option<Instant>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum DatabaseError {
    #[error("Postgres at {address} failed{advice}")]
    Failed {
        address: String,
        advice: &'static str,
        source: BoxError,
    },
    #[error("Postgres at {address} did not answer within {TIMEOUT:?}")]
    TimedOut { address: String },
}

impl DatabaseError {
    /// Whether the database refused the data itself: as malformed, against a constraint, or beyond a limit.
    pub(super) fn is_permanent(&self) -> bool {
        let Self::Failed { source, .. } = self else {
            return false;
        };
        code(source).is_some_and(|code| ["22", "23", "54"].iter().any(|class| code.code().starts_with(class)))
    }
}

fn code(error: &BoxError) -> Option<&SqlState> {
    error.downcast_ref::<tokio_postgres::Error>()?.code()
}

/// A connection that is closed unless its query ends, since the next would wait behind that.
struct InUse(Option<Object>);

impl Drop for InUse {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

impl Options {
    pub(super) fn sql(&self) -> String {
        self.in_schema(SCHEMA)
    }

    fn in_schema(&self, sql: &str) -> String {
        sql.replace(PLACEHOLDER, &format!("\"{}\"", self.schema))
    }
}

impl Database {
    pub(super) fn new(options: Options) -> Result<Arc<Self>, BoxError> {
        let config = &options.target.config;
        let tls = (config.get_ssl_mode() != SslMode::Disable)
            .then(|| tls::client_config(options.target.root_certificates.as_deref()))
            .transpose()?;
        let pool = |size| {
            let manager = match &tls {
                Some(tls) => Manager::new(config.clone(), MakeRustlsConnect::new(tls.clone())),
                None => Manager::new(config.clone(), NoTls),
            };
            Pool::builder(manager).max_size(size).build()
        };
        Ok(Arc::new(Self {
            job_writes: pool(options.max_connections / 2)?,
            others: pool(options.max_connections.div_ceil(2))?,
            options,
            has_tables: AtomicBool::new(false),
            needs_read_committed: AtomicBool::new(false),
            last_sweep: Mutex::default(),
        }))
    }

    /// Runs a statement, first making the tables if they are missing. It may run twice, if its connection closes.
    pub(super) async fn query(
        self: &Arc<Self>,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, DatabaseError> {
        let rows = self.run(&self.others, sql, parameters).await?;
        let mut last_sweep = lock(&self.last_sweep);
        if last_sweep.is_none_or(|at| at.elapsed() >= SWEEP_INTERVAL) {
            *last_sweep = Some(Instant::now());
            tokio::spawn(self.clone().delete_expired());
        }
        Ok(rows)
    }

    /// Like [`query`](Self::query), on the connections that write jobs.
    pub(super) async fn write_job(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, DatabaseError> {
        self.run(&self.job_writes, sql, parameters).await
    }

    async fn run(&self, pool: &Pool, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, DatabaseError> {
        let sql = self.options.in_schema(sql);
        let attempts = async {
            match self.attempt(pool, &sql, parameters).await {
                // The database may have closed an idle connection long ago and be healthy, so a new one is tried.
                Err(error) if error.downcast_ref().is_some_and(is_disconnection) => {
                    self.attempt(pool, &sql, parameters).await
                }
                answer => answer,
            }
        };
        let address = || self.options.target.to_string();
        match timeout(TIMEOUT, attempts).await {
            Ok(Ok(rows)) => Ok(rows),
            Ok(Err(source)) => Err(DatabaseError::Failed {
                address: address(),
                advice: advice(&source),
                source,
            }),
            Err(_elapsed) => {
                // The others are likely as dead.
                pool.retain(|_, _| false);
                Err(DatabaseError::TimedOut { address: address() })
            }
        }
    }

    async fn attempt(&self, pool: &Pool, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, BoxError> {
        pool.retain(|_, use_of| use_of.last_used() < MAX_SILENCE);
        let mut connection = InUse(None);
        let client = connection.0.insert(pool.get().await?);
        if !self.has_tables.load(Relaxed) {
            self.migrate(client).await?;
            self.has_tables.store(true, Relaxed);
        }
        let answer = if self.needs_read_committed.load(Relaxed) {
            let in_transaction = async {
                let transaction = read_committed(client).await?;
                let rows = transaction.query_typed(sql, parameters).await?;
                transaction.commit().await.map(|()| rows)
            };
            in_transaction.await
        } else {
            client.query_typed(sql, parameters).await
        };
        match answer.as_ref().map_err(|error| (is_disconnection(error), error.code())) {
            // After a failover the old primary still answers, but takes no writes.
            Err((true, _) | (_, Some(&SqlState::READ_ONLY_SQL_TRANSACTION))) => _ = pool.retain(|_, _| false),
            Err((
                _,
                Some(&SqlState::UNDEFINED_TABLE | &SqlState::UNDEFINED_FUNCTION | &SqlState::INVALID_SCHEMA_NAME),
            )) => {
                self.has_tables.store(false, Relaxed);
            }
            _ => drop(connection.0.take()),
        }
        Ok(answer?)
    }

    /// Instances that start together take turns. Tables that are up to date need no right to change them.
    async fn migrate(&self, client: &mut Object) -> Result<(), tokio_postgres::Error> {
        let options = &self.options;
        let transaction = read_committed(client).await?;
        let is_stricter = "select where current_setting('default_transaction_isolation') not like 'read %'";
        let is_stricter = !transaction.query_typed(is_stricter, &[]).await?.is_empty();
        self.needs_read_committed.store(is_stricter, Relaxed);
        let lock = r#"set local client_min_messages = warning;
            select pg_advisory_xact_lock(hashtextextended('mcp-tower schema "mcp"', 0))"#;
        transaction.batch_execute(&options.in_schema(lock)).await?;
        let exists = "select from pg_catalog.pg_tables where schemaname = $1 and tablename = 'versions'";
        let is_current = options.in_schema(&format!(r#"select from "mcp".versions where version >= {VERSION}"#));
        if transaction
            .query_typed(exists, &[(&options.schema, Type::TEXT)])
            .await?
            .is_empty()
            || transaction.query_typed(&is_current, &[]).await?.is_empty()
        {
            transaction.batch_execute(&options.sql()).await?;
        }
        transaction.commit().await
    }

    async fn delete_expired(self: Arc<Self>) {
        loop {
            match self
                .run(&self.others, r#"select where "mcp".delete_expired()"#, &[])
                .await
            {
                Ok(more) if more.is_empty() => return,
                Ok(_) => {}
                Err(error) => {
                    let cause = mcp_core::Error::from(error).to_string();
                    return tracing::warn!(cause, "what has expired could not be deleted");
                }
            }
        }
    }
}

async fn read_committed(client: &mut Object) -> Result<Transaction<'_>, tokio_postgres::Error> {
    let transaction = client
        .build_transaction()
        .isolation_level(IsolationLevel::ReadCommitted);
    transaction.start().await
}

fn is_disconnection(error: &tokio_postgres::Error) -> bool {
    let is_io = std::error::Error::source(error).is_some_and(|source| source.is::<std::io::Error>());
    error.is_closed() || is_io || error.code() == Some(&SqlState::ADMIN_SHUTDOWN)
}

/// What to do about the failures that come of a setting.
fn advice(error: &BoxError) -> &'static str {
    let text = format!("{error:?}");
    if text.contains("does not support TLS") {
        " (if the network is private, add `sslmode=disable` to its URL)"
    } else if text.contains("InvalidCertificate") {
        " (name its certificate authority's file with `sslrootcert` in its URL)"
    } else if code(error) == Some(&SqlState::INSUFFICIENT_PRIVILEGE) {
        " (let its user create a schema, or run `Postgres::sql` as one who may and grant the use of it)"
    } else {
        ""
    }
}
