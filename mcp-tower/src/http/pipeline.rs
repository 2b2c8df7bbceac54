//! One HTTP request's way: origin, media types, authentication, rate limit, the body, and then the core.

use std::mem::take;
use std::sync::Arc;
use std::task::Poll;

use http::header::{ALLOW, HOST};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use mcp_core::transport::{AdmissionError, Message, Request, Session};

use super::admission::Admission;
use super::body::ResponseBody;
use super::error::{self, HttpError};
use super::media::{self, Accepts};
use super::origin;
use super::recheck::Recheck;
use super::response::{self, Response};
use super::serverless;
use super::sessions::{Lease, SESSION_ID};
use super::settings::Settings;
use super::upload::Upload;
use crate::clock;
use crate::driver::Driver;
use crate::transport::Invocation;

/// Answers one request.
///
/// Later steps borrow the request's parts. Each `async fn` that owned them would add a copy to this future.
pub(super) async fn respond<B: http_body::Body>(settings: Arc<Settings>, request: http::Request<B>) -> Response {
    let (mut parts, body) = request.into_parts();
    if let Err(error) = origin::check_addresses(&settings, &parts) {
        return error.into();
    }
    if let Some(name) = well_known_name(parts.uri.path()) {
        return well_known(&settings, &parts, name);
    }
    let cors = match origin::check(&settings, &parts) {
        Ok(cors) => cors,
        Err(error) => return error.into(),
    };
    let response = match parts.method {
        Method::POST => post(&settings, &mut parts, body).await,
        Method::OPTIONS if cors.is_some() => Ok(origin::preflight(&parts, methods(&settings))),
        Method::GET | Method::DELETE if settings.sessions.is_some() && parts.headers.contains_key(&SESSION_ID) => {
            // Boxed so that this rare case does not enlarge the future of every POST.
            Box::pin(in_session(&settings, &mut parts)).await
        }
        _ => Ok(not_allowed(methods(&settings))),
    };
    origin::with_cors(response.unwrap_or_else(Response::from), cors)
}

/// What follows `/.well-known/` in a path. A prefix may remain from a gateway's stage or a router's mount point.
fn well_known_name(path: &str) -> Option<&str> {
    // Looking for one character is much cheaper, and rules out nearly every request.
    if !path.contains('.') {
        return None;
    }
    let (_prefix, name) = path.split_once("/.well-known/")?;
    Some(name)
}

/// An authenticator's document, which any page may read. Anything else here is 404, or clients would take the
/// answer for a sign of OAuth.
fn well_known(settings: &Settings, request: &Parts, name: &str) -> Response {
    let document = settings.authenticators.well_known(name);
    let response = match (document, &request.method) {
        (Some(document), &Method::GET | &Method::HEAD) => response::json(StatusCode::OK, [document.to_string().into()]),
        (Some(_), &Method::OPTIONS) => origin::preflight(request, HeaderValue::from_static("GET")),
        _ => return HttpError::new(StatusCode::NOT_FOUND, "there is no such document").into(),
    };
    origin::with_cors(response, Some(HeaderValue::from_static("*")))
}

fn methods(settings: &Settings) -> HeaderValue {
    match settings.sessions {
        Some(_) => HeaderValue::from_static("POST, GET, DELETE"),
        None => HeaderValue::from_static("POST"),
    }
}

fn not_allowed(methods: HeaderValue) -> Response {
    let cause = "this is an MCP endpoint: POST one JSON-RPC message to it (the older HTTP+SSE transport is not served)";
    let mut response = Response::from(HttpError::new(StatusCode::METHOD_NOT_ALLOWED, cause));
    response.headers_mut().insert(ALLOW, methods);
    response
}

async fn post<B: http_body::Body>(settings: &Arc<Settings>, parts: &mut Parts, body: B) -> Result<Response, HttpError> {
    serverless::check(settings, parts)?;
    let accepts = Accepts::of(&parts.headers)?;
    media::expect_json(&parts.headers)?;
    // A body that says it is too large is turned away before any authenticator is troubled.
    Upload::new(settings, None).declared_size(&body)?;
    let mut admission = Admission::of(settings, parts).await;

    let mut upload = Upload::new(settings, admission.caller.as_ref());
    if admission.refusal.is_some() {
        upload = upload.refused();
    }
    let message = match upload.read(body).await {
        Ok(message) => message,
        // The refusal matters more than the unread body. The core still words it, with no id.
        Err(_) if admission.refusal.is_some() => Vec::new(),
        Err(error) => return Err(error),
    };
    let mut request = Request::parse(message);

    let opens_session = request.opens_session();
    let lease = if opens_session {
        lease_session(settings, parts, &mut admission, SessionUse::Open)
    } else if request.is_stateless() {
        None
    } else {
        lease_session(settings, parts, &mut admission, SessionUse::Resume)
    };
    if let Some(lease) = &lease {
        request = request.session(lease.session());
    }

    let mut driver = start(settings, request, parts, &admission, accepts);
    Ok(match driver.next_or_silence(settings.keep_alive).await {
        Poll::Ready(None) => response::empty(StatusCode::ACCEPTED),
        Poll::Ready(Some(reply)) if reply.is_reply() => {
            let mut response = admission.reply(settings, reply, accepts);
            if opens_session && let Some(id) = lease.as_ref().and_then(Lease::established_id) {
                response.headers_mut().insert(&SESSION_ID, id);
            }
            response
        }
        Poll::Ready(first) => stream(settings, parts, &admission, driver, first, lease),
        Poll::Pending => stream(settings, parts, &admission, driver, None, lease),
    })
}

