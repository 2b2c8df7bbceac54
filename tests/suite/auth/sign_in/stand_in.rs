//! A provider on loopback, in the shapes that GitHub and Google document.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::{HeaderMap, Method, StatusCode, Uri};
use mcp_tower::auth::SignIn;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tests::Client;

use super::fixture::{App, Browser, Page, RESOURCE, field, with_scopes_and_clients};

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    GitHub,
    Google,
}

pub(super) const SHAPES: [Shape; 2] = [Shape::GitHub, Shape::Google];

/// The one user, whose subject is 583231, and how the provider behaves.
#[derive(Default)]
pub(super) struct Account {
    pub(super) address: &'static str,
    pub(super) is_unverified: bool,
    /// Google's `hd`.
    pub(super) hosted_domain: Option<&'static str>,
    /// The state of the user's membership of `acme` on GitHub.
    pub(super) membership: Option<&'static str>,
    /// A claim that the ID token has wrong.
    pub(super) wrong_claim: Option<(&'static str, Value)>,
    pub(super) is_down: bool,
    pub(super) is_revoked: bool,
    /// How many pairs of tokens it has given. Only the last works.
    pub(super) issued: u32,
    /// The last authorization request.
    pub(super) query: String,
    /// Every request.
    pub(super) heard: String,
}

impl Account {
    pub(super) fn at_work() -> Self {
        Self {
            address: "Ada@acme.test",
            hosted_domain: Some("acme.test"),
            ..Self::default()
        }
    }

    fn answer(&mut self, uri: &Uri, headers: &HeaderMap, form: &str) -> Response {
        self.heard += &format!("{uri} {headers:?} {form}\n");
        let site = format!("http://{}", headers["host"].to_str().unwrap());
        let credential = headers.get("authorization").map_or("", |value| value.to_str().unwrap());
        let json = match uri.path() {
            _ if self.is_down => return StatusCode::BAD_GATEWAY.into_response(),
            "/.well-known/openid-configuration" => json!({
                "issuer": site,
                "authorization_endpoint": format!("{site}/o/oauth2/v2/auth"),
                "token_endpoint": format!("{site}/token"),
                "userinfo_endpoint": format!("{site}/v1/userinfo"),
                "scopes_supported": ["openid", "email", "profile"],
                "token_endpoint_auth_methods_supported": ["client_secret_post", "client_secret_basic"],
            }),
            "/.well-known/oauth-authorization-server" => return StatusCode::NOT_FOUND.into_response(),
            "/login/oauth/authorize" | "/o/oauth2/v2/auth" => {
                self.query = uri.query().unwrap().into();
                let [callback, state] = ["redirect_uri", "state"].map(|name| field(&self.query, name));
                return Redirect::to(&format!("{callback}?code=canary-code&state={state}")).into_response();
            }
            "/login/oauth/access_token" => {
                assert_eq!(headers["accept"], "application/json");
                assert_eq!(
                    [field(form, "client_id"), field(form, "client_secret")],
                    ["shop", "canary-secret"]
                );
                self.grant(form)
                    .unwrap_or_else(|| json!({ "error": "bad_refresh_token" }))
            }
            "/token" => {
                assert_eq!(credential, format!("Basic {}", STANDARD.encode("shop:canary-secret")));
                let Some(mut tokens) = self.grant(form) else {
                    return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response();
                };
                tokens["id_token"] = self.id_token(&site).into();
                tokens
            }
            _ if self.is_revoked || credential != format!("Bearer canary-access-{}", self.issued) => {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            "/v1/userinfo" => json!({
                "sub": "583231", "email": self.address, "email_verified": !self.is_unverified, "hd": self.hosted_domain,
            }),
            "/api/v3/user" => json!({ "id": 583231, "login": "ada-l", "email": self.address }),
            "/api/v3/user/emails" => json!([
                { "email": "583231@noreply.test", "primary": false, "verified": true },
                { "email": self.address, "primary": true, "verified": !self.is_unverified },
            ]),
            "/api/v3/user/memberships/orgs/acme" if self.membership.is_some() => json!({ "state": self.membership }),
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        Json(json).into_response()
    }

    fn grant(&mut self, form: &str) -> Option<Value> {
        if field(form, "grant_type") == "authorization_code" {
            let challenge = URL_SAFE_NO_PAD.encode(Sha256::digest(field(form, "code_verifier")));
            assert_eq!(challenge, field(&self.query, "code_challenge"));
        } else if self.is_revoked || field(form, "refresh_token") != format!("canary-refresh-{}", self.issued) {
            return None;
        }
        self.issued += 1;
        Some(json!({
            "access_token": format!("canary-access-{}", self.issued), "token_type": "bearer",
            "refresh_token": format!("canary-refresh-{}", self.issued), "expires_in": 3600,
        }))
    }

    fn id_token(&self, site: &str) -> String {
        let expires = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
        let nonce = field(&self.query, "nonce");
        let mut claims = json!({ "iss": site, "aud": "shop", "sub": "583231", "nonce": nonce, "exp": expires });
        if let Some((name, value)) = &self.wrong_claim {
            claims[name] = value.clone();
        }
        let parts = [json!({ "alg": "RS256" }), claims, json!("signature")];
        parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
    }
}

pub(super) struct StandIn {
    shape: Shape,
    site: Client,
    account: Arc<Mutex<Account>>,
}

impl StandIn {
    pub(super) async fn start(shape: Shape, account: Account) -> Self {
        let account = Arc::new(Mutex::new(account));
        let shared = account.clone();
        let serve = async move |uri: Uri, headers: HeaderMap, form: String| {
            if field(&form, "grant_type") == "refresh_token" {
                // Long enough for parallel calls to overlap.
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            shared.lock().unwrap().answer(&uri, &headers, &form)
        };
        let site = Client::of(Router::new().fallback(serve)).await;
        Self { shape, site, account }
    }

    pub(super) fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    pub(super) fn url(&self) -> String {
        format!("http://{}", self.site.address())
    }

    pub(super) fn sign_in(&self, rules: &[&str]) -> SignIn {
        let sign_in = match self.shape {
            Shape::GitHub => SignIn::github(RESOURCE, "shop", "canary-secret"),
            Shape::Google => SignIn::google(RESOURCE, "shop", "canary-secret"),
        };
        with_scopes_and_clients(
            sign_in
                .unwrap()
                .provider_url(&self.url())
                .unwrap()
                .allow(rules)
                .unwrap(),
        )
    }

    /// Agrees, and signs in here. Returns the path that the browser is then sent to.
    pub(super) async fn callback(&self, browser: &mut Browser, app: &App) -> String {
        let away = browser.allow(app, &[]).await;
        let path = away.header("location").strip_prefix(&self.url()).unwrap();
        let back = Page::fetch(&self.site.at(path), Method::GET, String::new()).await;
        back.header("location")
            .strip_prefix("https://shop.test")
            .unwrap()
            .into()
    }

    /// What the callback answers a new browser.
    pub(super) async fn attempt(&self, app: &App) -> Page {
        let mut browser = Browser::default();
        let callback = self.callback(&mut browser, app).await;
        browser.visit(app, &callback).await
    }

    pub(super) async fn connect(&self, app: &App) -> Page {
        app.redeem(&self.attempt(app).await, &[]).await
    }
}
