//! The time, and a way to wait. The core has no runtime, so a transport lends it these.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

use crate::support::util::BoxFuture;

/// A runtime's timer.
#[derive(Debug)]
pub struct Clock {
    /// The present time.
    pub now: fn() -> SystemTime,
    /// The present time as the timer has it, which in a test may be far from the system's.
    pub instant: fn() -> Instant,
    /// Waits for this long.
    pub sleep: fn(Duration) -> BoxFuture<'static, ()>,
}

impl Clock {
    /// For a transport that lends no timer. Waiting never ends, so nothing times out.
    pub(crate) const WITHOUT_TIMER: &Self = &Self {
        now: SystemTime::now,
        instant: Instant::now,
        sleep: |_| Box::pin(pending()),
    };

    /// Milliseconds since the Unix epoch.
    pub(crate) fn millis(&self) -> u64 {
        (self.now)().duration_since(SystemTime::UNIX_EPOCH).map_or(0, millis)
    }

    /// What `work` gives, or `None` if it takes longer than `time`. Work that never waits costs no timer.
    pub(crate) async fn within<T>(&self, time: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        let mut timer = None;
        poll_fn(|cx| {
            if let Poll::Ready(value) = work.as_mut().poll(cx) {
                return Poll::Ready(Some(value));
            }
            timer
                .get_or_insert_with(|| (self.sleep)(time))
                .as_mut()
                .poll(cx)
                .map(|()| None)
        })
        .await
    }
}

pub(crate) fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
