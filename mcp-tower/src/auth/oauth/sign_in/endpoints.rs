//! The endpoints below the service's path, and the responses that they give.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN, ALLOW, AUTHORIZATION,
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, LOCATION, REFERRER_POLICY, SET_COOKIE, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS, X_FRAME_OPTIONS,
};
use http::request::Parts;
use http::response::Builder;
use http::{Method, Response, StatusCode};
use mcp_core::{Caller, OutcomeKind, Server};
use serde_json::Value;

use super::authorize::Step;
use super::definition::SignIn;
use super::error::{Code, FlowError, LOG_TARGET};
use super::pages;
use crate::auth::endpoints::{Endpoints, Resolver, ServeEndpoints};
use crate::support::util::BoxFuture;

/// It has no `form-action`, which browsers would apply to the redirect that follows the form.
const OWN_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'";

/// The application's page loads what it likes.
const APPLICATIONS_POLICY: &str = "frame-ancestors 'none'";

#[derive(Clone, Copy, PartialEq)]
enum Endpoint {
    Authorize,
    Consent,
    Callback,
    Token,
    Register,
    Revoke,
}

impl Endpoint {
    const ALL: [Self; 6] = [
        Self::Authorize,
        Self::Consent,
        Self::Callback,
        Self::Token,
        Self::Register,
        Self::Revoke,
    ];

    /// A prefix may remain from a gateway's stage or a router's mount point.
    fn at(path: &str) -> Option<Self> {
        let name = &path[path.rfind("/oauth/")? + 1..];
        if name.starts_with("oauth/authorize/") {
            return Some(Self::Authorize);
        }
        Self::ALL.into_iter().find(|endpoint| endpoint.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Authorize => "oauth/authorize",
            Self::Consent => "oauth/consent",
            Self::Callback => "oauth/callback",
            Self::Token => "oauth/token",
            Self::Register => "oauth/register",
            Self::Revoke => "oauth/revoke",
        }
    }

    fn method(self) -> Method {
        match self {
            Self::Authorize | Self::Callback => Method::GET,
            _ => Method::POST,
        }
    }

    fn is_for_browsers(self) -> bool {
        matches!(self, Self::Authorize | Self::Consent | Self::Callback)
    }

    fn record(self, error: Option<&FlowError>) {
        let (method, outcome) = (
            self.name(),
            error.map_or(OutcomeKind::Ok, |error| error.code.outcome()).as_str(),
        );
        let cause = error.map(|error| &*error.description);
        tracing::info!(target: LOG_TARGET, method, outcome, cause, "request ended");
        #[cfg(feature = "metrics")]
        metrics::counter!("mcp_requests", "method" => method, "outcome" => outcome).increment(1);
    }
}

impl ServeEndpoints for SignIn {
    fn attach(&self, server: &Server) {
        SignIn::attach(self, server);
    }

    fn exempting(&self, origins: &[String]) -> Endpoints {
        let exempt = self
            .clone()
            .set(|settings| settings.http.exempt_origins = origins.to_vec());
        Endpoints(Arc::new(exempt))
    }

    fn is_per_process(&self) -> bool {
        self.shared.records.get().is_none_or(|records| records.is_per_process())
    }

    fn serves(&self, path: &str) -> bool {
        Endpoint::at(path).is_some()
    }

    fn respond<'a>(
        &'a self,
        resolve: Resolver<'a>,
        request: &'a Parts,
        body: &'a [u8],
    ) -> BoxFuture<'a, http::Result<Response<String>>> {
        Box::pin(async move {
            match Endpoint::at(request.uri.path()) {
                Some(endpoint) => self.respond_at(endpoint, resolve, request, body).await,
                None => Response::builder().status(StatusCode::NOT_FOUND).body(String::new()),
            }
        })
    }

    fn note_missing_scope<'a>(&'a self, caller: &'a Caller) -> BoxFuture<'a, ()> {
        Box::pin(self.note_step_up(caller))
    }
}

