//! The Streamable HTTP transport, as a tower service.

mod admission;
mod auth_endpoints;
mod body;
mod error;
mod locality;
mod media;
mod origin;
mod pipeline;
mod readiness;
mod recheck;
mod response;
mod serverless;
mod settings;
mod test_client;
mod unauthenticated;
mod upload;

use std::convert::Infallible;
use std::fmt;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use http::StatusCode;
use http::request::Parts;
use mcp_core::internal::Panic;
use mcp_core::{Caller, Error, Server, Sessions};

pub use body::ResponseBody;
pub use readiness::Readiness;

use self::error::HttpError;
use self::response::Response;
use self::settings::ServiceSettings;
use crate::auth::Authenticator;
use crate::backends::rate_limit::RateLimit;
use crate::support::util::{BoxFuture, normalize_origin};

/// Serves a [`Server`] over HTTP, on whatever path it is mounted. Cloning is cheap.
///
/// What it keeps between requests is in the server's [backend](crate::Builder::backend), so any instance can answer any
/// request. It needs a tokio runtime with timers.
///
/// ```
/// use std::net::SocketAddr;
/// use std::time::Duration;
///
/// use axum::extract::ConnectInfo;
/// use mcp_tower::auth::ApiKeys;
/// use mcp_tower::{Caller, McpService, RateLimit, Server};
///
/// # fn mount(server: Server, key: String) -> axum::Router {
/// let service = McpService::new(server)
///     .peer_address(|request| request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip()))
///     .authenticator(ApiKeys::new().key(key, Caller::new("ops")))
///     .rate_limit(RateLimit::new(60, Duration::from_secs(60)));
/// // Serve this with `into_make_service_with_connect_info::<SocketAddr>()`.
/// axum::Router::new().nest_service("/mcp", service)
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct McpService(Arc<ServiceSettings>);

impl McpService {
    /// A service that authenticates nobody and refuses requests from web pages.
    ///
    /// If the server has tasks or events, this starts their workers. Outside a runtime, the first request does.
    pub fn new(server: Server) -> Self {
        #[cfg(feature = "events")]
        crate::outbound::webhooks::attach_once(&server);
        Self(Arc::new(ServiceSettings::new(server)))
    }

    /// The server that answers, for example to read the [warnings](Server::warnings) of one that a
    /// [`Config`](crate::Config) built.
    pub fn server(&self) -> &Server {
        &self.0.server
    }

