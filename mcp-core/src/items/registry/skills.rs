//! Skills' files, indexed by URI.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};

use super::{Entry, FoundResource, Registry};
use crate::handler::item::{ListedResource, Listing};
use crate::handler::output::{Output, ResourceContents};
use crate::support::uri_path::encode_path;

pub(crate) struct Skill {
    /// As a JSON object. A tree of it could take a hundred times the memory.
    pub(crate) front_matter: String,
    /// By URI. A nested skill's files are that skill's.
    pub(crate) files: BTreeMap<Arc<str>, SkillFile>,
}

pub(crate) struct SkillFile {
    name: String,
    mime_type: &'static str,
    pub(crate) bytes: Bytes,
    pub(crate) digest: String,
}

impl Skill {
    /// Whether `output` is the file at `uri`, as its digest promises.
    pub(crate) fn is_served_by(&self, uri: &str, output: &Output) -> bool {
        match (self.files.get(uri), output) {
            (Some(file), Output::Resource(served)) => served.iter().map(|part| &part.body).eq([&file.contents().body]),
            _ => false,
        }
    }
}

impl SkillFile {
    pub(crate) fn new(path: &str, bytes: Bytes) -> Self {
        let hex: String = Sha256::digest(&bytes)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let unknown = match str::from_utf8(&bytes) {
            Ok(_) => "text/plain",
            Err(_) => "application/octet-stream",
        };
        Self {
            name: path.rsplit('/').next().unwrap_or(path).to_owned(),
            mime_type: mime_guess::from_path(path).first_raw().unwrap_or(unknown),
            digest: format!("sha256:{hex}"),
            bytes,
        }
    }

    /// A byte order mark and carriage returns stay, since the digest covers them.
    pub(crate) fn text(&self) -> Option<&str> {
        str::from_utf8(&self.bytes).ok()
    }

    pub(crate) fn contents(&self) -> ResourceContents {
        let contents = match self.text() {
            Some(text) => ResourceContents::text(text),
            None => ResourceContents::binary(&self.bytes),
        };
        contents.mime_type(self.mime_type)
    }

    pub(crate) fn listed(&self, uri: &str) -> ListedResource {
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

impl Registry {
    /// A skill's URI as it is listed, however its path is percent-encoded.
    pub(crate) fn usual_skill_uri(uri: &str) -> Option<String> {
        let (scheme, path) = uri.split_once("://")?;
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let is_skills = scheme.eq_ignore_ascii_case("skill");
        is_skills.then(|| format!("skill://{}", encode_path(&path)))
    }

    pub(super) fn index_skill(&mut self, entry: &Arc<Entry>) {
        for uri in entry.skill.iter().flat_map(|skill| skill.files.keys()) {
            self.skill_files.insert(uri.clone(), entry.clone());
        }
    }

    pub(super) fn find_skill_file(&self, uri: &str) -> Option<FoundResource<'_>> {
        let (uri, entry) = self.skill_files.get_key_value(Self::usual_skill_uri(uri)?.as_str())?;
        Some(FoundResource {
            entry,
            uri: uri.clone(),
            placeholders: "{}".into(),
        })
    }

    /// The skills' files whose URIs begin with `prefix`, each with the entry that serves it.
    pub(crate) fn skill_files(&self, prefix: &str) -> BTreeMap<&Arc<str>, (&Arc<Entry>, &SkillFile)> {
        let mut files = BTreeMap::new();
        for registry in self.fixed.as_deref().into_iter().chain([self]) {
            let from_prefix = registry
                .skill_files
                .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
            for (uri, entry) in from_prefix.take_while(|(uri, _)| uri.starts_with(prefix)) {
                if let Some(skill) = &entry.skill {
                    files.insert(uri, (entry, &skill.files[uri]));
                }
            }
        }
        files
    }
}
