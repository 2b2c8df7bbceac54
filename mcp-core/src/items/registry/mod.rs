//! The checked definitions of a built server, indexed for look-up.

pub(crate) mod entry;
mod template_index;
mod uri;
mod uri_template;

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

pub(crate) use self::entry::{Contents, Details, Entry, EventDetails, Handler, OutputContract, Start, ToolDetails};
use self::template_index::TemplateIndex;
pub(crate) use self::uri::is_uri;
pub(crate) use self::uri_template::UriTemplate;
use crate::handler::item::ItemKind;
use crate::support::limits::Charge;
use crate::support::uri_path::respell;

/// A URI that is longer than this fits no template.
const MAX_URI_BYTES: usize = 8 * 1024;

/// The items of one kind, in the order they were registered.
#[derive(Default)]
pub(crate) struct Shelf {
    pub(crate) entries: Vec<Arc<Entry>>,
    by_key: HashMap<Arc<str>, usize>,
    joined: OnceLock<Bytes>,
}

impl Shelf {
    /// The JSON of every entry, with commas between.
    pub(crate) fn joined(&self) -> Bytes {
        let join = || {
            let listed: Vec<_> = self.entries.iter().map(|entry| entry.listed.as_str()).collect();
            listed.join(",").into()
        };
        self.joined.get_or_init(join).clone()
    }

    fn get(&self, key: &str) -> Option<&Arc<Entry>> {
        self.position(key).map(|index| &self.entries[index])
    }

    pub(crate) fn position(&self, key: &str) -> Option<usize> {
        self.by_key.get(key).copied()
    }
}

/// The resource or template that serves a URI.
pub(crate) struct FoundResource<'a> {
    pub(crate) entry: &'a Arc<Entry>,
    /// The URI in its usual spelling, which is what policy is told.
    pub(crate) uri: Arc<str>,
    /// A JSON object of the placeholders' values.
    pub(crate) placeholders: String,
}

#[derive(Default)]
pub(crate) struct Registry {
    /// If this is a catalog, the server's fixed items. They come first in every list and look-up.
    pub(crate) fixed: Option<Arc<Registry>>,
    /// One for each `ItemKind`.
    shelves: [Shelf; 6],
    templates: TemplateIndex,
    /// An index that an extension makes of this registry's own items, when it first needs one.
    #[cfg_attr(not(feature = "search"), expect(dead_code))]
    pub(crate) index: OnceLock<Box<dyn Any + Send + Sync>>,
    /// The entry that serves each file of a bundle, by the file's URI.
    pub(crate) bundled: BTreeMap<Arc<str>, Arc<Entry>>,
    /// The position of each fixed resource, by what the spellings of its URI have in common.
    by_spelling: HashMap<String, usize>,
    /// The URI of each fixed resource with every escape decoded. No template serves one of these.
    decoded_uris: HashSet<Vec<u8>>,
    pub(crate) has_public_items: bool,
    pub(crate) has_completions: bool,
    pub(crate) has_listers: bool,
    pub(crate) has_unlisted: bool,
    pub(crate) has_interceptors: bool,
    /// Whether an extension serves resources, even if it has none yet.
    pub(crate) offers_resources: bool,
    pub(crate) offers_events: bool,
    /// Whether the server has a source of catalogs, which may serve any kind of item.
    pub(crate) has_source: bool,
    /// A catalog's part of the cache, which it keeps for as long as it is in memory.
    pub(crate) charge: Option<Charge>,
}

impl Registry {
    /// A catalog. Its entries are put in order of key, so that a cursor has a place even when its item has gone.
    pub(crate) fn over(fixed: Arc<Self>, mut entries: Vec<Arc<Entry>>) -> Self {
        let mut registry = Self {
            has_public_items: fixed.has_public_items,
            has_completions: fixed.has_completions,
            has_listers: fixed.has_listers,
            has_unlisted: fixed.has_unlisted,
            has_interceptors: fixed.has_interceptors,
            offers_resources: fixed.offers_resources,
            offers_events: fixed.offers_events,
            has_source: true,
            fixed: Some(fixed),
            ..Self::default()
        };
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        for entry in entries {
            registry.insert(entry);
        }
        registry
    }

