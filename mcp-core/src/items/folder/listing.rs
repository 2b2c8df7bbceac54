//! Finds a folder's files in the order of their URIs, opening only the subfolders that a page needs.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Dir;
use quick_cache::sync::Cache;

use super::media_type::{HEAD_SIZE, begins_text, media_type};
use super::root::{MAX_DEPTH, OpenFolder, ReadError, Root, Target};
use crate::support::uri_path::encode_path;

/// A file system gives names in no order, so each page of a folder would read them all. Those of this many large folders
/// are cached instead.
const MAX_CACHED: usize = 8;
const LARGE: usize = 1000;

/// A folder that changed more lately than this could change again without its time showing it.
const COARSEST_CLOCK: Duration = Duration::from_secs(2);

/// The first `count` files whose encoded paths begin with `prefix` and come after `after`.
pub(crate) struct Query {
    pub(crate) prefix: String,
    pub(crate) after: String,
    pub(crate) count: usize,
    /// Whether to find their media types, for which some must be opened.
    pub(crate) wants_types: bool,
}

pub(crate) struct Found {
    pub(crate) path: String,
    /// An error for what is there but cannot be served, such as a pipe or a link that leads outside.
    pub(crate) file: Result<FileInfo, ReadError>,
}

pub(crate) struct FileInfo {
    pub(crate) size: u64,
    pub(crate) media_type: Option<&'static str>,
}

pub(crate) struct Lister {
    /// The names in large folders, by device and inode.
    cache: Cache<(u64, u64), Listing>,
}

#[derive(Clone)]
struct Listing {
    version: Version,
    names: Arc<[Name]>,
}

impl Default for Lister {
    fn default() -> Self {
        Self {
            cache: Cache::new(MAX_CACHED),
        }
    }
}

/// Tells a folder from any other, such as one that replaced it, and from itself before a change.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    /// Its device and inode.
    folder: (u64, u64),
    modified: SystemTime,
}

impl Version {
    fn of(dir: &Dir) -> io::Result<Self> {
        let metadata = dir.dir_metadata()?;
        Ok(Self {
            folder: (metadata.dev(), metadata.ino()),
            modified: metadata.modified()?.into_std(),
        })
    }

    fn has_settled(self) -> bool {
        self.modified.elapsed().is_ok_and(|age| age > COARSEST_CLOCK)
    }
}

struct Name {
    /// Encoded, and followed by `/` if it is a folder's. Names in this order put whole paths in order.
    key: String,
    text: String,
}

impl Lister {
    /// What cannot be served is among what is found, but does not count towards the query's `count`.
    pub(crate) fn find(&self, root: &Root, query: &Query) -> io::Result<Vec<Found>> {
        let mut search = Search {
            lister: self,
            root,
            query,
            remaining: query.count,
            found: Vec::new(),
        };
        search.visit(&root.top, "")?;
        Ok(search.found)
    }

    /// Whether `folder` lists this very name, byte for byte.
    pub(crate) fn lists(&self, root: &Root, folder: &OpenFolder, name: &str) -> io::Result<bool> {
        if Version::of(&folder.dir)?.has_settled() {
            let names = self.names(root, folder)?;
            let has = |key: String| names.binary_search_by(|listed| listed.key.cmp(&key)).is_ok();
            if has(encode_path(name)) || has(encode_path(name) + "/") {
                return Ok(true);
            }
        }
        // Some file systems do not keep a folder's time, so the cached names may lack a new file.
        for entry in folder.dir.entries()? {
            if entry?.file_name() == name {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn names(&self, root: &Root, folder: &OpenFolder) -> io::Result<Arc<[Name]>> {
        let version = Version::of(&folder.dir)?;
        if let Some(cached) = self.cache.get(&version.folder)
            && cached.version == version
        {
            return Ok(cached.names);
        }
        let has_settled = version.has_settled();
        let names = Self::read_names(root, folder)?;
        if has_settled && names.len() > LARGE {
            let names = names.clone();
            self.cache.insert(version.folder, Listing { version, names });
        }
        Ok(names)
    }

    fn read_names(root: &Root, folder: &OpenFolder) -> io::Result<Arc<[Name]>> {
        let mut names = Vec::new();
        for entry in folder.dir.entries()? {
            let entry = entry?;
            match entry.file_name().into_string() {
                Ok(text) if root.admits(&text) => {
                    // A link may lead to a folder, and some file systems give no entry's type.
                    let kind = entry.file_type()?;
                    let is_folder = kind.is_dir() || (!kind.is_file() && folder.path.join(&text).is_dir());
                    let slash = if is_folder { "/" } else { "" };
                    let key = encode_path(&text) + slash;
                    names.push(Name { key, text });
                }
                Ok(_) => {}
                Err(name) => {
                    tracing::warn!(target: "mcp_tower::folder", ?name, "a file is left out, because its name is not Unicode")
                }
            }
        }
        names.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        Ok(names.into())
    }
}

struct Search<'a> {
    lister: &'a Lister,
    root: &'a Root,
    query: &'a Query,
    /// How many more files are wanted.
    remaining: usize,
    found: Vec<Found>,
}

impl Search<'_> {
    /// `folder_path` is empty, or ends in `/`.
    fn visit(&mut self, folder: &OpenFolder, folder_path: &str) -> io::Result<()> {
        let Query { prefix, after, .. } = self.query;
        let names = self.lister.names(self.root, folder)?;
        let encoded_folder = encode_path(folder_path);
        let key_of = |name: &Name| format!("{encoded_folder}{}", name.key);
        let leads_to = |key: &str, path: &str| key.ends_with('/') && path.starts_with(key);
        let start = prefix.max(after);
        let skipped = names.partition_point(|name| {
            let key = key_of(name);
            key < *start && !leads_to(&key, start)
        });

        for name in &names[skipped..] {
            let key = key_of(name);
            if self.remaining == 0 || !(key.starts_with(prefix) || leads_to(&key, prefix)) {
                break;
            }
            let path = format!("{folder_path}{}", name.text);
            let visited = if key.ends_with('/') && key.matches('/').count() <= MAX_DEPTH {
                let subfolder = self.root.enter(folder, &name.text);
                subfolder.and_then(|subfolder| Ok(self.visit(&subfolder, &format!("{path}/"))?))
            } else if !key.ends_with('/') && key > *after {
                self.add(folder, &name.text, &path)
            } else {
                Ok(())
            };
            match visited {
                Ok(()) | Err(ReadError::NotFound) => {}
                Err(ReadError::Io(error)) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
                Err(error) => self.found.push(Found { path, file: Err(error) }),
            }
        }
        Ok(())
    }

    fn add(&mut self, folder: &OpenFolder, name: &str, path: &str) -> Result<(), ReadError> {
        let target = self.root.target(folder, name)?;
        let size = target.size()?;
        let find_type = || media_type(name, || head(&target).is_ok_and(|head| begins_text(&head)));
        let media_type = self.query.wants_types.then(find_type).flatten();
        self.remaining -= 1;
        self.found.push(Found {
            path: path.to_owned(),
            file: Ok(FileInfo { size, media_type }),
        });
        Ok(())
    }
}

fn head(target: &Target) -> Result<Vec<u8>, ReadError> {
    let mut head = Vec::with_capacity(HEAD_SIZE as usize);
    target.open()?.take(HEAD_SIZE).read_to_end(&mut head)?;
    Ok(head)
}
