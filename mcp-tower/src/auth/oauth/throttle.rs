//! Keeps a flood of invented tokens or codes from the issuer.
//!
//! Only questions that came to nothing are counted, so any number of users can sign in at once.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use http::HeaderMap;
use http::request::Parts;
use tokio::time::Instant;

use crate::backends::rate_limit::UNKNOWN_ADDRESSES;
use crate::support::util::subscriber;

const WINDOW: Duration = Duration::from_secs(1);
/// For each public address. There is no limit on all of them together, since a stranger could use that up for everyone.
const MAX_MISSES: u64 = 10;

/// Where a request came from, as the service notes in its extensions.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sender {
    /// `None` if no public address is known.
    client: Option<IpAddr>,
    /// Whether the peer is private or unknown, and so may be a proxy that stands for everyone.
    is_proxied: bool,
}

impl Sender {
    /// Behind a proxy, the client is the last public address in `X-Forwarded-For`, since proxies add theirs after any
    /// that the client wrote. There may be no proxy, so whoever is known only by that header also counts with the unknown.
    pub(crate) fn new(peer: Option<IpAddr>, headers: &HeaderMap) -> Self {
        let is_public = |address: &IpAddr| !is_private(*address);
        let lists = headers.get_all("x-forwarded-for").into_iter();
        let hops = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
        let forwarded = || hops.filter_map(address_in).rfind(is_public);
        let peer = peer.filter(is_public);
        Self {
            client: peer.or_else(forwarded).map(subscriber),
            is_proxied: peer.is_none(),
        }
    }

    pub(super) fn of(request: &Parts) -> Self {
        request.extensions.get().copied().unwrap_or_default()
    }

    #[cfg(feature = "sign-in")]
    pub(super) fn address(self) -> Option<IpAddr> {
        self.client
    }

    /// The counts that its misses go to, each with its limit. What a header claims never counts against a peer.
    fn counts(self) -> impl Iterator<Item = (Self, u64)> {
        let own = self.client.map(|_| (self, MAX_MISSES));
        let is_unknown = self.is_proxied || self.client.is_none();
        let shared = is_unknown.then_some((Self::default(), MAX_MISSES * UNKNOWN_ADDRESSES));
        own.into_iter().chain(shared)
    }
}

/// Some proxies add the port.
fn address_in(hop: &str) -> Option<IpAddr> {
    let with_port = |_| hop.trim().parse().map(|socket: SocketAddr| socket.ip());
    Some(hop.trim().parse().or_else(with_port).ok()?.to_canonical())
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let is_shared = matches!(v4.octets(), [100, 64..128, ..]);
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || is_shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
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
        let is_allowed = sender
            .counts()
            .all(|(key, max)| self.misses.get(&key).is_none_or(|misses| *misses < max));
        if !is_allowed && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "too many opaque tokens or codes were wrong or could not be checked, so some new ones get 503"
            );
        }
        is_allowed
    }

    pub(super) fn count_miss(&mut self, sender: Sender) {
        self.advance_window();
        for (key, _) in sender.counts() {
            *self.misses.entry(key).or_default() += 1;
        }
    }

    /// Takes back a miss that was counted before the answer was known.
    #[cfg(feature = "sign-in")]
    pub(super) fn forgive(&mut self, sender: Sender) {
        for (key, _) in sender.counts() {
            self.misses
                .entry(key)
                .and_modify(|misses| *misses = misses.saturating_sub(1));
        }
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
