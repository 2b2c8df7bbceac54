//! What knows nothing of MCP: JSON that every reader takes alike, shares of a limit, time, and catching panics.

pub(crate) mod json;
pub(crate) mod limits;
pub(crate) mod time;
pub(crate) mod unwind;
pub(crate) mod uri_path;
pub(crate) mod util;
