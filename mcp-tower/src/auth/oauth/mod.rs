//! An OAuth 2.1 resource server: it accepts one issuer's access tokens, and tells clients where to get them.

mod claims;
mod error;
mod fetch;
mod introspection;
mod issuer;
mod jwk;
mod keys;
mod resource;
mod rules;
#[cfg(feature = "sign-in")]
pub(super) mod sign_in;
mod signers;
mod throttle;
mod token;
mod url;

use std::fmt;
use std::time::Duration;

use http::request::Parts;
use mcp_core::Caller;
use serde_json::Value;

pub use self::claims::Claims;
pub use self::error::OAuthError;
use self::error::{SettingError, TokenError};
use self::introspection::Introspection;
use self::issuer::Issuer;
use self::resource::{Resource, split_scopes};
use self::rules::{TokenRules, VerifiedToken};
use self::signers::Signers;
pub(crate) use self::throttle::Sender;
use self::token::{Token, is_jwt};
use self::url::Url;
use super::authenticator::{Authenticator, Decision, Denial};
use super::headers::bearer_token;
use super::issued::Issued;
use crate::outbound::client::Client;

const MAX_LEEWAY: Duration = Duration::from_secs(300);

/// Admits requests with an access token that an authorization server issued for this server.
///
/// A JWT needs an asymmetric signature by one of the issuer's keys, that issuer, an expiry, and this server's URL
/// as an audience. Its `sub`, or else its `client_id`, is the caller's subject, its `scope` or `scp` are the caller's
/// scopes, and its [`Claims`] are among the caller's [extras](Caller::extra). Opaque tokens need
/// [`introspect`](Self::introspect).
///
/// A service may have one of these for each of several issuers. Subjects are then `ISSUER#SUBJECT`, except those that
/// [`keep_subjects_of`](crate::McpService::keep_subjects_of) keeps.
///
/// Clients find the issuer through a document under `/.well-known/`, so route those paths to the service as well.
///
/// ```
/// use mcp_tower::auth::{OAuth, OAuthError};
/// use mcp_tower::{McpService, Server};
///
/// fn mount(server: Server) -> Result<axum::Router, OAuthError> {
///     let oauth = OAuth::new("https://login.example.com", "https://orders.example.com/mcp")?;
///     let service = McpService::new(server).authenticator(oauth.initial_scopes(["orders:read"]));
///     Ok(axum::Router::new().nest_service("/mcp", service.clone()).route_service("/.well-known/{*name}", service))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct OAuth {
    signers: Signers,
    resource: Resource,
    rules: TokenRules,
    introspection: Introspection,
}

impl OAuth {
    /// `issuer` is spelt exactly as in its tokens' `iss`. `resource` is the URL that clients are given for this
    /// server. Both must be `https`, or `http` on loopback. Nothing is fetched until the first token arrives.
    pub fn new(issuer: &str, resource: &str) -> Result<Self, OAuthError> {
        Ok(Self {
            signers: Signers::new(Issuer::new(Url::identifier("issuer", issuer)?)?),
            resource: Resource::new(Url::identifier("resource", resource)?),
            rules: TokenRules::new(),
            introspection: Introspection::new(),
        })
    }

    /// Tells clients which scopes to ask for when they first sign in. This requires nothing of a token: items do,
    /// and a client that lacks an item's scopes is then told to ask for those. `offline_access` is left out, since a
    /// client that wants a refresh token adds it by itself.
    pub fn initial_scopes(mut self, scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.resource.initial_scopes.extend(split_scopes(scopes));
        self
    }

    /// For an issuer that must be asked for `api://orders/write` where items say `write`, such as Microsoft Entra or
    /// Amazon Cognito. The prefix, here `api://orders/`, is put before the scopes that clients are told of, and taken
    /// off those in tokens. OpenID Connect's scopes and those that are URLs get none.
    pub fn scope_prefix(mut self, prefix: impl AsRef<str>) -> Self {
        self.resource.scope_prefix = prefix.as_ref().trim().to_owned();
        // Without a separator, `api://orders` and `write` would run together.
        if self.resource.scope_prefix.ends_with(char::is_alphanumeric) {
            self.resource.scope_prefix.push('/');
        }
        self
    }

