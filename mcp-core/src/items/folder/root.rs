//! Reaches files through an open folder, one name at a time, so that no path or link leads out of it.

use std::ffi::{OsStr, OsString};
use std::fs::canonicalize;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, File, Metadata, OpenOptions};

/// How many folders may lie between the root and a file.
pub(crate) const MAX_DEPTH: usize = 64;

/// How many of those may be links. Each can multiply the paths to list.
const MAX_FOLDER_LINKS: usize = 2;

/// Where a folder is, and what may be read there.
#[derive(Clone, Debug)]
pub(crate) struct RootOptions {
    pub(crate) path: PathBuf,
    pub(crate) max_file_size: u64,
    pub(crate) has_dot_files: bool,
}

pub(crate) struct Root {
    pub(crate) top: OpenFolder,
    max_file_size: u64,
    has_dot_files: bool,
}

#[derive(Clone)]
pub(crate) struct OpenFolder {
    pub(crate) dir: Arc<Dir>,
    /// For asking where a link leads. Nothing is opened by it.
    pub(crate) path: PathBuf,
    /// How many links led here.
    links: usize,
}

/// What a name in a folder stands for. It was no link when it was looked at.
pub(crate) struct Target {
    parent: Arc<Dir>,
    name: OsString,
    metadata: Metadata,
    is_linked: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the folder {0:?} cannot be opened: {1}")]
pub(crate) struct OpenError(PathBuf, io::Error);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    /// Also what a hidden file gives.
    #[error("is no longer there")]
    NotFound,
    #[error("is not a regular file")]
    NotFile,
    #[error("is a symbolic link {0}")]
    Link(#[from] LinkError),
    #[error("has over {limit} bytes; see `Folder::max_file_size`")]
    TooLarge { limit: u64 },
    #[error("cannot be read: {0}")]
    Io(io::Error),
}

/// Why a link is not followed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error("that leads nowhere: {0}")]
    Broken(io::Error),
    #[error("that leads outside the folder; copy its target there")]
    Outside,
    #[error("to a name that begins with a dot; see `Folder::include_dot_files`")]
    Hidden,
    #[error("to a folder that holds it")]
    Loop,
    #[error("to a folder, and is itself behind {MAX_FOLDER_LINKS} such links")]
    TooMany,
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match error.kind() {
            NotFound | NotADirectory | InvalidFilename => Self::NotFound,
            _ => Self::Io(error),
        }
    }
}

impl RootOptions {
    pub(crate) fn open(&self) -> Result<Root, OpenError> {
        let dir = Dir::open_ambient_dir(&self.path, cap_std::ambient_authority());
        Ok(Root {
            top: OpenFolder {
                dir: Arc::new(dir.map_err(|error| OpenError(self.path.clone(), error))?),
                path: self.path.clone(),
                links: 0,
            },
            max_file_size: self.max_file_size,
            has_dot_files: self.has_dot_files,
        })
    }
}

impl Root {
    /// Whether this is one plain name on this system, and not a hidden one.
    pub(crate) fn admits(&self, name: &str) -> bool {
        let is_one_name = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        is_one_name && !self.hides(name.as_ref())
    }

    fn hides(&self, name: &OsStr) -> bool {
        !self.has_dot_files && name.as_encoded_bytes().starts_with(b".")
    }

    /// The bytes of the regular file at `path`, whose parts are joined by `/`.
    ///
    /// A file system may open a file under many names: in another case or Unicode form, with a dot at the end, or by a
    /// short name. Access rules go by name, so only the one that its folder lists is accepted. `is_listed` is asked
    /// that, with the open folder and the name.
    pub(crate) fn read(
        &self,
        path: &str,
        is_listed: impl Fn(&OpenFolder, &str) -> io::Result<bool>,
    ) -> Result<Vec<u8>, ReadError> {
        let file = match self.open_file(path, &is_listed) {
            // An update swaps a link and deletes its old target at once, perhaps while the link was being followed.
            Err(ReadError::NotFound | ReadError::Link(LinkError::Broken(_))) => self.open_file(path, &is_listed)?,
            opened => opened?,
        };
        self.check_size(file.metadata()?.len())?;
        let mut bytes = Vec::new();
        file.take(self.max_file_size.saturating_add(1))
            .read_to_end(&mut bytes)?;
        self.check_size(bytes.len() as u64)?;
        Ok(bytes)
    }

