//! One HTTP request's way: origin, media types, authentication, rate limit, the body, and then the core.

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::poll_immediate;
use http::header::{ALLOW, HOST};
use http::request::Parts;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use http_body::Body;
use mcp_core::transport::{Call, Invocation, Message, Request, Session, SessionLease};
use tokio::time::timeout;

use super::admission::Admission;
use super::auth_endpoints;
use super::body::ResponseBody;
use super::error::HttpError;
use super::media::{self, Accepts};
use super::origin;
use super::recheck::Recheck;
use super::response::{self, Response};
use super::serverless;
use super::settings::ServiceSettings;
use super::upload::Upload;
use crate::support::util::out_of_line;

static SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");

/// Answers one request.
///
/// Later steps borrow the request's parts and body. Each `async fn` that owned them would add a copy to this future.
pub(super) fn respond<B>(settings: Arc<ServiceSettings>, request: http::Request<B>) -> impl Future<Output = Response>
where
    B: Body + Send,
{
    let (mut parts, body) = request.into_parts();
    async move {
        if let Err(error) = origin::check_addresses(&settings, &parts) {
            return error.into();
        }
        if let Some(name) = well_known_name(parts.uri.path()) {
            return well_known(&settings, &parts, name);
        }
        if let Some(endpoints) = &settings.auth_endpoints
            && endpoints.0.serves(parts.uri.path())
        {
            let responding = auth_endpoints::respond(&settings, endpoints, &mut parts, body);
            return out_of_line(responding).await.unwrap_or_else(Response::from);
        }
        let cors = match origin::check(&settings, &parts) {
            Ok(cors) => cors,
            Err(error) => return error.into(),
        };
        let response = match parts.method {
            Method::POST => post(&settings, &mut parts, pin!(body)).await,
            Method::OPTIONS if cors.is_some() => Ok(origin::preflight(&parts, methods(&settings))),
            Method::GET | Method::DELETE if settings.has_full_sessions() && parts.headers.contains_key(&SESSION_ID) => {
                out_of_line(in_session(&settings, &mut parts)).await
            }
            _ => Ok(not_allowed(methods(&settings))),
        };
        let mut response = response.unwrap_or_else(Response::from);
        if let Some(origin) = cors {
            origin::allow(&mut response, origin);
        }
        response
    }
}

/// What follows `/.well-known/` in a path. A prefix may remain from a gateway's stage or a router's mount point.
fn well_known_name(path: &str) -> Option<&str> {
    // Looking for one byte is much cheaper, and rules out nearly every request.
    if path.bytes().all(|byte| byte != b'.') {
        return None;
    }
    let (_prefix, name) = path.split_once("/.well-known/")?;
    Some(name)
}

/// An authenticator's document, which any page may read. Anything else here is 404, or clients would take the
/// answer for a sign of OAuth.
#[cold]
fn well_known(settings: &ServiceSettings, request: &Parts, name: &str) -> Response {
    let document = settings.authenticators.well_known(name);
    let mut response = match (document, &request.method) {
        (Some(document), &Method::GET | &Method::HEAD) => response::json(StatusCode::OK, [document.to_string().into()]),
        (Some(_), &Method::OPTIONS) => origin::preflight(request, HeaderValue::from_static("GET")),
        _ => return HttpError::new(StatusCode::NOT_FOUND, "there is no such document").into(),
    };
    origin::allow(&mut response, HeaderValue::from_static("*"));
    response
}

fn methods(settings: &ServiceSettings) -> HeaderValue {
    HeaderValue::from_static(if settings.has_full_sessions() {
        "POST, GET, DELETE"
    } else {
        "POST"
    })
}

#[cold]
fn not_allowed(methods: HeaderValue) -> Response {
    let cause = "this is an MCP endpoint: POST one JSON-RPC message to it (the older HTTP+SSE transport is not served)";
    let mut response = Response::from(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, cause));
    response.headers_mut().insert(ALLOW, methods);
    response
}

async fn post(
    settings: &Arc<ServiceSettings>,
    parts: &mut Parts,
    body: impl Body + Send,
) -> Result<Response, HttpError> {
    serverless::check(settings, parts)?;
    let accepts = Accepts::of(&parts.headers)?;
    media::expect_json(&parts.headers)?;
    // A body that says it is too large is turned away before any authenticator is troubled.
    Upload::new(settings, None).declared_size(&body)?;
    let mut admission = Admission::of(settings, parts).await;

    let mut upload = Upload::new(settings, admission.caller.as_ref());
    if admission.error.is_some() {
        upload = upload.refused();
    }
    let message = match upload.read(body).await {
        Ok(message) => message,
        // That matters more than the unread body. The core still words it, with no id.
        Err(_) if admission.error.is_some() => Vec::new(),
        Err(error) => return Err(error),
    };

    let mut started = if settings.sessions.is_none() {
        start(settings, Request::parse(message), None, parts, &admission, accepts)
    } else {
        out_of_line(async {
            let request = Request::parse(message);
            let lease = if request.opens_session() {
                lease_session(settings, parts, &mut admission, SessionUse::Open).await
            } else if request.is_stateless() {
                None
            } else {
                lease_session(settings, parts, &mut admission, SessionUse::Resume).await
            };
            start(settings, request, lease, parts, &admission, accepts)
        })
        .await
    };
    let first = match poll_immediate(started.call.next()).await {
        None => out_of_line(first_message(&mut started.call, settings.keep_alive)).await,
        ready => ready,
    };
    let reply = match first {
        Some(None) => return Ok(response::empty(StatusCode::ACCEPTED)),
        Some(Some(reply)) if reply.is_reply() => reply,
        first => return Ok(started.stream(settings, first.flatten())),
    };
    if reply.status() == StatusCode::FORBIDDEN
        && reply.challenge().is_some()
        && !started.is_stateless
        && let Some((endpoints, caller)) = settings.auth_endpoints.as_ref().zip(admission.caller.as_ref())
    {
        endpoints.0.note_missing_scope(caller).await;
    }
    let mut response = response::reply(reply, accepts, admission.retry_after);
    if started.opens_session
        && let Some(id) = started.lease.as_ref().and_then(SessionLease::established_id)
    {
        response.headers_mut().insert(&SESSION_ID, id);
    }
    Ok(response)
}

