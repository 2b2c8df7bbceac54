//! Runs one item. Only [`encode`] knows of the wire.
//!
//! ```text
//! resolve -> permit -> admit -> before -> confirm -> around(handler) -> review -> after
//! ```
//!
//! A name resolves to a [`Target`]. A request, a nested call and a worker all start it with [`Target::run`], and nothing
//! outside this module can reach a handler in any other way.

mod admit;
mod around;
mod confirm;
pub(crate) mod encode;
mod nested;
mod relayed;
mod replay;
mod review;
mod sequence;
mod target;

pub(crate) use sequence::{Starter, Turn};
pub(crate) use target::Target;
