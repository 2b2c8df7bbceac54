//! A set of skills, and who may see them.

use std::path::{Component, Path};

use bytes::Bytes;

use super::discovery::{Discovery, Files, MANIFEST};
use crate::items::definition::common::{Common, access_methods};
use crate::support::util::opaque_debug;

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
/// [`Folder`](crate::Folder) reads them from disk. A skill that cannot be served is left out, and
/// [`Server::warnings`](crate::Server::warnings) says why.
#[derive(Clone)]
#[must_use]
pub struct Skills {
    pub(super) common: Common,
    pub(super) found: Discovery,
    pub(super) mistakes: Vec<String>,
}

opaque_debug!(Skills);

/// No skills.
impl Default for Skills {
    #[track_caller]
    fn default() -> Self {
        Self {
            common: Common::new(String::new(), String::new()),
            found: Discovery::default(),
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
        let mut skills = Self {
            mistakes,
            ..Self::default()
        };
        let paths = by_path.keys().cloned().collect();
        skills.found.add(&paths, |path| Ok(by_path[path].clone()));
        skills
    }

    access_methods!();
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
