//! The application's end of events.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::audience::Audience;
use super::definition::to_json;
use super::engine::{Engine, ServerFacts, checked};
use super::limits::{DAY, Limits, MAX_LIFETIME};
use super::outbox::Outbox;
use crate::backend::owner::short_digest;
use crate::handler::context::Context;
use crate::handler::error::{BoxError, Error};
use crate::items::inventory::Inventory;
use crate::support::json::parse;
use crate::support::util::{lock, opaque_debug};

/// Emits a server's events from anywhere in your application, and sets their limits. Give a clone to
/// [`Builder::events`](crate::Builder::events). Cloning is cheap.
///
/// It works on any instance, for as long as that server exists. It fails if the backend does, or the server has no such
/// type of event.
#[derive(Clone, Default)]
#[must_use]
pub struct Events {
    limits: Limits,
    /// The server's items may hold this handle.
    server: Arc<Mutex<Weak<Inventory>>>,
}

opaque_debug!(Events);

impl Events {
    /// A handle that is yet to be given to a server.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an event to the log of a type that was registered with [`Builder::event`](crate::Builder::event). Once this
    /// returns, the event is stored. It never waits for a subscriber. In a handler, use [`Context::emit`].
    pub async fn emit(&self, name: &str, to: Audience, payload: impl Serialize) -> Result<(), BoxError> {
        self.store(name, to, None, payload).await
    }

    /// Like [`emit`](Self::emit), for an event that has an id where it came from, by which clients can drop a repeat.
    pub async fn emit_with_id(
        &self,
        name: &str,
        to: Audience,
        id: &str,
        payload: impl Serialize,
    ) -> Result<(), BoxError> {
        self.store(name, to, Some(id), payload).await
    }

    /// Says that an [event source](crate::Builder::event_source) has news for this audience, so that its streams and
    /// webhooks read it now. Otherwise they do within a minute.
    pub async fn announce(&self, name: &str, to: Audience) -> Result<(), BoxError> {
        let inventory = self.inventory()?;
        let announcing = Engine::of(&inventory)?.announce(&inventory, name, to);
        announcing.await.map_err(plain)
    }

    async fn store(&self, name: &str, to: Audience, id: Option<&str>, payload: impl Serialize) -> Result<(), BoxError> {
        let (inventory, data) = (self.inventory()?, to_json(&payload).map_err(plain)?);
        let emitting = Engine::of(&inventory)?.emit(&inventory, name, &to, id, data);
        emitting.await.map_err(plain)
    }

    fn inventory(&self) -> Result<Arc<Inventory>, BoxError> {
        let inventory = lock(&self.server).upgrade();
        Ok(inventory
            .ok_or("these events belong to no server; give them to `Builder::events`, and keep what it builds")?)
    }

    pub(crate) fn engine(&self, server: ServerFacts<'_>) -> Engine {
        Engine::new(self.limits.clone(), server)
    }

    pub(crate) fn attach(&self, fixed: &Arc<Inventory>) {
        *lock(&self.server) = Arc::downgrade(fixed);
    }
}

/// # Limits
impl Events {
    /// How long an emitted event can be replayed, up to 30 days. The default is 24 hours. It is deleted within a day of that.
    pub fn log_age(mut self, age: Duration) -> Self {
        self.limits.log_age = age.min(DAY * 30);
        self
    }

    /// How many bytes of one day's events are kept for each type and audience. Beyond that the oldest go, and whoever had
    /// yet to read them is told of a gap. The default is 16 MiB.
    pub fn max_log_size(mut self, bytes: u64) -> Self {
        self.limits.max_log_size = bytes;
        self
    }

    /// How many webhook subscriptions one caller may have. The default is 100.
    pub fn max_subscriptions(mut self, subscriptions: usize) -> Self {
        self.limits.max_subscriptions = subscriptions;
        self
    }

    /// How long a webhook's subscription lasts at most, unless its client renews it with a credential that is still good.
    /// The default is an hour, and the most is 7 days.
    pub fn subscription_lifetime(mut self, lifetime: Duration) -> Self {
        self.limits.subscription_lifetime = lifetime.min(MAX_LIFETIME);
        self
    }

    /// How long clients are asked to wait between polls. The default is 5 seconds.
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.limits.poll_interval = interval;
        self
    }
}

/// The application may know the cause.
fn plain(error: Error) -> BoxError {
    error.to_string().into()
}

/// # Events
impl<S> Context<S> {
    /// Like [`Events::emit`]. As with a [`step`](Self::step), an event that has been emitted is not emitted again when the
    /// handler runs again. It is known by its type, its audience and its payload.
    ///
    /// Under `Transactions`, the event is stored only if the call is committed. In a task, that holds once its transaction
    /// has begun.
    pub async fn emit(&self, name: &str, to: Audience, payload: impl Serialize) -> Result<(), Error> {
        let data = to_json(&payload)?;
        let inventory = Inventory::of(self)?;
        let engine = Engine::of(&inventory)?;
        if let Some(outbox) = Outbox::open_for(self) {
            return outbox.hold(name, to, checked(&inventory, name, None, data)?);
        }
        let event = format!("mcp.emit.{}", short_digest(json!([to.topic(name), parse(data.get())?])));
        let repeats = {
            let mut made = lock(&self.memo().calls_made);
            let count = made.entry(event.clone()).or_default();
            std::mem::replace(count, *count + 1)
        };
        let emit = || engine.emit(&inventory, name, &to, None, data);
        self.step(format!("{event}.{repeats}"), emit).await
    }
}
