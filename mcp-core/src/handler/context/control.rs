//! How a run and whoever drives it signal to each other: the deadline, cancellation and waking.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use crate::support::clock::Clock;
use crate::support::util::lock;

const NO_TIMEOUT: u64 = u64::MAX;

pub(crate) struct Control {
    clock: &'static Clock,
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
    signals: Mutex<Signals>,
}

#[derive(Default)]
struct Signals {
    /// Whether something has happened since the driver last went to sleep.
    stirred: bool,
    pause: Option<Pause>,
    driver: Option<Waker>,
    awaiting_cancellation: Vec<Waker>,
}

/// Why a handler has stopped without finishing, other than for a question.
#[derive(Clone, Copy)]
pub(crate) enum Pause {
    /// A worker is to go on with the call: its first, or the next.
    HandOver,
    /// Another system has the work.
    Delegated,
}

impl Control {
    /// Begins with no timeout.
    pub(crate) fn new(clock: &'static Clock, host_deadline: Option<Instant>) -> Self {
        Self {
            clock,
            started: (clock.instant)(),
            host_deadline,
            allowance: AtomicU64::new(NO_TIMEOUT),
            shields: AtomicUsize::new(0),
            busy: AtomicUsize::new(0),
            stops: AtomicUsize::new(0),
            cancelled: AtomicBool::new(false),
            signals: Mutex::default(),
        }
    }

    /// The time that deadlines are measured against.
    pub(crate) fn now(&self) -> Instant {
        (self.clock.instant)()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now().saturating_duration_since(self.started)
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
        self.shields.load(Relaxed) > 0
    }

    /// Says that a handler must not be dropped, for as long as the result is kept.
    pub(crate) fn shield(&self) -> Shield<'_> {
        self.shields.fetch_add(1, Relaxed);
        Shield(self)
    }

    /// Has the driver poll again.
    pub(crate) fn wake(&self) {
        let mut signals = lock(&self.signals);
        signals.stirred = true;
        let driver = signals.driver.take();
        drop(signals);
        if let Some(driver) = driver {
            driver.wake();
        }
    }

    /// Returns `false` if the driver should look again before it sleeps.
    pub(crate) fn sleep(&self, waker: &Waker) -> bool {
        let mut signals = lock(&self.signals);
        let stirred = std::mem::take(&mut signals.stirred);
        signals.driver = if stirred { None } else { Some(waker.clone()) };
        !stirred
    }

    /// Never returns: the run notices the pause, and drops the handler.
    pub(crate) async fn pause<T>(&self, pause: Pause) -> T {
        lock(&self.signals).pause = Some(pause);
        self.stop().await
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
        self.busy.fetch_add(1, SeqCst);
        let mut busy = Some(Busy(self));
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

    pub(crate) fn take_pause(&self) -> Option<Pause> {
        lock(&self.signals).pause.take()
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
        let waiting = std::mem::take(&mut lock(&self.signals).awaiting_cancellation);
        waiting.into_iter().for_each(Waker::wake);
        self.wake();
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst)
    }

    pub(crate) fn poll_cancelled(&self, waker: &Waker) -> Poll<()> {
        let waiting = &mut lock(&self.signals).awaiting_cancellation;
        // Checked under the lock, or a cancellation could fall between the check and the push.
        if self.is_cancelled() {
            return Poll::Ready(());
        }
        if !waiting.iter().any(|other| other.will_wake(waker)) {
            waiting.push(waker.clone());
        }
        Poll::Pending
    }
}

struct Busy<'a>(&'a Control);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        if self.0.busy.fetch_sub(1, SeqCst) == 1 && self.0.stops.load(SeqCst) > 0 {
            self.0.wake();
        }
    }
}

pub(crate) struct Shield<'a>(&'a Control);

impl Drop for Shield<'_> {
    fn drop(&mut self) {
        self.0.shields.fetch_sub(1, Relaxed);
    }
}
