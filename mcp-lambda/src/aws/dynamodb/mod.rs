//! What instances share, in one table.
//!
//! Every item has its key in `pk`, its format in `format`, and in `expires` the second at which it may be deleted.
//! Format 1 is:
//!
//! | `pk` | Other attributes |
//! |---|---|
//! | `job#QUEUE#ID` | `version`, `head`, and for the index `list`, `place`, `tenant`, `caller`, `tool`, `lane` and `due` |
//! | `label#QUEUE#LABEL#ID` | For the index `list` and `place`, until the job ends, and `job`, the key of its head |
//! | `part#QUEUE#ID#NUMBER` | `bytes` |
//! | `open#QUEUE#CALLER` | `jobs`, the set of those that count toward the caller's quota |
//! | `bytes#QUEUE#ACCOUNT` | `until` and a time, for the bytes that count until then |
//! | `signal#latest`, `signal#NUMBER` | `number`; `message` |
//! | `rate#`, the window in milliseconds, `#`, and the SHA-256 of the allowance's key | `requests`, and the millisecond at which the window `closes` |
//! | `task#KEY`, `task-scan` | `version`, and a record to import in `bytes`; none |

mod accounts;
mod counts;
mod earlier;
mod index;
mod jobs;
mod signals;
mod table;

use std::convert::Infallible;
use std::fmt;
use std::ops::Range;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::Client;
use bytes::Bytes;
use mcp_tower::backend::{Backend, Due, Job, Listing, Signals, Write, Written};
use mcp_tower::tasks::{Status, TaskStore};
use mcp_tower::{Allowance, BoxError, RateStore, Usage};

use self::earlier::EarlierTasks;
use self::table::Table;
use super::sdk;

/// An item holds 400 KB.
const MAX_PART_SIZE: usize = 350_000;

/// A DynamoDB table, as a server's [backend](mcp_tower::Builder::backend).
///
/// Its partition key must be the string `pk`, with no sort key, and its time to live the attribute `expires`. Its global
/// index `jobs` has the string keys `list` and `place`, and projects all attributes. The function needs
/// `dynamodb:GetItem`, `PutItem`, `UpdateItem` and `Scan` on the table, and `dynamodb:Query` on the index.
#[derive(Clone)]
pub struct DynamoDb(Table);

impl DynamoDb {
    /// The table with this name or ARN. Nothing is asked of it yet.
    ///
    /// # Errors
    ///
    /// If the name is empty, or no region is configured.
    pub async fn new(table: impl Into<String>) -> Result<Self, BoxError> {
        Self::with_config(table, &sdk::load().await?)
    }

    /// Like [`new`](Self::new), with your own region, credentials and endpoint.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_config(table: impl Into<String>, config: &SdkConfig) -> Result<Self, BoxError> {
        let name = table.into();
        if name.is_empty() {
            return Err("the name of the DynamoDB table is empty".into());
        }
        let client = Client::new(&sdk::complete(config)?);
        Ok(Self(Table { client, name }))
    }
}

impl Backend for DynamoDb {
    async fn write(&self, write: Write<'_>) -> Result<Written, BoxError> {
        let written = jobs::write(&self.0, write).await?;
        let settling = async {
            if write.growth() != 0 {
                accounts::add(&self.0, write.job, write.growth(), write.now).await?;
            }
            jobs::empty_dropped_parts(&self.0, write).await
        };
        if matches!(written, Written::Stored)
            && let Err(error) = settling.await
        {
            let (task_id, cause) = (&write.job.id, mcp_tower::Error::from(error).to_string());
            tracing::warn!(target: "mcp_tower::lambda", task_id, cause, "a task's bytes could not be counted or freed");
        }
        Ok(written)
    }

    async fn head(&self, queue: &str, id: &str) -> Result<Option<Bytes>, BoxError> {
        jobs::read_head(&self.0, queue, id).await
    }

    async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, BoxError> {
        jobs::read_parts(&self.0, job, numbers).await
    }

    async fn due(&self, due: Due<'_>) -> Result<Vec<Bytes>, BoxError> {
        index::due(&self.0, due).await
    }

    async fn list(&self, listing: Listing<'_>) -> Result<Vec<Bytes>, BoxError> {
        index::list(&self.0, listing).await
    }

    async fn total(&self, queue: &str, status: Status, now: u64) -> Result<u64, BoxError> {
        index::total(&self.0, queue, status, now).await
    }

    async fn stored_bytes(&self, job: &Job, now: u64) -> Result<[u64; 3], BoxError> {
        accounts::read(&self.0, job, now).await
    }

    async fn publish(&self, message: &str) -> Result<(), BoxError> {
        signals::publish(&self.0, message).await
    }

    async fn subscribe(&self, signals: Signals) -> Result<Infallible, BoxError> {
        signals::subscribe(&self.0, signals).await
    }

    fn max_part_size(&self) -> usize {
        MAX_PART_SIZE
    }

    fn earlier_tasks(&self) -> Option<impl TaskStore + use<>> {
        Some(EarlierTasks(self.0.clone()))
    }
}

impl RateStore for DynamoDb {
    async fn count(&self, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
        counts::count(&self.0, allowance).await
    }
}

impl fmt::Debug for DynamoDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DynamoDb")
            .field("table", &self.0.name)
            .finish_non_exhaustive()
    }
}
