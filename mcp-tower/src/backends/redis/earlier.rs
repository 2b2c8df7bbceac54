//! Tasks in record format 1: one hash each, which expires with its task, beside a stream of their ids.

use std::time::{Duration, SystemTime};

use mcp_core::BoxError;
use mcp_core::tasks::{Record, TaskStore};

use super::store::{MAX_EXPIRY_MS, Store, script};

/// A command may run twice, so each write has a random token by which its second run knows the first.
const WRITE: &str = "\
local stored = redis.call('HMGET', KEYS[1], 'version', 'token')
if stored[2] == ARGV[2] then return 1 end
if tonumber(stored[1] or 0) + 1 ~= tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'version', ARGV[1], 'token', ARGV[2], 'expires', ARGV[3], 'bytes', ARGV[4])
redis.call('PEXPIRE', KEYS[1], ARGV[5])
return 1";

fn name(store: &Store, key: &str) -> String {
    store.name(format_args!("task:{key}"))
}

/// How many keys of the database are looked at in one command.
const SCAN_BATCH: usize = 1000;

pub(super) struct EarlierTasks(pub(super) Store);

impl TaskStore for EarlierTasks {
    async fn read(&self, key: &str) -> Result<Option<Record>, BoxError> {
        read(&self.0, key).await
    }

    async fn write(&self, key: &str, record: Record) -> Result<bool, BoxError> {
        write(&self.0, key, record).await
    }

    /// The stream shows that there may be records, so a database that never had any is not scanned.
    async fn keys(&self) -> Result<Vec<String>, BoxError> {
        let store = &self.0;
        let (stream, prefix) = (store.name(format_args!("tasks")), name(store, ""));
        if !store.run(&redis::Cmd::exists(&stream)).await? {
            return Ok(Vec::new());
        }
        let pattern: String = prefix.chars().flat_map(|mark| ['\\', mark]).chain(['*']).collect();
        let (mut keys, mut cursor) = (Vec::new(), 0_u64);
        loop {
            let mut command = redis::cmd("SCAN");
            command
                .arg(cursor)
                .arg("MATCH")
                .arg(&pattern)
                .arg("COUNT")
                .arg(SCAN_BATCH);
            let found: Vec<String>;
            (cursor, found) = store.run(&command).await?;
            keys.extend(
                found
                    .iter()
                    .filter_map(|key| key.strip_prefix(&prefix))
                    .map(str::to_owned),
            );
            if cursor == 0 {
                break;
            }
        }
        if keys.is_empty() {
            store.run::<()>(&redis::Cmd::del(&stream)).await?;
        }
        Ok(keys)
    }
}

async fn read(store: &Store, key: &str) -> Result<Option<Record>, BoxError> {
    let mut command = redis::cmd("HMGET");
    command.arg(name(store, key)).arg(&["version", "expires", "bytes"]);
    let fields: (Option<u64>, Option<u64>, Option<Vec<u8>>) = store.run(&command).await?;
    match fields {
        (None, None, None) => Ok(None),
        (Some(version), Some(expires_ms), Some(bytes)) => {
            let expires_at = SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(expires_ms));
            let expires_at = expires_at.ok_or("a task's record in Redis has an impossible expiry")?;
            Ok(Some(Record::new(version, bytes, expires_at)))
        }
        _ => Err("a task's record in Redis lacks a field".into()),
    }
}

async fn write(store: &Store, key: &str, record: Record) -> Result<bool, BoxError> {
    let token = getrandom::u64().map_err(|error| error.to_string())?;
    let expires_ms = millis_between(SystemTime::UNIX_EPOCH, record.expires_at());
    // Redis is told how long, not until when, so a clock of its own that is ahead deletes nothing early.
    let remaining_ms = millis_between(SystemTime::now(), record.expires_at()).max(1);

    let mut command = script(WRITE, &name(store, key));
    command
        .arg(record.version())
        .arg(token)
        .arg(expires_ms)
        .arg(&record.bytes()[..])
        .arg(remaining_ms.min(MAX_EXPIRY_MS));
    store.run(&command).await
}

fn millis_between(start: SystemTime, end: SystemTime) -> u64 {
    let time = end.duration_since(start).unwrap_or_default();
    time.as_millis().try_into().unwrap_or(u64::MAX)
}
