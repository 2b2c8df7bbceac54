//! Compiles a catalog's definitions, which are data and may be hostile.

use std::sync::Arc;

use super::cache::Cache;
use crate::handler::item::ItemKind;
use crate::items::compile::{BuildError, Compiler, Definition, Draft, Recipe, Report};
use crate::items::registry::{Entry, Registry};
use crate::support::limits::Charge;
use crate::support::unwind::Panic;
use crate::support::util::cut;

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

/// Why the cache cannot hold a catalog.
pub(super) enum CapacityError {
    /// It alone is too large for the cache.
    TooLarge,
    NoRoom {
        weight: usize,
    },
}

/// Why an item is left out of its catalog, besides the mistakes that compiling reports.
#[derive(Debug, thiserror::Error)]
enum ItemError {
    #[error("has {0} bytes, and may have {MAX_DEFINITION_BYTES}; shorten it")]
    TooLarge(usize),
    #[error("has a URI template of over {MAX_TEMPLATE_BYTES} bytes; shorten it")]
    TemplateTooLong,
    #[error("could not be compiled")]
    Panicked,
    #[error("has a URI that a fixed resource or template serves; change it")]
    UriTaken,
    #[error("has a name that this server does not allow; change it")]
    NameNotAllowed,
}

/// Why a catalog is compiled.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// To be kept in this cache. The charge keeps up with what has been compiled.
    Serving(&'a Cache, &'a Charge),
    Checking,
}

impl Purpose<'_> {
    /// Returns whether there is room for this weight, or for up to `slack` less.
    fn reserve(self, weight: usize, slack: usize) -> bool {
        match self {
            Self::Serving(cache, charge) => {
                (slack > 0 && weight <= charge.amount() + slack) || cache.reserve(charge, weight)
            }
            Self::Checking => true,
        }
    }
}

impl Recipe {
    /// The catalog, and the mistakes of the items that it leaves out.
    pub(super) fn compile_all(
        &self,
        drafts: Vec<Draft>,
        report: Report,
        purpose: Purpose<'_>,
    ) -> Result<(Registry, Option<BuildError>), CapacityError> {
        let mut compiler = self.compiler.for_catalog(report);
        // `None` once there is no room, when the rest are only weighed.
        let mut entries = Some(Vec::new());
        let mut weight = 0;
        for mut draft in drafts {
            let size = draft.definition.size();
            let held_bytes = draft.held_bytes;
            let entry = self.compile(&mut compiler, draft, size, purpose);
            // The patterns of an item that is left out stay in the compiler's cache until the load ends.
            weight += std::mem::take(&mut compiler.schema_bytes) / SCHEMA_BYTES_PER_WEIGHT;
            if let Some(entry) = entry {
                weight += 1 + (size.max(entry.text_size()) + held_bytes) / BYTES_PER_WEIGHT;
                if let Some(entries) = &mut entries {
                    entries.push(entry);
                }
            }
            if weight >= self.max_weight {
                return Err(CapacityError::TooLarge);
            }
            if entries.is_some() && !purpose.reserve(weight, CHARGE_STEP) {
                entries = None;
            }
        }
        let Some(mut entries) = entries.filter(|_| purpose.reserve(weight, 0)) else {
            return Err(CapacityError::NoRoom { weight });
        };
        compiler.check_all(&mut entries, Some(&self.fixed));
        let registry = Registry::over(self.fixed.clone(), entries.into_iter().map(Arc::new).collect());
        Ok((registry, compiler.report.into_catalog_mistakes()))
    }

    /// `None` if the item has a mistake, which is then reported, or if the server's lists keep it out.
    fn compile(&self, compiler: &mut Compiler, mut draft: Draft, size: usize, purpose: Purpose<'_>) -> Option<Entry> {
        let common = draft.definition.common();
        let (location, name) = (common.location, cut(&common.listing.name, 128).into_owned());
        let mistakes = compiler.report.mistake_count();
        let error = if size > MAX_DEFINITION_BYTES {
            ItemError::TooLarge(size)
        } else if let Definition::Template { template, .. } = &draft.definition
            && template.template.len() > MAX_TEMPLATE_BYTES
        {
            ItemError::TemplateTooLong
        } else {
            match Panic::catch(|| draft.compile(compiler)) {
                Err(panic) => {
                    tracing::error!(target: "mcp_tower::catalogs", name, "compiling an item {panic}");
                    ItemError::Panicked
                }
                Ok(None) => return None,
                Ok(_) if compiler.report.mistake_count() > mistakes => return None,
                Ok(Some(entry)) if entry.uris().into_iter().any(|uri| self.fixed.claims(uri)) => ItemError::UriTaken,
                Ok(Some(entry)) if entry.item.kind == ItemKind::Tool && !self.filter.passes(&entry.key) => {
                    match purpose {
                        Purpose::Serving(..) => return None,
                        Purpose::Checking => ItemError::NameNotAllowed,
                    }
                }
                Ok(entry) => return entry,
            }
        };
        compiler.report.mistake(location, format_args!("`{name}` {error}"));
        None
    }
}
