//! Whether a request comes from the server's own machine.

use std::net::IpAddr;

use http::HeaderMap;
use http::request::Parts;

use super::settings::ServiceSettings;
use crate::support::util::is_loopback;

pub(super) enum Locality {
    Loopback,
    Remote,
    Unknown,
}

impl Locality {
    pub(super) fn of(settings: &ServiceSettings, request: &Parts) -> Self {
        match settings.peer(request) {
            // Anyone can write a proxy's headers, so they only ever count against a request.
            Some(peer) if peer.is_loopback() && forwarded_for(&request.headers).all(is_local) => Self::Loopback,
            Some(_) => Self::Remote,
            None => Self::Unknown,
        }
    }
}

/// The clients that proxies have named, in `X-Forwarded-For` and in `Forwarded` (RFC 7239).
fn forwarded_for(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let items = |name| {
        let values = headers.get_all(name).into_iter();
        values.flat_map(|value| value.to_str().unwrap_or("for=unknown").split([',', ';']))
    };
    let standard = items("forwarded").filter_map(|pair| {
        let (name, client) = pair.split_once('=')?;
        name.trim().eq_ignore_ascii_case("for").then_some(client)
    });
    items("x-forwarded-for").chain(standard)
}

/// A client is an address, which may have quotes, brackets or a port.
fn is_local(client: &str) -> bool {
    let client = client.trim().trim_matches('"');
    match client.parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => client.parse().is_ok_and(|host| is_loopback(&host)),
    }
}
