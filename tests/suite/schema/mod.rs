//! Schemas: what is published, and how arguments are held to it.

mod arguments;
mod blanks;
mod cost;
mod effort;
mod for_clients;
mod formats;
mod numbers;
mod patterns;
mod portability;
mod published;
mod reading;
pub(crate) mod shapes;