    fn set(mut self, change: impl FnOnce(&mut ServiceSettings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Adds a way to sign in. With one or more, every item is private unless it is marked public.
    ///
    /// Any one of them can admit a request. One that two of them take for different callers gets 401.
    pub fn authenticator(self, authenticator: impl Authenticator) -> Self {
        self.set(|settings| {
            if let Some(endpoints) = authenticator.endpoints() {
                endpoints.0.attach(&settings.server);
                settings.auth_endpoints = Some(endpoints.0.exempting(&settings.outbound_origins));
            }
            settings.authenticators.add(authenticator);
        })
    }

    /// Serves anyone for as long as there is no authenticator. Without this, a service that a [`Config`](crate::Config)
    /// built, or that has a [`resolve_caller`](Self::resolve_caller) hook, then answers only
    /// [its own machine](Self::loopback_only).
    pub fn allow_unauthenticated(self) -> Self {
        self.set(|settings| settings.allow_unauthenticated = true)
    }

    pub(crate) fn expect_authenticator(self) -> Self {
        self.set(|settings| settings.expects_authenticator = true)
    }

    /// Leaves the subjects of this OAuth issuer as they are, where those of every other become `ISSUER#SUBJECT`. Name the
    /// issuer that you had when you add a second, so that its users keep their names.
    pub fn keep_subjects_of(self, issuer: impl AsRef<str>) -> Self {
        self.set(|settings| settings.authenticators.keep_subjects_of(issuer.as_ref()))
    }

    /// Turns whomever an authenticator admits into the application's own caller, with a tenant, scopes and extras
    /// from a database. It can also [take scopes away](Caller::limit_scopes). It is asked on every such request, before
    /// the rate limit. Several run in the order they were added.
    ///
    /// [`Error::denied`] is a 401. Any other error, or taking over 10 seconds, is a 503.
    ///
    /// ```
    /// use mcp_tower::{Error, McpService};
    ///
    /// # async fn company_of(_: Option<&str>) -> Result<Option<String>, Error> { Ok(None) }
    /// fn with_tenants(service: McpService) -> McpService {
    ///     service.resolve_caller(async |caller| match company_of(caller.subject()).await? {
    ///         Some(company) => Ok(caller.with_tenant(company)),
    ///         None => Err(Error::denied("the user has no account")),
    ///     })
    /// }
    /// ```
    pub fn resolve_caller<F, Fut>(self, hook: F) -> Self
    where
        F: FnOnce(Caller) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Caller, Error>> + Send + 'static,
    {
        let hook = move |caller| Box::pin(hook.clone()(caller)) as BoxFuture<'static, _>;
        self.expect_authenticator()
            .set(|settings| settings.authenticators.add_hook(Arc::new(hook)))
    }

    /// Whether an anonymous request gets 401 even for a public item.
    ///
    /// The default is `true` with OAuth, whose clients sign in only when they are refused, and `false` otherwise.
    pub fn require_sign_in(self, is_required: bool) -> Self {
        self.set(|settings| settings.require_sign_in = Some(is_required))
    }

    /// Answers a tool call that lacks a scope with a failed result in place of 403, with the challenge in its
    /// `_meta["mcp/www_authenticate"]`. ChatGPT looks for it there. Other clients do not, and so cannot step up.
    pub fn challenge_in_results(self) -> Self {
        self.set(|settings| settings.challenge_in_results = true)
    }

    /// How often the credential of an open stream of notifications is checked again. The default is 60 seconds.
    ///
    /// The stream ends if its credential is no longer good, cannot be checked, names another caller or has lost a
    /// scope. For a credential that is good only once, pass [`Duration::MAX`].
    pub fn auth_recheck_interval(self, interval: Duration) -> Self {
        self.set(|settings| settings.auth_recheck_interval = interval.max(Duration::from_millis(1)))
    }

    /// Limits how many requests each caller, or each [tenant](RateLimit::per_tenant), may make. A service can have one
    /// limit of each kind.
    pub fn rate_limit(self, limit: RateLimit) -> Self {
        // A caller's own comes first, so that what it refuses costs the tenant nothing.
        let index = usize::from(limit.is_per_tenant);
        self.set(|settings| settings.rate_limits[index] = Some(limit.on_backend_of(&settings.server)))
    }

    /// Lets web pages from these origins, such as `https://app.example.com`, call the service, with CORS. `*` is
    /// every origin. A request with any other `Origin` gets 403, unless it is the loopback host being addressed.
    pub fn allow_origins(self, origins: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let origins = origins.into_iter().map(|each| normalize_origin(each.as_ref()));
        self.set(|settings| settings.allowed_origins.extend(origins))
    }

    /// Lets webhooks go to these origins, such as `http://127.0.0.1:9000`, and a sign-in fetch clients' metadata from
    /// them. Any other must be `https`, at a public address.
    pub fn allow_outbound(self, origins: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let origins = origins.into_iter().map(|each| normalize_origin(each.as_ref()));
        self.set(|settings| {
            settings.outbound_origins.extend(origins);
            if let Some(endpoints) = &mut settings.auth_endpoints {
                *endpoints = endpoints.0.exempting(&settings.outbound_origins);
            }
            #[cfg(feature = "events")]
            crate::outbound::webhooks::attach(&settings.server, &settings.outbound_origins);
        })
    }

    /// Answers only requests for these hosts, each with or without a port. An empty list answers none. By default
    /// any `Host` is answered.
    pub fn allow_hosts(self, hosts: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let hosts = hosts.into_iter().map(|host| host.as_ref().trim().to_owned());
        self.set(|settings| settings.allowed_hosts.get_or_insert_default().extend(hosts))
    }

    /// Refuses, with 403, any request whose [peer address](Self::peer_address) is not loopback or is unknown,
    /// and any that a proxy says it has forwarded for another machine.
    pub fn loopback_only(self) -> Self {
        self.set(|settings| settings.loopback_only = true)
    }

    /// Says where to find the client's address. The default is a [`SocketAddr`](std::net::SocketAddr) in the request's
    /// extensions. A header such as `X-Forwarded-For` is taken for the address only if this closure reads it.
    ///
    /// ```
    /// # use std::net::SocketAddr;
    /// use axum::extract::ConnectInfo;
    ///
    /// # fn set(service: mcp_tower::McpService) -> mcp_tower::McpService {
    /// service.peer_address(|request| request.extensions.get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip()))
    /// # }
    /// ```
    pub fn peer_address(self, find: impl Fn(&Parts) -> Option<IpAddr> + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.peer_address = Arc::new(find))
    }

    /// Keeps a session for each legacy client, which those need for logs and change notifications.
    ///
    /// With a [backend](crate::Builder::backend), any instance serves it, and questions and cancellation work without
    /// this. With none, they need this too, and each client must keep reaching the same instance.
    pub fn sessions(self, sessions: Sessions) -> Self {
        self.set(|settings| settings.sessions = settings.server.sessions(Some(sessions)))
    }

    /// How many bytes a request's body may have. More get 413. The default is 4 MiB.
    pub fn max_body_size(self, bytes: usize) -> Self {
        self.set(|settings| settings.max_body_size = bytes)
    }

    /// How long a request's whole body may take to arrive. Slower ones get 408. The default is 30 seconds.
    pub fn upload_timeout(self, timeout: Duration) -> Self {
        self.set(|settings| settings.upload_timeout = timeout)
    }

    /// How long a response may be silent before a comment is sent. The default is 15 seconds.
    ///
    /// A call that has sent nothing by then becomes an event stream, if its client accepts one.
    pub fn keep_alive(self, interval: Duration) -> Self {
        self.set(|settings| settings.keep_alive = interval.max(Duration::from_millis(1)))
    }

    /// A service for a load balancer to probe, which needs no credential. It answers 200, or 503 while the backend is
    /// down and once shutdown has begun.
    pub fn readiness(&self) -> Readiness {
        Readiness(self.0.server.clone())
    }

    /// Shuts down, and returns within `time`. Await it in your server's graceful-shutdown signal.
    ///
    /// 1. [`readiness`](Self::readiness) fails, streams of notifications end, and tasks are handed over at their next step.
    /// 2. If readiness was ever probed, requests are served for 5 seconds more. After that they get 503.
    /// 3. Calls and tasks that are still running 2 seconds before the end are cut short, as by their timeout.
    ///
    /// Neither wait takes more than a quarter of `time`, and it returns as soon as nothing is running.
    pub async fn shutdown_within(&self, time: Duration) {
        self.0.serving.finish_within(time).await;
        if let Some(sessions) = &self.0.sessions {
            sessions.close_all();
        }
    }

    /// Shuts down with no deadline, and refuses nothing: it ends streams of notifications and sessions, hands over
    /// running tasks, and waits for calls that outlived their clients. Await it in your server's graceful-shutdown signal,
    /// and again after the server has stopped.
    pub async fn shutdown(&self) {
        self.0.server.shutdown();
        if let Some(sessions) = &self.0.sessions {
            sessions.close_all();
        }
        self.0.serving.finish().await;
    }
}

impl<B> tower_service::Service<http::Request<B>> for McpService
where
    B: http_body::Body + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = ResponseFuture;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> ResponseFuture {
        ResponseFuture(Box::pin(pipeline::respond(self.0.clone(), request)))
    }
}

impl fmt::Debug for McpService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpService")
            .field("server", &self.0.server)
            .finish_non_exhaustive()
    }
}

/// The future of an [`McpService`]'s response.
#[must_use = "futures do nothing unless polled"]
pub struct ResponseFuture(BoxFuture<'static, Response>);

impl Future for ResponseFuture {
    type Output = Result<Response, Infallible>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // The core answers for handlers. This is for the hooks that run outside it, such as `peer_address`.
        let Some(polled) = Panic::catch_and_log("a hook of the service", || self.0.as_mut().poll(cx)) else {
            let error = HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal error");
            return Poll::Ready(Ok(error.into()));
        };
        polled.map(Ok)
    }
}

impl fmt::Debug for ResponseFuture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