    /// Also accepts tokens for this audience, for an issuer that knows the server by a name other than its URL. The
    /// name must be this server's alone.
    pub fn audience(mut self, audience: impl AsRef<str>) -> Self {
        self.rules.audiences.push(audience.as_ref().trim().to_owned());
        self
    }

    /// For an issuer whose access tokens have no audience, such as Amazon Cognito: requires the `client_id` claim to
    /// be one of these, and lets `aud` be absent from a token that says it is an access token. An empty list admits
    /// nobody.
    ///
    /// Any token of such a client is good here, so give this server clients of its own.
    pub fn client_ids(mut self, ids: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.rules
            .client_ids
            .get_or_insert_default()
            .extend(ids.into_iter().map(|id| id.as_ref().trim().to_owned()));
        self
    }

    /// For an issuer whose `iss` differs by tenant, such as Microsoft Entra: accepts the tokens of these tenants and no
    /// others, and gives each caller its [tenant](Caller::tenant). An empty list admits nobody.
    ///
    /// Each of `issuers` is a form that `iss` may have, with `{tenantid}` for the tenant's id, and its keys are
    /// discovered from there. The issuer given to [`new`](Self::new) is then only where clients are sent.
    ///
    /// Two tenants may each have a user with the same subject, so look a user up by both tenant and subject.
    ///
    /// ```
    /// # fn set(oauth: mcp_tower::auth::OAuth) -> Result<mcp_tower::auth::OAuth, mcp_tower::auth::OAuthError> {
    /// oauth.tenants(
    ///     ["https://login.microsoftonline.com/{tenantid}/v2.0", "https://sts.windows.net/{tenantid}/"],
    ///     ["aaaabbbb-0000-cccc-1111-dddd2222eeee"],
    /// )
    /// # }
    /// ```
    pub fn tenants(
        mut self,
        issuers: impl IntoIterator<Item: Into<String>>,
        ids: impl IntoIterator<Item: Into<String>>,
    ) -> Result<Self, OAuthError> {
        let issuers: Vec<_> = issuers.into_iter().map(Into::into).collect();
        let ids: Vec<_> = ids.into_iter().map(Into::into).collect();
        self.signers.add_tenants(&issuers, &ids)?;
        Ok(self)
    }

    /// Accepts an ID token whose audience was given to [`audience`](Self::audience). By default one is refused wherever
    /// it shows its kind: it says who signed in to a client, and grants that client nothing.
    pub fn allow_id_tokens(mut self) -> Self {
        self.rules.allows_id_tokens = true;
        self
    }

    /// Takes the issuer's keys from this URL, for an issuer that has no discovery document.
    pub fn jwks_url(mut self, url: &str) -> Result<Self, OAuthError> {
        let url = Url::parse("key set", url)?;
        self.signers.change(|issuer| issuer.key_set = Some(url.clone()));
        Ok(self)
    }

    /// Accepts opaque tokens, by asking the issuer about each (RFC 7662) as the client with these credentials. They
    /// are sent by HTTP Basic authentication, or in the form if the issuer's metadata offers only `client_secret_post`.
    /// The answer must pass the same checks as a JWT's claims.
    ///
    /// A JWT is never sent, nor is a token that may be another authenticator's. Beside API keys or another issuer that
    /// introspects, tell them apart with [`introspection_prefix`](Self::introspection_prefix) or
    /// [`ApiKeys::prefix`](super::ApiKeys::prefix).
    pub fn introspect(mut self, client_id: impl AsRef<str>, secret: impl AsRef<str>) -> Self {
        self.introspection.set_client(client_id.as_ref(), secret.as_ref());
        self
    }

    /// Sets where [`introspect`](Self::introspect) asks. The default is the `introspection_endpoint` in the issuer's
    /// metadata.
    pub fn introspection_url(mut self, url: &str) -> Result<Self, OAuthError> {
        self.introspection.set_url(Url::parse("introspection URL", url)?);
        Ok(self)
    }

