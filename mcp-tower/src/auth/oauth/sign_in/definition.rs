//! What a sign-in was told, and what its clones share.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mcp_core::transport::RecordStore;
use mcp_core::{Caller, Error};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::ConnectionCache;
use super::clients::OAuthClient;
use super::connections::{Connections, UserId};
use super::documents::Documents;
use super::login::{Browser, Login};
use super::pages::Consent;
use super::provider::Provider;
use crate::auth::oauth::resource::Resource;
use crate::auth::oauth::throttle::Throttle;
use crate::outbound::guarded::GuardedClient;
use crate::support::util::BoxFuture;

/// Signs users in to MCP clients, with the application's own login or a provider's. It is an OAuth 2.1 authorization
/// server for this one server, and the [`Authenticator`](crate::auth::Authenticator) of the tokens that it issues.
///
/// Its endpoints lie below the service's path, and its metadata under `/.well-known/`, so route both to the service. What
/// it remembers is in the server's [backend](crate::Builder::backend).
///
/// ```
/// use mcp_tower::auth::{Login, OAuthError, SignIn};
/// use mcp_tower::{Caller, Error, McpService, Server};
///
/// # async fn user_of(_: &http::HeaderMap) -> Result<Option<String>, Error> { Ok(None) }
/// fn mount(server: Server) -> Result<axum::Router, OAuthError> {
///     let sign_in = SignIn::new("https://shop.example.com/mcp", async |browser| {
///         Ok(match user_of(browser.headers()).await? {
///             Some(user) => Login::Known(Caller::new(user).with_scopes(["orders:read"])),
///             None => Login::Redirect(format!("/login?next={}", browser.return_to())),
///         })
///     })?;
///     let service = McpService::new(server).authenticator(sign_in.scope("orders:read", "See your orders"));
///     Ok(axum::Router::new().nest_service("/mcp", service.clone()).route_service("/.well-known/{*name}", service))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct SignIn {
    pub(super) settings: Arc<SignInSettings>,
    pub(super) shared: Arc<Shared>,
}

pub(super) type Hook<A, T> = Arc<dyn Fn(A) -> BoxFuture<'static, Result<T, Error>> + Send + Sync>;
pub(super) type RenderConsent = Arc<dyn Fn(&Consent) -> String + Send + Sync>;

/// Who says who the user is.
#[derive(Clone)]
pub(super) enum Source {
    Login(Hook<Browser, Login>),
    Provider(Box<Provider>),
}

#[derive(Clone)]
pub(super) struct SignInSettings {
    pub(super) resource: Resource,
    pub(super) source: Source,
    pub(super) check_user: Option<Hook<Caller, Caller>>,
    /// What each scope means.
    pub(super) scopes: BTreeMap<String, String>,
    pub(super) clients: HashMap<String, OAuthClient>,
    pub(super) takes_any_client: bool,
    pub(super) access_token_lifetime: Duration,
    pub(super) consent_page: Option<RenderConsent>,
    pub(super) http: GuardedClient,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Those of the first server that it was given to.
    pub(super) records: OnceLock<RecordStore>,
    pub(super) documents: Documents,
    /// Of the codes that the provider is asked about.
    pub(super) throttle: Mutex<Throttle>,
    /// By the digest of their access token.
    pub(super) callers: ConnectionCache<[u8; 32], Caller>,
    /// By user, and by connection if the call came through one.
    pub(super) provider_tokens: ConnectionCache<(UserId, Option<String>), String>,
}

impl SignIn {
    /// The resource's own URL, with no final slash.
    pub(super) fn issuer(&self) -> &str {
        self.settings.resource.url.as_str().trim_end_matches('/')
    }

    pub(super) fn provider(&self) -> Option<&Provider> {
        match &self.settings.source {
            Source::Provider(provider) => Some(provider),
            Source::Login(_) => None,
        }
    }

    fn records(&self) -> Result<&RecordStore, Error> {
        let unattached = "this `SignIn` has no server; give it to `McpService::authenticator`, or call `attach`";
        Ok(self.shared.records.get().ok_or(unattached)?)
    }

    pub(super) fn store(&self) -> Result<Connections<'_>, Error> {
        Ok(Connections {
            records: self.records()?,
            resource: self.issuer(),
        })
    }

    /// Ends one of a user's connections, or all. This instance refuses their tokens at once.
    pub(super) async fn end(&self, owner: &UserId, id: Option<&str>) -> Result<bool, Error> {
        let has_ended_any = self.store()?.end(owner, id).await?;
        if has_ended_any {
            self.shared.callers.invalidate(owner);
            self.shared.provider_tokens.invalidate(owner);
        }
        Ok(has_ended_any)
    }

    /// Text for a client or a browser to carry, which opens only as the same type and at the same resource.
    pub(super) fn seal<T: Sealed>(&self, value: &T) -> Result<String, Error> {
        let sealed = self.records()?.seal(&[T::PREFIX, self.issuer()].concat(), value)?;
        Ok([T::PREFIX, &sealed].concat())
    }

    pub(super) fn open<T: Sealed>(&self, text: &str) -> Option<T> {
        let sealed = text.strip_prefix(T::PREFIX)?;
        self.records().ok()?.open(&[T::PREFIX, self.issuer()].concat(), sealed)
    }
}

/// A value that is carried outside the server.
pub(super) trait Sealed: Serialize + DeserializeOwned {
    /// Names its kind and its format.
    const PREFIX: &str;
}

impl Sealed for OAuthClient {
    const PREFIX: &str = "mcp_client1_";
}

impl fmt::Debug for SignIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignIn")
            .field("resource", &self.issuer())
            .finish_non_exhaustive()
    }
}
