//! The help desk's own login, which also signs its users in to MCP clients.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::extract::{Form, Query, Request, State};
use axum::http::header::{CACHE_CONTROL, COOKIE, ORIGIN, SET_COOKIE, X_FRAME_OPTIONS};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use cookie::{Cookie, SameSite};
use html_escape::encode_quoted_attribute as escape;
use mcp_tower::auth::{Login, SignIn};
use mcp_tower::{BoxError, Caller, Error, Server};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::mcp::{READ, WRITE};

const SESSION_LIFETIME: Duration = Duration::from_secs(8 * 3600);

/// Stands in for a table of users. A real one keeps slow hashes, and limits wrong guesses.
pub(crate) struct Users {
    passwords: HashMap<String, String>,
    origin: String,
    /// It seals with `MCP_STATE_KEY`, so a cookie opens on every instance.
    server: Server,
}

type App = State<(Arc<Users>, SignIn)>;

impl Users {
    pub(crate) fn from_env(server: &Server) -> Result<Option<Self>, BoxError> {
        let Some(json) = std::env::var_os("HELPDESK_USERS") else {
            return Ok(None);
        };
        let passwords = serde_json::from_slice::<HashMap<String, String>>(json.as_encoded_bytes())
            .ok()
            .filter(|all| all.values().all(|password| !password.is_empty()))
            .ok_or(r#"`HELPDESK_USERS` must give each user a password, such as {"acme/ada": "…"}"#)?;
        let origin = std::env::var("HELPDESK_ORIGIN")
            .map_err(|_| "set `HELPDESK_ORIGIN` to where browsers reach this server, such as http://127.0.0.1:8080")?;
        Ok(Some(Self {
            passwords,
            origin: origin.trim_end_matches('/').to_owned(),
            server: server.clone(),
        }))
    }

    fn caller(&self, name: &str) -> Option<Caller> {
        let (tenant, _) = name.split_once('/').filter(|_| self.passwords.contains_key(name))?;
        Some(Caller::new(name).with_tenant(tenant).with_scopes([READ, WRITE]))
    }

    fn logged_in(&self, headers: &HeaderMap) -> Option<Caller> {
        let lines = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
        let cookie = cookies.find(|cookie| cookie.name() == self.cookie_name())?;
        let (name, ends): (String, SystemTime) = self.server.records().open("login", cookie.value())?;
        self.caller(&name).filter(|_| SystemTime::now() < ends)
    }

    fn is_secure(&self) -> bool {
        self.origin.starts_with("https:")
    }

    /// No other host can set a cookie with the prefix, but it needs TLS.
    fn cookie_name(&self) -> &'static str {
        if self.is_secure() { "__Host-login" } else { "login" }
    }
}

/// The authenticator for the service, and the pages that go beside it.
pub(crate) fn sign_in(users: Users) -> Result<(SignIn, Router), BoxError> {
    let users = Arc::new(users);
    let (at_login, at_refresh) = (users.clone(), users.clone());
    let mut sign_in = SignIn::new(&format!("{}/mcp", users.origin), async move |browser| {
        Ok(match at_login.logged_in(browser.headers()) {
            Some(user) => Login::Known(user),
            None => Login::Redirect(format!("/login?next={}", browser.return_to())),
        })
    })?
    .check_user(async move |user| {
        let user = at_refresh.caller(user.subject().unwrap_or_default());
        user.ok_or_else(|| Error::denied("the user has been removed"))
    })
    .scope(READ, "Use your team's macros, and read articles")
    .scope(WRITE, "Define and remove your team's macros")
    .initial_scopes([READ]);
    if let Ok(seconds) = std::env::var("HELPDESK_TOKEN_SECONDS") {
        let seconds = seconds.parse().or(Err("`HELPDESK_TOKEN_SECONDS` must be a number"))?;
        sign_in = sign_in.access_token_lifetime(Duration::from_secs(seconds));
    }

    let state = (users, sign_in.clone());
    let pages = Router::new()
        .route("/login", get(login_page).post(log_in))
        .route("/connections", get(connections).post(end_connection))
        .route_layer(from_fn_with_state(state.clone(), guard))
        .with_state(state);
    Ok((sign_in, pages))
}