enum SessionUse {
    /// The request begins a new session.
    Open,
    /// The request belongs to the session that its header names, if it has that header.
    Resume,
}

/// The session that an admitted request opens or names. If it cannot have it, the request is refused.
fn lease_session(settings: &Settings, parts: &Parts, admission: &mut Admission, usage: SessionUse) -> Option<Lease> {
    let sessions = settings.sessions.as_ref()?;
    if admission.refusal.is_some() {
        return None;
    }
    let caller = admission.caller.as_ref();
    let leased = match usage {
        SessionUse::Open => sessions.open(caller),
        SessionUse::Resume => sessions.resume(parts.headers.get(&SESSION_ID)?, caller),
    };
    match leased {
        Ok(lease) => Some(lease),
        Err(refusal) => {
            if refusal == AdmissionError::UnknownSession {
                error::log(StatusCode::NOT_FOUND, "no such session");
            }
            admission.refusal = Some(refusal);
            None
        }
    }
}

/// GET opens a session's stream of notifications, and DELETE ends the session.
async fn in_session(settings: &Arc<Settings>, parts: &mut Parts) -> Result<Response, HttpError> {
    let mut admission = Admission::of(settings, parts).await;
    let is_delete = parts.method == Method::DELETE;
    let accepts = if is_delete {
        Accepts::JSON
    } else {
        Accepts::of(&parts.headers)?.expect_events()?
    };
    let lease = lease_session(settings, parts, &mut admission, SessionUse::Resume);
    if is_delete && let Some(lease) = &lease {
        lease.close();
        return Ok(response::empty(StatusCode::NO_CONTENT));
    }
    // A refused request goes to the core as well, which words every refusal.
    let request = Request::notifications(lease.as_ref().map_or_else(Session::new, Lease::session));
    let mut driver = start(settings, request, parts, &admission, accepts);
    Ok(match driver.try_next().await {
        Poll::Ready(None) => not_allowed(HeaderValue::from_static("POST, DELETE")),
        Poll::Ready(Some(refusal)) if refusal.is_reply() => admission.reply(settings, refusal, Accepts::JSON),
        Poll::Ready(first) => stream(settings, parts, &admission, driver, first, lease),
        Poll::Pending => stream(settings, parts, &admission, driver, None, lease),
    })
}

fn stream(
    settings: &Arc<Settings>,
    parts: &Parts,
    admission: &Admission,
    driver: Driver,
    first: Option<Message>,
    lease: Option<Lease>,
) -> Response {
    let recheck = Recheck::of(settings, parts, admission, &driver);
    let body = ResponseBody::stream(driver, first, settings.keep_alive, lease, recheck);
    response::events(StatusCode::OK, body)
}

/// Hands a request to the core, with its headers and extensions, which are taken out of `parts`.
fn start(
    settings: &Arc<Settings>,
    request: Request,
    parts: &mut Parts,
    admission: &Admission,
    accepts: Accepts,
) -> Driver {
    // HTTP/2 has the host in the URI, which handlers and endpoints are not given.
    if let Some(authority) = parts.uri.authority()
        && let Ok(host) = HeaderValue::from_str(authority.as_str())
    {
        parts.headers.entry(HOST).or_insert(host);
    }
    let invocation = parts.extensions.get::<Invocation>();
    let background = match invocation {
        Some(invocation) => invocation.background.clone(),
        None => settings.background.clone(),
    };
    let reply_only = !accepts.events || invocation.is_some_and(|invocation| invocation.reply_only);

    let mut request = admission
        .apply(settings, request)
        .max_size(settings.max_body_size)
        .clock(&clock::TOKIO);
    if reply_only {
        request = request.reply_only();
    }
    match invocation {
        Some(invocation) => request = invocation.limit(request),
        None => settings.workers.start(),
    }
    let request = request
        .http_uri(take(&mut parts.uri))
        .http_headers(take(&mut parts.headers))
        .extensions(take(&mut parts.extensions));
    Driver::new(settings.server.call(request), background)
}
