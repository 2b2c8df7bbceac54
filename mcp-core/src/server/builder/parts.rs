//! Puts a server together from what its builder was given.

use std::sync::{Arc, Once};

use serde_json::json;

use crate::extensions::Extension;
use crate::extensions::tasks::{Engine, Tasks};
use crate::items::catalogs::{Catalogs, Pick, Recipe, Source};
use crate::items::compile::{BuildError, Compiler, Draft, Report, SourceLocation, ToolFilter};
use crate::items::inventory::{Inventory, Rules};
use crate::items::registry::Registry;
use crate::server::Server;
use crate::server::settings::{Core, ServerSettings};

/// All that does not depend on the state.
pub(super) struct Parts {
    pub(super) settings: ServerSettings,
    pub(super) compiler: Compiler,
    pub(super) rules: Rules,
    pub(super) filter: ToolFilter,
    pub(super) extensions: Vec<Arc<dyn Extension>>,
    /// They become an extension once the keys and the limits are known.
    pub(super) tasks: Option<(Tasks, SourceLocation)>,
    pub(super) pick: Option<Pick>,
    pub(super) max_cached_items: usize,
}

impl Parts {
    /// Adds an extension, unless the server has it.
    #[cfg(any(feature = "search", feature = "skills"))]
    pub(super) fn extend<E: Extension>(&mut self, extension: E) {
        if !self
            .extensions
            .iter()
            .any(|other| (&**other as &dyn std::any::Any).is::<E>())
        {
            self.extensions.push(Arc::new(extension));
        }
    }

    /// `report` has the mistakes that were found while the drafts were gathered.
    pub(super) fn assemble(self, drafts: Vec<Draft>, report: Report) -> Result<Server, BuildError> {
        let Self {
            mut settings,
            mut compiler,
            rules,
            filter,
            mut extensions,
            tasks,
            pick,
            max_cached_items,
        } = self;
        let has_source = pick.is_some();
        if let Some((tasks, location)) = tasks {
            let engine = Engine::new(
                tasks,
                location,
                &settings.keys,
                settings.max_rounds,
                settings.max_result_size,
            );
            extensions.push(Arc::new(engine));
        }
        extensions
            .iter()
            .for_each(|extension| extension.configure(&mut compiler));
        compiler.report.append(report);
        compiler.interceptors.clone_from(&rules.interceptors);

        let mut entries: Vec<_> = drafts
            .into_iter()
            .filter_map(|draft| draft.compile(&mut compiler))
            .collect();
        let tools = entries
            .iter()
            .filter(|entry| entry.tool().is_some())
            .map(|entry| entry.item.name());
        filter.report_unknown(&tools.collect(), has_source, &mut compiler.report);
        compiler.check_all(&mut entries, None);
        for (id, capability) in extensions.iter().filter_map(|extension| extension.capability(&entries)) {
            settings.extensions.entry(id).or_insert(capability);
        }
        entries.retain(|entry| entry.tool().is_none() || filter.passes(entry.item.name()));
        for extension in &extensions {
            let drafts = extension.clone().items(&entries, has_source);
            entries.extend(drafts.into_iter().filter_map(|draft| draft.compile(&mut compiler)));
        }
        let warnings = std::mem::take(&mut compiler.report).finish()?;

        let mut registry = Registry::default();
        registry.has_source = has_source;
        registry.has_completions = has_source;
        registry.offers_resources = compiler.takes_bundles;
        for entry in entries {
            registry.insert(Arc::new(entry));
        }
        let brief = json!({ "name": settings.identity["name"], "version": settings.identity["version"] });
        let source = pick.map(|pick| {
            let recipe = Recipe {
                compiler: compiler.fix(),
                filter,
                max_weight: max_cached_items,
            };
            Source::new(pick, recipe, rules.threads.clone())
        });
        let fixed = Arc::new(Inventory {
            registry: Arc::new(registry),
            rules: Arc::new(rules),
        });
        Ok(Server(Arc::new(Core {
            settings,
            catalogs: Arc::new(Catalogs { fixed, source }),
            extensions,
            server_info: format!(r#""io.modelcontextprotocol/serverInfo":{brief}"#),
            warnings,
            logged_warnings: Once::new(),
            lifecycle: Default::default(),
        })))
    }
}
