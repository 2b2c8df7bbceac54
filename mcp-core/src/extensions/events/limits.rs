//! The limits of a server's events.

use std::time::Duration;

pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);

/// No subscription is granted longer than this at a time.
pub(super) const MAX_LIFETIME: Duration = DAY.saturating_mul(7);

#[derive(Clone)]
pub(super) struct Limits {
    pub(super) log_age: Duration,
    pub(super) max_log_size: u64,
    pub(super) max_subscriptions: usize,
    pub(super) subscription_lifetime: Duration,
    pub(super) poll_interval: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            log_age: DAY,
            max_log_size: 16 << 20,
            max_subscriptions: 100,
            subscription_lifetime: Duration::from_secs(3600),
            poll_interval: Duration::from_secs(5),
        }
    }
}
