//! Compiles a catalog's definitions, which are data and may be hostile.

use std::sync::Arc;

use super::cache::Cache;
use crate::handler::item::ItemKind;
use crate::items::compile::{BuildError, Compiler, Definition, Draft, Report, ToolFilter};
use crate::items::inventory::Inventory;
use crate::items::registry::{Entry, Registry};
use crate::support::limits::Charge;
use crate::support::unwind::Panic;

/// The most text, schemas included, that one definition may have.
const MAX_DEFINITION_BYTES: usize = 256 * 1024;

/// Each so many bytes of a definition weigh as much as one more item.
const BYTES_PER_WEIGHT: usize = 1024;

/// The same for the memory that its schemas can take, which most never do: a refusal's validators are made on demand.
const SCHEMA_BYTES_PER_WEIGHT: usize = 32 * 1024;

/// A template is compiled to a regular expression, and indexed in a tree with a level for each segment.
const MAX_TEMPLATE_BYTES: usize = 1024;

/// How far a catalog's weight may run ahead of its charge while it is compiled. Making room reads the whole cache.
const CHARGE_STEP: usize = 64;

pub(super) enum Compiled {
    Ready(Arc<Inventory>),
    /// It alone is too large for the cache.
    TooLarge,
    NoRoom {
        weight: usize,
    },
}

/// What a server's builder was told that holds for its catalogs too.
pub(crate) struct Recipe {
    /// The compiler of the fixed items.
    pub(crate) compiler: Compiler,
    pub(crate) filter: ToolFilter,
    pub(crate) max_weight: usize,
}

impl Recipe {
    /// Keeps `charge` up with what has been compiled. The mistakes are those of a catalog that is ready.
    pub(super) fn compile_all(
        &self,
        fixed: &Inventory,
        drafts: Vec<Draft>,
        report: Report,
        cache: &Cache,
        charge: Charge,
    ) -> (Compiled, Option<BuildError>) {
        let mut compiler = self.compiler.for_catalog(report);
        // `None` once there is no room, when the rest are only weighed.
        let mut entries = Some(Vec::new());
        let mut weight = 0;
        for mut draft in drafts {
            let size = draft.definition.size();
            let held_bytes = draft.held_bytes;
            let entry = self.compile(&mut compiler, &fixed.registry, draft, size);
            // The patterns of an item that is left out stay in the compiler's cache until the load ends.
            weight += std::mem::take(&mut compiler.schema_bytes) / SCHEMA_BYTES_PER_WEIGHT;
            if let Some(entry) = entry {
                weight += 1 + (size.max(entry.text_size()) + held_bytes) / BYTES_PER_WEIGHT;
                if let Some(entries) = &mut entries {
                    entries.push(entry);
                }
            }
            if weight >= self.max_weight {
                return (Compiled::TooLarge, None);
            }
            if entries.is_some() && weight > charge.amount() + CHARGE_STEP && !cache.reserve(&charge, weight) {
                entries = None;
            }
        }
        let Some(mut entries) = entries.filter(|_| cache.reserve(&charge, weight)) else {
            return (Compiled::NoRoom { weight }, None);
        };
        compiler.check_all(&mut entries, Some(&fixed.registry));
        let mut registry = Registry::over(fixed.registry.clone(), entries.into_iter().map(Arc::new).collect());
        registry.charge = Some(charge);
        let inventory = Inventory {
            registry: Arc::new(registry),
            rules: fixed.rules.clone(),
        };
        (Compiled::Ready(Arc::new(inventory)), compiler.report.into_mistakes())
    }

    /// `None` if the item has a mistake, which is then reported, or if the server's lists keep it out.
    fn compile(&self, compiler: &mut Compiler, fixed: &Registry, mut draft: Draft, size: usize) -> Option<Entry> {
        let common = draft.definition.common();
        let (location, name) = (
            common.location,
            crate::support::util::cut(&common.listing.name, 128).into_owned(),
        );
        let mistakes = compiler.report.mistake_count();
        let mistake = if size > MAX_DEFINITION_BYTES {
            format!("has {size} bytes, and may have {MAX_DEFINITION_BYTES}; shorten it")
        } else if let Definition::Template { template, .. } = &draft.definition
            && template.template.len() > MAX_TEMPLATE_BYTES
        {
            format!("has a URI template of over {MAX_TEMPLATE_BYTES} bytes; shorten it")
        } else {
            match Panic::catch(|| draft.compile(compiler)) {
                Err(panic) => format!("could not be compiled: it {panic}"),
                Ok(None) => return None,
                Ok(_) if compiler.report.mistake_count() > mistakes => return None,
                Ok(Some(entry)) if entry.uris().into_iter().any(|uri| fixed.claims(uri)) => {
                    "has a URI that a fixed resource or template serves; change it".to_owned()
                }
                Ok(Some(entry)) if entry.item.kind == ItemKind::Tool && !self.filter.passes(&entry.key) => return None,
                Ok(entry) => return entry,
            }
        };
        compiler.report.mistake(location, format_args!("`{name}` {mistake}"));
        None
    }
}