/// `None` if the call has been silent for so long that its response must become a stream.
async fn first_message(call: &mut Call, keep_alive: Duration) -> Option<Option<Message>> {
    if call.is_reply_only() {
        return Some(call.next().await);
    }
    timeout(keep_alive, call.next()).await.ok()
}

enum SessionUse {
    /// The request begins a new session.
    Open,
    /// The request belongs to the session that its header names, if it has that header.
    Resume,
}

/// The session that an admitted request opens or names. If it cannot have it, the request is refused.
async fn lease_session(
    settings: &ServiceSettings,
    parts: &Parts,
    admission: &mut Admission,
    usage: SessionUse,
) -> Option<SessionLease> {
    let sessions = settings.sessions.as_ref()?;
    if admission.error.is_some() {
        return None;
    }
    let caller = admission.caller.as_ref();
    let leased = match usage {
        SessionUse::Open => sessions.open(caller),
        SessionUse::Resume => sessions.resume(parts.headers.get(&SESSION_ID)?, caller).await,
    };
    leased.inspect_err(|error| admission.error = Some(*error)).ok()
}

/// GET opens a session's stream of notifications, and DELETE ends the session.
async fn in_session(settings: &Arc<ServiceSettings>, parts: &mut Parts) -> Result<Response, HttpError> {
    serverless::check(settings, parts)?;
    let mut admission = Admission::of(settings, parts).await;
    let is_delete = parts.method == Method::DELETE;
    let accepts = if is_delete {
        Accepts::JSON
    } else {
        Accepts::of(&parts.headers)?.expect_events()?
    };
    let lease = lease_session(settings, parts, &mut admission, SessionUse::Resume).await;
    if is_delete && let Some(lease) = &lease {
        match lease.close().await {
            Ok(()) => return Ok(response::empty(StatusCode::NO_CONTENT)),
            Err(error) => admission.error = Some(error),
        }
    }
    // A refused request goes to the core as well, which words every error.
    let request = Request::notifications(Session::new());
    let mut started = start(settings, request, lease, parts, &admission, accepts);
    Ok(match poll_immediate(started.call.next()).await {
        Some(None) => not_allowed(HeaderValue::from_static("POST, DELETE")),
        Some(Some(reply)) if reply.is_reply() => response::reply(reply, Accepts::JSON, admission.retry_after),
        first => started.stream(settings, first.flatten()),
    })
}

/// A call, and what its response needs beside it.
struct Started {
    call: Call,
    recheck: Option<Recheck>,
    lease: Option<SessionLease>,
    opens_session: bool,
    is_stateless: bool,
}

impl Started {
    #[cold]
    fn stream(self, settings: &ServiceSettings, first: Option<Message>) -> Response {
        let lapse = self.recheck.map(|recheck| Box::pin(recheck.lapse()) as _);
        let body = ResponseBody::stream(self.call, first, settings.keep_alive, self.lease, lapse);
        response::events(StatusCode::OK, body)
    }
}

/// Hands a request to the core, with its headers and extensions, which are taken out of `parts`.
fn start(
    settings: &Arc<ServiceSettings>,
    mut request: Request,
    lease: Option<SessionLease>,
    parts: &mut Parts,
    admission: &Admission,
    accepts: Accepts,
) -> Started {
    let recheck = Recheck::of(settings, parts, admission, &request);
    if let Some(lease) = &lease {
        request = request.session(lease.session());
    }
    // HTTP/2 has the host in the URI, which handlers and endpoints are not given.
    if let Some(authority) = parts.uri.authority()
        && let Ok(host) = HeaderValue::from_str(authority.as_str())
    {
        parts.headers.entry(HOST).or_insert(host);
    }
    if admission.caller.is_some() || admission.error.is_some() {
        request = admission.apply(settings, request);
    }
    if !accepts.events {
        request = request.reply_only();
    }
    if let Some(invocation) = parts.extensions.get::<Invocation>() {
        request = request.invocation(invocation.clone());
    }
    let request = request
        .max_size(settings.max_body_size)
        .http_uri(take(&mut parts.uri))
        .http_headers(take(&mut parts.headers))
        .extensions(take(&mut parts.extensions));
    Started {
        opens_session: request.opens_session(),
        is_stateless: request.is_stateless(),
        call: settings.server.call(request),
        recheck,
        lease,
    }
}
