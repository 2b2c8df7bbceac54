//! A compiled skill and its files.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::handler::error::Error;
use crate::handler::item::{ListedResource, Listing};
use crate::handler::output::{Output, ResourceContents};
use crate::items::folder::media_type;
use crate::items::registry::entry::Bundle;
use crate::items::registry::{Entry, Registry};

pub(super) struct Skill {
    /// As a JSON object. A tree of it could take a hundred times the memory.
    pub(super) front_matter: String,
    /// By URI. A nested skill's files are that skill's.
    pub(super) files: BTreeMap<Arc<str>, SkillFile>,
}

pub(super) struct SkillFile {
    name: String,
    mime_type: &'static str,
    pub(super) bytes: Bytes,
    pub(super) digest: String,
}

impl Skill {
    /// The skill whose `SKILL.md` this is.
    pub(super) fn of(entry: &Entry) -> Option<&Self> {
        (entry.bundle()? as &dyn Any).downcast_ref()
    }
}

impl Bundle for Skill {
    fn uris(&self) -> Vec<&Arc<str>> {
        self.files.keys().collect()
    }

    fn text_size(&self) -> usize {
        self.front_matter.len()
    }

    fn check(&self, uri: &str, output: &Output) -> Result<(), Error> {
        match (self.files.get(uri), output) {
            (Some(file), Output::Resource(served))
                if served.iter().map(|part| &part.body).eq([&file.contents().body]) =>
            {
                Ok(())
            }
            _ => Err("a hook replaced a skill's file, which then would not match its digest".into()),
        }
    }
}

impl SkillFile {
    pub(super) fn new(path: &str, bytes: Bytes) -> Self {
        let hex: String = Sha256::digest(&bytes)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let is_text = str::from_utf8(&bytes).is_ok_and(|text| !text.contains('\0'));
        let unknown = if is_text {
            "text/plain"
        } else {
            "application/octet-stream"
        };
        let mime_type = media_type(path, || is_text).unwrap_or(unknown);
        Self {
            name: path.rsplit('/').next().unwrap_or(path).to_owned(),
            mime_type,
            digest: format!("sha256:{hex}"),
            bytes,
        }
    }

    /// A byte order mark and carriage returns stay, since the digest covers them.
    pub(super) fn contents(&self) -> ResourceContents {
        let contents = match str::from_utf8(&self.bytes) {
            Ok(text) => ResourceContents::text(text),
            Err(_) => ResourceContents::binary(&self.bytes),
        };
        contents.mime_type(self.mime_type)
    }

    pub(super) fn listed(&self, uri: &str) -> ListedResource {
        ListedResource {
            uri: uri.to_owned(),
            listing: Listing {
                name: self.name.clone(),
                ..Listing::default()
            },
            mime_type: Some(self.mime_type.to_owned()),
            size: Some(self.bytes.len() as u64),
        }
    }
}

/// The skills' files whose URIs begin with `prefix`, each with the entry that serves it.
pub(super) fn files_under<'a>(
    registry: &'a Registry,
    prefix: &str,
) -> BTreeMap<&'a Arc<str>, (&'a Arc<Entry>, &'a SkillFile)> {
    let mut files = BTreeMap::new();
    for registry in registry.fixed.as_deref().into_iter().chain([registry]) {
        let from_prefix = registry
            .bundled
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        for (uri, entry) in from_prefix.take_while(|(uri, _)| uri.starts_with(prefix)) {
            files.extend(Skill::of(entry).map(|skill| (uri, (entry, &skill.files[uri]))));
        }
    }
    files
}
