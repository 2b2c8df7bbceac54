//! Puts a server together from what its builder was given.

use std::panic::Location;
use std::sync::Arc;

use serde_json::json;

use crate::extensions::tasks::options::Tasks;
use crate::extensions::tasks::{self, Engine, task_tools};
use crate::handler::item::{ItemKind, TaskUse};
use crate::items::catalogs::{Catalogs, Pick, Recipe, Source};
use crate::items::compile::{APPS_EXTENSION, BuildError, Compiler, Draft, Report, TaskRules, ToolFilter};
use crate::items::registry::{Entry, Registry};
use crate::run::{Inventory, Rules};
use crate::server::built::Server;
use crate::server::settings::{Core, Settings};

/// All that does not depend on the state.
pub(super) struct Parts {
    pub(super) settings: Settings,
    pub(super) compiler: Compiler,
    pub(super) rules: Rules,
    pub(super) filter: ToolFilter,
    /// With the place that they were given.
    pub(super) tasks: Option<(Tasks, &'static Location<'static>)>,
    pub(super) pick: Option<Pick>,
    pub(super) max_cached_items: usize,
}

impl Parts {
    /// `report` has the mistakes that were found while the drafts were gathered.
    pub(super) fn assemble(self, drafts: Vec<Draft>, report: Report) -> Result<Server, BuildError> {
        let Parts {
            mut settings,
            mut compiler,
            rules,
            filter,
            tasks,
            pick,
            max_cached_items,
        } = self;
        let has_source = pick.is_some();
        let threads = rules.threads.clone();
        let engine = tasks.map(|(tasks, place)| start_tasks(tasks, place, &mut settings, &mut compiler));
        compiler.report.append(report);
        compiler.interceptors.clone_from(&rules.interceptors);
        #[cfg(feature = "skills")]
        if compiler.has_skills || drafts.iter().any(|draft| draft.definition.is_skill()) {
            compiler.has_skills = true;
            let extension = "io.modelcontextprotocol/skills".to_owned();
            settings.extensions.insert(extension, json!({ "directoryRead": true }));
        }
        let mut entries: Vec<_> = drafts
            .into_iter()
            .filter_map(|draft| compiler.compile_unless_skipped(draft))
            .collect();
        let is_tool = |entry: &Entry| entry.item.kind == ItemKind::Tool;
        let tools = entries
            .iter()
            .filter(|entry| is_tool(entry))
            .map(|entry| entry.item.name());
        filter.report_unknown(&tools.collect(), has_source, &mut compiler.report);
        compiler.pages.check(&mut entries, None, &mut compiler.report);
        if !compiler.pages.is_empty() {
            settings.extensions.entry(APPS_EXTENSION).or_insert(json!({}));
        }
        entries.retain(|entry| !is_tool(entry) || filter.passes(entry.item.name()));
        #[cfg(feature = "search")]
        if settings.has_search {
            let is_public = entries.iter().any(|entry| is_tool(entry) && entry.item.public);
            let (drafts, _) = crate::extensions::search::tools(is_public, threads.clone()).into_drafts();
            entries.extend(drafts.into_iter().map(|draft| compiler.compile(draft)));
        }
        let task_items = || {
            entries
                .iter()
                .map(|entry| &entry.item)
                .filter(|item| item.task != TaskUse::Never)
        };
        if let Some(engine) = engine.as_ref().filter(|engine| engine.has_fallback_tools())
            && (has_source || task_items().next().is_some())
        {
            let is_public = task_items().any(|item| item.public);
            let (drafts, _) = task_tools(engine.clone(), is_public).into_drafts();
            entries.extend(drafts.into_iter().map(|draft| compiler.compile(draft)));
        }
        let warnings = std::mem::take(&mut compiler.report).finish()?;

        let mut registry = Registry::default();
        registry.has_source = has_source;
        registry.has_completions = has_source;
        registry.has_skills = compiler.has_skills;
        for entry in entries {
            registry.insert(Arc::new(entry));
        }
        let brief = json!({ "name": settings.identity["name"], "version": settings.identity["version"] });
        let server_info = format!(r#""io.modelcontextprotocol/serverInfo":{brief}"#);
        let fixed = Arc::new(Inventory {
            registry: Arc::new(registry),
            rules: Arc::new(rules),
        });
        let source = pick.map(|pick| {
            let recipe = Recipe {
                compiler: compiler.fix(),
                filter,
                max_weight: max_cached_items,
            };
            Source::new(pick, recipe, threads)
        });
        Ok(Server(Arc::new(Core {
            settings,
            catalogs: Catalogs { fixed, source },
            tasks: engine,
            server_info,
            warnings,
            has_logged_warnings: false.into(),
            shutting_down: false.into(),
        })))
    }
}

fn start_tasks(
    tasks: Tasks,
    place: &'static Location<'static>,
    settings: &mut Settings,
    compiler: &mut Compiler,
) -> Arc<Engine> {
    if tasks.has_shared_store && settings.keys.is_per_process() {
        compiler.report.mistake(
            place,
            "tasks in a shared store are sealed with the state keys; set `Builder::state_keys`",
        );
    }
    if tasks.has_shared_queue && !tasks.has_shared_store {
        compiler.report.mistake(
            place,
            "a queue would deliver tasks in memory to instances that lack them; use `Tasks::new` with a shared store",
        );
    }
    compiler.tasks = Some(TaskRules {
        lifetime: tasks.lifetime,
        has_fallback_tools: tasks.fallback_tools,
    });
    settings.extensions.insert(tasks::EXTENSION.into(), json!({}));
    Arc::new(Engine::new(
        tasks,
        settings.keys.clone(),
        settings.max_rounds,
        settings.max_result_size,
    ))
}
