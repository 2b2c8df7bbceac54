//! What the instances of a server share, and its form in memory.

pub(crate) mod changes;
