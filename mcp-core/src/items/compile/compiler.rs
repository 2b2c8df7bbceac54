//! What the checks of a server's definitions, or of a catalog's, share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jsonschema::PatternCache;

use super::report::{Report, SourceLocation};
use crate::handler::guard::Guard;
use crate::handler::interceptor::DynInterceptor;
use crate::handler::item::ItemKind;
use crate::items::definition::Tool;
use crate::items::registry::{Entry, Registry};

#[derive(Default)]
pub(crate) struct Compiler {
    pub(crate) report: Report,
    pub(crate) keep_derived_schemas: bool,
    pub(crate) guards: Vec<Arc<dyn Guard>>,
    pub(crate) output_guards: Vec<Arc<dyn Guard>>,
    pub(crate) interceptors: Vec<Arc<dyn DynInterceptor>>,
    /// `None` on a server without tasks.
    pub(crate) tasks: Option<TaskRules>,
    /// Whether an extension serves bundles of files.
    pub(crate) takes_bundles: bool,
    pub(crate) takes_events: bool,
    pub(crate) tool_passes: Vec<ToolPass>,
    pub(super) patterns: PatternCache,
    /// About how much memory a catalog's given schemas can take once compiled, since this was last taken.
    pub(crate) schema_bytes: usize,
    pub(super) taken: Taken,
    /// What the fixed items have taken, if this compiles a catalog.
    pub(super) fixed: Option<Arc<Taken>>,
}

type Taken = HashMap<(ItemKind, String), SourceLocation>;

/// What a server's tasks mean for the tools that use them.
#[derive(Clone, Copy)]
pub(crate) struct TaskRules {
    pub(crate) lifetime: Duration,
    /// Whether such a tool may return a task's id as its text.
    pub(crate) has_fallback_tools: bool,
}

/// What an extension does to tools, fixed or in a catalog.
#[derive(Clone, Copy)]
pub(crate) struct ToolPass {
    /// Changes a definition before it is compiled.
    pub(crate) prepare: fn(&mut Tool),
    /// Reports and removes the entries that do not fit the others, or a catalog's fixed items.
    pub(crate) check: fn(&mut Vec<Entry>, Option<&Registry>, &mut Report),
}

impl Compiler {
    /// Checks the entries together, once all are compiled.
    pub(crate) fn check_all(&mut self, entries: &mut Vec<Entry>, fixed: Option<&Registry>) {
        for pass in &self.tool_passes {
            (pass.check)(entries, fixed, &mut self.report);
        }
    }

    /// Ends the compiling of the fixed items, and keeps what catalogs need of it.
    pub(crate) fn fix(mut self) -> Self {
        self.fixed = Some(Arc::new(std::mem::take(&mut self.taken)));
        self
    }

    /// A compiler with the same policy, whose items cannot have the names of the fixed ones.
    pub(crate) fn for_catalog(&self, report: Report) -> Self {
        Self {
            report,
            keep_derived_schemas: self.keep_derived_schemas,
            guards: self.guards.clone(),
            output_guards: self.output_guards.clone(),
            interceptors: self.interceptors.clone(),
            tasks: self.tasks,
            takes_bundles: self.takes_bundles,
            takes_events: self.takes_events,
            tool_passes: self.tool_passes.clone(),
            fixed: self.fixed.clone(),
            ..Self::default()
        }
    }
}
