//! What instances share through Postgres.

mod backend;
mod database;
mod definition;
mod target;
mod transactions;

pub use definition::{Postgres, PostgresError};
pub use transactions::{Transaction, Transactions};
