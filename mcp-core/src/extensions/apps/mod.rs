//! MCP Apps: pages that a host shows with a tool's result.

mod app;
mod links;

use serde_json::{Value, json};

pub use self::app::{App, DisplayMode, Permission};
use super::Extension;
use crate::items::compile::{Compiler, ToolPass};
use crate::items::registry::Entry;

pub(crate) struct Apps;

impl Extension for Apps {
    fn configure(&self, compiler: &mut Compiler) {
        compiler.tool_passes.push(ToolPass {
            prepare: links::write_meta,
            check: links::check,
        });
    }

    fn capability(&self, entries: &[Entry]) -> Option<(&'static str, Value)> {
        let has_pages = entries.iter().any(|entry| links::page_of(entry).is_some());
        has_pages.then(|| ("io.modelcontextprotocol/ui", json!({})))
    }
}
