//! The provider that says who a user is. This server is one ordinary OAuth client of it.

mod github;
mod http;
mod openid;
mod rules;

use std::sync::Arc;

use ::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ::http::{Request, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mcp_core::Error;
use mcp_core::transport::RecordStore;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use self::openid::ProviderEndpoints;
use self::rules::Allowlist;
use super::connections::Upstream;
use super::params::{Params, encode, with_query};
use super::secrets::{digest, random};
use crate::auth::oauth::claims::Claims;
use crate::auth::oauth::error::SettingError;
use crate::auth::oauth::issuer::Issuer;
use crate::auth::oauth::url::Url;
use crate::outbound::client::Client;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProviderKind {
    GitHub,
    Google,
    OpenId,
}

#[derive(Clone)]
pub(super) struct Provider {
    kind: ProviderKind,
    issuer: Issuer,
    client_id: String,
    secret: String,
    rules: Allowlist,
    pub(super) extra_scopes: Vec<String>,
    endpoints: Arc<OnceCell<ProviderEndpoints>>,
}

/// The secrets of one visit to the provider.
#[derive(Deserialize, Serialize)]
pub(super) struct Attempt {
    pub(super) state: String,
    nonce: String,
    verifier: String,
}

impl Attempt {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self {
            state: random()?,
            nonce: random()?,
            verifier: random()?,
        })
    }
}

/// # Settings
impl Provider {
    pub(super) fn new(kind: ProviderKind, url: &str, client_id: &str, secret: &str) -> Result<Self, SettingError> {
        let (client_id, secret) = (client_id.trim().to_owned(), secret.trim().to_owned());
        if client_id.is_empty() || secret.is_empty() {
            return Err(SettingError::EmptyCredentials);
        }
        Ok(Self {
            kind,
            issuer: Issuer::new(Url::identifier("provider", url)?)?,
            client_id,
            secret,
            rules: Allowlist::default(),
            extra_scopes: Vec::new(),
            endpoints: Arc::default(),
        })
    }

    pub(super) fn allow(&mut self, rule: &str) -> Result<(), SettingError> {
        self.rules.add(rule, self.kind == ProviderKind::GitHub)
    }

    pub(super) fn move_to(&mut self, url: &str) -> Result<(), SettingError> {
        (self.issuer.url, self.endpoints) = (Url::identifier("provider", url)?, Arc::default());
        Ok(())
    }

    pub(super) fn trust(&mut self, pem: &[u8]) -> Result<(), SettingError> {
        self.issuer.client = Client::new(Some(pem)).map_err(SettingError::Tls)?;
        Ok(())
    }

    pub(super) fn host(&self) -> &str {
        self.issuer.url.uri().host().unwrap_or_default()
    }
}

/// # Signing in
///
/// A denial means that the provider or the rules refuse the user. Any other error is an outage or a mistake.
impl Provider {
    async fn endpoints(&self) -> Result<&ProviderEndpoints, Error> {
        let find = async || match (self.kind, self.issuer.name().trim_end_matches('/')) {
            (ProviderKind::GitHub, site) => Ok(ProviderEndpoints {
                authorization: format!("{site}/login/oauth/authorize"),
                token: format!("{site}/login/oauth/access_token"),
                user_info: String::new(),
                has_offline_access: false,
                takes_basic_auth: false,
                sends_iss: false,
            }),
            _ => openid::discover(&self.issuer).await,
        };
        self.endpoints.get_or_try_init(find).await
    }

    /// What it is asked for.
    pub(super) async fn scopes(&self) -> Result<Vec<&str>, Error> {
        let mut scopes = match self.kind {
            ProviderKind::GitHub => github::scopes(&self.rules).collect(),
            _ => vec!["openid", "email"],
        };
        scopes.extend(self.endpoints().await?.has_offline_access.then_some("offline_access"));
        for scope in &self.extra_scopes {
            scopes.extend((!scopes.contains(&scope.as_str())).then_some(scope.as_str()));
        }
        Ok(scopes)
    }

