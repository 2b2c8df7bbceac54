//! Small helpers with no protocol in them.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use http::uri::Authority;

pub(crate) use futures_util::future::BoxFuture;

/// How long a message may wait for its reader before the handler runs on without it. Until then nothing is coalesced
/// or dropped on the reader's account.
pub(crate) const READER_GRACE: Duration = Duration::from_millis(100);

/// The default limit on one incoming message, on every transport.
pub(crate) const MAX_MESSAGE_SIZE: usize = 4 * 1024 * 1024;

/// Keeps a step that a plain call skips out of that call's future and out of its code, which cost it cache misses.
#[cold]
pub(crate) fn out_of_line<'a, T>(step: impl Future<Output = T> + Send + 'a) -> BoxFuture<'a, T> {
    Box::pin(step)
}

/// Locks a mutex. Ours guard plain data that is whole between any two statements, so poison means nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether a URL with this host stays on the machine.
pub(crate) fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The address that stands for all of one subscriber's, who commonly has a whole IPv6 /64.
pub(crate) fn subscriber(address: IpAddr) -> IpAddr {
    const NETWORK: u128 = u128::MAX << 64;

    match address {
        IpAddr::V4(_) => address,
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & NETWORK).into(),
    }
}

/// An origin as a browser writes it: lowercase, with no final slash and no default port.
pub(crate) fn normalize_origin(origin: &str) -> String {
    let origin = origin.trim().trim_end_matches('/').to_ascii_lowercase();
    let default_port = if origin.starts_with("https:") { ":443" } else { ":80" };
    origin.strip_suffix(default_port).unwrap_or(&origin).to_owned()
}
