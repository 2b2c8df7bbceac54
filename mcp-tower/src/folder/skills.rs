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
            Ok((root, paths)) => (Some(root), Ok(paths)),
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
    #[error(
        "the folder of skills {0:?} holds {1:?}, which is a symbolic link, a pipe or a device; copy the file there"
    )]
    NotFile(PathBuf, String),
    #[error("the folder of skills {0:?} has no `SKILL.md`; check the path")]
    NoManifest(PathBuf),
}

/// Opens the folder, and lists its files.
fn list(folder: &RootOptions) -> Result<(Root, Vec<String>), SkillsError> {
    let root = folder.open()?;
    let everything = Query {
        prefix: String::new(),
        after: String::new(),
        count: usize::MAX,
    };
    let found = Lister::default()
        .find(&root, &everything)
        .map_err(|error| SkillsError::List(folder.path.clone(), error))?;
    if let Some(Found { path, .. }) = found.iter().find(|found| found.size.is_none()) {
        return Err(SkillsError::NotFile(folder.path.clone(), path.clone()));
    }
    let is_manifest = |name: &str| name.eq_ignore_ascii_case("SKILL.md");
    if !found
        .iter()
        .filter_map(|found| found.path.rsplit('/').next())
        .any(is_manifest)
    {
        return Err(SkillsError::NoManifest(folder.path.clone()));
    }
    Ok((root, found.into_iter().map(|found| found.path).collect()))
}
