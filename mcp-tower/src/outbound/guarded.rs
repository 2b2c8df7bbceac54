//! Requests to a URL that a stranger chose, which must not reach into the server's own network.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper_util::client::legacy::connect::dns::Name;
use ipnet::IpNet;
use mcp_core::BoxError;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tower_service::Service;

use super::client::Client;
use crate::support::util::{BoxFuture, normalize_origin};

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Half of tokio's blocking threads, so that names which are slow to look up leave the application the rest.
const MAX_LOOKUPS: usize = 256;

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

type Lookup = Arc<dyn Fn(Name) -> BoxFuture<'static, Result<Vec<SocketAddr>, BoxError>> + Send + Sync>;

/// The connection is made to the very addresses that this has checked, so a second answer of the DNS changes nothing.
#[derive(Clone)]
struct PublicResolver(Lookup);

impl Service<Name> for PublicResolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let looking = self.0(name);
        Box::pin(async {
            let addresses = looking.await?;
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
        static THREADS: Semaphore = Semaphore::const_new(MAX_LOOKUPS);
        let lookup = |name: Name| {
            let ask_system = move || Ok((name.as_str(), 0).to_socket_addrs()?.collect());
            Box::pin(run_blocking(&THREADS, ask_system)) as _
        };
        Self::with_lookup(roots, Arc::new(lookup))
    }

    fn with_lookup(roots: Option<&[u8]>, lookup: Lookup) -> Result<Self, BoxError> {
        Ok(Self {
            public: Client::with_resolver(roots, PublicResolver(lookup))?,
            exempt: Client::new(roots)?,
            exempt_origins: Vec::new(),
        })
    }

    /// The body of a 200, which may have `limit` bytes.
    #[cfg(feature = "sign-in")]
    pub(crate) async fn send(&self, request: Request<Full<Bytes>>, limit: usize) -> Result<Bytes, BoxError> {
        let sending = async { super::client::expect_ok(self.start(request, limit).await?)?.await };
        let sent = tokio::time::timeout(TIMEOUT, sending).await;
        sent.map_err(|_| format!("it took over {TIMEOUT:?}"))?
    }

    /// Whoever calls this bounds its time.
    pub(super) async fn start(
        &self,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response<BoxFuture<'static, Result<Bytes, BoxError>>>, BoxError> {
        if self.is_exempt(request.uri()) {
            return self.exempt.start(request, limit).await;
        }
        check_url(request.uri())?;
        self.public.start(request, limit).await
    }

    /// Fails if the URL alone shows that nothing would be sent to it.
    #[cfg(feature = "events")]
    pub(super) fn check(&self, url: &Uri) -> Result<(), BoxError> {
        if self.is_exempt(url) { Ok(()) } else { check_url(url) }
    }

    fn is_exempt(&self, url: &Uri) -> bool {
        let origin = url.scheme().zip(url.authority());
        origin.is_some_and(|(scheme, host)| {
            self.exempt_origins
                .contains(&normalize_origin(&format!("{scheme}://{host}")))
        })
    }
}

/// The system's lookup cannot be cancelled, so it keeps its permit after whoever asked has given up.
async fn run_blocking<T: Send + 'static>(
    threads: &'static Semaphore,
    work: impl FnOnce() -> Result<T, BoxError> + Send + 'static,
) -> Result<T, BoxError> {
    let permit = threads.acquire().await?;
    let holding = move || {
        let _permit = permit;
        work()
    };
    spawn_blocking(holding).await?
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
    use super::*;

    /// The name is looked up at each request, and a listener on loopback shows that none is sent.
    #[tokio::test]
    async fn a_name_that_has_any_address_that_is_not_public_is_not_connected_to() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("https://hooks.example.com:{}/", listener.local_addr().unwrap().port());
        let answers =
            "127.0.0.1 10.0.0.1 169.254.169.254 192.168.0.1 ::1 fd00::1 ::ffff:127.0.0.1 93.184.215.14,127.0.0.1";
        for answer in answers.split_whitespace() {
            let addresses: Vec<_> = answer
                .split(',')
                .map(|ip| SocketAddr::new(ip.parse().unwrap(), 0))
                .collect();
            let lookup: Lookup = Arc::new(move |_| Box::pin(std::future::ready(Ok(addresses.clone()))));
            let resolved = PublicResolver(lookup.clone())
                .call("hooks.example.com".parse().unwrap())
                .await;
            assert_eq!(
                resolved.unwrap_err().to_string(),
                "its address is not public",
                "{answer}"
            );
            // Only an address of this machine is ever within a client's reach, even if the guard were broken.
            if answer == "127.0.0.1" {
                let request = Request::post(&url).body(Full::default()).unwrap();
                assert!(
                    GuardedClient::with_lookup(None, lookup)
                        .unwrap()
                        .start(request, 0)
                        .await
                        .is_err()
                );
                assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
            }
        }
    }

    #[tokio::test]
    async fn a_lookup_that_was_given_up_counts_until_it_ends() {
        static THREADS: Semaphore = Semaphore::const_new(1);
        let (answer, answered) = std::sync::mpsc::channel::<()>();
        let slow = run_blocking(&THREADS, move || Ok(answered.recv()?));
        assert!(futures_util::future::poll_immediate(slow).await.is_none());
        assert_eq!(THREADS.available_permits(), 0);
        drop(answer);
        run_blocking(&THREADS, || Ok(())).await.unwrap();
    }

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
