//! Counts in a window, for rate limits.

use std::time::Duration;

use crate::handler::error::BoxError;

/// Counts requests, for example in a database that every instance shares.
pub trait RateStore: Send + Sync + 'static {
    /// Atomically counts one request against an allowance, first opening a window if none is open. Taking over 10
    /// seconds counts as a failure.
    fn count(&self, allowance: Allowance<'_>) -> impl Future<Output = Result<Usage, BoxError>> + Send;
}

/// What one caller may use.
#[derive(Clone, Copy, Debug)]
pub struct Allowance<'a> {
    key: &'a str,
    requests: u64,
    window: Duration,
}

impl<'a> Allowance<'a> {
    /// An allowance to test a store with.
    pub const fn new(key: &'a str, requests: u64, window: Duration) -> Self {
        Self { key, requests, window }
    }

    /// Names the caller or its address.
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// How many requests a window admits. The request is refused if the store counts more.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// How long a window lasts.
    pub fn window(&self) -> Duration {
        self.window
    }
}

/// The state of one key's window.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    requests: u64,
    remaining: Duration,
}

impl Usage {
    /// `requests` includes the one just counted; `remaining` is the time until the window closes.
    pub fn new(requests: u64, remaining: Duration) -> Self {
        Self { requests, remaining }
    }

    /// How many requests the window has had.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// The time until the window closes.
    pub fn remaining(&self) -> Duration {
        self.remaining
    }
}
