//! The application's end of change notifications.

use std::sync::{Arc, OnceLock};

use super::channel::Channel;
use super::{Change, Listeners};
use crate::backend::erased::SharedBackend;
use crate::backend::interface::Backend;
use crate::handler::error::BoxError;
use crate::support::util::{BoxFuture, opaque_debug};

/// Announces changes to the clients that subscribed. Give a clone to [`Builder::notifier`](crate::Builder::notifier).
///
/// ```
/// # use mcp_core as mcp_tower;
/// # use mcp_tower::{Change, Notifier};
/// # async fn example(notifier: Notifier) -> Result<(), mcp_tower::BoxError> {
/// notifier.announce(Change::Resource("order://7".into())).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Notifier {
    listeners: Listeners,
    carrier: Arc<OnceLock<Carrier>>,
}

/// What takes a change to the other instances.
enum Carrier {
    Backend(Arc<Channel>),
    Broadcast(Box<dyn DynBroadcast>),
}

opaque_debug!(Notifier);

/// Carries changes between the instances of a server.
pub trait Broadcast: Send + Sync + 'static {
    /// Called once. From then on, hand `listeners` every change that any instance publishes, this one included.
    fn attach(&self, listeners: Listeners);

    /// Sends a change to every instance.
    fn publish(&self, change: Change) -> impl Future<Output = Result<(), BoxError>> + Send;
}

trait DynBroadcast: Send + Sync {
    fn publish(&self, change: Change) -> BoxFuture<'_, Result<(), BoxError>>;
}

impl<T: Broadcast> DynBroadcast for T {
    fn publish(&self, change: Change) -> BoxFuture<'_, Result<(), BoxError>> {
        Box::pin(Broadcast::publish(self, change))
    }
}

impl Notifier {
    /// A notifier that reaches the listeners of this process, and of every instance once it is given to a server that
    /// has a [backend](crate::Builder::backend).
    pub fn new() -> Self {
        Self::default()
    }

    /// A notifier that reaches the listeners of every instance through this backend, whatever the server's own.
    ///
    /// This waits for one attempt to subscribe, and does not fail: while the backend is out of reach, listeners are
    /// ended and new ones are refused with 503.
    pub async fn with_backend(backend: impl Backend) -> Self {
        let notifier = Self::new();
        notifier.use_backend(SharedBackend::new(backend), None);
        notifier.follow().await;
        notifier
    }

    /// A notifier that reaches the listeners of every instance through a channel of your own.
    pub fn with_broadcast(broadcast: impl Broadcast) -> Self {
        let listeners = Listeners::default();
        broadcast.attach(listeners.clone());
        Self {
            listeners,
            carrier: Arc::new(Carrier::Broadcast(Box::new(broadcast)).into()),
        }
    }

    /// Tells the listeners that asked for this change and may see it. It never waits for a client, and fails only
    /// if the backend or the [`Broadcast`] does.
    pub async fn announce(&self, change: Change) -> Result<(), BoxError> {
        match self.carrier.get() {
            Some(Carrier::Backend(channel)) => channel.publish(change).await,
            Some(Carrier::Broadcast(broadcast)) => broadcast.publish(change).await,
            None => {
                self.listeners.deliver(&change);
                Ok(())
            }
        }
    }

    /// Does nothing if it already reaches other instances.
    pub(crate) fn use_backend(&self, backend: SharedBackend, server: Option<String>) {
        self.carrier
            .get_or_init(|| Carrier::Backend(Arc::new(Channel::new(backend, server, self.listeners.clone()))));
    }

    /// `None` unless its changes travel through a backend.
    pub(crate) fn channel(&self) -> Option<&Arc<Channel>> {
        match self.carrier.get()? {
            Carrier::Backend(channel) => Some(channel),
            Carrier::Broadcast(_) => None,
        }
    }

    /// A backend is first subscribed to when somebody listens.
    pub(crate) async fn follow(&self) {
        if let Some(channel) = self.channel() {
            channel.follow().await;
        }
    }

    pub(crate) fn is_per_process(&self) -> bool {
        self.carrier.get().is_none()
    }

    pub(crate) fn listeners(&self) -> &Listeners {
        &self.listeners
    }
}
