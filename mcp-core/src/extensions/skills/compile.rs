//! Makes each skill's folder an entry of the registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::definition::Skills;
use super::discovery::{Files, MANIFEST, name_of};
use super::front_matter::{FrontMatter, FrontMatterError};
use super::skill::{Skill, SkillFile};
use crate::handler::context::CallInfo;
use crate::handler::error::Error;
use crate::handler::guard::{self, Guard};
use crate::handler::item::ListedResource;
use crate::handler::output::Output;
use crate::items::compile::check::{Check, to_json};
use crate::items::compile::{Definition, Draft, SourceLocation};
use crate::items::group::Group;
use crate::items::registry::{Contents, Details, Entry, Handler};
use crate::support::uri_path::encode_path;

/// Why a skill does not pass the output guards.
#[derive(Debug, thiserror::Error)]
enum GuardError {
    #[error("a guard refuses its file {0:?}. {1}")]
    Refused(String, Error),
    #[error("once the guards have redacted it, it {0}")]
    Broken(#[from] FrontMatterError),
    #[error("a guard has redacted its name")]
    Renamed,
}

/// # Skills
impl<S: Send + Sync + 'static> Group<S> {
    /// Adds skills.
    #[track_caller]
    pub fn skills(mut self, skills: impl Into<Skills>) -> Self {
        let Skills {
            common,
            found,
            mistakes,
        } = skills.into();
        let location = common.location;
        for mistake in mistakes {
            self.report.mistake(location, mistake);
        }
        for omission in found.omissions {
            self.report.omit(location, omission);
        }
        for warning in found.warnings {
            self.report.warn(location, warning);
        }
        for (folder, files) in found.skills {
            let mut common = common.clone();
            common.listing.name = name_of(&folder).to_owned();
            let manifest = format!("{folder}{MANIFEST}");
            self.drafts.push(Draft {
                held_bytes: files.iter().map(|(path, bytes)| path.len() + bytes.len()).sum(),
                definition: Definition::Bundle {
                    common,
                    uri: uri_of(&manifest),
                    compile: Box::new(move |check| compile(check, location, &manifest, files)),
                },
                // Compiling settles what is served.
                handler: serve(None),
                state: self.shared_state(),
            });
        }
        self
    }
}

fn uri_of(path: &str) -> String {
    format!("skill://{}", encode_path(path))
}

fn compile(mut check: Check<'_>, location: SourceLocation, manifest_path: &str, mut files: Files) -> Option<Entry> {
    if !check.compiler.takes_bundles {
        check.unsupported(
            "is a skill, but the server has none",
            "call `Builder::skills(Skills::default())`",
        );
    }
    // Guards run once, here, so that each digest is that of the text which is served.
    let guards = std::mem::take(&mut check.policy.output_guards);
    let front_matter = match review(&guards, &mut files, manifest_path, check.item.name()) {
        Ok(front_matter) => front_matter,
        Err(error) => {
            let omission = format!("the skill {manifest_path:?} is left out: {error}");
            check.compiler.report.omit(location, omission);
            return None;
        }
    };
    let files: BTreeMap<Arc<str>, _> = files
        .into_iter()
        .map(|(path, bytes)| (uri_of(&path).into(), SkillFile::new(&path, bytes)))
        .collect();
    for uri in files.keys() {
        check.unique("URI", uri.to_string());
    }
    let manifest_uri = uri_of(manifest_path);
    let manifest = files.get(manifest_uri.as_str())?;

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

/// Redacts the files, and reads the front matter as it then is.
fn review(guards: &[Arc<dyn Guard>], files: &mut Files, manifest: &str, name: &str) -> Result<FrontMatter, GuardError> {
    for (path, bytes) in files.iter_mut() {
        *bytes = reviewed(guards, path, bytes.clone()).map_err(|error| GuardError::Refused(path.clone(), error))?;
    }
    let text = str::from_utf8(&files[manifest]).or(Err(FrontMatterError::NotUtf8))?;
    let front_matter = FrontMatter::read(text)?;
    if front_matter.name() != Some(name) {
        return Err(GuardError::Renamed);
    }
    Ok(front_matter)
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
