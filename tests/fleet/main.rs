//! Instances that share a real Redis or Postgres. These need outside programs, so `tests/fleet/run` runs them.

mod backend;
mod changes;
mod connecting;
mod database;
mod events;
mod instance;
mod limit;
mod orders;
mod outages;
mod postgres;
mod store;
mod tasks;
mod transactions;
mod tutorial;

use std::time::Duration;

/// Makes a test of an async function for each kind of backend.
macro_rules! on_each_backend {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn redis() {
                super::$name(crate::backend::Kind::Redis).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$name(crate::backend::Kind::Postgres).await;
            }
        }
    )*};
}
pub(crate) use on_each_backend;

/// Waits until `check` holds.
async fn eventually(what: &str, check: impl AsyncFn() -> bool) {
    let waiting = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(45), waiting)
        .await
        .unwrap_or_else(|_| panic!("never: {what}"));
}
