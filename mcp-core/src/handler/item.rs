//! A registered item, as policy sees it.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::handler::caller::Caller;

/// A tool, resource, template, prompt, method or event type that a server has.
pub struct Item {
    pub(crate) kind: ItemKind,
    pub(crate) listing: Listing,
    pub(crate) uri: Option<String>,
    pub(crate) public: bool,
    pub(crate) read_only: bool,
    pub(crate) task: TaskUse,
    pub(crate) scopes: Vec<String>,
    /// The state that its handler was registered with, which an `Item` only lends out.
    pub(crate) state: AssertUnwindSafe<AppState>,
}

/// When a call of a tool becomes a task.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum TaskUse {
    #[default]
    Never,
    /// When its handler says so.
    OnDemand,
    /// Whenever the client can take a handle.
    Always,
    /// Always, and a client that cannot is refused.
    Required,
}

pub(crate) type AppState = Arc<dyn Any + Send + Sync>;

/// The fields that every list entry has on the wire.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Listing {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) title: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) description: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) icons: Vec<Value>,
    #[serde(rename = "_meta", skip_serializing_if = "Map::is_empty")]
    pub(crate) meta: Map<String, Value>,
}

/// A resource as a list or a link describes it on the wire.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListedResource {
    pub(crate) uri: String,
    #[serde(flatten)]
    pub(crate) listing: Listing,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) mime_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) size: Option<u64>,
}

/// What sort of thing an [`Item`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ItemKind {
    /// A tool.
    Tool,
    /// A resource at a fixed URI.
    Resource,
    /// A resource template.
    ResourceTemplate,
    /// A prompt.
    Prompt,
    /// An extension's method.
    Method,
    /// A type of event that clients can subscribe to.
    Event,
}

impl Item {
    /// What sort of item this is.
    pub fn kind(&self) -> ItemKind {
        self.kind
    }

    /// The name, with any group's prefix.
    pub fn name(&self) -> &str {
        &self.listing.name
    }

    /// The description, which is empty if there is none.
    pub fn description(&self) -> &str {
        &self.listing.description
    }

    /// A resource's URI, or a template's text.
    pub fn uri(&self) -> Option<&str> {
        self.uri.as_deref()
    }

    /// One key of the item's `_meta`.
    pub fn meta(&self, key: &str) -> Option<&Value> {
        self.listing.meta.get(key)
    }

    /// True of resources, prompts, events, and tools that say so.
    ///
    /// It is also true of [`task_cancel`](crate::Tasks::fallback_tools), so a caller who may only read can stop a task
    /// of their own.
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// The scopes that a caller needs.
    pub fn scopes(&self) -> &[String] {
        &self.scopes
    }

    pub(crate) fn is_in_scope_of(&self, caller: &Caller) -> bool {
        self.scopes.iter().all(|scope| caller.has_scope(scope))
    }

    /// What a request calls the item.
    pub(crate) fn key(&self) -> &str {
        self.uri().unwrap_or(self.name())
    }
}

impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("kind", &self.kind)
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

impl ItemKind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::ResourceTemplate => "resource template",
            Self::Prompt => "prompt",
            Self::Method => "method",
            Self::Event => "event",
        }
    }
}
