//! Events: tells a client when something happens.
//!
//! A type of event is an item whose handler reads a page after a cursor. Polls, streams and webhooks all call it.
//!
//! | Files | Job |
//! |---|---|
//! | `handle`, `limits`, `audience`, `page`, `definition`, `engine`, `outbox` | What an application says, and emitting |
//! | `store`, `log`, `replay`, `cursor`, `subscription` | What is stored |
//! | `read`, `readers`, `budget` | One read, with its policy, its turn and its memory |
//! | `params`, `methods`, `stream`, `key`, `admission`, `subscribe`, `error`, `dialect` | Clients |
//! | `webhook`, `round`, `delivery` | Sending |
//! | `news`, `fan_out`, `workers`, `scan` | Who reads, and when |

mod admission;
mod audience;
mod budget;
mod cursor;
mod definition;
mod delivery;
mod dialect;
mod engine;
mod error;
mod fan_out;
mod handle;
mod key;
mod limits;
mod log;
mod methods;
mod news;
mod outbox;
mod page;
mod params;
mod read;
mod readers;
mod replay;
mod round;
mod scan;
mod store;
mod stream;
mod subscribe;
mod subscription;
mod webhook;
mod workers;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

pub use self::audience::Audience;
pub use self::definition::Event;
pub(crate) use self::engine::{Engine, ServerFacts};
pub use self::handle::Events;
pub(crate) use self::methods::METHODS;
pub use self::outbox::Outbox;
pub use self::page::{Page, Query};
pub use self::subscription::Grant;
pub(crate) use self::webhook::Sender;
use super::extension::{Answer, Extension, Incoming};
use crate::handler::error::Error;
use crate::items::catalogs::Catalogs;
use crate::items::compile::Compiler;
use crate::items::registry::Entry;
use crate::support::util::BoxFuture;

impl Extension for Engine {
    fn configure(&self, compiler: &mut Compiler) {
        compiler.takes_events = true;
    }

    fn capability(&self, _: &[Entry]) -> Option<(&'static str, Value)> {
        let settings = if self.has_notifier {
            json!({ "listChanged": true })
        } else {
            json!({})
        };
        Some((dialect::EXTENSION, settings))
    }

    fn other_capabilities(&self) -> &'static [&'static str] {
        dialect::DRAFT_CAPABILITIES
    }

    fn work(self: Arc<Self>, catalogs: &Arc<Catalogs>, stopping: Receiver<bool>) -> Option<BoxFuture<'static, ()>> {
        // Lambda freezes a process between events, so a worker there would only take jobs and stall them.
        let is_frozen = self.is_shared && std::env::var_os("AWS_LAMBDA_RUNTIME_API").is_some();
        (self.waker.is_none() && !is_frozen).then(|| Box::pin(workers::work(self, catalogs.clone(), stopping)) as _)
    }

    fn serverless_mistake(&self) -> Option<&'static str> {
        let mistake = "Its events are in memory, so no other instance would have them: give the server a backend.";
        (!self.is_shared).then_some(mistake)
    }

    fn answer<'a>(&'a self, request: Incoming<'a>) -> Option<Answer<'a>> {
        let is_ours = METHODS.contains(&&*request.envelope.method);
        is_ours.then(|| Box::pin(methods::answer(self, request)) as _)
    }

    fn stream<'a>(&'a self, request: Incoming<'a>) -> Option<BoxFuture<'a, Result<(), Error>>> {
        Some(Box::pin(stream::stream(self, request)))
    }
}
