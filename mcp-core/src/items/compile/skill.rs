//! Makes a skill's folder an entry of the registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::check::{Check, to_json};
use super::draft::{Definition, Draft};
use super::front_matter::FrontMatter;
use crate::handler::context::CallInfo;
use crate::handler::error::Error;
use crate::handler::guard::{self, Guard};
use crate::handler::item::{AppState, ListedResource};
use crate::handler::output::Output;
use crate::items::definition::{MANIFEST, SkillFolder};
use crate::items::registry::{Entry, Handler, Skill, SkillFile};

impl Draft {
    pub(crate) fn of_skill(folder: SkillFolder, state: AppState) -> Self {
        Self {
            held_bytes: folder.files.iter().map(|(path, bytes)| path.len() + bytes.len()).sum(),
            definition: Definition::Skill(folder),
            // Compiling settles what is served.
            handler: serve(None),
            state,
        }
    }
}

impl Check<'_> {
    pub(super) fn skill(mut self, folder: SkillFolder) -> Entry {
        if !self.compiler.has_skills {
            self.mistake("is a skill, but the server has none; call `Builder::skills(Skills::default())`");
        }
        // Guards run once, here, so that each digest is that of the text which is served.
        let guards = std::mem::take(&mut self.entry.policy.output_guards);
        let manifest_path = format!("{}/{MANIFEST}", folder.path);
        let mut files = BTreeMap::new();
        for (path, bytes) in folder.files {
            let uri = SkillFolder::uri_of(&path);
            self.unique("URI", uri.clone());
            match reviewed(&guards, bytes) {
                Ok(bytes) => drop(files.insert(Arc::from(uri), SkillFile::new(&path, bytes))),
                Err(error) => self.mistake(format_args!("has the file {path:?}, which a guard refuses. {error}")),
            }
        }
        let Some(manifest) = files.get(&self.entry.key) else {
            return self.entry;
        };
        let text = manifest
            .text()
            .ok_or("is not UTF-8; save it in that encoding".to_owned());
        let front_matter = match text.and_then(|text| FrontMatter::read(text, self.entry.item.name())) {
            Ok(front_matter) => front_matter,
            Err(problem) => {
                self.mistake(format_args!("is a skill whose file {manifest_path:?} {problem}"));
                return self.entry;
            }
        };

        let mut entry = self.entry;
        if let Some(item) = Arc::get_mut(&mut entry.item) {
            item.listing.description = front_matter.description;
        }
        entry.listed = to_json(&ListedResource {
            listing: entry.item.listing.clone(),
            ..manifest.listed(&entry.key)
        });
        let skill = Arc::new(Skill {
            front_matter: to_json(&front_matter.fields),
            files,
        });
        entry.handler = serve(Some(skill.clone()));
        entry.skill = Some(skill);
        entry
    }
}

fn reviewed(guards: &[Arc<dyn Guard>], bytes: Bytes) -> Result<Bytes, Error> {
    match str::from_utf8(&bytes) {
        Ok(text) if !guards.is_empty() => {
            let mut text = text.to_owned();
            guard::review_all(guards, &mut text)?;
            Ok(text.into())
        }
        _ => Ok(bytes),
    }
}

/// Serves the file that a read names.
fn serve(skill: Option<Arc<Skill>>) -> Handler {
    Handler {
        untyped: false,
        decode: Box::new(move |_| {
            let skill = skill.clone();
            Ok(Box::new(move |call: Arc<CallInfo>| {
                let contents = skill.and_then(|skill| Some(skill.files.get(call.name()?)?.contents()));
                let output = contents.map(|contents| Output::Resource(vec![contents]));
                Box::pin(std::future::ready(output.ok_or_else(Error::not_found)))
            }))
        }),
    }
}
