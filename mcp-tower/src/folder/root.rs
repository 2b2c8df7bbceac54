//! Reaches files through an open folder, one name at a time, so that no path or link leads out of it.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};

/// How many folders may lie between the root and a file.
pub(super) const MAX_DEPTH: usize = 64;

/// Where a folder is, and what may be read there.
#[derive(Clone, Debug)]
pub(super) struct RootOptions {
    pub(super) path: PathBuf,
    pub(super) max_file_size: u64,
    pub(super) has_dot_files: bool,
}

pub(super) struct Root {
    pub(super) dir: Dir,
    max_file_size: u64,
    has_dot_files: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the folder {0:?} cannot be opened: {1}")]
pub(super) struct OpenError(PathBuf, io::Error);

#[derive(Debug, thiserror::Error)]
pub(super) enum ReadError {
    /// Also what a link, a folder, a pipe, a device and a hidden file give.
    #[error("is no longer there")]
    NotFound,
    #[error("has over {limit} bytes; see `Folder::max_file_size`")]
    TooLarge { limit: u64 },
    #[error("cannot be read: {0}")]
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if is_absent(&error) && error.kind() != io::ErrorKind::PermissionDenied {
            Self::NotFound
        } else {
            Self::Io(error)
        }
    }
}

impl RootOptions {
    pub(super) fn open(&self) -> Result<Root, OpenError> {
        let dir = Dir::open_ambient_dir(&self.path, cap_std::ambient_authority());
        Ok(Root {
            dir: dir.map_err(|error| OpenError(self.path.clone(), error))?,
            max_file_size: self.max_file_size,
            has_dot_files: self.has_dot_files,
        })
    }
}

impl Root {
    /// Whether this is one plain name on this system, and not a hidden one.
    pub(super) fn admits(&self, name: &str) -> bool {
        let is_one_name = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
        is_one_name && (self.has_dot_files || !name.starts_with('.'))
    }

    /// The bytes of the regular file at `path`, whose parts are joined by `/`.
    ///
    /// A file system may open a file under many names: in another case or Unicode form, with a dot at the end, or by a
    /// short name. Access rules go by name, so only the one that its folder lists is accepted. `is_listed` is asked
    /// that, with the open folder and the name.
    pub(super) fn read(
        &self,
        path: &str,
        is_listed: impl Fn(&Dir, &str) -> io::Result<bool>,
    ) -> Result<Vec<u8>, ReadError> {
        let names: Vec<_> = path.split('/').collect();
        let [folders @ .., name] = &names[..] else {
            return Err(ReadError::NotFound);
        };
        if folders.len() > MAX_DEPTH || !names.iter().all(|name| self.admits(name)) {
            return Err(ReadError::NotFound);
        }
        let expect_listed = |dir: &Dir, name| is_listed(dir, name)?.then_some(()).ok_or(ReadError::NotFound);
        let mut dir = self.dir.try_clone()?;
        for folder in folders {
            let inner = open_folder(&dir, folder)?.ok_or(ReadError::NotFound)?;
            expect_listed(&dir, folder)?;
            dir = inner;
        }
        // Opening a pipe or a device has effects of its own, so the name is looked at first.
        let metadata = dir.symlink_metadata(name)?;
        expect_listed(&dir, name)?;
        self.check(&metadata)?;
        // It may have been replaced since. These options keep that harmless, and what was opened is checked again.
        let mut options = OpenOptions::new();
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let file = dir.open_with(name, &options)?;
        self.check(&file.metadata()?)?;

        let mut bytes = Vec::new();
        file.take(self.max_file_size.saturating_add(1))
            .read_to_end(&mut bytes)?;
        self.check_size(bytes.len() as u64)?;
        Ok(bytes)
    }

    fn check(&self, metadata: &Metadata) -> Result<(), ReadError> {
        if !metadata.is_file() {
            return Err(ReadError::NotFound);
        }
        self.check_size(metadata.len())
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

/// `None` if there is no such folder, or only a link to one.
pub(super) fn open_folder(parent: &Dir, name: &str) -> io::Result<Option<Dir>> {
    let open = || match parent.symlink_metadata(name)?.is_dir() {
        true => parent.open_dir_nofollow(name).map(Some),
        false => Ok(None),
    };
    open().or_else(|error| if is_absent(&error) { Ok(None) } else { Err(error) })
}

/// A file that this process may not open is as good as absent, as `lost+found` is on a volume of its own.
pub(super) fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound, PermissionDenied};
    matches!(
        error.kind(),
        NotFound | NotADirectory | InvalidFilename | PermissionDenied
    )
}
