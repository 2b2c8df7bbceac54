//! A folder served as resources.

mod links;
mod listing;
mod reading;

use std::fs;
use std::path::{Path, PathBuf};

use mcp_tower::{Builder, Folder, ResourceTemplate};
use tempfile::TempDir;

use crate::fixtures::in_process::builder;

/// A folder to serve, with `secret.txt` beside it.
pub(crate) struct Disk(TempDir);

impl Disk {
    /// Each file holds its own path.
    pub(crate) fn with(paths: &[&str]) -> Self {
        let disk = Self(TempDir::new().unwrap());
        fs::create_dir(disk.path("")).unwrap();
        disk.write("../secret.txt", "secret");
        for path in paths {
            disk.write(path, path);
        }
        disk
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.path().join("served").join(path)
    }

    pub(crate) fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub(crate) fn folder(&self) -> Folder {
        Folder::new(self.path(""))
    }

    fn server(&self) -> Builder {
        builder().merge(self.folder().serve(docs()))
    }
}

fn docs() -> ResourceTemplate {
    ResourceTemplate::new("docs:///{+path}", "docs")
}
