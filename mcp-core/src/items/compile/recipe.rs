//! What a server's builder was told that holds for its catalogs too.

use std::sync::Arc;

use super::compiler::Compiler;
use super::filter::ToolFilter;
use crate::items::registry::Registry;

pub(crate) struct Recipe {
    /// The fixed items, and their compiler.
    pub(crate) fixed: Arc<Registry>,
    pub(crate) compiler: Compiler,
    pub(crate) filter: ToolFilter,
    pub(crate) max_weight: usize,
}