impl SignIn {
    async fn respond_at(
        &self,
        endpoint: Endpoint,
        resolve: Resolver<'_>,
        request: &Parts,
        body: &[u8],
    ) -> http::Result<Response<String>> {
        let mut response = Response::builder()
            .header(CACHE_CONTROL, "no-store")
            .header(X_CONTENT_TYPE_OPTIONS, "nosniff");
        if !endpoint.is_for_browsers() {
            // These read no cookie, so any page may call them.
            response = response.header(ACCESS_CONTROL_ALLOW_ORIGIN, "*");
        }
        if request.method == Method::OPTIONS && !endpoint.is_for_browsers() {
            let response = response.header(ACCESS_CONTROL_ALLOW_METHODS, "POST");
            let response = response.header(ACCESS_CONTROL_ALLOW_HEADERS, "authorization, *");
            return response.status(StatusCode::NO_CONTENT).body(String::new());
        }
        if request.method != endpoint.method() {
            let response = response.header(ALLOW, endpoint.method().as_str());
            return response.status(StatusCode::METHOD_NOT_ALLOWED).body(String::new());
        }
        let (headers, query) = (&request.headers, query_of(request));
        let step = match endpoint {
            Endpoint::Token => return to_client(endpoint, response, request, self.token(resolve, headers, body).await),
            Endpoint::Register => return to_client(endpoint, response, request, self.register(body)),
            Endpoint::Revoke => return to_client(endpoint, response, request, self.revoke(headers, body).await),
            Endpoint::Authorize => self.authorize(resolve, request, &query).await,
            Endpoint::Consent => self.consent(resolve, request, body).await,
            Endpoint::Callback => {
                response = with_cookie(response, self.spent_cookie(&query));
                self.callback(resolve, request, &query).await
            }
        };
        self.to_browser(endpoint, response, step)
    }

    fn to_browser(
        &self,
        endpoint: Endpoint,
        response: Builder,
        step: Result<Step, FlowError>,
    ) -> http::Result<Response<String>> {
        endpoint.record(match &step {
            Err(error) | Ok(Step::Return { error, .. }) => Some(error),
            Ok(_) => None,
        });
        let response = response
            .header(REFERRER_POLICY, "same-origin")
            .header(X_FRAME_OPTIONS, "DENY");
        let page = |response: Builder, policy, html| {
            let response = response.header(CONTENT_TYPE, "text/html; charset=utf-8");
            response.header(CONTENT_SECURITY_POLICY, policy).body(html)
        };
        // After any other status a browser could send the form on to the client (RFC 9700, section 4.12).
        let redirect = |response: Builder, url| {
            response
                .status(StatusCode::SEE_OTHER)
                .header(LOCATION, url)
                .body(String::new())
        };
        match step {
            Ok(Step::Page { html, cookie }) => {
                let is_own = self.settings.consent_page.is_none();
                page(
                    with_cookie(response, Some(cookie)),
                    if is_own { OWN_POLICY } else { APPLICATIONS_POLICY },
                    html,
                )
            }
            Ok(Step::Redirect { url, cookie }) => redirect(with_cookie(response, cookie), url),
            Ok(Step::Return { url, .. }) => redirect(response, url),
            Err(error) => page(response.status(error.code.status()), OWN_POLICY, pages::error(&error)),
        }
    }
}

/// After the login page, an authorization request has its query in its path.
fn query_of(request: &Parts) -> Vec<u8> {
    match request.uri.path().rsplit_once("/oauth/authorize/") {
        Some((_, query)) if !query.is_empty() => URL_SAFE_NO_PAD.decode(query).unwrap_or_default(),
        _ => request.uri.query().unwrap_or_default().into(),
    }
}

fn with_cookie(response: Builder, cookie: Option<String>) -> Builder {
    cookie
        .into_iter()
        .fold(response, |response, cookie| response.header(SET_COOKIE, cookie))
}

fn to_client(
    endpoint: Endpoint,
    response: Builder,
    request: &Parts,
    answer: Result<Value, FlowError>,
) -> http::Result<Response<String>> {
    endpoint.record(answer.as_ref().err());
    let response = response.header(CONTENT_TYPE, "application/json");
    let response = match &answer {
        Ok(_) if endpoint == Endpoint::Register => response.status(StatusCode::CREATED),
        Ok(_) => response,
        // RFC 6749, section 5.2.
        Err(error) if error.code == Code::InvalidClient && request.headers.contains_key(AUTHORIZATION) => response
            .status(StatusCode::UNAUTHORIZED)
            .header(WWW_AUTHENTICATE, r#"Basic realm="mcp""#),
        Err(error) => response.status(error.code.status()),
    };
    response.body(answer.unwrap_or_else(|error| serde_json::json!(error)).to_string())
}
