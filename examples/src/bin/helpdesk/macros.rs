//! Each tenant's macros, and the rules for them.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, ensure};
use mcp_tower::{Change, Notifier};
use rusqlite::{Connection, OptionalExtension};
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_MACROS: u32 = 100;
/// The longest tool name that every client accepts.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 1024;
const MAX_TEXT_BYTES: usize = 16 * 1024;

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Macro {
    /// The new tool's name: 1 to 64 ASCII letters, digits, `_` or `-`.
    pub(crate) name: String,
    /// When to use the tool.
    pub(crate) description: String,
    /// What the tool returns.
    pub(crate) text: String,
}

impl Macro {
    /// The help desk's own limits, which are tighter than those of a catalog.
    pub(crate) fn check(&self) -> Result<(), Mistake> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=MAX_NAME).contains(&self.name.len()) || !self.name.bytes().all(is_allowed) {
            Err(Mistake::BadName)
        } else if self.description.len() > MAX_DESCRIPTION_BYTES {
            Err(Mistake::LongDescription)
        } else if self.text.len() > MAX_TEXT_BYTES {
            Err(Mistake::LongText)
        } else {
            Ok(())
        }
    }
}

/// What a caller got wrong, written for it to read.
#[derive(Debug)]
pub(crate) enum Mistake {
    BadName,
    LongDescription,
    LongText,
    TooMany,
    NoSuchMacro,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadName => write!(f, "`name` must be 1 to {MAX_NAME} ASCII letters, digits, `_` or `-`"),
            Self::LongDescription => write!(f, "`description` may have at most {MAX_DESCRIPTION_BYTES} bytes"),
            Self::LongText => write!(f, "`text` may have at most {MAX_TEXT_BYTES} bytes"),
            Self::TooMany => write!(f, "a tenant may have {MAX_MACROS} macros; remove one first"),
            Self::NoSuchMacro => f.write_str("there is no macro of that name"),
        }
    }
}

impl std::error::Error for Mistake {}

/// A handle to the macros. Cloning is cheap.
#[derive(Clone)]
pub(crate) struct Macros {
    database: Arc<Mutex<Connection>>,
    notifier: Notifier,
}

impl Macros {
    /// No macros yet. They are gone when the process ends.
    pub(crate) fn in_memory(notifier: Notifier) -> Result<Self> {
        let database = Connection::open_in_memory()?;
        database.execute_batch(include_str!("schema.sql"))?;
        Ok(Self {
            database: Arc::new(Mutex::new(database)),
            notifier,
        })
    }

    /// A number that changes with the tenant's macros, or `None` if it has never had one.
    pub(crate) async fn version(&self, tenant: String) -> Result<Option<u64>> {
        self.transaction(move |database| {
            let sql = "SELECT version FROM versions WHERE tenant = ?";
            let version: Option<i64> = database.query_row(sql, [tenant], |row| row.get(0)).optional()?;
            Ok(version.map(u64::try_from).transpose()?)
        })
        .await
    }

    pub(crate) async fn list(&self, tenant: String) -> Result<Vec<Macro>> {
        self.transaction(move |database| {
            let mut query =
                database.prepare("SELECT name, description, text FROM macros WHERE tenant = ? ORDER BY name")?;
            let rows = query.query_map([tenant], |row| {
                Ok(Macro {
                    name: row.get(0)?,
                    description: row.get(1)?,
                    text: row.get(2)?,
                })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
        .await
    }

    /// Adds a macro, or replaces the one of its name.
    pub(crate) async fn define(&self, tenant: String, new: Macro) -> Result<()> {
        self.change(tenant, move |database, tenant| {
            let sql = "SELECT count(*) FROM macros WHERE tenant = ? AND name != ?";
            let others: u32 = database.query_row(sql, (tenant, &new.name), |row| row.get(0))?;
            ensure!(others < MAX_MACROS, Mistake::TooMany);
            let sql = "INSERT OR REPLACE INTO macros VALUES (?, ?, ?, ?)";
            database.execute(sql, (tenant, new.name, new.description, new.text))?;
            Ok(())
        })
        .await
    }

    pub(crate) async fn remove(&self, tenant: String, name: String) -> Result<()> {
        self.change(tenant, move |database, tenant| {
            let removed = database.execute("DELETE FROM macros WHERE tenant = ? AND name = ?", (tenant, name))?;
            ensure!(removed > 0, Mistake::NoSuchMacro);
            Ok(())
        })
        .await
    }

    /// Commits `work` with a new version, and only then tells the tenant, so that a client that lists again sees it.
    async fn change<F>(&self, tenant: String, work: F) -> Result<()>
    where
        F: FnOnce(&Connection, &str) -> Result<()> + Send + 'static,
    {
        let change = Change::Tools.for_tenant(&tenant);
        self.transaction(move |database| {
            work(database, &tenant)?;
            let sql = "INSERT INTO versions VALUES (?, 1) ON CONFLICT DO UPDATE SET version = version + 1";
            database.execute(sql, [tenant])?;
            Ok(())
        })
        .await?;
        // The change is already committed, so failing to announce it must not fail the request.
        if let Err(error) = self.notifier.announce(change).await {
            tracing::warn!(cause = %error, "a change was not announced");
        }
        Ok(())
    }

    /// Runs `work` on a thread that may block, and keeps its changes only if it succeeds.
    async fn transaction<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Result<T> + Send + 'static,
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
        task.await?
    }
}
