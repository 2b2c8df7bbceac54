//! Tasks that instances share through Redis or Postgres.

mod app;
mod chaos;
mod instances;
mod journal;
mod process;
mod redis;
mod samples;
mod workers;
