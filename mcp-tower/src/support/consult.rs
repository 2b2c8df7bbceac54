//! Asks an application's authenticator, caller hook or rate store, which may hang or panic.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use mcp_core::internal::Panic;
use pin_project_lite::pin_project;

use crate::support::lazy_timer::LazyTimer;

/// How long each may take. The call's own deadline has not begun by then.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(10);

/// Waits for `answer`. If it panics or takes too long, the error is a phrase for the log that says which.
pub(crate) fn consult<F: Future>(answer: F) -> Consultation<F> {
    Consultation {
        answer,
        timer: LazyTimer::new(ADMISSION_TIMEOUT),
    }
}

pin_project! {
    /// The future of [`consult`].
    pub(crate) struct Consultation<F> {
        #[pin]
        answer: F,
        #[pin]
        timer: LazyTimer,
    }
}

impl<F: Future> Future for Consultation<F> {
    type Output = Result<F::Output, &'static str>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match Panic::catch(|| this.answer.poll(cx)) {
            Ok(Poll::Ready(answer)) => Poll::Ready(Ok(answer)),
            Ok(Poll::Pending) => {
                ready!(this.timer.poll(cx));
                Poll::Ready(Err("it took too long"))
            }
            Err(_panic) => Poll::Ready(Err("it panicked")),
        }
    }
}
