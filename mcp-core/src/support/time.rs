//! The time of day, as stored records have it.

use std::time::{Duration, Instant, SystemTime};

/// Milliseconds since the Unix epoch, moved as far as a test has moved tokio's clock.
pub(crate) fn now_millis() -> u64 {
    let (tokio, real) = (tokio::time::Instant::now().into_std(), Instant::now());
    unix_millis(SystemTime::now() + tokio.saturating_duration_since(real) - real.saturating_duration_since(tokio))
}

/// A moment as it is stored. One before the epoch is 0.
pub(crate) fn unix_millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, millis)
}

/// The moment that a stored time stands for.
pub(crate) fn system_time(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

/// A stored time in RFC 3339.
pub(crate) fn timestamp(millis: u64) -> String {
    /// The end of the year 9999, after which RFC 3339 has no form.
    const LAST: u64 = 253_402_300_799_999;
    humantime::format_rfc3339_millis(system_time(millis.min(LAST))).to_string()
}

pub(crate) fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
