//! The application's end of change notifications.

use std::sync::Arc;

use super::{Change, Listeners};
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
    broadcast: Option<Arc<dyn DynBroadcast>>,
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
    /// A notifier that reaches the listeners of this process.
    pub fn new() -> Self {
        Self::default()
    }

    /// A notifier that reaches the listeners of every instance.
    pub fn with_broadcast(broadcast: impl Broadcast) -> Self {
        let listeners = Listeners::default();
        broadcast.attach(listeners.clone());
        Self {
            listeners,
            broadcast: Some(Arc::new(broadcast)),
        }
    }

    /// Tells the listeners that asked for this change and may see it. It never waits for a client, and fails only
    /// if a [`Broadcast`] does.
    pub async fn announce(&self, change: Change) -> Result<(), BoxError> {
        let Some(broadcast) = &self.broadcast else {
            self.listeners.deliver(&change);
            return Ok(());
        };
        broadcast.publish(change).await
    }

    pub(crate) fn is_per_process(&self) -> bool {
        self.broadcast.is_none()
    }

    pub(crate) fn listeners(&self) -> &Listeners {
        &self.listeners
    }
}
