//! Reads a folder of skills into memory.

use mcp_core::Skills;

use super::Folder;
use super::listing::{Found, Lister, Query};
use super::root::{ReadError, Root};

/// Reads the skills now, and blocks while it does. Later changes on disk are not served, so digests stay true.
impl From<Folder> for Skills {
    #[track_caller]
    fn from(folder: Folder) -> Self {
        let root = folder.open();
        let root = root.as_ref().map_err(String::clone);
        let paths = root.clone().and_then(|root| {
            paths(root).map_err(|problem| format!("the folder of skills {:?} {problem}", folder.path))
        });
        // Each path is as the folder has listed it.
        Self::read(paths, |path| match root.clone()?.read(path, |_, _| Ok(true)) {
            Ok(bytes) => Ok(bytes.into()),
            Err(ReadError::NotFound) => Err("is no longer there".to_owned()),
            Err(ReadError::TooLarge { limit }) => Err(format!("has over {limit} bytes; see `Folder::max_file_size`")),
            Err(ReadError::Io(error)) => Err(format!("cannot be read: {error}")),
        })
    }
}

/// The error completes the sentence "the folder …".
fn paths(root: &Root) -> Result<Vec<String>, String> {
    let everything = Query {
        prefix: String::new(),
        after: String::new(),
        count: usize::MAX,
    };
    let found = Lister::default()
        .find(root, &everything)
        .map_err(|error| format!("cannot be read: {error}"))?;
    if let Some(Found { path, .. }) = found.iter().find(|found| found.size.is_none()) {
        return Err(format!(
            "holds {path:?}, which is a symbolic link, a pipe or a device; copy the file there"
        ));
    }
    let is_manifest = |name: &str| name.eq_ignore_ascii_case("SKILL.md");
    if !found
        .iter()
        .filter_map(|found| found.path.rsplit('/').next())
        .any(is_manifest)
    {
        return Err("has no `SKILL.md`; check the path".to_owned());
    }
    Ok(found.into_iter().map(|found| found.path).collect())
}