    /// Has [`introspect`](Self::introspect) ask only about tokens that begin with this, such as `ory_at_`.
    ///
    /// A token that has the prefixes of two issuers is sent to neither.
    pub fn introspection_prefix(mut self, prefix: impl AsRef<str>) -> Self {
        self.introspection.prefix = prefix.as_ref().trim().to_owned();
        self
    }

    /// How long the issuer's answer about an opaque token is reused, and so how long a revoked one still works. The
    /// default is 30 seconds. A token is never accepted after its `exp`.
    pub fn introspection_cache_for(mut self, time: Duration) -> Self {
        self.introspection.max_age = time;
        self
    }

    /// How far the issuer's clock may differ when `exp` and `nbf` are checked. The default is 5 seconds, and the most
    /// is 5 minutes.
    pub fn leeway(mut self, leeway: Duration) -> Self {
        self.rules.leeway = leeway.min(MAX_LEEWAY);
        self
    }

    /// Sets the URL of the metadata that challenges point to, for a server that does not get the requests for its
    /// host's root. Behind a gateway's stage it is `https://HOST/STAGE/.well-known/oauth-protected-resource`.
    pub fn metadata_url(mut self, url: &str) -> Result<Self, OAuthError> {
        self.resource.metadata_url = Url::parse("metadata URL", url)?.as_str().to_owned();
        Ok(self)
    }

    /// Trusts these PEM certificates for the issuer's TLS, instead of Mozilla's roots.
    pub fn root_certificates(mut self, pem: impl AsRef<[u8]>) -> Result<Self, OAuthError> {
        let client = Client::new(Some(pem.as_ref())).map_err(SettingError::Tls)?;
        self.signers.change(|issuer| issuer.client = client.clone());
        Ok(self)
    }

    async fn verify(&self, text: &str, request: &Parts) -> Result<Caller, TokenError> {
        let token = if self.introspection.takes(text) {
            let sender = Sender::of(request);
            self.introspection
                .verify(text, sender, &self.signers, self.rules.leeway)
                .await?
        } else {
            Token::parse(text, &self.signers)?.verify(self.rules.leeway).await?
        };
        self.caller(token)
    }

    fn caller(&self, token: VerifiedToken<'_>) -> Result<Caller, TokenError> {
        let subject = self.rules.check(&token, &self.resource.url)?.to_owned();
        let scopes: Vec<_> = token.claims.scopes().map(String::from).collect();
        let mut caller = Caller::new(&subject)
            .with_scopes(scopes.iter().map(|scope| self.resource.short_scope(scope)))
            .with_extra(token.claims);
        if let Some(tenant) = token.tenant {
            caller = caller.with_tenant(tenant);
        }
        Ok(caller.with_extra(Issued {
            issuer: self.signers.advertised.name().to_owned(),
            subject,
            scopes,
        }))
    }
}

impl Authenticator for OAuth {
    async fn authenticate(&self, request: &Parts) -> Decision {
        let Some(token) = bearer_token(&request.headers) else {
            return Decision::Absent;
        };
        if !is_jwt(token) && !self.introspection.takes(token) && !self.recognizes(request) {
            tracing::debug!(cause = TokenError::NotJwt.to_string(), "not a valid access token");
            return Decision::Absent;
        }
        match self.verify(token, request).await {
            Ok(caller) => Decision::Admit(caller),
            Err(TokenError::IssuerUnavailable) => Decision::Unavailable,
            Err(error) => {
                tracing::debug!(cause = error.to_string(), "not a valid access token");
                Decision::Invalid
            }
        }
    }

    fn recognizes(&self, request: &Parts) -> bool {
        bearer_token(&request.headers)
            .is_some_and(|token| self.introspection.recognizes(token) || Token::parse(token, &self.signers).is_ok())
    }

    fn forwards(&self, request: &Parts) -> bool {
        bearer_token(&request.headers).is_some_and(|token| self.introspection.takes(token))
    }

    fn challenge(&self, denial: &Denial) -> Option<String> {
        Some(self.resource.challenge(denial))
    }

    fn well_known(&self, name: &str) -> Option<Value> {
        self.resource.metadata(name, self.signers.advertised.name())
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth")
            .field("issuer", &self.signers.advertised.name())
            .field("resource", &self.resource.url.as_str())
            .finish_non_exhaustive()
    }
}
