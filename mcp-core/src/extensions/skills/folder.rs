//! Reads a folder of skills into memory.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use super::definition::Skills;
use crate::items::folder::Folder;
use crate::items::folder::listing::{Found, Lister, Query};
use crate::items::folder::root::{OpenError, Root, RootOptions};

/// Reads the skills now, and blocks while it does. Later changes on disk are not served, so digests stay true.
impl From<Folder> for Skills {
    #[track_caller]
    fn from(folder: Folder) -> Self {
        let mut skills = Self::default();
        let (root, files) = match list(&folder.0) {
            Ok(listed) => listed,
            Err(error) => {
                skills.mistakes.push(error.to_string());
                return skills;
            }
        };
        let mut paths = BTreeSet::new();
        for Found { path, file } in files {
            match file {
                Ok(_) => drop(paths.insert(path)),
                Err(error) => skills
                    .found
                    .omissions
                    .push(format!("{path:?} is left out of the skills: it {error}")),
            }
        }
        // Each path is as the folder has listed it.
        skills
            .found
            .add(&paths, |path| Ok(root.read(path, |_, _| Ok(true))?.into()));
        skills
    }
}

#[derive(Debug, thiserror::Error)]
enum SkillsError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("the folder of skills {0:?} cannot be read: {1}")]
    List(PathBuf, io::Error),
    #[error("the folder of skills {0:?} has no `SKILL.md`, unless under a name that begins with a dot; check the path")]
    NoManifest(PathBuf),
}

/// Opens the folder, and lists its files.
fn list(folder: &RootOptions) -> Result<(Root, Vec<Found>), SkillsError> {
    let root = folder.open()?;
    let everything = Query {
        prefix: String::new(),
        after: String::new(),
        count: usize::MAX,
        wants_types: false,
    };
    let found = Lister::default()
        .find(&root, &everything)
        .map_err(|error| SkillsError::List(folder.path.clone(), error))?;
    // What could not be reached may be a skill, and its own warning gives the cause.
    let may_be_skill = |found: &Found| {
        let name = found.path.rsplit('/').next().unwrap_or_default();
        name.eq_ignore_ascii_case("SKILL.md") || found.file.is_err()
    };
    if !found.iter().any(may_be_skill) {
        return Err(SkillsError::NoManifest(folder.path.clone()));
    }
    Ok((root, found))
}
