//! Reads, lists and completes a folder's files for a resource template.

use std::io::ErrorKind;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Semaphore;

use super::listing::{FileInfo, Found, Lister, Query};
use super::media_type::{as_text, media_type};
use super::root::{ReadError, Root, RootOptions};
use crate::handler::context::Context;
use crate::handler::error::Error;
use crate::handler::output::ResourceContents;
use crate::items::definition::{Listed, Resource, ResourceTemplate};
use crate::items::group::Group;
use crate::support::uri_path::encode_path;

/// How many threads one folder may keep busy. This also bounds the memory of the files being read.
const MAX_THREADS: usize = 8;

/// One more than a client is sent, which tells it that there are more.
const SUGGESTIONS: usize = 101;

/// How many files one completion looks at, if the caller may read few of them.
const MAX_CANDIDATES: usize = 1000;

/// What a folder counts as in a catalog, for the names that it keeps.
const HELD_BYTES: usize = 64 * 1024;

#[derive(Clone)]
struct Files {
    folder: Arc<RootOptions>,
    lister: Arc<Lister>,
    /// What goes before a file's path in its URI.
    base: Arc<str>,
    threads: Arc<Semaphore>,
}

pub(super) fn serve(folder: RootOptions, base: String, mut template: ResourceTemplate) -> Group {
    let files = Files {
        folder: Arc::new(folder),
        lister: Arc::default(),
        base: base.into(),
        threads: Arc::new(Semaphore::new(MAX_THREADS)),
    };
    let (listed, completed) = (files.clone(), files.clone());
    template.lister = Some(Arc::new(move |_, after, count| {
        Box::pin(listed.clone().list(after.to_owned(), count))
    }));
    let template = template.complete("path", async move |typed, cx| {
        completed.complete(typed.value(), &cx).await
    });
    let group = Group::new().resource_template(template, async move |placeholders: Value, _| {
        let path = placeholders["path"].as_str().ok_or_else(Error::not_found)?.to_owned();
        files.blocking(move |lister, root| read(lister, root, &path)).await
    });
    group.weigh_last_item(HELD_BYTES)
}

impl Files {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Lister, &Root) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let thread = self.threads.clone().acquire_owned().await?;
        let (folder, lister) = (self.folder.clone(), self.lister.clone());
        tokio::task::spawn_blocking(move || {
            // The work goes on if the call is cancelled, so it keeps its permit until it ends.
            let _thread = thread;
            // A deploy may have put another folder at the path.
            work(&lister, &folder.open()?)
        })
        .await?
    }

    /// The regular files that a query finds.
    async fn find(&self, query: Query) -> Result<impl Iterator<Item = (String, FileInfo)>, Error> {
        let found = self
            .blocking(move |lister, root| Ok(lister.find(root, &query)?))
            .await?;
        Ok(found.into_iter().filter_map(|Found { path, file }| {
            if let Err(error @ ReadError::Link(_)) = &file {
                tracing::warn!(target: "mcp_tower::folder", path, "a file is left out, because it {error}");
            }
            Some((path, file.ok()?))
        }))
    }

    fn uri(&self, path: &str) -> String {
        format!("{}{}", self.base, encode_path(path))
    }

    /// Up to `count` of the files after this URI, in order.
    async fn list(self, after: String, count: usize) -> Result<Listed, Error> {
        let after = match after.strip_prefix(&*self.base) {
            Some(path) => path.to_owned(),
            None if *after < *self.base => String::new(),
            None => return Ok(Listed::default()),
        };
        let query = Query {
            prefix: String::new(),
            after,
            count,
            wants_types: true,
        };
        let resources = self.find(query).await?.map(|(path, file)| {
            let resource = Resource::new(self.uri(&path), &path).size(file.size);
            match file.media_type {
                Some(mime_type) => resource.mime_type(mime_type),
                None => resource,
            }
        });
        let resources: Vec<_> = resources.collect();
        let stopped_at = resources.get(count - 1).map(|last| last.uri.clone());
        Ok(Listed { resources, stopped_at })
    }

    async fn complete(&self, typed: &str, cx: &Context) -> Result<Vec<String>, Error> {
        let query = Query {
            prefix: encode_path(typed),
            after: String::new(),
            count: MAX_CANDIDATES,
            wants_types: false,
        };
        let mut paths = Vec::new();
        for (path, _) in self.find(query).await? {
            // An authorizer, or a narrower template, may keep some of the files from this caller.
            if cx.may_read(&self.uri(&path)).await? {
                paths.push(path);
            }
            if paths.len() == SUGGESTIONS {
                break;
            }
        }
        Ok(paths)
    }
}

fn read(lister: &Lister, root: &Root, path: &str) -> Result<ResourceContents, Error> {
    let bytes = root.read(path, |folder, name| lister.lists(root, folder, name));
    let bytes = bytes.map_err(|error| match error {
        ReadError::NotFound | ReadError::NotFile | ReadError::Link(_) => Error::not_found(),
        ReadError::TooLarge { limit } => Error::tool(format!("the file is too large; the limit is {limit} bytes")),
        ReadError::Io(error) if error.kind() == ErrorKind::PermissionDenied => Error::denied(error),
        ReadError::Io(error) => error.into(),
    })?;
    let text = as_text(&bytes);
    let media_type = media_type(path, || text.is_some());
    let contents = match text {
        Some(text) => ResourceContents::text(text),
        None => ResourceContents::binary(&bytes),
    };
    Ok(match media_type {
        Some(media_type) => contents.mime_type(media_type),
        None => contents,
    })
}
