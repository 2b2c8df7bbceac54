//! Change notifications, from the application's announcement to each listener's queue.

mod change;
mod channel;
mod listeners;
mod notifier;

pub use change::{Addressed, Change};
pub(crate) use channel::Channel;
pub use listeners::Listeners;
pub(crate) use listeners::{Interest, Subscription};
pub use notifier::{Broadcast, Notifier};
