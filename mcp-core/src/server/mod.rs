//! The builder, the built server, and the exchange that answers one request.

pub(crate) mod builder;
pub(crate) mod built;
pub(crate) mod exchange;
pub(crate) mod settings;
pub(crate) mod task_api;
