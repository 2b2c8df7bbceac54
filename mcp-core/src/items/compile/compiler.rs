//! What the checks of a server's definitions, or of a catalog's, share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jsonschema::PatternCache;

use super::apps::PageLinks;
use super::report::{Report, SourceLocation};
use crate::handler::guard::Guard;
use crate::handler::interceptor::DynInterceptor;
use crate::handler::item::ItemKind;

#[derive(Default)]
pub(crate) struct Compiler {
    pub(crate) report: Report,
    pub(crate) keep_derived_schemas: bool,
    pub(crate) guards: Vec<Arc<dyn Guard>>,
    pub(crate) output_guards: Vec<Arc<dyn Guard>>,
    pub(crate) interceptors: Vec<Arc<dyn DynInterceptor>>,
    /// `None` on a server without tasks.
    pub(crate) tasks: Option<TaskRules>,
    /// Whether the server serves the skills extension.
    pub(crate) has_skills: bool,
    pub(crate) pages: PageLinks,
    pub(super) patterns: PatternCache,
    /// Whether the last definition is to be left out, as its [`Relay`](crate::items::definition::Relay) allows.
    pub(super) is_skipped: bool,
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

impl Compiler {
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
            has_skills: self.has_skills,
            pages: PageLinks::default(),
            patterns: PatternCache::default(),
            is_skipped: false,
            schema_bytes: 0,
            taken: Taken::new(),
            fixed: self.fixed.clone(),
        }
    }
}