    fn open_file(
        &self,
        path: &str,
        is_listed: impl Fn(&OpenFolder, &str) -> io::Result<bool>,
    ) -> Result<File, ReadError> {
        let names: Vec<_> = path.split('/').collect();
        let [folders @ .., name] = &names[..] else {
            return Err(ReadError::NotFound);
        };
        if folders.len() > MAX_DEPTH || !names.iter().all(|name| self.admits(name)) {
            return Err(ReadError::NotFound);
        }
        let expect_listed =
            |folder: &OpenFolder, name| is_listed(folder, name)?.then_some(()).ok_or(ReadError::NotFound);
        let mut folder = self.top.clone();
        for name in folders {
            let inner = self.enter(&folder, name).map_err(|error| match error {
                // A folder that this process may not open is as good as absent, as `lost+found` is on a volume of its own.
                ReadError::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => ReadError::NotFound,
                error => error,
            })?;
            expect_listed(&folder, name)?;
            folder = inner;
        }
        let target = self.target(&folder, name)?;
        expect_listed(&folder, name)?;
        target.open()
    }

    pub(crate) fn enter(&self, folder: &OpenFolder, name: &str) -> Result<OpenFolder, ReadError> {
        let target = self.target(folder, name)?;
        let links = folder.links + usize::from(target.is_linked);
        if !target.metadata.is_dir() {
            return Err(ReadError::NotFound);
        }
        if links > MAX_FOLDER_LINKS {
            return Err(LinkError::TooMany.into());
        }
        Ok(OpenFolder {
            dir: Arc::new(target.parent.open_dir_nofollow(&target.name)?),
            path: folder.path.join(name),
            links,
        })
    }

    pub(crate) fn target(&self, folder: &OpenFolder, name: &str) -> Result<Target, ReadError> {
        let metadata = folder.dir.symlink_metadata(name)?;
        if metadata.is_symlink() {
            return self.follow(folder, name);
        }
        Ok(Target {
            parent: folder.dir.clone(),
            name: name.into(),
            metadata,
            is_linked: false,
        })
    }

    /// The system says where the link leads. That path is then walked from the top with no link followed, so a link
    /// that changes meanwhile cannot lead outside.
    fn follow(&self, folder: &OpenFolder, link: &str) -> Result<Target, ReadError> {
        let real = canonicalize(folder.path.join(link)).map_err(LinkError::Broken)?;
        let inside = real
            .strip_prefix(canonicalize(&self.top.path)?)
            .or(Err(LinkError::Outside))?;
        let name = inside.file_name().ok_or(LinkError::Loop)?;
        let mut parent = self.top.dir.clone();
        for outer in inside.parent().into_iter().flatten() {
            // Kubernetes keeps a volume's files in a folder such as `..2026_01_01_12_00_00.123`, and links to them.
            if self.hides(outer) && !outer.as_encoded_bytes().starts_with(b"..") {
                return Err(LinkError::Hidden.into());
            }
            parent = Arc::new(parent.open_dir_nofollow(outer)?);
        }
        if self.hides(name) {
            return Err(LinkError::Hidden.into());
        }
        let metadata = parent.symlink_metadata(name)?;
        if metadata.is_dir() && canonicalize(&folder.path)?.starts_with(&real) {
            return Err(LinkError::Loop.into());
        }
        Ok(Target {
            parent,
            name: name.into(),
            metadata,
            is_linked: true,
        })
    }

    fn check_size(&self, size: u64) -> Result<(), ReadError> {
        let limit = self.max_file_size;
        if size > limit {
            Err(ReadError::TooLarge { limit })
        } else {
            Ok(())
        }
    }
}

impl Target {
    pub(crate) fn size(&self) -> Result<u64, ReadError> {
        size_of_file(&self.metadata)
    }

    pub(crate) fn open(&self) -> Result<File, ReadError> {
        // Opening a pipe or a device has effects of its own, so the name has been looked at first.
        self.size()?;
        // It may have been replaced since. These options keep that harmless, and what was opened is checked again.
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let file = self.parent.open_with(&self.name, &options)?;
        size_of_file(&file.metadata()?)?;
        Ok(file)
    }
}

fn size_of_file(metadata: &Metadata) -> Result<u64, ReadError> {
    metadata.is_file().then(|| metadata.len()).ok_or(ReadError::NotFile)
}
