//! Ties tools to their pages.

use std::collections::{HashMap, HashSet};

use serde_json::json;

use super::report::{Report, SourceLocation};
use crate::handler::item::ItemKind;
use crate::items::definition::{PAGE_MIME_TYPE, Tool};
use crate::items::registry::{Entry, Registry};

pub(crate) const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";

/// The tools that name a page. They are checked last, since a page may be registered after its tool.
#[derive(Default)]
pub(crate) struct PageLinks(Vec<Link>);

struct Link {
    tool: String,
    is_public: bool,
    uri: String,
    location: SourceLocation,
}

impl PageLinks {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes what the tool says about pages into its `_meta`, beside anything that is there.
    pub(super) fn add(&mut self, tool: &mut Tool) {
        if tool.app.is_none() && !tool.is_app_only {
            return;
        }
        let common = &mut tool.common;
        let meta = &mut common.listing.meta;
        let mut ui = meta.remove("ui").filter(|ui| ui.is_object()).unwrap_or_default();
        if tool.is_app_only {
            ui["visibility"] = json!(["app"]);
        }
        if let Some(uri) = &tool.app {
            ui["resourceUri"] = uri.as_str().into();
            // Older hosts read only this key.
            meta.insert("ui/resourceUri".to_owned(), uri.as_str().into());
            self.0.push(Link {
                tool: common.listing.name.clone(),
                is_public: common.public,
                uri: uri.clone(),
                location: common.location,
            });
        }
        meta.insert("ui".to_owned(), ui);
    }

    /// Reports and removes each tool whose page is neither among `entries` nor among the `fixed` items.
    pub(crate) fn check(&self, entries: &mut Vec<Entry>, fixed: Option<&Registry>, report: &mut Report) {
        if self.is_empty() {
            return;
        }
        let is_page = |entry: &&Entry| {
            entry.item.kind == ItemKind::Resource && entry.mime_type.as_deref() == Some(PAGE_MIME_TYPE)
        };
        let pages: HashMap<_, _> = entries.iter().filter(is_page).map(|page| (&*page.key, page)).collect();
        let mut broken = HashSet::new();
        for Link {
            tool,
            is_public,
            uri,
            location,
        } in &self.0
        {
            let fixed_page = || Some(&**fixed?.find(ItemKind::Resource, uri)?).filter(is_page);
            match pages.get(uri.as_str()).copied().or_else(fixed_page) {
                None => {
                    report.mistake(
                        location,
                        format_args!("tool `{tool}` names the page {uri:?}, which no app has; add one with `app`"),
                    );
                    broken.insert(tool.as_str());
                }
                Some(page) if *is_public && !page.item.public => report.warn(
                    location,
                    format_args!("tool `{tool}` is public, but its page is not; call `public` on the app too"),
                ),
                Some(_) => {}
            }
        }
        entries.retain(|entry| entry.item.kind != ItemKind::Tool || !broken.contains(entry.item.name()));
    }
}
