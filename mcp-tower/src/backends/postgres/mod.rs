//! What instances share through Postgres.

mod backend;
mod database;
mod definition;
mod target;

pub use definition::{Postgres, PostgresError};
