//! Keeps a flood of invented tokens or codes from the issuer.
//!
//! Only questions that came to nothing are counted, so any number of users can sign in at once.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Duration;

use http::request::Parts;
use tokio::time::Instant;

use crate::backends::rate_limit::UNKNOWN_ADDRESSES;
use crate::support::util::subscriber;

const WINDOW: Duration = Duration::from_secs(1);
/// For each address. There is no limit on all of them together, since a stranger could use that up for everyone.
const MAX_MISSES: u64 = 10;

/// Where a request came from, as the service notes in its extensions.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sender(pub(super) Option<IpAddr>);

impl Sender {
    pub(crate) fn at(address: Option<IpAddr>) -> Self {
        Self(address.map(subscriber))
    }

    pub(super) fn of(request: &Parts) -> Self {
        request.extensions.get().copied().unwrap_or_default()
    }

    fn max_misses(self) -> u64 {
        match self.0 {
            Some(_) => MAX_MISSES,
            None => MAX_MISSES * UNKNOWN_ADDRESSES,
        }
    }
}

#[derive(Default)]
pub(super) struct Throttle {
    opened: Option<Instant>,
    misses: HashMap<Sender, u64>,
    has_warned: bool,
}

impl Throttle {
    /// Whether the issuer may be asked about a token of this sender's that has not been seen before.
    pub(super) fn allows(&mut self, sender: Sender) -> bool {
        self.advance_window();
        let is_allowed = self
            .misses
            .get(&sender)
            .is_none_or(|misses| *misses < sender.max_misses());
        if !is_allowed && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "too many opaque tokens or codes were wrong or could not be checked, so some new ones get 503"
            );
        }
        is_allowed
    }

    pub(super) fn count_miss(&mut self, sender: Sender) {
        self.advance_window();
        *self.misses.entry(sender).or_default() += 1;
    }

    /// Takes back a miss that was counted before the answer was known.
    #[cfg(feature = "sign-in")]
    pub(super) fn forgive(&mut self, sender: Sender) {
        self.misses
            .entry(sender)
            .and_modify(|misses| *misses = misses.saturating_sub(1));
    }

    fn advance_window(&mut self) {
        if self.opened.is_none_or(|opened| opened.elapsed() >= WINDOW) {
            *self = Self {
                opened: Some(Instant::now()),
                ..Self::default()
            };
        }
    }
}
