//! Puts a server together from what its builder was given.

use std::sync::{Arc, Once};

use serde_json::json;

use crate::backend::RecordStore;
use crate::backend::changes::{Channel, Listeners, Notifier};
use crate::extensions::Extension;
#[cfg(feature = "events")]
use crate::extensions::events;
use crate::extensions::tasks::{MakeEngine, ServerFacts, Tasks};
use crate::items::catalogs::{Catalogs, Pick, Source};
use crate::items::compile::{BuildError, Compiler, Definition, Draft, Recipe, Report, SourceLocation, ToolFilter};
use crate::items::inventory::{Inventory, Rules};
use crate::items::registry::Registry;
use crate::server::Server;
use crate::server::sessions::SharedSessions;
use crate::server::settings::{Core, ServerSettings};

/// All that does not depend on the state.
#[derive(Default)]
pub(super) struct Parts {
    pub(super) settings: ServerSettings,
    pub(super) compiler: Compiler,
    pub(super) rules: Rules,
    pub(super) filter: ToolFilter,
    pub(super) extensions: Vec<Arc<dyn Extension>>,
    /// They become an extension once the keys and the limits are known.
    pub(super) tasks: Tasks,
    /// Where the server was given each, if it was.
    pub(super) tasks_location: Option<(SourceLocation, MakeEngine)>,
    pub(super) backend_location: Option<SourceLocation>,
    #[cfg(feature = "events")]
    pub(super) events: Option<events::Events>,
    pub(super) pick: Option<Pick>,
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
            mut rules,
            filter,
            mut extensions,
            tasks,
            tasks_location,
            backend_location,
            #[cfg(feature = "events")]
            events,
            pick,
        } = self;
        let has_source = pick.is_some();
        if let Some(location) = backend_location.filter(|_| settings.keys.is_per_process()) {
            let mistake = "a backend needs a state key; set `MCP_STATE_KEY` or `Builder::state_keys`";
            compiler.report.mistake(location, mistake);
        }
        if let Some((notifier, backend)) = settings.notifier.as_ref().zip(settings.backend.clone()) {
            notifier.use_backend(backend, Some(settings.name().to_owned()));
        }
        #[cfg(feature = "events")]
        if events.is_some()
            || drafts
                .iter()
                .any(|draft| matches!(draft.definition, Definition::Event { .. }))
        {
            let server = events::ServerFacts {
                name: settings.name(),
                backend: settings.backend.as_ref(),
                keys: &settings.keys,
                has_notifier: settings.notifier.is_some(),
                tasks: &tasks,
            };
            let engine = Arc::new(events.clone().unwrap_or_default().engine(server));
            rules.extras.insert(engine.clone());
            extensions.push(engine);
        }
        let of_tools = drafts.iter().find_map(|draft| match &draft.definition {
            Definition::Tool { tool, .. } => Some((tool.common.location, *tool.extras.get()?)),
            _ => None,
        });
        if let Some((location, MakeEngine(make_engine))) = tasks_location.or(of_tools) {
            let server = ServerFacts {
                name: settings.name(),
                backend: settings.backend.as_ref(),
                keys: &settings.keys,
                max_rounds: settings.max_rounds,
                max_result_size: settings.max_result_size,
            };
            extensions.push(make_engine(tasks, location, server));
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
        registry.offers_events = compiler.takes_events;
        for entry in entries {
            registry.insert(Arc::new(entry));
        }
        let brief = json!({ "name": settings.identity["name"], "version": settings.identity["version"] });
        let registry = Arc::new(registry);
        let source = pick.map(|pick| {
            let recipe = rules.recipe.insert(Arc::new(Recipe {
                fixed: registry.clone(),
                compiler: compiler.fix(),
                filter,
                max_weight: settings.max_cached_items,
            }));
            Source::new(pick, recipe.clone(), rules.threads.clone())
        });
        let rules = Arc::new(rules);
        let fixed = Arc::new(Inventory { registry, rules });
        extensions.iter().for_each(|extension| extension.built(&fixed));
        #[cfg(feature = "events")]
        events.inspect(|events| events.attach(&fixed));
        let records = match &settings.backend {
            Some(backend) => RecordStore::new(backend.clone(), settings.name(), settings.keys.clone()),
            None => RecordStore::in_memory(settings.name(), settings.keys.clone()),
        };
        let sessions = shared_sessions(&settings, &records);
        Ok(Server(Arc::new(Core {
            settings,
            catalogs: Arc::new(Catalogs { fixed, source }),
            extensions,
            server_info: format!(r#""io.modelcontextprotocol/serverInfo":{brief}"#),
            warnings,
            logged_warnings: Once::new(),
            lifecycle: Default::default(),
            readiness: Default::default(),
            records,
            sessions,
            used_states: Default::default(),
        })))
    }
}

/// `None` if the server has no backend.
fn shared_sessions(settings: &ServerSettings, records: &RecordStore) -> Option<Arc<SharedSessions>> {
    let (backend, name, keys) = (settings.backend.as_ref()?, settings.name(), &settings.keys);
    let channel = match settings.notifier.as_ref().and_then(Notifier::channel) {
        Some(channel) => channel.clone(),
        None => Arc::new(Channel::new(
            backend.clone(),
            Some(name.to_owned()),
            Listeners::default(),
        )),
    };
    Some(SharedSessions::new(records.clone(), channel, keys.clone(), name))
}
