//! What `mcp-tower` and `mcp-lambda` share with this crate. They pin its version, and nothing here is kept stable.

pub use crate::clock::Clock;
pub use crate::definition::{Clearing, Relay};
pub use crate::limits::{Hold, Owner, Shares};
pub use crate::schema::{Inline, Inlined, Keep, References, measure_growth, resolve_reference};
pub use crate::task_api::TaskRunner;
pub use crate::tasks::engine::Serving;
pub use crate::tasks::worker::{Handled, Stop};
pub use crate::testing::http::{TestBody, TestPeer, TestService};
pub use crate::unwind::{catch, describe, shelter};
pub use crate::uri_path::encode_path;
