//! Takes long work off the runtime's threads.

use std::num::NonZero;
use std::sync::LazyLock;
use std::{panic, thread};

use super::{Owner, Turns};

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));

/// Gives each tenant one blocking thread at a time. So no tenant waits in line behind another, and the system divides
/// the processors evenly among those that have work.
#[derive(Default)]
pub(crate) struct Threads(Turns);

impl Threads {
    /// Once begun, `work` runs to its end and keeps the tenant's turn, even if this future is dropped.
    pub(crate) async fn run<T: Send + 'static>(&self, owner: &Owner, work: impl FnOnce() -> T + Send + 'static) -> T {
        let at_once = if owner.is_sole() { *CORES } else { 1 };
        let turn = self.0.of(owner, at_once).acquire_owned().await;
        let (subscriber, span) = (tracing::dispatcher::get_default(Clone::clone), tracing::Span::current());
        let job = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            tracing::dispatcher::with_default(&subscriber, || span.in_scope(work))
        });
        job.await.unwrap_or_else(|error| {
            let payload = error.try_into_panic();
            panic::resume_unwind(payload.unwrap_or_else(|_| Box::new("the runtime is shutting down")))
        })
    }
}