    pub(super) async fn authorization_url(&self, attempt: &Attempt, callback: &str) -> Result<String, Error> {
        let (endpoints, scope) = (self.endpoints().await?, self.scopes().await?.join(" "));
        let challenge = digest(&attempt.verifier);
        let mut params = vec![
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", callback),
            ("scope", &scope),
            ("state", &attempt.state),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        params.extend((self.kind != ProviderKind::GitHub).then_some(("nonce", &*attempt.nonce)));
        // Without these there is no refresh token.
        params.extend((self.kind == ProviderKind::Google).then_some(("access_type", "offline")));
        params.extend(
            (self.kind == ProviderKind::Google || endpoints.has_offline_access).then_some(("prompt", "consent")),
        );
        Ok(with_query(&endpoints.authorization, params))
    }

    /// Redeems the code that the browser has brought back. Returns the user's tokens, subject and claims.
    pub(super) async fn sign_in(
        &self,
        answer: &Params,
        attempt: &Attempt,
        callback: &str,
    ) -> Result<(Upstream, String, Claims), Error> {
        // RFC 9207, section 2.4. GitHub has no metadata that says what its name is.
        let is_its_own = match answer.all("iss") {
            [] => !self.endpoints().await?.sends_iss,
            names => self.kind == ProviderKind::GitHub || names == [self.issuer.name()],
        };
        let ([code], true) = (answer.all("code"), is_its_own) else {
            let error = answer.all("error").first().map_or("", |error| error);
            return Err(format!("the provider sent back no code, or not its own name (error: {error:.64?})").into());
        };
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", &attempt.verifier),
        ];
        let (upstream, tokens) = self.get_tokens(&grant).await?;
        let expected = match (self.kind, tokens["id_token"].as_str()) {
            (ProviderKind::GitHub, _) => None,
            (_, Some(token)) => Some(openid::subject_of(
                token,
                self.issuer.name(),
                &self.client_id,
                &attempt.nonce,
            )?),
            (_, None) => return Err("the provider gave no ID token".into()),
        };
        let (subject, claims) = self.identify(&upstream.access_token).await?;
        if expected.is_some_and(|expected| expected != subject) {
            return Err("the provider's ID token and its UserInfo are of different users".into());
        }
        Ok((upstream, subject, claims))
    }

    /// Whose token this is, if the rules admit them.
    pub(super) async fn identify(&self, token: &str) -> Result<(String, Claims), Error> {
        let (subject, claims, is_admitted) = if self.kind == ProviderKind::GitHub {
            github::identify(&self.issuer, &self.rules, token).await?
        } else {
            let url = &self.endpoints().await?.user_info;
            let Some(Value::Object(claims)) = http::read(&self.issuer.client, url, token).await? else {
                return Err("the provider's UserInfo is not a JSON object".into());
            };
            let claims = Claims(claims);
            let subject = claims.text("sub").ok_or("the provider's UserInfo has no `sub`")?;
            let address = openid::verified_address(&claims, self.kind == ProviderKind::Google);
            let is_admitted = self.rules.admit(address);
            (subject.to_owned(), claims, is_admitted)
        };
        if !is_admitted {
            return Err(Error::denied(format_args!(
                "no rule of `SignIn::allow` admits the subject {subject:?}"
            )));
        }
        Ok((subject, claims))
    }

    pub(super) async fn refresh(&self, refresh_token: &str) -> Result<Upstream, Error> {
        let (mut upstream, _) = self
            .get_tokens(&[("grant_type", "refresh_token"), ("refresh_token", refresh_token)])
            .await?;
        upstream.refresh_token.get_or_insert_with(|| refresh_token.to_owned());
        Ok(upstream)
    }

    async fn get_tokens(&self, grant: &[(&str, &str)]) -> Result<(Upstream, Value), Error> {
        let (endpoints, mut form) = (self.endpoints().await?, grant.to_vec());
        let mut request = Request::post(&endpoints.token).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if endpoints.takes_basic_auth {
            let [id, secret] = [&self.client_id, &self.secret]
                .map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
            request = request.header(
                AUTHORIZATION,
                format!("Basic {}", STANDARD.encode(format!("{id}:{secret}"))),
            );
        } else {
            form.extend([("client_id", &*self.client_id), ("client_secret", &self.secret)]);
        }
        let asked = RecordStore::now();
        let (status, tokens) = http::ask(&self.issuer.client, request, encode(form)).await?;
        // GitHub fails with 200, and has its own name for a dead refresh token.
        let access_token = match (status, tokens["access_token"].as_str(), tokens["error"].as_str()) {
            (StatusCode::OK, Some(token), None) => token.to_owned(),
            (_, _, Some("invalid_grant" | "bad_refresh_token")) => {
                return Err(Error::denied("the provider refused the grant"));
            }
            (_, _, error) => {
                return Err(format!("the provider's token endpoint answered {status} (error: {error:.64?})").into());
            }
        };
        let seconds = &tokens["expires_in"];
        let seconds = seconds.as_u64().or_else(|| seconds.as_str()?.parse().ok());
        let upstream = Upstream {
            access_token,
            refresh_token: tokens["refresh_token"].as_str().map(str::to_owned),
            expires: seconds.map(|seconds| asked.saturating_add(seconds.saturating_mul(1000))),
            locked_until: 0,
        };
        Ok((upstream, tokens))
    }
}
