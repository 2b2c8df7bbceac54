//! Holds a handler's events back, for an interceptor that commits them with its transaction.
//!
//! The JSON of a [`Held`] is format 1 of what that interceptor stores.

use std::sync::{Arc, Mutex, Weak};

use serde::{Deserialize, Serialize};

use super::audience::{Audience, Digests};
use super::engine::Engine;
use super::log::Logged;
use crate::handler::context::CallInfo;
use crate::handler::error::Error;
use crate::handler::interceptor::Next;
use crate::handler::item::TaskUse;
use crate::handler::output::Reply;
use crate::items::inventory::Inventory;
use crate::support::util::{lock, opaque_debug};

const FORMAT: u8 = 1;

#[derive(Deserialize, Serialize)]
struct Held {
    v: u8,
    name: String,
    to: Digests,
    event: Logged,
}

/// The events that one call has emitted, until its transaction ends.
pub struct Outbox {
    engine: Weak<Engine>,
    /// `None` while events go straight to their logs.
    held: Mutex<Option<Vec<String>>>,
}

opaque_debug!(Outbox);

impl Outbox {
    /// `None` if the call's server has no events.
    pub fn of(call: &CallInfo) -> Option<Arc<Self>> {
        let inventory = Inventory::of(call).ok()?;
        // A task may run for hours, and many times, so it keeps its events back only if it has a transaction.
        let is_task = call.item().is_some_and(|item| item.task != TaskUse::Never);
        Some(Arc::new(Self {
            engine: Arc::downgrade(Engine::of(&inventory).ok()?),
            held: Mutex::new((!is_task).then(Vec::new)),
        }))
    }

    /// What tells this server's events from another's. `None` once the server is gone.
    pub fn queue(&self) -> Option<String> {
        Some(self.engine.upgrade()?.store.queue.name.clone())
    }

    /// Like [`Next::run_with_value`], and lends this too.
    pub async fn run<T>(self: &Arc<Self>, next: Next<'_>, value: &Arc<T>) -> Result<Reply, Error>
    where
        T: Send + Sync + 'static,
    {
        let lent = vec![Arc::downgrade(self) as _, Arc::downgrade(value) as _];
        next.0.proceed_lending(lent).await
    }

    /// Holds events back from now on.
    pub fn open(&self) {
        lock(&self.held).get_or_insert_default();
    }

    /// Holds no more, and gives those that it held.
    pub fn close(&self) -> Vec<String> {
        lock(&self.held).take().unwrap_or_default()
    }

    /// Adds an event that an outbox held to its log. If that is done twice, clients drop the repeat by its id.
    pub async fn release(&self, json: &str) -> Result<(), Error> {
        let Held { v, name, to, event } = serde_json::from_str(json)?;
        if v != FORMAT {
            return Err(format!("the event has the format {v}, which this version does not read").into());
        }
        let engine = self.engine.upgrade().ok_or("the server is gone")?;
        engine.append(&name, &Audience(to), Some(&event)).await
    }

    /// The one that takes this call's events. A read has no write to commit them with.
    pub(super) fn open_for(call: &CallInfo) -> Option<Arc<Self>> {
        let is_write = call.item().is_none_or(|item| !item.is_read_only());
        let is_open = is_write && call.has_value_where(|outbox: &Self| lock(&outbox.held).is_some());
        // Taking it keeps a step that emits from being recorded as done before it is committed.
        is_open.then(|| call.value().ok())?
    }

    pub(super) fn hold(&self, name: &str, to: Audience, event: Logged) -> Result<(), Error> {
        let json = serde_json::to_string(&Held {
            v: FORMAT,
            name: name.to_owned(),
            to: to.0,
            event,
        })?;
        lock(&self.held).as_mut().ok_or("the transaction has ended")?.push(json);
        Ok(())
    }
}