    /// The fixed items, and of a catalog's only this tool, for what must not keep the rest in memory.
    pub(crate) fn with_only(self: &Arc<Self>, tool: &str) -> Arc<Self> {
        let Some(fixed) = &self.fixed else {
            return self.clone();
        };
        let own = self.shelf(ItemKind::Tool).get(tool).cloned();
        Arc::new(Self::over(fixed.clone(), own.into_iter().collect()))
    }

    pub(crate) fn insert(&mut self, entry: Arc<Entry>) {
        let shelf = &mut self.shelves[entry.item.kind as usize];
        if let Some(template) = entry.template() {
            self.templates.insert(template, shelf.entries.len());
        }
        if entry.item.kind == ItemKind::Resource {
            self.by_spelling
                .entry(uri::key(&entry.key))
                .or_insert(shelf.entries.len());
        }
        for uri in entry.uris() {
            self.decoded_uris.insert(decoded(uri));
            if entry.bundle().is_some() {
                self.bundled.insert(uri.clone(), entry.clone());
            }
        }
        self.has_public_items |= entry.item.public;
        self.has_completions |= !entry.completers().is_empty();
        self.has_unlisted |= entry.is_unlisted();
        self.has_listers |= matches!(entry.details, Details::Template { lister: Some(_), .. });
        self.has_interceptors |= !entry.policy.interceptors.is_empty();
        shelf.by_key.insert(entry.key.clone(), shelf.entries.len());
        shelf.entries.push(entry);
    }

    pub(crate) fn shelf(&self, kind: ItemKind) -> &Shelf {
        &self.shelves[kind as usize]
    }

    pub(crate) fn fixed_shelf(&self, kind: ItemKind) -> &Shelf {
        self.fixed.as_deref().unwrap_or(self).shelf(kind)
    }

    /// The catalog's own items, in order of key.
    pub(crate) fn added(&self, kind: ItemKind) -> &[Arc<Entry>] {
        if self.fixed.is_some() {
            &self.shelf(kind).entries
        } else {
            &[]
        }
    }

    /// Whether the entry comes from a catalog, so that its name is data.
    #[cfg(feature = "metrics")]
    pub(crate) fn is_added(&self, entry: &Entry) -> bool {
        self.fixed.is_some() && self.shelf(entry.item.kind).get(&entry.key).is_some()
    }

