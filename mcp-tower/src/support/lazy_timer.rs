//! A timer that costs nothing until something has to wait.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;
use tokio::time::{Sleep, sleep};

pin_project! {
    /// A sleep that starts when it is first polled. Poll it only after the work that it limits has returned `Pending`,
    /// and work that never waits neither reads the clock nor makes a timer.
    pub(crate) struct LazyTimer {
        duration: Duration,
        #[pin]
        started: Option<Sleep>,
    }
}

impl LazyTimer {
    pub(crate) fn new(duration: Duration) -> Self {
        Self {
            duration,
            started: None,
        }
    }
}

impl Future for LazyTimer {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        loop {
            match this.started.as_mut().as_pin_mut() {
                Some(timer) => return timer.poll(cx),
                None => this.started.set(Some(sleep(*this.duration))),
            }
        }
    }
}
