//! What knows nothing of MCP.

pub(crate) mod callback;
pub(crate) mod lazy_timer;
pub(crate) mod util;
