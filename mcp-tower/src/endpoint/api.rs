//! Where an endpoint's requests go, and what goes with them.

use std::fmt;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::USER_AGENT;
use http::request::Parts;
use http::{Extensions, HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body::Body;
use http_body_util::BodyExt;

use mcp_core::{BoxError, Context, Error, Group, Item, Tool, ToolOutput};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use tower_service::Service;

use super::error::EndpointError;
use super::headers;
use super::payload::Payload;
use super::response::{self, AnyBody, MAY_HAVE_RUN, SentRequest};
use super::route::Route;
use crate::support::util::BoxFuture;

type Transport = dyn Fn(Request<String>) -> BoxFuture<'static, Result<Response<AnyBody>, SendError>> + Send + Sync;
type Hook = dyn Fn(Parts, Context) -> BoxFuture<'static, Result<Parts, Error>> + Send + Sync;

/// Some servers refuse a request that does not name its program.
const AGENT: &str = concat!("mcp-tower/", env!("CARGO_PKG_VERSION"));

/// An error's sources can lead in a circle.
const MAX_CAUSES: usize = 16;

/// An HTTP API whose endpoints can be made tools: any tower service that takes an `http::Request<String>`, such as
/// an axum router or a hyper client. Cloning is cheap.
///
/// A tool keeps the settings that the `Api` had when the tool was made.
#[derive(Clone)]
#[must_use]
pub struct Api(Arc<ApiSettings>);

#[derive(Clone)]
struct ApiSettings {
    transport: Arc<Transport>,
    /// `None` in process.
    base_url: Option<String>,
    headers: Vec<HeaderName>,
    extensions: Vec<fn(&Extensions, &mut Extensions)>,
    hooks: Vec<Arc<Hook>>,
    max_response_size: usize,
    max_overrun: Duration,
}

impl Api {
    /// The application's own service, with the middleware that guards it.
    ///
    /// Each request has the caller's headers and cookies, except those that describe the MCP request itself or would
    /// alter this one. Its extensions are the [`Caller`](crate::Caller), a [`ToolCall`], and those named with
    /// [`forward_extension`](Self::forward_extension).
    pub fn in_process<S, B>(service: S) -> Self
    where
        S: Service<Request<String>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        let transport = move |request| -> BoxFuture<'static, _> {
            let mut service = service.clone();
            Box::pin(async move {
                let ready = poll_fn(|cx| service.poll_ready(cx)).await.map_err(Into::into);
                ready.map_err(SendError::Unsent)?;
                Ok(service.call(request).await.map_err(SendError::failed)?.map(erase))
            })
        };
        Self(Arc::new(ApiSettings {
            transport: Arc::new(transport),
            base_url: None,
            headers: Vec::new(),
            extensions: Vec::new(),
            hooks: Vec::new(),
            max_response_size: 4 << 20,
            max_overrun: Duration::from_secs(10 * 60),
        }))
    }

    /// Another server, at a URL such as `https://example.com/v1`, reached through an HTTP client.
    ///
    /// Nothing of the caller's is sent unless it is named with [`forward_header`](Self::forward_header). Add the
    /// server's credentials with [`before_send`](Self::before_send), which can also replace the `User-Agent`.
    pub fn remote<S, B>(base_url: &str, client: S) -> Self
    where
        S: Service<Request<String>, Response = Response<B>, Error: Into<BoxError>, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: Body<Error: Into<BoxError>> + Send + 'static,
    {
        Self::in_process(client).set(|settings| settings.base_url = Some(base_url.trim().trim_end_matches('/').into()))
    }

    fn set(mut self, change: impl FnOnce(&mut ApiSettings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Sends this header of the caller's along, where it otherwise would not be.
    pub fn forward_header(self, name: HeaderName) -> Self {
        self.set(|settings| settings.headers.push(name))
    }

    /// Sends the MCP request's extension of this type along, such as the user that an outer layer signed in, or
    /// axum's `ConnectInfo`.
    ///
    /// Types are named because a router keeps its own state among the extensions, partly in private types that
    /// nobody else can remove. With that state, the endpoint's middleware would take the request for one to `/mcp`.
    pub fn forward_extension<T: Clone + Send + Sync + 'static>(self) -> Self {
        let copy = |from: &Extensions, to: &mut Extensions| {
            if let Some(extension) = from.get::<T>() {
                to.insert(extension.clone());
            }
        };
        self.set(|settings| settings.extensions.push(copy))
    }

    /// Adds a hook that may change the head of each request, or stop it with an error.
    ///
    /// ```
    /// # fn sign(api: mcp_tower::endpoint::Api, token: http::HeaderValue) -> mcp_tower::endpoint::Api {
    /// api.before_send(|mut request, _cx| async move {
    ///     request.headers.insert("authorization", token);
    ///     Ok(request)
    /// })
    /// # }
    /// ```
    pub fn before_send<F, Fut>(self, hook: F) -> Self
    where
        F: FnOnce(Parts, Context) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Parts, Error>> + Send + 'static,
    {
        let hook: Arc<Hook> = Arc::new(move |request, cx| Box::pin(hook.clone()(request, cx)));
        self.set(|settings| settings.hooks.push(hook))
    }

    /// Sends each request with its caller's own [token at the provider](crate::auth::SignIn::provider_token), so this
    /// must be an API that the provider's tokens are meant for.
    #[cfg(feature = "sign-in")]
    pub fn as_user(self, sign_in: &crate::auth::SignIn) -> Self {
        let sign_in = sign_in.clone();
        self.before_send(async move |mut request: Parts, cx: Context| {
            let mut value = HeaderValue::try_from(format!("Bearer {}", sign_in.provider_token(cx.caller()).await?))?;
            value.set_sensitive(true);
            request.headers.insert(http::header::AUTHORIZATION, value);
            Ok(request)
        })
    }

    /// How many bytes the body of a successful response may have. The default is 4 MiB.
    pub fn max_response_size(self, bytes: usize) -> Self {
        self.set(|settings| settings.max_response_size = bytes)
    }

    /// How long after its timeout a write, or another tool that [runs to completion](Tool::run_to_completion), still
    /// waits for the endpoint to answer. The request is then dropped. The default is 10 minutes, and [`Duration::MAX`]
    /// is no limit.
    pub fn max_overrun(self, time: Duration) -> Self {
        self.set(|settings| settings.max_overrun = time)
    }

    pub(super) fn check(&self) -> Result<(), EndpointError> {
        match &self.0.base_url {
            Some(url) if !is_base_url(url) => Err(EndpointError::BadBaseUrl),
            _ => Ok(()),
        }
    }

    /// `None` in process.
    #[cfg(feature = "openapi")]
    pub(super) fn base_url(&self) -> Option<&str> {
        self.0.base_url.as_deref()
    }

    /// The headers that were named with [`forward_header`](Self::forward_header).
    #[cfg(feature = "openapi")]
    pub(super) fn forwarded_headers(&self) -> &[HeaderName] {
        &self.0.headers
    }

    /// `read` makes the tool's result of a successful response.
    pub(super) fn register<R: ToolOutput + 'static>(
        &self,
        tool: Tool,
        route: Route,
        read: fn(Payload) -> Result<R, Error>,
    ) -> Group {
        let api = self.clone();
        // Dropping a request could stop the endpoint's handler halfway.
        let tool = if route.changes_data() {
            tool.run_to_completion()
        } else {
            tool
        };
        let route = Arc::new(route);
        Group::new().tool(tool, move |arguments: Value, cx| async move {
            let request = route.request(api.0.base_url.as_deref().unwrap_or_default(), arguments)?;
            let (response, sent) = within_overrun(&cx, api.0.max_overrun, api.send(request, &route, &cx)).await?;
            let limit = api.0.max_response_size;
            read(response::receive(response, &sent, &route, limit, cx.deadline()).await?)
        })
    }

    async fn send(
        &self,
        request: Request<String>,
        route: &Route,
        cx: &Context,
    ) -> Result<(Response<AnyBody>, SentRequest), Error> {
        let settings = &*self.0;
        let (mut head, body) = request.into_parts();
        let is_local = settings.base_url.is_none();
        headers::forward(cx.headers(), &mut head.headers, is_local, &settings.headers);
        for copy in &settings.extensions {
            copy(cx.extensions(), &mut head.extensions);
        }
        if is_local {
            head.extensions.insert(cx.caller().clone());
            head.extensions.insert(ToolCall(cx.clone()));
        } else {
            head.headers
                .entry(USER_AGENT)
                .or_insert(HeaderValue::from_static(AGENT));
        }
        for hook in &settings.hooks {
            head = hook(head, cx.clone()).await?;
        }
        let sent = SentRequest {
            // The tool's word counts over the method's, as for a POST that searches or a GET that deletes.
            changes_data: !cx.item().is_some_and(Item::is_read_only),
            is_echoed: head.method == Method::TRACE,
            secrets: route.credentials.carried_by(&head),
        };
        match (settings.transport)(Request::from_parts(head, body)).await {
            Ok(response) => Ok((response, sent)),
            Err(SendError::MayHaveArrived(cause)) if sent.changes_data => {
                let cause = sent.secrets.redact(&Error::from(cause).to_string());
                tracing::error!(cause, "an endpoint did not answer a request that changes data");
                Err(Error::tool(format_args!("the endpoint did not answer. {MAY_HAVE_RUN}")))
            }
            Err(SendError::Unsent(cause) | SendError::MayHaveArrived(cause)) => Err(cause.into()),
        }
    }
}

