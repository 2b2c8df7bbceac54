//! A set of skills, and the files that belong to each.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt::Display;
use std::path::{Component, Path};

use bytes::Bytes;

use crate::items::definition::common::{Common, access_methods};
use crate::support::uri_path::encode_path;
use crate::support::util::opaque_debug;

/// The file that makes a folder a skill.
pub(super) const MANIFEST: &str = "SKILL.md";

/// Every host accepts a skill up to these limits, which count its nested skills too.
const MAX_FILES: usize = 512;
const MAX_BYTES: usize = 16 << 20;

/// [Agent Skills](https://agentskills.io): folders of instructions that a host loads when the model needs them. Serve
/// them with [`Builder::skills`](crate::Builder::skills).
///
/// ```
/// # use mcp_core as mcp_tower;
/// use mcp_tower::{Server, Skills};
///
/// let skills = Skills::from_files([
///     ("refunds/SKILL.md", "---\nname: refunds\ndescription: Refund an order.\n---\nUse templates/reply.md."),
///     ("refunds/templates/reply.md", "We have refunded your order."),
/// ]);
/// Server::builder("shop", "1.0").skills(skills).build()?;
/// # Ok::<(), mcp_tower::BuildError>(())
/// ```
///
/// `mcp_tower::Folder` reads them from disk.
#[derive(Clone)]
#[must_use]
pub struct Skills {
    pub(super) common: Common,
    /// The files of each skill, by the path of its folder.
    folders: BTreeMap<String, Files>,
    mistakes: Vec<String>,
}

opaque_debug!(Skills);

/// Why a skill's files were not read.
#[derive(Debug, thiserror::Error)]
enum ReadError<E: Display> {
    #[error("has {0} files, and may have {MAX_FILES}")]
    TooManyFiles(usize),
    #[error("has the file {0:?}, which {1}")]
    File(String, E),
    #[error("has over 16 MiB, which is the limit")]
    TooLarge,
}

/// By their path from the top of the set.
type Files = BTreeMap<String, Bytes>;

/// One skill, without the files of the skills nested in it.
pub(super) struct SkillFolder {
    pub(super) common: Common,
    pub(super) path: String,
    pub(super) files: Files,
}

impl SkillFolder {
    pub(super) fn uri_of(path: &str) -> String {
        format!("skill://{}", encode_path(path))
    }

    /// The URI of its `SKILL.md`, by which hosts know it.
    pub(super) fn uri(&self) -> String {
        Self::uri_of(&format!("{}/{MANIFEST}", self.path))
    }
}

/// No skills.
impl Default for Skills {
    #[track_caller]
    fn default() -> Self {
        Self {
            common: Common::new(String::new(), String::new()),
            folders: BTreeMap::new(),
            mistakes: Vec::new(),
        }
    }
}

impl Skills {
    /// The skills among these files, each a relative path and its bytes. They may be embedded in the program, or come
    /// from a database.
    ///
    /// Each folder that has a `SKILL.md` is a skill. Files in no skill, and dot files, are left out.
    #[track_caller]
    pub fn from_files(files: impl IntoIterator<Item = (impl AsRef<Path>, impl Into<Bytes>)>) -> Self {
        let mut by_path = Files::new();
        let mut mistakes = Vec::new();
        for (path, bytes) in files {
            let path = path.as_ref();
            match portable(path) {
                None => mistakes.push(format!(
                    "a skill's file has the path {path:?}; give a relative one, such as `refunds/{MANIFEST}`"
                )),
                Some(path) if path.split('/').any(|part| part.starts_with('.')) => {}
                Some(path) if by_path.contains_key(&path) => {
                    mistakes.push(format!("a skill's file {path:?} is given twice; remove one"));
                }
                Some(path) => drop(by_path.insert(path, bytes.into())),
            }
        }
        let paths = by_path.keys().cloned().collect();
        let mut skills = Self::read(Ok::<_, Infallible>(paths), |path| {
            Ok::<_, Infallible>(by_path[path].clone())
        });
        skills.mistakes.append(&mut mistakes);
        skills
    }

    /// The skills among `paths`. `read` is called for their files alone, and not once a skill is over a limit.
    #[doc(hidden)] // For mcp-tower, which pins this crate's version.
    #[track_caller]
    pub fn read<E: Display>(
        paths: Result<Vec<String>, impl Display>,
        mut read: impl FnMut(&str) -> Result<Bytes, E>,
    ) -> Self {
        let mut skills = Self::default();
        let paths = paths.unwrap_or_else(|error| {
            skills.mistakes.push(error.to_string());
            Vec::new()
        });
        for path in &paths {
            skills.find_manifest(path);
        }
        // The paths in each outermost skill.
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for path in &paths {
            if let Some(outermost) = skills.skills_around(path).last() {
                families.entry(outermost).or_default().push(path.as_str());
            }
        }
        for (outermost, paths) in families {
            if let Err(error) = skills.read_family(&paths, &mut read) {
                skills.mistakes.push(format!("skill {outermost:?} {error}"));
                for folder in paths.iter().filter_map(|path| folder_of_manifest(path)) {
                    skills.folders.remove(folder);
                }
            }
        }
        skills
    }

    access_methods!();

    fn find_manifest(&mut self, path: &str) {
        if let Some(folder) = folder_of_manifest(path) {
            self.folders.insert(folder.to_owned(), Files::new());
        } else if path == MANIFEST {
            self.mistakes.push(format!(
                "`{MANIFEST}` is in no folder; put it in one that has the skill's name, and serve the folder above"
            ));
        } else if let Some((folder, name)) = path.split_once('/')
            && name.eq_ignore_ascii_case(MANIFEST)
        {
            self.mistakes
                .push(format!("{path:?} makes no skill; rename it to `{folder}/{MANIFEST}`"));
        }
    }

    /// The folders of the skills that hold this file, from the innermost out.
    fn skills_around<'p>(&self, path: &'p str) -> impl Iterator<Item = &'p str> {
        let folders = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
        folders.filter(|folder| self.folders.contains_key(*folder))
    }

    fn read_family<E: Display>(
        &mut self,
        paths: &[&str],
        read: &mut impl FnMut(&str) -> Result<Bytes, E>,
    ) -> Result<(), ReadError<E>> {
        if paths.len() > MAX_FILES {
            return Err(ReadError::TooManyFiles(paths.len()));
        }
        let mut size = 0;
        for path in paths {
            let bytes = read(path).map_err(|error| ReadError::File((*path).to_owned(), error))?;
            size += bytes.len();
            if size > MAX_BYTES {
                return Err(ReadError::TooLarge);
            }
            let innermost = self.skills_around(path).next();
            if let Some(files) = innermost.and_then(|folder| self.folders.get_mut(folder)) {
                files.insert((*path).to_owned(), bytes);
            }
        }
        Ok(())
    }

    /// The skills that could be read, and what kept the others out.
    pub(super) fn into_folders(self) -> (Vec<SkillFolder>, Vec<String>) {
        let folders = self.folders.into_iter().map(|(path, files)| {
            let mut common = self.common.clone();
            common.listing.name = path.rsplit('/').next().unwrap_or(&path).to_owned();
            SkillFolder { common, path, files }
        });
        (folders.collect(), self.mistakes)
    }
}

fn folder_of_manifest(path: &str) -> Option<&str> {
    path.strip_suffix(MANIFEST)?.strip_suffix('/')
}

/// The path with `/` between its parts, if it is text and leads only downwards.
fn portable(path: &Path) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) => parts.push(name.to_str()?),
            _ => return None,
        }
    }
    (!parts.is_empty()).then(|| parts.join("/"))
}
