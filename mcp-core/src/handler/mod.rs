//! What application code sees: the caller, the context, outputs, errors, hooks and questions.

pub(crate) mod caller;
pub(crate) mod context;
pub(crate) mod error;
pub(crate) mod guard;
pub(crate) mod interceptor;
pub(crate) mod item;
pub(crate) mod origin;
pub(crate) mod output;
pub(crate) mod questions;
