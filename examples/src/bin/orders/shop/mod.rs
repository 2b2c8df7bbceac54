//! The shop's data and rules.

mod catalog;
mod export;
mod history;
mod orders;
mod sales;
mod types;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use mcp_tower::events::Events;
use mcp_tower::{BoxError, Change, Notifier};
use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

pub(crate) use catalog::{Category, Table};
pub(crate) use history::{STATUS_CHANGED, StatusChange};
pub(crate) use sales::{MonthOfSales, Period};
pub(crate) use types::{NewOrder, Order, OrderId, Page, Reason, Refund, Search};

/// A handle to the shop. Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Shop {
    database: Arc<Mutex<Connection>>,
    notifier: Notifier,
    events: Events,
}

impl Shop {
    /// A shop in memory, which is gone when the process ends.
    pub(crate) fn with_demo_data(notifier: Notifier, events: Events) -> rusqlite::Result<Self> {
        let database = Connection::open_in_memory()?;
        // SQLite's own `lower` knows only ASCII.
        database.create_scalar_function("lower", 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
            Ok(call.get::<Option<String>>(0)?.map(|text| text.to_lowercase()))
        })?;
        database.execute_batch(include_str!("schema.sql"))?;
        database.execute_batch(include_str!("demo.sql"))?;
        Ok(Self {
            database: Arc::new(Mutex::new(database)),
            notifier,
            events,
        })
    }

    /// Runs `work` on a thread that may block, and keeps its changes only if it succeeds.
    async fn transaction<T, F>(&self, work: F) -> Result<T, ShopError>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T, ShopError> + Send + 'static,
    {
        let database = self.database.clone();
        let task = tokio::task::spawn_blocking(move || {
            // A panic rolled its transaction back, so the connection is still sound.
            let mut database = database.lock().unwrap_or_else(PoisonError::into_inner);
            let transaction = database.transaction()?;
            let result = work(&transaction)?;
            transaction.commit()?;
            Ok(result)
        });
        task.await.map_err(|error| ShopError::Database(error.into()))?
    }

    /// The change is already committed, so failing to announce it must not fail the request.
    async fn announce(&self, change: Change) {
        if let Err(error) = self.notifier.announce(change).await {
            tracing::warn!(cause = %error, "a change was not announced");
        }
    }
}

/// Why the shop did not do something. All but `Database` are written for the caller to read.
#[derive(Debug)]
pub(crate) enum ShopError {
    NoSuchOrder(u32),
    /// The request could never succeed.
    Invalid(String),
    /// The request does not fit the state of an order or of the stock.
    Conflict(String),
    Database(BoxError),
}

impl fmt::Display for ShopError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchOrder(id) => write!(f, "there is no order {id}"),
            Self::Invalid(message) | Self::Conflict(message) => f.write_str(message),
            Self::Database(error) => write!(f, "the database failed: {error}"),
        }
    }
}

impl std::error::Error for ShopError {}

impl From<rusqlite::Error> for ShopError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.into())
    }
}
