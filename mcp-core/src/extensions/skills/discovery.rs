//! Finds the skills among a set of files, and says why any is left out.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::front_matter::FrontMatterError;
use super::manifest::Manifest;
use crate::handler::error::BoxError;
use crate::support::util::cut;

/// The file that makes a folder a skill.
pub(super) const MANIFEST: &str = "SKILL.md";

/// Every host accepts a skill up to these limits, which count its nested skills too.
const MAX_FILES: usize = 512;
const MAX_BYTES: usize = 16 << 20;

/// By their path.
pub(super) type Files = BTreeMap<String, Bytes>;

/// Here a folder's path ends in `/`, or is empty for the top of the set.
#[derive(Clone, Default)]
pub(super) struct Discovery {
    /// The files of each skill, without those of the skills in it. Every path is as it is served.
    pub(super) skills: BTreeMap<String, Files>,
    /// What is not served, and why.
    pub(super) omissions: Vec<String>,
    /// What an author should know of a skill that is served.
    pub(super) warnings: Vec<String>,
}

/// Why a folder with a `SKILL.md` is no skill.
#[derive(Debug, thiserror::Error)]
enum SkillError {
    #[error("has {0} files, and may have {MAX_FILES}")]
    TooManyFiles(usize),
    #[error("has the file {0:?}, which {1}")]
    File(String, BoxError),
    #[error("has over 16 MiB, which is the limit")]
    TooLarge,
    #[error("{0}")]
    Manifest(FrontMatterError),
    #[error("is inside another skill, and its name `{0}` is not its folder's; rename one")]
    NestedName(String),
    #[error("has the name `{0}`, which another skill or a folder of skills beside it has; rename one")]
    NameTaken(String),
}

/// A skill that is in no other.
struct Outermost<'a> {
    folder: &'a str,
    manifest: Manifest,
    /// By their path below the folder.
    files: Files,
}

impl Outermost<'_> {
    /// The extension has a skill's path end in its name, whatever its folder is called.
    fn served_folder(&self) -> String {
        let parent = folders_around(self.folder.trim_end_matches('/')).next();
        format!("{}{}/", parent.unwrap_or_default(), self.manifest.name)
    }
}

impl Discovery {
    /// `read` is called only for the files of skills, and not once a skill is over a limit.
    pub(super) fn add(&mut self, paths: &BTreeSet<String>, mut read: impl FnMut(&str) -> Result<Bytes, BoxError>) {
        // In this order, a folder comes before those in it.
        let folders: BTreeSet<_> = paths.iter().filter_map(|path| folder_of_manifest(path)).collect();
        let mut found = Vec::<Outermost>::new();
        for &folder in &folders {
            if found.last().is_none_or(|outer| !folder.starts_with(outer.folder)) {
                match read_outermost(folder, paths, &mut read) {
                    Ok(skill) => found.push(skill),
                    Err(error) => self.leave_out(folder, error),
                }
            }
        }
        // A skill that is named as its folder keeps its place.
        found.sort_by_cached_key(|skill| skill.folder != skill.served_folder());
        for skill in found {
            let folder = skill.folder;
            if let Err(error) = self.insert(skill) {
                self.leave_out(folder, error);
            }
        }
        for path in paths {
            let name = path.rsplit('/').next().unwrap_or(path);
            if name.eq_ignore_ascii_case(MANIFEST) && !folders_around(path).any(|folder| folders.contains(folder)) {
                self.omissions
                    .push(format!("{path:?} makes no skill; rename it to `{MANIFEST}`"));
            }
        }
    }

    fn insert(&mut self, skill: Outermost<'_>) -> Result<(), SkillError> {
        let served = skill.served_folder();
        let Outermost {
            folder,
            manifest,
            mut files,
        } = skill;
        let next = self.skills.range(served.clone()..).next();
        if next.is_some_and(|(other, _)| other.starts_with(&served))
            || folders_around(&served).any(|outer| self.skills.contains_key(outer))
        {
            return Err(SkillError::NameTaken(manifest.name));
        }
        self.accept(folder, &served, &manifest);
        // A nested skill cannot move, as the outer one may refer to its files. If it is left out, they stay that one's.
        for (path, bytes) in &mut files {
            let Some(inner) = folder_of_manifest(path).filter(|inner| !inner.is_empty()) else {
                continue;
            };
            let source = format!("{folder}{inner}");
            match Manifest::read(bytes, name_of(inner)) {
                Ok(nested) if nested.name == name_of(inner) => {
                    self.accept(&source, &format!("{served}{inner}"), &nested);
                    *bytes = nested.bytes;
                }
                Ok(nested) => self.leave_out(&source, SkillError::NestedName(nested.name)),
                Err(error) => self.leave_out(&source, SkillError::Manifest(error)),
            }
        }
        for (path, bytes) in files {
            let path = format!("{served}{path}");
            let innermost = folders_around(&path).find(|folder| self.skills.contains_key(*folder));
            if let Some(files) = innermost.and_then(|folder| self.skills.get_mut(folder)) {
                files.insert(path, bytes);
            }
        }
        Ok(())
    }

    fn accept(&mut self, folder: &str, served: &str, manifest: &Manifest) {
        self.skills.insert(served.to_owned(), Files::new());
        let path = format!("{folder}{MANIFEST}");
        if let Some(replaced) = &manifest.replaced_name {
            self.warnings.push(format!(
                "the skill {path:?} is served as `{}`, since {:?} is not a valid name",
                manifest.name,
                cut(replaced, 128)
            ));
        }
        for violation in &manifest.violations {
            self.warnings.push(format!(
                "the skill {path:?} has {violation}, so a strict host may refuse it"
            ));
        }
    }

    fn leave_out(&mut self, folder: &str, error: SkillError) {
        let path = format!("{folder}{MANIFEST}");
        self.omissions
            .push(format!("the skill {path:?} is left out: it {error}"));
    }
}

fn read_outermost<'a>(
    folder: &'a str,
    paths: &BTreeSet<String>,
    read: &mut impl FnMut(&str) -> Result<Bytes, BoxError>,
) -> Result<Outermost<'a>, SkillError> {
    let mut read = |path: &str| read(path).map_err(|error| SkillError::File(path.to_owned(), error));
    let manifest = read(&format!("{folder}{MANIFEST}"))?;
    let manifest = Manifest::read(&manifest, name_of(folder)).map_err(SkillError::Manifest)?;
    let inside = paths
        .range(folder.to_owned()..)
        .map_while(|path| path.strip_prefix(folder));
    let count = inside.clone().count();
    if count > MAX_FILES {
        return Err(SkillError::TooManyFiles(count));
    }
    let (mut files, mut size) = (Files::new(), 0);
    for path in inside {
        let bytes = match path {
            MANIFEST => manifest.bytes.clone(),
            _ => read(&format!("{folder}{path}"))?,
        };
        size += bytes.len();
        if size > MAX_BYTES {
            return Err(SkillError::TooLarge);
        }
        files.insert(path.to_owned(), bytes);
    }
    Ok(Outermost {
        folder,
        manifest,
        files,
    })
}

fn folder_of_manifest(path: &str) -> Option<&str> {
    let folder = path.strip_suffix(MANIFEST)?;
    (folder.is_empty() || folder.ends_with('/')).then_some(folder)
}

/// From the innermost out.
fn folders_around(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.rmatch_indices('/').map(|(slash, _)| &path[..=slash]);
    folders.chain([""])
}

pub(super) fn name_of(folder: &str) -> &str {
    folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}
