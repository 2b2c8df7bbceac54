//! The one seam between a server and its extensions.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use serde_json::Value;
use tokio::sync::watch;

use crate::backend::SharedBackend;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::origin::Origin;
use crate::items::catalogs::Catalogs;
use crate::items::compile::{Compiler, Draft};
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::protocol::{Envelope, Message, Recipient};
use crate::run::Target;
use crate::support::limits::Permits;
use crate::support::util::BoxFuture;

pub(crate) type Answer<'a> = BoxFuture<'a, Result<Message, Error>>;

/// Each method does nothing unless the extension says otherwise. They stand in the order in which a server calls them.
pub(crate) trait Extension: Any + Send + Sync {
    /// Says how definitions are compiled, before any is.
    fn configure(&self, _compiler: &mut Compiler) {}

    /// Its id and settings among the capabilities of a server with these fixed items, if it has any there.
    fn capability(&self, _entries: &[Entry]) -> Option<(&'static str, Value)> {
        None
    }

    /// The capabilities that it has outside `extensions`.
    fn other_capabilities(&self) -> &'static [&'static str] {
        &[]
    }

    /// The items that it adds to these.
    fn items(self: Arc<Self>, _entries: &[Entry], _has_catalogs: bool) -> Vec<Draft> {
        Vec::new()
    }

    /// Sees the fixed items, once the server is built.
    fn built(&self, _fixed: &Arc<Inventory>) {}

    /// The backend that it cannot work without, if any.
    fn backend(&self) -> Option<&SharedBackend> {
        None
    }

    /// What it does beside the requests, until `stopping` is true or closed.
    fn work(
        self: Arc<Self>,
        _catalogs: &Arc<Catalogs>,
        _stopping: watch::Receiver<bool>,
    ) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Ends whatever of its own would keep a shutdown waiting.
    fn shut_down(&self) {}

    /// Stops at once what it is still doing after that.
    fn cut_short(&self) {}

    /// What keeps it from working on a serverless host, with the fix.
    fn serverless_mistake(&self) -> Option<&'static str> {
        None
    }

    /// The call that a call of one of its tools stands for.
    fn redirect(&self, _target: &Target, _caller: Option<&Caller>) -> Option<Target> {
        None
    }

    /// Answers a request for one of its methods.
    fn answer<'a>(&'a self, _request: Incoming<'a>) -> Option<Answer<'a>> {
        None
    }

    /// Sees a call that is permitted, and may refuse it.
    fn permit(&self, _request: Incoming<'_>, _entry: &Entry) -> Result<(), Error> {
        Ok(())
    }

    /// Takes over a call whose handler has paused, and answers its request.
    fn take_over<'a>(&'a self, _request: Incoming<'a>, _entry: &'a Entry, _arguments: &'a str) -> Option<Answer<'a>> {
        None
    }

    /// Posts the notifications of a stream that is one of its methods, until there can be no more.
    fn stream<'a>(&'a self, _request: Incoming<'a>) -> Option<BoxFuture<'a, Result<(), Error>>> {
        None
    }

    /// What it will send to a listener.
    fn listen<'a>(self: Arc<Self>, _request: Incoming<'a>) -> BoxFuture<'a, Result<Option<Feed>, Error>> {
        Box::pin(async { Ok(None) })
    }
}

/// A request, as an extension sees it.
#[derive(Clone, Copy)]
#[cfg_attr(not(any(feature = "events", feature = "skills")), expect(dead_code))]
pub(crate) struct Incoming<'a> {
    pub(crate) origin: &'a Arc<Origin>,
    pub(crate) envelope: &'a Envelope,
    pub(crate) inventory: &'a Arc<Inventory>,
    #[cfg_attr(not(feature = "events"), allow(dead_code))]
    pub(crate) catalogs: &'a Catalogs,
    pub(crate) recipient: Recipient<'a>,
    /// `None` unless it came over HTTP.
    pub(crate) routing_headers: Option<&'a HeaderMap>,
    pub(crate) host: Host,
    /// A method that runs the application's code takes one of these.
    pub(crate) calls: &'a Permits,
    pub(crate) page_size: usize,
    pub(crate) list_ttl: Duration,
}

/// What becomes of this process once the request has been answered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Host {
    /// It goes on, with any workers that it has.
    LongRunning,
    /// It may be frozen or ended.
    Serverless,
    /// It is a test, which runs tasks by itself.
    Test,
}

/// An extension's part of a listener's stream.
pub(crate) struct Feed {
    /// The member of the acknowledged filter that says what was granted.
    pub(crate) granted: (&'static str, Value),
    /// Posts the notifications, until there can be no more.
    pub(crate) relay: BoxFuture<'static, Result<(), Error>>,
}
