//! Makes a definition an entry of the registry, with the checks that all kinds of item share.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

use super::compiler::Compiler;
use super::draft::{Definition, Draft};
use super::report::SourceLocation;
use crate::handler::guard;
use crate::handler::item::{Item, ItemKind, Listing, TaskUse};
use crate::items::registry::Entry;

/// The longest name that the specification allows.
const MAX_NAME: usize = 128;

/// The longest name that every client accepts.
const MAX_PORTABLE_NAME: usize = 64;

impl Compiler {
    /// Like [`compile`](Self::compile), but `None` for a tool that is skipped with a warning.
    pub(crate) fn compile_unless_skipped(&mut self, draft: Draft) -> Option<Entry> {
        let entry = self.compile(draft);
        let is_skipped = std::mem::take(&mut self.is_skipped);
        (!is_skipped).then_some(entry)
    }

    /// An entry comes back even when there were mistakes, which the report then holds.
    pub(crate) fn compile(&mut self, draft: Draft) -> Entry {
        let Draft {
            mut definition,
            handler,
            state,
            ..
        } = draft;
        if let Definition::Tool { tool, .. } = &mut definition {
            self.pages.add(tool);
        }
        let (kind, uri) = match &definition {
            Definition::Tool { .. } => (ItemKind::Tool, None),
            Definition::Resource(resource) => (ItemKind::Resource, Some(resource.uri.clone())),
            Definition::Template { template, .. } => (ItemKind::ResourceTemplate, Some(template.template.clone())),
            Definition::Prompt { .. } => (ItemKind::Prompt, None),
            Definition::Method { .. } => (ItemKind::Method, None),
            #[cfg(feature = "skills")]
            Definition::Skill(folder) => (ItemKind::Resource, Some(folder.uri())),
        };
        let read_only = match &definition {
            Definition::Tool { tool, .. } => tool.read_only || tool.is_open_to_readers,
            Definition::Method { .. } => false,
            _ => true,
        };
        let task = match &definition {
            Definition::Tool { tool, .. } => tool.task,
            _ => TaskUse::Never,
        };
        let common = definition.common().clone();
        let item = Item {
            kind,
            listing: common.listing,
            uri,
            public: common.public,
            read_only,
            task,
            scopes: common.scopes,
            state: AssertUnwindSafe(state),
        };
        let mut policy = common.policy;
        policy.guards = guard::in_order(&self.guards, policy.guards);
        policy.output_guards = guard::in_order(&self.output_guards, policy.output_guards);
        policy.interceptors.splice(..0, self.interceptors.iter().cloned());
        let entry = Entry {
            key: item.key().into(),
            item: Arc::new(item),
            listed: String::new(),
            is_unlisted: false,
            handler,
            authorizers: common.authorizers,
            policy,
            is_repeatable: read_only,
            #[cfg(feature = "metrics")]
            is_added: self.fixed.is_some(),
            input: None,
            output: None,
            relay: None,
            mirrored: Vec::new(),
            template: None,
            mime_type: None,
            ttl: Duration::ZERO,
            lister: None,
            completers: Vec::new(),
            #[cfg(feature = "skills")]
            skill: None,
        };

        let mut check = Check {
            compiler: self,
            location: common.location,
            entry,
        };
        check.access();
        match definition {
            Definition::Tool { tool, input, output } => check.tool(tool, input, output),
            Definition::Resource(resource) => check.resource(resource),
            Definition::Template { template, input } => check.template(template, input),
            Definition::Prompt { prompt, input, order } => check.prompt(prompt, input, order),
            Definition::Method { method, input, output } => check.method(&method, input, output),
            #[cfg(feature = "skills")]
            Definition::Skill(folder) => check.skill(folder),
        }
    }
}

/// One definition on its way to being an entry.
pub(super) struct Check<'a> {
    pub(super) compiler: &'a mut Compiler,
    location: SourceLocation,
    pub(super) entry: Entry,
}

impl Check<'_> {
    pub(super) fn mistake(&mut self, problem: impl Display) {
        let item = &self.entry.item;
        self.compiler.report.mistake(
            self.location,
            format_args!("{} `{}` {problem}", item.kind.noun(), item.name()),
        );
    }

    pub(super) fn warn(&mut self, problem: impl Display) {
        let item = &self.entry.item;
        self.compiler.report.warn(
            self.location,
            format_args!("{} `{}` {problem}", item.kind.noun(), item.name()),
        );
    }

    fn access(&mut self) {
        if self.entry.item.public && !self.entry.item.scopes.is_empty() {
            self.mistake("is public but requires a scope, which no anonymous caller has; remove one of the two");
        }
        if let Some(scope) = self.entry.item.scopes.iter().find(|scope| !is_scope(scope)).cloned() {
            self.mistake(format_args!(
                "requires the bad scope {scope:?}; call `scope` once for each, with no spaces"
            ));
        }
    }

    pub(super) fn name_and_description(&mut self) {
        let name = self.entry.item.name().to_owned();
        if !is_name(&name) {
            self.mistake("has a bad name; use 1 to 128 ASCII letters, digits, `_`, `-` or `.`");
        } else if name.contains('.') || name.len() > MAX_PORTABLE_NAME {
            self.warn("has a dot or over 64 characters in its name, which some clients refuse; shorten it or use `_`");
        }
        if self.entry.item.description().trim().is_empty() {
            self.mistake("has no description; say what it does and when to use it");
        }
        self.unique("name", name);
    }

    pub(super) fn resource_name(&mut self) {
        if self.entry.item.name().trim().is_empty() {
            self.mistake("has no name; give it a short one");
        }
    }

    pub(super) fn unique(&mut self, what: &str, key: String) {
        let key = (self.entry.item.kind, key);
        let fixed = self.compiler.fixed.as_ref().and_then(|fixed| fixed.get(&key).copied());
        if let Some(first) = fixed.or_else(|| self.compiler.taken.insert(key, self.location)) {
            self.mistake(format_args!(
                "has the same {what} as the one at {first}; change one, or prefix its group"
            ));
        }
    }

    /// Serializes the item's list entry, once.
    pub(super) fn list<const N: usize>(mut self, fields: [(&str, Option<Value>); N]) -> Entry {
        #[derive(Serialize)]
        struct Listed<'a> {
            #[serde(flatten)]
            listing: &'a Listing,
            #[serde(flatten)]
            fields: Map<String, Value>,
        }
        let fields = fields
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect();
        self.entry.listed = to_json(&Listed {
            listing: &self.entry.item.listing,
            fields,
        });
        self.entry
    }
}

fn is_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// Scopes are written into a challenge header, so they are held to RFC 6749, section 3.3.
fn is_scope(scope: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
    !scope.is_empty() && scope.bytes().all(is_allowed)
}

pub(super) fn to_json(listed: &impl Serialize) -> String {
    serde_json::to_string(listed).expect("list entries have string keys")
}