    pub(crate) fn entries(&self, kind: ItemKind) -> impl Iterator<Item = &Arc<Entry>> {
        self.fixed_shelf(kind).entries.iter().chain(self.added(kind))
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Entry>> {
        let kinds = [
            ItemKind::Tool,
            ItemKind::Resource,
            ItemKind::ResourceTemplate,
            ItemKind::Prompt,
            ItemKind::Method,
            ItemKind::Event,
        ];
        kinds.into_iter().flat_map(|kind| self.entries(kind))
    }

    /// The items behind one of the server's capabilities, in which resources and templates count as one.
    pub(crate) fn family(&self, kind: ItemKind) -> impl Iterator<Item = &Arc<Entry>> {
        let kinds: &[ItemKind] = match kind {
            ItemKind::Resource | ItemKind::ResourceTemplate => &[ItemKind::Resource, ItemKind::ResourceTemplate],
            ItemKind::Tool => &[ItemKind::Tool],
            ItemKind::Prompt => &[ItemKind::Prompt],
            ItemKind::Method => &[ItemKind::Method],
            ItemKind::Event => &[ItemKind::Event],
        };
        kinds.iter().flat_map(|kind| self.entries(*kind))
    }

    /// Whether the server may serve this kind of item.
    pub(crate) fn has(&self, kind: ItemKind) -> bool {
        self.has_source || (self.offers_resources && kind == ItemKind::Resource) || self.family(kind).next().is_some()
    }

    pub(crate) fn find(&self, kind: ItemKind, key: &str) -> Option<&Arc<Entry>> {
        self.shelf(kind)
            .get(key)
            .or_else(|| self.fixed.as_ref()?.shelf(kind).get(key))
    }

    /// Whether `uri`, however it is spelled, is that of one of these resources or fits one of these templates.
    pub(crate) fn claims(&self, uri: &str) -> bool {
        let fits = |uri: &str| self.bind(uri).is_some();
        self.decoded_uris.contains(&decoded(uri))
            || (uri.len() <= MAX_URI_BYTES && (fits(uri) || fits(&percent_decode_str(uri).decode_utf8_lossy())))
    }

    /// The resource at `uri`, or else the most specific template that it fits.
    ///
    /// The caller plays no part, so a hidden resource is never served by a broader template instead. Nor is it when
    /// its URI is percent-encoded in another way, has a number written in another way, or has a query added.
    pub(crate) fn find_resource(&self, uri: &str) -> Option<FoundResource<'_>> {
        if let Some(fixed) = self.fixed.as_ref().filter(|fixed| fixed.claims(uri)) {
            return fixed.find_resource(uri);
        }
        let respelled = || Some(&self.shelf(ItemKind::Resource).entries[*self.by_spelling.get(&uri::key(uri))?]);
        if let Some(entry) = self.find(ItemKind::Resource, uri).or_else(respelled) {
            return Some(FoundResource {
                entry,
                uri: entry.key.clone(),
                placeholders: "{}".into(),
            });
        }
        if !self.bundled.is_empty()
            && let Some((uri, entry)) = respell(uri).and_then(|uri| self.bundled.get_key_value(uri.as_str()))
        {
            return Some(FoundResource {
                entry,
                uri: uri.clone(),
                placeholders: "{}".into(),
            });
        }
        if uri.len() > MAX_URI_BYTES {
            return None;
        }
        let (entry, values) = self.bind(uri)?;
        let template = entry.template()?;
        let values = Value::from(values);
        if template.has_absolute_value(&values) {
            return None;
        }
        let placeholders = values.to_string();
        let usual = template.usual_spelling(&entry.input.as_ref()?.mend(values));

        let is_fixed = |uri: &str| self.decoded_uris.contains(&decoded(uri));
        let is_anothers = usual != uri && self.bind(&usual).is_some_and(|(other, _)| !Arc::ptr_eq(other, entry));
        if is_fixed(uri) || is_fixed(&usual) || is_anothers {
            return None;
        }
        // A template with no other placeholder names its path, and may share it with a resource.
        if template.has_query() && !template.path_names().is_empty() {
            let path = usual.split('?').next()?;
            let owner = self.bind(path).and_then(|(owner, _)| owner.template());
            if is_fixed(path) || owner.is_some_and(|owner| owner.path_shape() != template.path_shape()) {
                return None;
            }
        }
        Some(FoundResource {
            entry,
            uri: usual.into(),
            placeholders,
        })
    }

    /// The most specific template that `uri` fits, with the values of its placeholders.
    fn bind(&self, uri: &str) -> Option<(&Arc<Entry>, Map<String, Value>)> {
        let uri = uri::normal(uri);
        let entries = &self.shelf(ItemKind::ResourceTemplate).entries;
        let mut candidates = self.templates.candidates(&uri);
        candidates.sort_by_key(|index| (entries[*index].template().map(UriTemplate::rank), *index));
        candidates.into_iter().find_map(|index| {
            let entry = &entries[index];
            Some((entry, entry.template()?.bind(&uri)?))
        })
    }
}

fn decoded(uri: &str) -> Vec<u8> {
    percent_decode_str(&uri::key(uri)).collect()
}
