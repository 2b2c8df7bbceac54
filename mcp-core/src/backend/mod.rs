//! What the instances of a server share, and its form in memory.

pub(crate) mod changes;
pub(crate) mod memory;
pub(crate) mod store;
