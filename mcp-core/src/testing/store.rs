//! The test that every task store must pass.

use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;

use crate::backend::store::{Record, TaskStore};
use crate::handler::error::BoxError;
use crate::handler::questions::random;

const RACERS: u8 = 16;

/// What the smallest store that this library comes with can hold.
const LARGE: usize = 350_000;

/// Checks that a store keeps its contract. It writes a few records under random keys, which expire within an hour.
///
/// ```no_run
/// # use mcp_core as mcp_tower;
/// # async fn example(postgres: impl mcp_tower::tasks::TaskStore) {
/// mcp_tower::testing::check_task_store(&postgres).await.unwrap();
/// # }
/// ```
///
/// # Errors
///
/// The store's own, or one that says which part of the contract it broke.
pub async fn check_task_store(store: &impl TaskStore) -> Result<(), BoxError> {
    let unique = u128::from_le_bytes(random().map_err(|error| error.to_string())?);
    let key = |name: &str| format!("check.{name}-_.{unique:080x}");
    check_versions(store, &key("versions")).await?;
    check_keys_differ_by_case(store, &key("Case"), &key("case")).await?;
    for version in 1..=3 {
        check_race(store, &key("race"), version).await?;
    }
    Ok(())
}

fn record(version: u64, bytes: Vec<u8>) -> Record {
    Record::new(version, bytes, SystemTime::now() + Duration::from_secs(3600))
}

fn expect(holds: bool, rule: &str) -> Result<(), BoxError> {
    if holds {
        Ok(())
    } else {
        Err(format!("the store breaks its contract: {rule}").into())
    }
}

async fn expect_stored(store: &impl TaskStore, key: &str, written: &Record) -> Result<(), BoxError> {
    let read = store
        .read(key)
        .await?
        .ok_or("the store breaks its contract: a record that was written is missing")?;
    expect(
        read.version() == written.version(),
        "a read must give the version that was last written",
    )?;
    expect(
        read.bytes() == written.bytes(),
        "a read must give the bytes that were last written",
    )?;
    let drift = read
        .expires_at()
        .duration_since(written.expires_at())
        .unwrap_or_else(|early| early.duration());
    expect(
        drift <= Duration::from_secs(1),
        "a read must give the expiry that was written, to the second",
    )
}

async fn check_versions(store: &impl TaskStore, key: &str) -> Result<(), BoxError> {
    expect(
        store.read(key).await?.is_none(),
        "a key that was never written has no record",
    )?;
    expect(
        !store.write(key, record(2, vec![0])).await?,
        "version 2 must be refused where there is no record",
    )?;
    let every_byte = |length| (0..=u8::MAX).cycle().take(length).collect();
    for (version, length) in [(1, 256), (2, LARGE), (3, 1)] {
        let written = record(version, every_byte(length));
        expect(
            store.write(key, written.clone()).await?,
            "the next version must be stored",
        )?;
        for wrong in [1, version, version + 2] {
            expect(
                !store.write(key, record(wrong, vec![7])).await?,
                "any version but the next must be refused",
            )?;
        }
        expect_stored(store, key, &written).await?;
    }
    Ok(())
}

async fn check_keys_differ_by_case(store: &impl TaskStore, one: &str, other: &str) -> Result<(), BoxError> {
    store.write(one, record(1, vec![1])).await?;
    expect(
        store.read(other).await?.is_none(),
        "keys that differ in case are different keys",
    )
}

async fn check_race(store: &impl TaskStore, key: &str, version: u64) -> Result<(), BoxError> {
    let racers: Vec<_> = (0..RACERS).map(|racer| record(version, vec![racer])).collect();
    let won = try_join_all(racers.iter().map(|racer| store.write(key, racer.clone()))).await?;
    let winners: Vec<_> = racers.iter().zip(won).filter(|(_, has_won)| *has_won).collect();
    expect(
        winners.len() == 1,
        "of several writes of one version at once, exactly one must be stored",
    )?;
    expect_stored(store, key, winners[0].0).await
}
