//! Lets a host that delivers tasks by itself run them.

use mcp_core::internal::TaskRunner;

use super::McpService;

impl McpService {
    /// What runs this service's tasks. `None` if its server has none.
    #[doc(hidden)] // For mcp-lambda, which pins this crate's version.
    pub fn task_runner(&self) -> Option<TaskRunner> {
        self.0.workers.runner().cloned()
    }
}