/// Another site must not post these forms, or frame them.
async fn guard(State((users, _)): App, request: Request, next: Next) -> Response {
    let is_ours = request.headers().get(ORIGIN).is_some_and(|from| *from == users.origin);
    if !request.method().is_safe() && !is_ours {
        return (StatusCode::FORBIDDEN, format!("Open this page at {}.", users.origin)).into_response();
    }
    let headers = [(X_FRAME_OPTIONS, "DENY"), (CACHE_CONTROL, "no-store")];
    (headers, next.run(request).await).into_response()
}

async fn login_page() -> Html<String> {
    login_form("")
}

/// With no `action`, the form keeps the query.
fn login_form(problem: &str) -> Html<String> {
    let form = r#"<form method="post">
<p><label>User <input name="user" autocomplete="username" required autofocus></label>
<p><label>Password <input name="password" type="password" autocomplete="current-password" required></label>
<p><button>Log in</button></form>"#;
    page("Log in", &format!(r#"<p role="alert">{problem}</p>{form}"#))
}

#[derive(Deserialize)]
struct Credentials {
    user: String,
    password: String,
}

#[derive(Deserialize)]
struct Destination {
    next: Option<String>,
}

async fn log_in(
    State((users, _)): App,
    Query(Destination { next }): Query<Destination>,
    Form(Credentials { user, password }): Form<Credentials>,
) -> Result<Response, StatusCode> {
    let is_given = |known: &String| Sha256::digest(known)[..].ct_eq(&Sha256::digest(&password)[..]).into();
    if !users.passwords.get(&user).is_some_and(is_given) || users.caller(&user).is_none() {
        return Ok((StatusCode::FORBIDDEN, login_form("The user or the password is wrong.")).into_response());
    }
    let session = (user, SystemTime::now() + SESSION_LIFETIME);
    let sealed = users.server.records().seal("login", &session).map_err(unavailable)?;
    let cookie = Cookie::build((users.cookie_name(), sealed))
        .path("/")
        .secure(users.is_secure())
        .http_only(true)
        .same_site(SameSite::Lax);
    let next = next.as_deref().filter(|next| is_local_path(next));
    let onward = Redirect::to(next.unwrap_or("/connections"));
    Ok(([(SET_COOKIE, cookie.to_string())], onward).into_response())
}

/// Browsers take `//host` and `/\host` for another site, and skip tabs and line breaks.
fn is_local_path(path: &str) -> bool {
    path.starts_with('/') && !path.starts_with("//") && path.chars().all(|c| c.is_ascii_graphic() && c != '\\')
}

async fn connections(State((users, sign_in)): App, headers: HeaderMap) -> Result<Response, StatusCode> {
    let Some(user) = users.logged_in(&headers) else {
        return Ok(Redirect::to("/login").into_response());
    };
    let mut list = String::new();
    for connection in sign_in.connections(&user).await.map_err(unavailable)? {
        list += &format!(
            r#"<li><bdi>{}</bdi> at {}, with {} <button name="id" value="{}">Disconnect</button></li>"#,
            escape(&connection.client_name),
            escape(&connection.redirect_host),
            escape(&connection.scopes.join(", ")),
            escape(&connection.id),
        );
    }
    if list.is_empty() {
        return Ok(page("Your connections", "<p>No application is connected.").into_response());
    }
    Ok(page(
        "Your connections",
        &format!(r#"<form method="post"><ul>{list}</ul></form>"#),
    )
    .into_response())
}

#[derive(Deserialize)]
struct Chosen {
    id: String,
}

async fn end_connection(
    State((users, sign_in)): App,
    headers: HeaderMap,
    Form(Chosen { id }): Form<Chosen>,
) -> Result<Redirect, StatusCode> {
    if let Some(user) = users.logged_in(&headers) {
        sign_in.end_connection(&user, &id).await.map_err(unavailable)?;
    }
    Ok(Redirect::to("/connections"))
}

fn unavailable(error: Error) -> StatusCode {
    tracing::warn!(%error, "a page failed");
    StatusCode::SERVICE_UNAVAILABLE
}

fn page(title: &str, body: &str) -> Html<String> {
    Html(format!(
        r#"<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><title>{title}</title>
<body style="font-family: system-ui; max-width: 30rem; margin: 2rem auto; padding: 1rem">
<h1>{title}</h1>{body}"#
    ))
}
