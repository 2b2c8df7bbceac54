//! What knows nothing of MCP.

pub(crate) mod consult;
pub(crate) mod lazy_timer;
pub(crate) mod util;
