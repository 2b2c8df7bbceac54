//! Reads, lists and completes a folder's files for a resource template.

use std::io::ErrorKind;
use std::sync::Arc;

use mcp_core::internal::encode_path;
use mcp_core::{Context, Error, Group, Resource, ResourceContents, ResourceTemplate};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::listing::{Found, Lister, Query};
use super::root::{ReadError, Root, RootOptions};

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

pub(super) fn serve(folder: RootOptions, base: String, template: ResourceTemplate) -> Group {
    let files = Files {
        folder: Arc::new(folder),
        lister: Arc::default(),
        base: base.into(),
        threads: Arc::new(Semaphore::new(MAX_THREADS)),
    };
    let (listed, completed) = (files.clone(), files.clone());
    let template = template
        .list_pages(move |after, count| listed.clone().list(after.to_owned(), count))
        .complete("path", async move |typed, cx| {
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

    /// The regular files that a query finds, with their sizes.
    async fn find(&self, query: Query) -> Result<impl Iterator<Item = (String, u64)>, Error> {
        let found = self
            .blocking(move |lister, root| Ok(lister.find(root, &query)?))
            .await?;
        Ok(found.into_iter().filter_map(|Found { path, size }| Some((path, size?))))
    }

    fn uri(&self, path: &str) -> String {
        format!("{}{}", self.base, encode_path(path))
    }

    async fn list(self, after: String, count: usize) -> Result<Vec<Resource>, Error> {
        let after = match after.strip_prefix(&*self.base) {
            Some(path) => path.to_owned(),
            None if *after < *self.base => String::new(),
            None => return Ok(Vec::new()),
        };
        let query = Query {
            prefix: String::new(),
            after,
            count,
        };
        let resources = self.find(query).await?.map(|(path, size)| {
            let resource = Resource::new(self.uri(&path), &path).size(size);
            match mime_type(&path) {
                Some(mime_type) => resource.mime_type(mime_type),
                None => resource,
            }
        });
        Ok(resources.collect())
    }

    async fn complete(&self, typed: &str, cx: &Context) -> Result<Vec<String>, Error> {
        let query = Query {
            prefix: encode_path(typed),
            after: String::new(),
            count: MAX_CANDIDATES,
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
    let bytes = root.read(path, |dir, name| lister.lists(root, dir, name));
    let bytes = bytes.map_err(|error| match error {
        ReadError::NotFound => Error::not_found(),
        ReadError::TooLarge { limit } => Error::tool(format!("the file is too large; the limit is {limit} bytes")),
        ReadError::Io(error) if error.kind() == ErrorKind::PermissionDenied => Error::denied(error),
        ReadError::Io(error) => error.into(),
    })?;
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    let contents = if has_errors || text.contains('\0') {
        ResourceContents::binary(&bytes)
    } else {
        ResourceContents::text(text)
    };
    Ok(match mime_type(path) {
        Some(mime_type) => contents.mime_type(mime_type),
        None => contents,
    })
}

fn mime_type(path: &str) -> Option<&'static str> {
    mime_guess::from_path(path).first_raw()
}
