//! Keeps a flood of invented tokens or codes from the issuer.
//!
//! Only questions that came to nothing are counted, so any number of users can sign in at once.

use std::collections::HashMap;
use std::iter::once;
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
    pub(super) peer: Option<IpAddr>,
    /// The client that a peer which may be a proxy says it stands for.
    forwarded: Option<IpAddr>,
}

impl Sender {
    /// The client is the last public address in `X-Forwarded-For`, since proxies add theirs after any that it wrote.
    pub(crate) fn new(peer: Option<IpAddr>, headers: &HeaderMap) -> Self {
        let lists = headers.get_all("x-forwarded-for").into_iter();
        let hops = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
        let client = || hops.filter_map(address_in).rfind(|address| !is_private(*address));
        Self {
            peer: peer.map(subscriber),
            forwarded: may_be_proxy(peer).then(client).flatten().map(subscriber),
        }
    }

    pub(super) fn of(request: &Parts) -> Self {
        request.extensions.get().copied().unwrap_or_default()
    }

    /// The counts that its misses go to, each with its limit. The header may be forged, so its peer always counts.
    fn counts(self) -> impl Iterator<Item = (Self, u64)> {
        let clients = if may_be_proxy(self.peer) { UNKNOWN_ADDRESSES } else { 1 };
        let peer = Self {
            forwarded: None,
            ..self
        };
        once((peer, MAX_MISSES * clients)).chain(self.forwarded.map(|_| (self, MAX_MISSES)))
    }
}

/// Some proxies add the port.
fn address_in(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let with_port = |_| hop.parse().map(|socket: SocketAddr| socket.ip());
    Some(hop.parse().or_else(with_port).ok()?.to_canonical())
}

fn may_be_proxy(peer: Option<IpAddr>) -> bool {
    peer.is_none_or(is_private)
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            let is_shared = matches!(v4.octets(), [100, 64..128, ..]);
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || is_shared
        }
        // The subscriber of `::1` is `::`.
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unspecified() || v6.is_unique_local() || v6.is_unicast_link_local(),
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
