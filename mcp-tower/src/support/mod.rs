//! What knows nothing of MCP.

pub(crate) mod callback;
pub(crate) mod util;
