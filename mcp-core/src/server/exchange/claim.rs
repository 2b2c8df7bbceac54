//! Lets a `requestState` have its effect once.

use std::convert::Infallible;

use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::shared::Exchange;
use crate::backend::{RecordKey, RecordStore};
use crate::handler::error::Error;

/// How many used states a process remembers, where there is no backend.
const MAX_USED: usize = 100_000;

/// A record outlives its state by this many milliseconds, for an instance whose clock is behind.
const CLOCK_ALLOWANCE: u64 = 60_000;

/// Its JSON is format 1 of a state's record.
#[derive(Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Use {
    Claimed,
    Released,
}

/// The right to act on a state. Unless it is released, nobody has it again.
pub(super) enum Claim<'a> {
    InProcess(&'a Cache<[u8; 32], ()>, [u8; 32]),
    InBackend(&'a RecordStore, RecordKey),
}

impl<'a> Claim<'a> {
    /// `None` if the state has been used.
    pub(super) async fn take(exchange: &'a Exchange, state: &str, expires: u64) -> Result<Option<Self>, Error> {
        let records = &exchange.server.records;
        if !records.is_per_process() {
            let key = RecordKey::new(
                "state",
                state,
                exchange.caller(),
                expires.saturating_add(CLOCK_ALLOWANCE),
            );
            let claim = |before| (before != Some(Use::Claimed)).then_some(Use::Claimed);
            let claimed = records.update(&key, claim).await?;
            return Ok(claimed.map(|_| Self::InBackend(records, key)));
        }
        let used = exchange.server.used_states.get_or_init(|| Cache::new(MAX_USED));
        let (digest, mut claim) = (Sha256::digest(state).into(), None);
        let Ok(()) = used.get_or_insert_with(&digest, || {
            claim = Some(Self::InProcess(used, digest));
            Ok::<_, Infallible>(())
        });
        Ok(claim)
    }

    pub(super) async fn release(self) {
        match self {
            Self::InProcess(used, digest) => _ = used.remove(&digest),
            // If this fails, the state stays used, which repeats nothing.
            Self::InBackend(records, key) => _ = records.update(&key, |_| Some(Use::Released)).await,
        }
    }
}
