//! Asks Redis how much memory it has, and whether it would delete jobs when that runs out.

use std::sync::Mutex;
use std::time::Duration;

use mcp_core::BoxError;
use redis::InfoDict;
use tokio::time::Instant;

use super::store::Store;
use crate::support::util::lock;

/// How long a good answer is believed.
const MAX_AGE: Duration = Duration::from_secs(5);

/// What is assumed of a server that does not say.
const UNKNOWN_MEMORY: u64 = 2 << 30;

/// When Redis last said that it evicts nothing, and its memory in bytes.
#[derive(Default)]
pub(super) struct MemorySettings(Mutex<Option<(Instant, u64)>>);

impl MemorySettings {
    /// Fails if Redis would evict keys. A hosted one may not have `CONFIG`, but has `INFO`.
    pub(super) async fn check(&self, store: &Store) -> Result<(), BoxError> {
        if lock(&self.0).is_some_and(|(at, _)| at.elapsed() < MAX_AGE) {
            return Ok(());
        }
        let info: InfoDict = store.run(redis::cmd("INFO").arg("memory")).await?;
        let bytes = |name| info.get::<u64>(name).filter(|bytes| *bytes > 0);
        let policy = info.get::<String>("maxmemory_policy").unwrap_or_default();
        if bytes("maxmemory").is_some() && policy != "noeviction" {
            let fix = "so it would delete tasks when it is full; set it to `noeviction`";
            return Err(format!("Redis at {} has `maxmemory-policy {policy}`, {fix}", store.target).into());
        }
        let memory = bytes("maxmemory").or(bytes("total_system_memory"));
        *lock(&self.0) = Some((Instant::now(), memory.unwrap_or(UNKNOWN_MEMORY)));
        Ok(())
    }

    /// Jobs take up to half.
    pub(super) fn capacity(&self) -> u64 {
        lock(&self.0).map_or(UNKNOWN_MEMORY, |(_, memory)| memory) / 2
    }
}
