//! Ties tools to their pages.

use std::collections::HashMap;

use serde_json::json;

use super::app::{PAGE_MIME_TYPE, is_page_uri};
use crate::handler::item::ItemKind;
use crate::items::compile::{Report, SourceLocation};
use crate::items::definition::Tool;
use crate::items::registry::{Entry, Registry};

/// The page that a tool names.
#[derive(Clone)]
pub(super) struct Page {
    uri: String,
    location: SourceLocation,
}

#[derive(Clone)]
struct AppOnly;

/// # Apps
impl Tool {
    /// Has hosts with [MCP Apps](crate::apps) show the page at this URI with the tool's result.
    ///
    /// Other hosts show only the result, so its text must make sense alone.
    pub fn app(mut self, uri: impl Into<String>) -> Self {
        self.extras.insert(Page {
            uri: uri.into(),
            location: self.common.location,
        });
        self
    }

    /// Asks hosts to keep the tool from the model, for this server's pages to call.
    ///
    /// This is not access control. Any client can call the tool, and a host without Apps shows it to the model.
    pub fn app_only(mut self) -> Self {
        self.extras.insert(AppOnly);
        self
    }
}

pub(super) fn page_of(entry: &Entry) -> Option<&Page> {
    entry.tool()?.extras.get()
}

/// Writes what the tool says about pages into its `_meta`, beside anything that is there.
pub(super) fn write_meta(tool: &mut Tool) {
    let (page, is_app_only) = (tool.extras.get::<Page>(), tool.extras.get::<AppOnly>().is_some());
    if page.is_none() && !is_app_only {
        return;
    }
    let meta = &mut tool.common.listing.meta;
    let mut ui = meta.remove("ui").filter(|ui| ui.is_object()).unwrap_or_default();
    if is_app_only {
        ui["visibility"] = json!(["app"]);
    }
    if let Some(Page { uri, .. }) = page {
        ui["resourceUri"] = uri.as_str().into();
        // Older hosts read only this key.
        meta.insert("ui/resourceUri".to_owned(), uri.as_str().into());
    }
    meta.insert("ui".to_owned(), ui);
}

/// Reports and removes each tool whose page is not at a `ui://` URI, or is neither among `entries` nor among the `fixed` items.
pub(super) fn check(entries: &mut Vec<Entry>, fixed: Option<&Registry>, report: &mut Report) {
    let is_page = |entry: &&Entry| {
        let mime_type = entry.contents().and_then(|contents| contents.mime_type.as_deref());
        entry.item.kind == ItemKind::Resource && mime_type == Some(PAGE_MIME_TYPE)
    };
    let pages = entries.iter().filter(is_page);
    let is_public: HashMap<_, _> = pages.map(|page| (page.key.clone(), page.item.public)).collect();
    entries.retain(|entry| {
        let Some(Page { uri, location }) = page_of(entry) else {
            return true;
        };
        let tool = entry.item.name();
        if !is_page_uri(uri) {
            report.mistake(
                location,
                format_args!("tool `{tool}` names the page {uri:?}; hosts show only one like `ui://shop/sales`"),
            );
            return false;
        }
        let fixed_page = || Some(&**fixed?.find(ItemKind::Resource, uri)?).filter(is_page);
        let is_public = is_public
            .get(uri.as_str())
            .copied()
            .or_else(|| Some(fixed_page()?.item.public));
        if is_public.is_none() {
            report.mistake(
                location,
                format_args!("tool `{tool}` names the page {uri:?}, which no app has; add one with `app`"),
            );
        } else if is_public == Some(false) && entry.item.public {
            report.warn(
                location,
                format_args!("tool `{tool}` is public, but its page is not; call `public` on the app too"),
            );
        }
        is_public.is_some()
    });
}
