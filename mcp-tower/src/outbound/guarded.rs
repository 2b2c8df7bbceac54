//! Requests to a URL that a stranger chose, which must not reach into the server's own network.

use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Uri};
use http_body_util::Full;
use hyper_util::client::legacy::connect::dns::{GaiResolver, Name};
use ipnet::IpNet;
use mcp_core::BoxError;
use tower_service::Service;

use super::client::Client;
use crate::support::util::{BoxFuture, normalize_origin};

const TIMEOUT: Duration = Duration::from_secs(5);

/// From IANA's registries of special-purpose addresses, with multicast and Azure's platform address. Of IPv6, all but
/// `2000::/3` is here, and so is each range that embeds an IPv4 address.
const NOT_PUBLIC: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 \
                          192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
                          203.0.113.0/24 224.0.0.0/3 ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

fn expect_public(address: IpAddr) -> Result<(), BoxError> {
    static RANGES: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
        let ranges = NOT_PUBLIC.split_whitespace();
        ranges.map(|range| range.parse().expect("the range is valid")).collect()
    });
    if RANGES.iter().any(|range| range.contains(&address)) {
        return Err("its address is not public".into());
    }
    Ok(())
}

/// The connection is made to the very addresses that this has checked, so a second answer of the DNS changes nothing.
#[derive(Clone)]
struct PublicResolver;

impl Service<Name> for PublicResolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        Box::pin(async {
            let addresses: Vec<_> = GaiResolver::new().call(name).await?.collect();
            addresses.iter().try_for_each(|address| expect_public(address.ip()))?;
            Ok(addresses.into_iter())
        })
    }
}

/// Takes only `https` and public addresses, follows no redirect, and bounds time and size.
#[derive(Clone)]
pub(crate) struct GuardedClient {
    public: Client<PublicResolver>,
    /// For the origins that the operator has exempted from the first two of those rules.
    exempt: Client,
    pub(crate) exempt_origins: Vec<String>,
}

impl GuardedClient {
    pub(crate) fn new(roots: Option<&[u8]>) -> Result<Self, BoxError> {
        Ok(Self {
            public: Client::with_resolver(roots, PublicResolver)?,
            exempt: Client::new(roots)?,
            exempt_origins: Vec::new(),
        })
    }

    /// The body of a 200, which may have `limit` bytes.
    pub(crate) async fn send(&self, request: Request<Full<Bytes>>, limit: usize) -> Result<Bytes, BoxError> {
        let sending = async {
            if self.is_exempt(request.uri()) {
                return self.exempt.send(request, limit).await;
            }
            check_url(request.uri())?;
            self.public.send(request, limit).await
        };
        let sent = tokio::time::timeout(TIMEOUT, sending).await;
        sent.map_err(|_| format!("it took over {TIMEOUT:?}"))?
    }

    fn is_exempt(&self, url: &Uri) -> bool {
        let origin = url.scheme().zip(url.authority());
        origin.is_some_and(|(scheme, host)| {
            self.exempt_origins
                .contains(&normalize_origin(&format!("{scheme}://{host}")))
        })
    }
}

/// An address in the URL is never shown to the resolver.
fn check_url(url: &Uri) -> Result<(), BoxError> {
    if url.scheme_str() != Some("https") {
        return Err("it is not `https`".into());
    }
    let host = url.host().ok_or("it has no host")?;
    host.trim_matches(['[', ']']).parse().map_or(Ok(()), expect_public)
}

#[cfg(test)]
mod tests {
    use super::check_url;

    #[test]
    fn only_https_to_a_public_address_passes() {
        let passes = |url: &str| check_url(&url.parse().unwrap()).is_ok();
        let hosts = "0.0.0.0 10.1.2.3 100.100.100.200 127.0.0.1 169.254.169.254 172.31.0.1 192.168.1.1 224.0.0.1 \
                     255.255.255.255 [::] [::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fd00:ec2::254] [fe80::1]";
        for host in hosts.split_whitespace() {
            assert!(!passes(&format!("https://{host}:8443/client")), "{host}");
        }
        for host in ["example.com", "93.184.215.14", "172.32.0.1", "[2606:4700::1111]"] {
            assert!(
                passes(&format!("https://{host}/client")) && !passes(&format!("http://{host}/client")),
                "{host}"
            );
        }
    }
}
