//! How a run and whoever drives it signal to each other: the deadline, cancellation and stopping.

use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::sync::Notify;
use tokio::time::{Instant, Sleep, sleep_until};

use crate::support::util::lock;

const NO_TIMEOUT: u64 = u64::MAX;

pub(crate) struct Control {
    started: Instant,
    /// When the host ends the call, whatever its timeout.
    host_deadline: Option<Instant>,
    /// Microseconds from `started` to the timeout.
    allowance: AtomicU64,
    /// How many handlers are running that must not be dropped.
    shields: AtomicUsize,
    /// How many steps and nested calls are under way, other than those that have stopped.
    busy: AtomicUsize,
    /// How many times a part of the handler has stopped for a question or a pause.
    stops: AtomicUsize,
    cancelled: AtomicBool,
    /// Whether the run has ended in a pause.
    has_paused: AtomicBool,
    /// What each part of the handler that has paused is waiting for.
    pauses: Mutex<Vec<Pause>>,
    /// Whoever polls the run.
    pub(crate) driver: AtomicWaker,
    changed: Notify,
}

/// Why a handler has stopped without finishing, other than for a question.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pause {
    /// A worker is to go on with the call: its first, or the next.
    HandOver,
    /// The task is to go on at this time, or when another system reports, whichever comes first.
    Wait { until: Option<u64>, for_report: bool },
}

impl Pause {
    /// The pause that ends as soon as either would.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (
                Self::Wait { until, for_report },
                Self::Wait {
                    until: other,
                    for_report: too,
                },
            ) => Self::Wait {
                until: until.into_iter().chain(other).min(),
                for_report: for_report || too,
            },
            _ => Self::HandOver,
        }
    }
}

/// Takes a pause back when the part of the handler that asked for it is dropped, as the loser of a race is.
struct Paused<'a>(&'a Control, Pause);

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        let mut pauses = lock(&self.0.pauses);
        if let Some(position) = pauses.iter().position(|pause| *pause == self.1) {
            pauses.swap_remove(position);
        }
    }
}

impl Control {
    /// Begins with no timeout.
    pub(crate) fn new(host_deadline: Option<Instant>) -> Self {
        Self {
            started: Instant::now(),
            host_deadline,
            allowance: AtomicU64::new(NO_TIMEOUT),
            shields: AtomicUsize::new(0),
            busy: AtomicUsize::new(0),
            stops: AtomicUsize::new(0),
            cancelled: AtomicBool::new(false),
            has_paused: AtomicBool::new(false),
            pauses: Mutex::default(),
            driver: AtomicWaker::new(),
            changed: Notify::new(),
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let timeout = match self.allowance.load(Relaxed) {
            NO_TIMEOUT => None,
            micros => self.started.checked_add(Duration::from_micros(micros)),
        };
        timeout.into_iter().chain(self.host_deadline).min()
    }

    /// Sets the timeout to this long after the start.
    pub(crate) fn allow_in_all(&self, time: Duration) {
        self.allowance
            .store(u64::try_from(time.as_micros()).unwrap_or(NO_TIMEOUT), Relaxed);
    }

    /// Sets the timeout to this long from now.
    pub(crate) fn allow(&self, time: Duration) {
        self.allow_in_all(self.elapsed().saturating_add(time));
    }

    pub(crate) fn is_shielded(&self) -> bool {
        self.shields.load(SeqCst) > 0
    }

    /// Says that a handler must not be dropped, for as long as the result is kept.
    pub(crate) fn shield(&self) -> Counted<'_> {
        Counted::new(self, &self.shields)
    }

    /// Has the driver, and all that wait in [`until`](Self::until), look again.
    pub(crate) fn wake(&self) {
        self.changed.notify_waiters();
        self.driver.wake();
    }

    /// Waits for something whose every change is followed by a [`wake`](Self::wake).
    pub(crate) async fn until(&self, condition: impl Fn() -> bool) {
        loop {
            let changed = self.changed.notified();
            if condition() {
                return;
            }
            changed.await;
        }
    }

    /// Never returns: the run notices the pause, and drops the handler.
    pub(crate) async fn pause<T>(&self, pause: Pause) -> T {
        lock(&self.pauses).push(pause);
        let _paused = Paused(self, pause);
        self.stop().await
    }

    pub(crate) fn take_pause(&self) -> Option<Pause> {
        let pause = lock(&self.pauses).drain(..).reduce(Pause::or);
        pause.inspect(|_| self.has_paused.store(true, Relaxed))
    }

    pub(crate) fn has_paused(&self) -> bool {
        self.has_paused.load(Relaxed)
    }

    /// Never returns: the run sees why this part of the handler has stopped, and drops the handler.
    pub(crate) async fn stop<T>(&self) -> T {
        self.stops.fetch_add(1, SeqCst);
        self.wake();
        pending().await
    }

    /// Awaits a step or a nested call. Unless that itself stops, a question or a pause beside it waits for its end.
    pub(crate) async fn uninterrupted<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let mut busy = Some(Counted::new(self, &self.busy));
        poll_fn(|cx| {
            let stops = self.stops.load(SeqCst);
            let polled = work.as_mut().poll(cx);
            busy.take_if(|_| self.stops.load(SeqCst) != stops);
            polled
        })
        .await
    }

    /// Whether dropping the handler would cut a step or a nested call in half.
    pub(crate) fn is_busy(&self) -> bool {
        self.busy.load(SeqCst) > 0
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
        self.wake();
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }
}

/// Adds one to a count of a [`Control`]'s, until it is dropped.
pub(crate) struct Counted<'a> {
    control: &'a Control,
    count: &'a AtomicUsize,
}

impl<'a> Counted<'a> {
    fn new(control: &'a Control, count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self { control, count }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let control = self.control;
        // Only a run that is to be stopped or dropped waits for a count to reach zero.
        if self.count.fetch_sub(1, SeqCst) == 1 && (control.stops.load(SeqCst) > 0 || control.is_cancelled()) {
            control.wake();
        }
    }
}

/// Follows a run's deadline, which moves. A run that never waits costs no timer.
#[derive(Default)]
pub(crate) struct DeadlineTimer(Option<Pin<Box<Sleep>>>);

impl DeadlineTimer {
    pub(crate) fn poll(&mut self, control: &Control, cx: &mut Context<'_>) -> Poll<()> {
        let Some(deadline) = control.deadline() else {
            return Poll::Pending;
        };
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() != deadline {
            sleep.as_mut().reset(deadline);
        }
        sleep.as_mut().poll(cx)
    }
}
