//! One item with all that serving it takes.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::uri_template::UriTemplate;
use crate::handler::caller::Caller;
use crate::handler::context::CallInfo;
use crate::handler::error::Error;
use crate::handler::interceptor::DynInterceptor;
use crate::handler::item::Item;
use crate::handler::output::Output;
use crate::items::definition::{Authorizer, Completer, Lister, Policy, Relay};
use crate::protocol::routing::Mirrored;
use crate::schema::{Contract, DecodeError, Wrap};
use crate::support::util::BoxFuture;

/// A handler with its arguments decoded. Policy runs between decoding and starting.
pub(crate) type Start = Box<dyn FnOnce(Arc<CallInfo>) -> BoxFuture<'static, Result<Output, Error>> + Send>;

type Decode = Box<dyn Fn(&str) -> Result<Start, DecodeError> + Send + Sync>;

/// A handler with its types and its state erased.
pub(crate) struct Handler {
    pub(crate) decode: Decode,
    /// Whether the argument type is `Value`.
    pub(crate) untyped: bool,
}

/// Every kind of item has this one shape, and so goes through one pipeline.
pub(crate) struct Entry {
    pub(crate) item: Arc<Item>,
    /// What a request calls the item: its name, URI or template.
    pub(crate) key: Arc<str>,
    /// The item's JSON in its list.
    pub(crate) listed: String,
    pub(crate) handler: Handler,
    pub(crate) authorizers: Vec<Authorizer>,
    /// With the server's guards and interceptors merged in.
    pub(crate) policy: Policy,
    pub(crate) input: Option<Contract>,
    pub(crate) details: Details,
}

/// What is particular to each kind of item.
pub(crate) enum Details {
    Tool(ToolDetails),
    Resource {
        contents: Contents,
        bundle: Option<Arc<dyn Bundle>>,
    },
    Template {
        template: UriTemplate,
        contents: Contents,
        lister: Option<Lister>,
        completers: Vec<(String, Completer)>,
    },
    Prompt {
        completers: Vec<(String, Completer)>,
    },
    Method {
        output: Option<OutputContract>,
    },
    Event(EventDetails),
}

#[cfg_attr(not(feature = "events"), expect(dead_code))]
pub(crate) struct EventDetails {
    /// `None` if a payload may be any object.
    pub(crate) payload: Option<Contract>,
    pub(crate) mirrored: Vec<Mirrored>,
    /// Whether the library keeps its events, and not the application.
    pub(crate) is_emitted: bool,
}

pub(crate) struct ToolDetails {
    pub(crate) output: Option<OutputContract>,
    pub(crate) is_idempotent: bool,
    pub(crate) is_unlisted: bool,
    pub(crate) relay: Option<Box<Relay>>,
    pub(crate) mirrored: Vec<Mirrored>,
    /// What extensions have noted of the tool.
    pub(crate) extras: http::Extensions,
}

/// What is said of a resource's contents, unless they say otherwise.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) mime_type: Option<String>,
    pub(crate) ttl: Duration,
}

/// Files that are served under one resource's policy, and are not listed.
pub(crate) trait Bundle: Any + Send + Sync {
    /// The URI of each file, the resource's own among them.
    fn uris(&self) -> Vec<&Arc<str>>;
    /// How many bytes of JSON describe it to clients.
    fn text_size(&self) -> usize;
    /// Fails if `output` may not be served as the file at `uri`.
    fn check(&self, uri: &str, output: &Output) -> Result<(), Error>;
}

pub(crate) struct OutputContract {
    pub(crate) contract: Contract,
    /// `None` for an explicit schema, which describes the result after wrapping.
    pub(crate) wrap: Option<Wrap>,
}

impl Entry {
    /// The one rule for which items a caller may see.
    pub(crate) fn is_visible_to(&self, caller: Option<&Caller>) -> bool {
        let is_shown =
            |interceptor: &Arc<dyn DynInterceptor>| interceptor.visible(Caller::or_anonymous(caller), &self.item);
        (self.item.public || !Caller::is_restricted(caller)) && self.policy.interceptors.iter().all(is_shown)
    }

    pub(crate) fn tool(&self) -> Option<&ToolDetails> {
        match &self.details {
            Details::Tool(tool) => Some(tool),
            _ => None,
        }
    }

    pub(crate) fn event(&self) -> Option<&EventDetails> {
        match &self.details {
            Details::Event(event) => Some(event),
            _ => None,
        }
    }

    /// The arguments that a client repeats in headers.
    pub(crate) fn mirrored(&self) -> &[Mirrored] {
        let of_event = || self.event().map(|event| &event.mirrored[..]);
        let of_tool = self.tool().map(|tool| &tool.mirrored[..]);
        of_tool.or_else(of_event).unwrap_or_default()
    }

    pub(crate) fn template(&self) -> Option<&UriTemplate> {
        match &self.details {
            Details::Template { template, .. } => Some(template),
            _ => None,
        }
    }

    pub(crate) fn bundle(&self) -> Option<&dyn Bundle> {
        match &self.details {
            Details::Resource { bundle, .. } => bundle.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn output(&self) -> Option<&OutputContract> {
        match &self.details {
            Details::Tool(ToolDetails { output, .. }) | Details::Method { output } => output.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn contents(&self) -> Option<&Contents> {
        match &self.details {
            Details::Resource { contents, .. } | Details::Template { contents, .. } => Some(contents),
            _ => None,
        }
    }

    pub(crate) fn completers(&self) -> &[(String, Completer)] {
        match &self.details {
            Details::Template { completers, .. } | Details::Prompt { completers } => completers,
            _ => &[],
        }
    }

    pub(crate) fn is_unlisted(&self) -> bool {
        self.tool().is_some_and(|tool| tool.is_unlisted)
    }

    /// Whether running it twice does no more than running it once.
    pub(crate) fn is_repeatable(&self) -> bool {
        self.item.read_only || self.tool().is_some_and(|tool| tool.is_idempotent)
    }

    /// How many bytes of JSON describe it to clients.
    pub(crate) fn text_size(&self) -> usize {
        self.listed.len() + self.bundle().map_or(0, Bundle::text_size)
    }

    /// The fixed URIs that it serves.
    pub(crate) fn uris(&self) -> Vec<&Arc<str>> {
        match &self.details {
            Details::Resource {
                bundle: Some(bundle), ..
            } => bundle.uris(),
            Details::Resource { bundle: None, .. } => vec![&self.key],
            _ => Vec::new(),
        }
    }
}
