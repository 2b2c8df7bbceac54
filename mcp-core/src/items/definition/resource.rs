//! The definitions of a resource and of a family of them.

use std::sync::Arc;
use std::time::Duration;

use super::common::{Common, Completer, access_methods, completion_method, listing_methods};
use crate::handler::context::Context;
use crate::handler::error::Error;
use crate::handler::item::ListedResource;
use crate::handler::output::{Block, Content};
use crate::support::util::{BoxFuture, opaque_debug};

/// Takes a URI and a count. It gives at least that many of the resources after that URI, if there are so many.
pub(crate) type Lister = Arc<dyn Fn(Context, &str, usize) -> BoxFuture<'static, Result<Listed, Error>> + Send + Sync>;

/// What a lister found.
#[derive(Default)]
pub(crate) struct Listed {
    pub(crate) resources: Vec<Resource>,
    /// The URI after which there may be more.
    pub(crate) stopped_at: Option<String>,
}

/// Describes the resource at one URI. Register it through [`Builder::resource`](crate::Builder::resource), return
/// it from [`ResourceTemplate::list`], or link to it with [`Content::link`](crate::Content::link).
#[derive(Clone)]
#[must_use]
pub struct Resource {
    pub(crate) common: Common,
    pub(crate) uri: String,
    pub(crate) mime_type: Option<String>,
    pub(crate) size: Option<u64>,
    pub(crate) ttl: Duration,
}

opaque_debug!(Resource);

/// Describes the resources whose URIs fit a pattern, such as `order://{id}`.
///
/// `{name}` stands for one segment, `{+name}` for several, and `{?page,limit}` at the end for a query. Values are
/// percent-decoded, and bind to the fields of the handler's argument type. A value with a `.` or `..` segment in it
/// matches nothing. Nor does an absolute path, except in the query.
#[derive(Clone)]
#[must_use]
pub struct ResourceTemplate {
    pub(crate) common: Common,
    pub(crate) template: String,
    pub(crate) mime_type: Option<String>,
    pub(crate) ttl: Duration,
    pub(crate) lister: Option<Lister>,
    pub(crate) completers: Vec<(String, Completer)>,
}

opaque_debug!(ResourceTemplate);

macro_rules! contents_methods {
    () => {
        /// Says what the contents are, for a model to choose by.
        pub fn description(mut self, description: impl Into<String>) -> Self {
            self.common.listing.description = description.into();
            self
        }

        /// Sets the type of the contents, which otherwise follows the handler's return type.
        pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
            self.mime_type = Some(mime_type.into());
            self
        }

        /// Lets a modern client reuse what it read for this long. The default is not at all.
        pub fn cache_for(mut self, ttl: Duration) -> Self {
            self.ttl = ttl;
            self
        }
    };
}

impl Resource {
    /// A resource at an absolute URI, such as `config://app`.
    #[track_caller]
    pub fn new(uri: impl Into<String>, name: impl Into<String>) -> Self {
        let common = Common::new(name.into(), String::new());
        Self {
            common,
            uri: uri.into(),
            mime_type: None,
            size: None,
            ttl: Duration::ZERO,
        }
    }

    listing_methods!();
    contents_methods!();
    access_methods!();

    /// Says how many bytes the contents have.
    pub fn size(mut self, bytes: u64) -> Self {
        self.size = Some(bytes);
        self
    }

    pub(crate) fn into_listed(self) -> ListedResource {
        ListedResource {
            uri: self.uri,
            listing: self.common.listing,
            mime_type: self.mime_type,
            size: self.size,
        }
    }
}

impl Content {
    /// A link to a resource that the client may read.
    pub fn link(resource: Resource) -> Self {
        Self::new(Block::Link(Box::new(resource.into_listed())))
    }
}

impl ResourceTemplate {
    /// A template such as `order://{id}` or `file:///{+path}`.
    #[track_caller]
    pub fn new(template: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            common: Common::new(name.into(), String::new()),
            template: template.into(),
            mime_type: None,
            ttl: Duration::ZERO,
            lister: None,
            completers: Vec::new(),
        }
    }

    listing_methods!();
    contents_methods!();
    access_methods!();
    completion_method!();

    /// Adds this template's concrete resources, for the current caller, to `resources/list`. The template's own
    /// access rules govern them. The closure runs for each page that reaches them, and finds the handler's state with
    /// [`try_state`](crate::CallInfo::try_state).
    ///
    /// Make each URI with [`expand`](Self::expand). One that no template serves is logged and left out.
    pub fn list<F, Fut>(mut self, lister: F) -> Self
    where
        F: FnOnce(Context) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<Resource>, Error>> + Send + 'static,
    {
        self.lister = Some(Arc::new(move |cx, _, _| {
            let listing = lister.clone()(cx);
            Box::pin(async {
                Ok(Listed {
                    resources: listing.await?,
                    stopped_at: None,
                })
            })
        }));
        self
    }
}
