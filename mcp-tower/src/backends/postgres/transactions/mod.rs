//! A transaction for each call, on the application's own pool.

#[cfg(feature = "events")]
mod outbox;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use deadpool_postgres::{Object, Pool};
use mcp_core::{CallInfo, Error, Interceptor, Next, Reply};
use scopeguard::ScopeGuard;
use tokio::sync::OnceCell;

/// `SELECT` fails if the handler ignored an error, where `COMMIT` would roll back in silence.
const COMMIT: &str = "SELECT; COMMIT";

/// An interceptor that gives each call a [`Transaction`], from a pool of `deadpool-postgres` 0.15.
///
/// The transaction begins when the handler first asks for it, and the tools that it calls share it. It is committed if the
/// reply is no error, and has passed the output guards, the schema and the size limit. What the handler emits is
/// committed with it.
///
/// ```
/// use mcp_tower::{Builder, NoArgs, Tool, Transaction, Transactions};
///
/// fn with_drafts(server: Builder, pool: deadpool_postgres::Pool) -> Builder {
///     server.interceptor(Transactions::new(pool)).tool(Tool::new("void", "Void all drafts."), async |_: NoArgs, cx| {
///         Transaction::of(&cx).await?.execute("DELETE FROM drafts", &[]).await?;
///         Ok(())
///     })
/// }
/// ```
pub struct Transactions {
    pool: Pool,
    #[cfg(feature = "events")]
    sweeper: outbox::Sweeper,
}

impl Transactions {
    /// Takes connections from this pool, only for the calls that use one.
    pub fn new(pool: Pool) -> Self {
        Self {
            pool,
            #[cfg(feature = "events")]
            sweeper: outbox::Sweeper::default(),
        }
    }
}

impl Interceptor for Transactions {
    async fn around(&self, call: &CallInfo, next: Next<'_>) -> Result<Reply, Error> {
        if call.has_value_where(|outer: &Loan| std::ptr::eq(outer.pool.manager(), self.pool.manager())) {
            return next.run().await;
        }
        let loan = Arc::new(Loan {
            pool: self.pool.clone(),
            transaction: OnceCell::new(),
            #[cfg(feature = "events")]
            outbox: mcp_core::internal::Outbox::of(call),
        });
        #[cfg(feature = "events")]
        self.sweeper.start(&self.pool, call);
        let reply = loan.run(next).await;
        if reply.is_ok() {
            loan.commit().await?;
        } else if let Some(transaction) = loan.transaction.get() {
            // If this fails the connection is closed, which does the same.
            _ = transaction.end("ROLLBACK").await;
        }
        reply
    }
}

/// What a call is lent.
struct Loan {
    pool: Pool,
    transaction: OnceCell<Transaction>,
    #[cfg(feature = "events")]
    outbox: Option<Arc<mcp_core::internal::Outbox>>,
}

impl Loan {
    async fn run(self: &Arc<Self>, next: Next<'_>) -> Result<Reply, Error> {
        #[cfg(feature = "events")]
        if let Some(outbox) = &self.outbox {
            return outbox.run(next, self).await;
        }
        next.run_with_value(self).await
    }

    async fn transaction(&self) -> Result<&Transaction, Error> {
        self.transaction.get_or_try_init(|| self.begin()).await
    }

    async fn begin(&self) -> Result<Transaction, Error> {
        let connection = Connection {
            client: self.pool.get().await?,
            has_ended: AtomicBool::new(false),
        };
        let transaction = Transaction(Arc::new(scopeguard::guard(connection, Connection::release)));
        transaction.batch_execute("BEGIN").await?;
        Ok(transaction)
    }

    async fn commit(&self) -> Result<(), Error> {
        #[cfg(feature = "events")]
        if let Some(outbox) = &self.outbox
            && let events = outbox.close()
            && !events.is_empty()
        {
            let transaction = self.transaction().await?;
            let rows = outbox::store(transaction, outbox, &events).await?;
            transaction.end(COMMIT).await?;
            outbox::release(transaction, outbox, rows).await;
            return Ok(());
        }
        match self.transaction.get() {
            Some(transaction) => transaction.end(COMMIT).await,
            None => Ok(()),
        }
    }
}

/// A call's transaction, which is used as a client of `tokio-postgres` is. See [`Transactions`].
#[derive(Clone)]
pub struct Transaction(Arc<ScopeGuard<Connection, fn(Connection)>>);

impl Transaction {
    /// The transaction of this call, or of the one that it is nested in. It begins if it has yet to.
    ///
    /// # Errors
    ///
    /// An internal error, if no [`Transactions`] wraps the call, or the pool has no connection to give.
    pub async fn of(call: &CallInfo) -> Result<Self, Error> {
        let loan = call
            .value::<Loan>()
            .or(Err("this call has no transaction; add the interceptor `Transactions`"))?;
        #[cfg(feature = "events")]
        loan.outbox.iter().for_each(|outbox| outbox.open());
        loan.transaction().await.cloned()
    }

    async fn end(&self, sql: &str) -> Result<(), Error> {
        self.batch_execute(sql).await?;
        self.0.has_ended.store(true, Relaxed);
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.0.client
    }
}

struct Connection {
    client: Object,
    has_ended: AtomicBool,
}

impl Connection {
    /// One whose call was dropped halfway is closed, which rolls it back. Any other goes back to its pool.
    fn release(self) {
        if !self.has_ended.into_inner() {
            drop(Object::take(self.client));
        }
    }
}

impl fmt::Debug for Transactions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transactions").finish_non_exhaustive()
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
