//! Reads a folder of skills into memory.

use std::io;
use std::path::PathBuf;

use mcp_core::Skills;

use super::Folder;
use super::listing::{Found, Lister, Query};
use super::root::{OpenError, ReadError, Root, RootOptions};

/// Reads the skills now, and blocks while it does. Later changes on disk are not served, so digests stay true.
impl From<Folder> for Skills {
    #[track_caller]
    fn from(folder: Folder) -> Self {
        let (root, paths) = match list(&folder.0) {
            Ok((root, found)) => (Some(root), Ok(found.into_iter().map(path_of_file))),
            Err(error) => (None, Err(error)),
        };
        Self::read(paths, |path| {
            // Each path is as the folder has listed it.
            let root = root.as_ref().ok_or(ReadError::NotFound)?;
            root.read(path, |_, _| Ok(true)).map(Into::into)
        })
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

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is left out of the skills: it {1}")]
struct LeftOut(String, ReadError);

fn path_of_file(Found { path, file }: Found) -> Result<String, LeftOut> {
    match file {
        Ok(_) => Ok(path),
        Err(error) => Err(LeftOut(path, error)),
    }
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
