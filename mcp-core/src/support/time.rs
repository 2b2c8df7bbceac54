//! The time of day, as stored records have it.

use std::time::{Duration, Instant, SystemTime};

/// Milliseconds since the Unix epoch, moved as far as a test has moved tokio's clock.
pub(crate) fn now_millis() -> u64 {
    let (tokio, real) = (tokio::time::Instant::now().into_std(), Instant::now());
    let now = SystemTime::now() + tokio.saturating_duration_since(real) - real.saturating_duration_since(tokio);
    now.duration_since(SystemTime::UNIX_EPOCH).map_or(0, millis)
}

/// The moment that a stored time stands for.
pub(crate) fn system_time(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

pub(crate) fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
