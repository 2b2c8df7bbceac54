//! Limits how many unfinished tasks a caller has on all instances together, with nothing but the store's own writes.
//!
//! A caller has as many slots as it may have tasks. A slot names the task that last took it, and is free again once
//! that task has ended. Its record is format 1: the JSON of [`Slot`], under the key `slot.`, the owner's digest, a dot
//! and the slot's number.

use serde::{Deserialize, Serialize};

use super::records::Records;
use super::task::instant;
use crate::backend::store::Record;
use crate::handler::error::{CallError, Error};
use crate::handler::questions::{digest, random};
use crate::support::time::now_millis;

/// A slot is taken just before its task is stored, so for this many milliseconds a missing task counts as unfinished.
const GRACE: u64 = 30_000;

#[derive(Deserialize, Serialize)]
struct Slot {
    format: u8,
    task: String,
    taken: u64,
}

/// Takes one of `owner`'s `count` slots for the task `id`.
pub(super) async fn take(records: &Records, owner: &str, count: usize, id: &str, expires: u64) -> Result<(), Error> {
    let owner = digest(owner.into());
    let ours = serde_json::to_vec(&Slot {
        format: 1,
        task: id.to_owned(),
        taken: now_millis(),
    })?;
    // Starting anywhere keeps a caller's concurrent requests out of one another's way.
    let first = usize::from_le_bytes(random()?) % count.max(1);
    for number in (first..count).chain(0..first) {
        let key = format!("slot.{owner}.{number}");
        let record = records.read_record(&key).await?;
        if let Some(record) = &record
            && is_in_use(records, &serde_json::from_slice(record.bytes())?).await?
        {
            continue;
        }
        let version = record.map_or(0, |record| record.version());
        let next = Record::new(version + 1, ours.clone(), instant(expires));
        if records.write_record(&key, next).await? {
            return Ok(());
        }
    }
    Err(CallError::TooManyTasks { limit: count }.into())
}

async fn is_in_use(records: &Records, slot: &Slot) -> Result<bool, Error> {
    match records.read(&slot.task).await {
        Ok(Some(stored)) => Ok(!stored.task.has_ended()),
        Ok(None) => Ok(now_millis() < slot.taken + GRACE),
        // A task that cannot be opened, as after a change of keys, will never run.
        Err(error) if matches!(error.inner(), CallError::Internal) => Ok(false),
        Err(error) => Err(error),
    }
}
