//! The parts that every kind of definition has.

use std::collections::BTreeMap;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::handler::context::{CallInfo, Context};
use crate::handler::error::Error;
use crate::handler::guard::Guard;
use crate::handler::interceptor::DynInterceptor;
use crate::handler::item::Listing;
use crate::support::util::BoxFuture;

pub(crate) type Authorizer = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<bool, Error>> + Send + Sync>;
pub(crate) type Completer =
    Arc<dyn Fn(Completion, Context) -> BoxFuture<'static, Result<Vec<String>, Error>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Common {
    pub(crate) listing: Listing,
    pub(crate) location: &'static Location<'static>,
    pub(crate) public: bool,
    pub(crate) scopes: Vec<String>,
    pub(crate) authorizers: Vec<Authorizer>,
    pub(crate) policy: Policy,
}

/// How an item is run.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    pub(crate) timeout: Option<Duration>,
    pub(crate) run_to_completion: bool,
    pub(crate) confirmation: Option<Wording>,
    pub(crate) guards: Vec<Arc<dyn Guard>>,
    pub(crate) output_guards: Vec<Arc<dyn Guard>>,
    /// In the order that they wrap a run, from the outermost in.
    pub(crate) interceptors: Vec<Arc<dyn DynInterceptor>>,
}

/// What a confirmation asks.
#[derive(Clone)]
pub(crate) enum Wording {
    /// This question, and then every argument.
    BeforeArguments(String),
    Own(Arc<dyn Fn(&CallInfo) -> String + Send + Sync>),
}

impl Common {
    #[track_caller]
    pub(crate) fn new(name: String, description: String) -> Self {
        Self {
            listing: Listing {
                name,
                description,
                ..Listing::default()
            },
            location: Location::caller(),
            public: false,
            scopes: Vec::new(),
            authorizers: Vec::new(),
            policy: Policy::default(),
        }
    }
}

/// The builder methods that decide who may use an item.
macro_rules! access_methods {
    () => {
        /// Lets anonymous callers see and use this. Once a server authenticates, everything else is private.
        pub fn public(mut self) -> Self {
            self.common.public = true;
            self
        }

        /// Requires a scope, besides any already required. A caller without it still sees the item, and gets a 403
        /// that names the scopes, so that an OAuth client can ask for them.
        pub fn scope(mut self, scope: impl Into<String>) -> Self {
            self.common.scopes.push(scope.into());
            self
        }

        /// Adds a check that runs before the arguments are read. Every check must return `Ok(true)`. It finds the
        /// handler's state with [`try_state`](crate::CallInfo::try_state).
        pub fn authorize<F, Fut>(mut self, authorizer: F) -> Self
        where
            F: FnOnce(crate::Context) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future<Output = Result<bool, crate::Error>> + Send + 'static,
        {
            self.common
                .authorizers
                .push(std::sync::Arc::new(move |cx| Box::pin(authorizer.clone()(cx))));
            self
        }
    };
}

/// The builder methods that decide how an item is listed.
macro_rules! listing_methods {
    () => {
        /// Sets the name that people see.
        pub fn title(mut self, title: impl Into<String>) -> Self {
            self.common.listing.title = Some(title.into());
            self
        }

        /// Adds an icon.
        pub fn icon(mut self, icon: crate::Icon) -> Self {
            self.common.listing.icons.push(icon.0);
            self
        }

        /// Sets one key of the `_meta` that clients are given with this item.
        pub fn meta(mut self, key: impl Into<String>, value: impl Into<serde_json::Value>) -> Self {
            self.common.listing.meta.insert(key.into(), value.into());
            self
        }
    };
}

/// The builder method of the items whose arguments can be completed.
macro_rules! completion_method {
    () => {
        /// Suggests values for the argument `name` while the user types it. The first 100 are sent. An argument whose
        /// type is a unit enum completes without this. It finds the handler's state with
        /// [`try_state`](crate::CallInfo::try_state).
        pub fn complete<F, Fut>(mut self, name: impl Into<String>, completer: F) -> Self
        where
            F: FnOnce(crate::Completion, crate::Context) -> Fut + Clone + Send + Sync + 'static,
            Fut: Future<Output = Result<Vec<String>, crate::Error>> + Send + 'static,
        {
            let completer = move |typed, cx| Box::pin(completer.clone()(typed, cx)) as _;
            self.completers
                .push((name.into(), std::sync::Arc::new(completer)));
            self
        }
    };
}
pub(crate) use {access_methods, completion_method, listing_methods};

/// An image that a client may show beside a server or an item.
#[derive(Clone, Debug)]
#[must_use]
pub struct Icon(pub(crate) Value);

impl Icon {
    /// An icon at an `https:` or `data:` URI.
    pub fn new(src: impl Into<String>) -> Self {
        Self(json!({ "src": src.into() }))
    }

    /// Sets the image's type, such as `image/png`.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.0["mimeType"] = Value::String(mime_type.into());
        self
    }

    /// Adds a size that the image suits, such as `48x48` or `any`.
    pub fn size(mut self, size: impl Into<String>) -> Self {
        let size = Value::String(size.into());
        match &mut self.0["sizes"] {
            Value::Array(sizes) => sizes.push(size),
            absent => *absent = json!([size]),
        }
        self
    }

    /// Says whether the icon is meant for a dark background or a light one.
    pub fn dark_theme(mut self, dark: bool) -> Self {
        self.0["theme"] = if dark { "dark" } else { "light" }.into();
        self
    }
}

/// What the user has typed when a client asks for suggestions.
#[derive(Debug)]
pub struct Completion {
    pub(crate) value: String,
    pub(crate) arguments: BTreeMap<String, String>,
}

impl Completion {
    /// The text so far.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Another argument that is already filled in.
    pub fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }
}
