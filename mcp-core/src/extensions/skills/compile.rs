//! Makes each skill's folder an entry of the registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::definition::{MANIFEST, SkillFolder, Skills};
use super::front_matter::{FrontMatter, FrontMatterError};
use super::skill::{Skill, SkillFile};
use crate::handler::context::CallInfo;
use crate::handler::error::Error;
use crate::handler::guard::{self, Guard};
use crate::handler::item::ListedResource;
use crate::handler::output::Output;
use crate::items::compile::check::{Check, to_json};
use crate::items::compile::{Definition, Draft};
use crate::items::group::Group;
use crate::items::registry::{Contents, Details, Entry, Handler};

/// # Skills
impl<S: Send + Sync + 'static> Group<S> {
    /// Adds skills.
    #[track_caller]
    pub fn skills(mut self, skills: impl Into<Skills>) -> Self {
        let skills = skills.into();
        let location = skills.common.location;
        let (folders, mistakes) = skills.into_folders();
        for mistake in mistakes {
            self.report.mistake(location, mistake);
        }
        for folder in folders {
            self.drafts.push(Draft {
                held_bytes: folder.files.iter().map(|(path, bytes)| path.len() + bytes.len()).sum(),
                definition: Definition::Bundle {
                    common: folder.common.clone(),
                    uri: folder.uri(),
                    compile: Box::new(|check| compile(check, folder)),
                },
                // Compiling settles what is served.
                handler: serve(None),
                state: self.shared_state(),
            });
        }
        self
    }
}

fn compile(mut check: Check<'_>, folder: SkillFolder) -> Option<Entry> {
    if !check.compiler.takes_bundles {
        check.unsupported(
            "is a skill, but the server has none",
            "call `Builder::skills(Skills::default())`",
        );
    }
    // Guards run once, here, so that each digest is that of the text which is served.
    let guards = std::mem::take(&mut check.policy.output_guards);
    let (manifest_uri, manifest_path) = (folder.uri(), format!("{}/{MANIFEST}", folder.path));
    let mut files = BTreeMap::<Arc<str>, _>::new();
    for (path, bytes) in folder.files {
        let uri = SkillFolder::uri_of(&path);
        check.unique("URI", uri.clone());
        match reviewed(&guards, &path, bytes) {
            Ok(bytes) => drop(files.insert(uri.into(), SkillFile::new(&path, bytes))),
            Err(error) => check.mistake(format_args!("has the file {path:?}, which a guard refuses. {error}")),
        }
    }
    let manifest = files.get(manifest_uri.as_str())?;
    let text = manifest.text().ok_or(FrontMatterError::NotUtf8);
    let front_matter = text
        .and_then(|text| FrontMatter::read(text, check.item.name()))
        .map_err(|error| check.mistake(format_args!("is a skill whose file {manifest_path:?} {error}")))
        .ok()?;

    check.item.listing.description = front_matter.description;
    let listed = to_json(&ListedResource {
        listing: check.item.listing.clone(),
        ..manifest.listed(&manifest_uri)
    });
    let skill = Arc::new(Skill {
        front_matter: to_json(&front_matter.fields),
        files,
    });
    check.handler = serve(Some(skill.clone()));
    check.finish(
        listed,
        Details::Resource {
            contents: Contents::default(),
            bundle: Some(skill),
        },
    )
}

fn reviewed(guards: &[Arc<dyn Guard>], path: &str, mut bytes: Bytes) -> Result<Bytes, Error> {
    // A file in UTF-8 is served as text, whatever its name says.
    let mime_type = match str::from_utf8(&bytes) {
        Ok(_) => Some("text/plain"),
        Err(_) => mime_guess::from_path(path).first_raw(),
    };
    for guard in guards {
        if let Some(replacement) = guard::judge_bytes(&**guard, &bytes, mime_type)? {
            bytes = replacement.into();
        }
    }
    Ok(bytes)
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
