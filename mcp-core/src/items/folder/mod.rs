//! A folder on disk, served as resources or read as skills.

pub(crate) mod listing;
mod media_type;
mod resources;
pub(crate) mod root;

use std::path::PathBuf;

#[cfg(feature = "skills")]
pub(crate) use self::media_type::media_type;
use self::root::RootOptions;
use super::definition::ResourceTemplate;
use super::group::Group;

/// A folder whose files clients may read. Nothing outside it can be reached, even through a symbolic link.
///
/// ```no_run
/// # use mcp_core as mcp_tower;
/// use mcp_tower::{Folder, ResourceTemplate, Server};
///
/// let articles = ResourceTemplate::new("articles:///{+path}", "articles").scope("articles:read");
/// Server::builder("help", "1.0").merge(Folder::new("./articles").serve(articles)).build()?;
/// # Ok::<(), mcp_tower::BuildError>(())
/// ```
///
/// With the feature `skills`, `Builder::skills` takes a folder too.
#[derive(Clone, Debug)]
#[must_use]
pub struct Folder(pub(crate) RootOptions);

impl Folder {
    /// The folder at this path. If it cannot be opened, `build()` says so.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self(RootOptions {
            // It is opened for each request, by when the working directory may be another.
            path: std::path::absolute(&path).unwrap_or(path),
            max_file_size: 8 << 20,
            has_dot_files: false,
        })
    }

    /// How many bytes a file may have. A larger one is refused without being read. The default is 8 MiB.
    pub fn max_file_size(mut self, bytes: usize) -> Self {
        self.0.max_file_size = bytes as u64;
        self
    }

    /// Serves files and folders whose names begin with a dot, which are otherwise hidden.
    pub fn include_dot_files(mut self) -> Self {
        self.0.has_dot_files = true;
        self
    }

    /// Serves the files under a template that ends in `{+path}`, with its description and access rules. They are
    /// listed, and `path` is completed. Reading them needs a tokio runtime.
    #[track_caller]
    pub fn serve(self, template: ResourceTemplate) -> Group {
        let text = &template.template;
        let Some(base) = text.strip_suffix("{+path}").filter(|base| !base.contains('{')) else {
            return Group::new().mistake(format_args!(
                "a folder has the template `{text}`; end it with `{{+path}}`, and use no other placeholder"
            ));
        };
        match self.0.open() {
            Ok(_) => resources::serve(self.0, base.to_owned(), template),
            Err(error) => Group::new().mistake(error),
        }
    }
}
