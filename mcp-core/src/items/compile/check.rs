//! The checks that all kinds of item share.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use super::compiler::Compiler;
use super::report::SourceLocation;
use crate::handler::item::{Item, ItemKind, Listing};
use crate::items::definition::{Authorizer, Policy};
use crate::items::registry::{Details, Entry, Handler, OutputContract};
use crate::schema::Contract;

/// The longest name that the specification allows.
const MAX_NAME: usize = 128;

/// The longest name that every client accepts. Models take 64 characters, and hosts add a prefix such as `mcp__api__`.
const MAX_PORTABLE_NAME: usize = 54;

/// One definition on its way to being an entry.
pub(crate) struct Check<'a> {
    pub(crate) compiler: &'a mut Compiler,
    pub(super) location: SourceLocation,
    pub(crate) item: Item,
    pub(crate) handler: Handler,
    pub(super) authorizers: Vec<Authorizer>,
    pub(crate) policy: Policy,
    pub(super) input: Option<Contract>,
    pub(super) output: Option<OutputContract>,
    /// Whether a schema that does not compile leaves the item out with a warning, instead of failing the build.
    pub(super) may_skip: bool,
    pub(super) is_skipped: bool,
}

impl Check<'_> {
    pub(crate) fn mistake(&mut self, mistake: impl Display) {
        let item = &self.item;
        self.compiler.report.mistake(
            self.location,
            format_args!("{} `{}` {mistake}", item.kind.noun(), item.name()),
        );
    }

    pub(super) fn warn(&mut self, warning: impl Display) {
        let item = &self.item;
        self.compiler.report.warn(
            self.location,
            format_args!("{} `{}` {warning}", item.kind.noun(), item.name()),
        );
    }

    pub(super) fn access(&mut self) {
        if self.item.public && !self.item.scopes.is_empty() {
            self.mistake("is public but requires a scope, which no anonymous caller has; remove one of the two");
        }
        if let Some(scope) = self.item.scopes.iter().find(|scope| !is_scope(scope)).cloned() {
            self.mistake(format_args!(
                "requires the bad scope {scope:?}; call `scope` once for each, with no spaces"
            ));
        }
    }

    pub(super) fn name_and_description(&mut self) {
        let name = self.item.name().to_owned();
        if !is_name(&name) {
            self.mistake("has a bad name; use 1 to 128 ASCII letters, digits, `_`, `-` or `.`");
        } else if self.item.kind != ItemKind::Event && (name.contains('.') || name.len() > MAX_PORTABLE_NAME) {
            self.warn(format_args!(
                "has a dot or over {MAX_PORTABLE_NAME} characters in its name, which some clients refuse, since a \
                 host's prefix counts towards their limit of 64; shorten it or use `_`"
            ));
        }
        if self.item.description().trim().is_empty() {
            self.mistake("has no description; say what it does and when to use it");
        }
        self.unique("name", name);
    }

    pub(super) fn resource_name(&mut self) {
        if self.item.name().trim().is_empty() {
            self.mistake("has no name; give it a short one");
        }
    }

    pub(crate) fn unique(&mut self, what: &str, key: String) {
        let key = (self.item.kind, key);
        let fixed = self.compiler.fixed.as_ref().and_then(|fixed| fixed.get(&key).copied());
        match fixed.or_else(|| self.compiler.taken.insert(key, self.location)) {
            Some(_) if self.is_in_catalog() => self.mistake(format_args!("has the same {what} as another; change it")),
            Some(first) => self.mistake(format_args!(
                "has the same {what} as the one at {first}; change one, or prefix its group"
            )),
            None => {}
        }
    }

    pub(super) fn is_in_catalog(&self) -> bool {
        self.compiler.fixed.is_some()
    }

    /// A mistake whose `fix` is in the server's code, and so means nothing to whoever wrote a catalog's definition.
    pub(crate) fn unsupported(&mut self, mistake: &str, fix: &str) {
        if self.is_in_catalog() {
            self.mistake(mistake);
        } else {
            self.mistake(format_args!("{mistake}; {fix}"));
        }
    }

    /// Serializes the item's list entry, once.
    pub(super) fn listed<const N: usize>(&self, fields: [(&str, Option<Value>); N]) -> String {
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
        to_json(&Listed {
            listing: &self.item.listing,
            fields,
        })
    }

    pub(crate) fn finish(self, listed: String, details: Details) -> Option<Entry> {
        (!self.is_skipped).then(|| Entry {
            key: self.item.key().into(),
            item: Arc::new(self.item),
            listed,
            handler: self.handler,
            authorizers: self.authorizers,
            policy: self.policy,
            input: self.input,
            details,
        })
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

pub(crate) fn to_json(listed: &impl Serialize) -> String {
    serde_json::to_string(listed).expect("list entries have string keys")
}