fn is_base_url(url: &str) -> bool {
    let Ok(uri) = url.parse::<Uri>() else { return false };
    matches!(uri.scheme_str(), Some("http" | "https"))
        && uri.authority().is_some_and(|host| !host.as_str().contains('@'))
        && !url.contains(['?', '#'])
}

/// Why a request has no response.
enum SendError {
    Unsent(BoxError),
    MayHaveArrived(BoxError),
}

impl SendError {
    /// The client can be any service, so only a refused connection shows that nothing was sent.
    fn failed(cause: impl Into<BoxError>) -> Self {
        let cause = cause.into();
        let first: &dyn std::error::Error = &*cause;
        let is_refused = std::iter::successors(Some(first), |error| error.source())
            .take(MAX_CAUSES)
            .filter_map(|error| error.downcast_ref::<io::Error>())
            .any(|error| error.kind() == ErrorKind::ConnectionRefused);
        if is_refused {
            Self::Unsent(cause)
        } else {
            Self::MayHaveArrived(cause)
        }
    }
}

/// Gives `work` up once the call is `overrun` past its deadline. Only a tool that runs to completion lives so long.
async fn within_overrun<T>(
    cx: &Context,
    overrun: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let limit = || cx.deadline()?.checked_add(overrun).map(Instant::from_std);
    let mut work = pin!(work);
    while let Some(time) = limit() {
        if let Ok(result) = timeout_at(time, &mut work).await {
            return result;
        }
        // The deadline moves while a legacy client answers a question.
        if limit().is_some_and(|moved| moved <= time) {
            tracing::warn!(
                ?overrun,
                "gave up on an endpoint that did not answer within `max_overrun`"
            );
            return Err(Error::tool(
                "timed out: the endpoint did not answer, so check the request's effect before retrying",
            ));
        }
    }
    work.await
}

fn erase<B: Body<Error: Into<BoxError>> + Send + 'static>(body: B) -> AnyBody {
    let to_bytes = |mut data: B::Data| -> Bytes { data.copy_to_bytes(data.remaining()) };
    body.map_frame(move |frame| frame.map_data(to_bytes))
        .map_err(Into::into)
        .boxed_unsync()
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}

/// The extension that marks a request as made by a tool, in process. No client can forge it.
///
/// A rate limiter that has counted the MCP request can skip one that has this. It dereferences to the tool's
/// [`Context`], which has every header and extension of the MCP request.
///
/// ```
/// fn is_counted_already<B>(request: &http::Request<B>) -> bool {
///     request.extensions().get::<mcp_tower::endpoint::ToolCall>().is_some()
/// }
/// ```
#[derive(Clone, Debug)]
pub struct ToolCall(Context);

impl Deref for ToolCall {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.0
    }
}
