//! How a sign-in is made and set.

use std::sync::Arc;
use std::time::Duration;

use mcp_core::{Caller, Error, Server};

use super::clients::OAuthClient;
use super::definition::{SignIn, SignInSettings, Source};
use super::login::{Browser, Login};
use super::pages::Consent;
use super::provider::{Provider, ProviderKind};
use super::redirect::Redirect;
use crate::auth::oauth::error::{OAuthError, SettingError};
use crate::auth::oauth::resource::{Resource, split_scopes};
use crate::auth::oauth::url::Url;
use crate::outbound::guarded::GuardedClient;

const GOOGLE: &str = "https://accounts.google.com";

/// # Who the user is
///
/// `resource` is the URL that clients are given for this server. It must be `https`, or `http` on loopback.
impl SignIn {
    /// Asks the application's own login. `login` sees the browser's request before the consent page, and again when the
    /// user agrees. [`Error::denied`] refuses the user.
    pub fn new<F, Fut>(resource: &str, login: F) -> Result<Self, OAuthError>
    where
        F: FnOnce(Browser) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Login, Error>> + Send + 'static,
    {
        Self::of(
            resource,
            Source::Login(Arc::new(move |browser| Box::pin(login.clone()(browser)))),
        )
    }

    /// Asks GitHub, as the app that has this id and secret and the [callback URL](Self::callback_url). A subject is the
    /// user's number there. Nobody is admitted until [`allow`](Self::allow) says who.
    pub fn github(resource: &str, client_id: &str, secret: &str) -> Result<Self, OAuthError> {
        Self::of_provider(resource, ProviderKind::GitHub, "https://github.com", client_id, secret)
    }

    /// Like [`github`](Self::github), for Google. A subject is the user's `sub`.
    pub fn google(resource: &str, client_id: &str, secret: &str) -> Result<Self, OAuthError> {
        Self::of_provider(resource, ProviderKind::Google, GOOGLE, client_id, secret)
    }

    /// Like [`github`](Self::github), for any OpenID provider that has discovery and a UserInfo endpoint. A subject is the
    /// user's `sub`.
    pub fn openid(resource: &str, issuer: &str, client_id: &str, secret: &str) -> Result<Self, OAuthError> {
        let kind = if issuer.trim() == GOOGLE {
            ProviderKind::Google
        } else {
            ProviderKind::OpenId
        };
        Self::of_provider(resource, kind, issuer, client_id, secret)
    }

    /// Checks a user when they sign in and at each refresh. [`Error::denied`] refuses them, and ends the connection.
    ///
    /// The caller that it returns has the most scopes that they may have, and at sign-in it may be given a tenant or
    /// another subject. A provider's user comes with every [declared](Self::scope) scope, and with their
    /// [`Claims`](crate::auth::Claims).
    pub fn check_user<F, Fut>(self, hook: F) -> Self
    where
        F: FnOnce(Caller) -> Fut + Clone + Send + Sync + 'static,
        Fut: Future<Output = Result<Caller, Error>> + Send + 'static,
    {
        self.set(|settings| settings.check_user = Some(Arc::new(move |caller| Box::pin(hook.clone()(caller)))))
    }

    fn of_provider(
        resource: &str,
        kind: ProviderKind,
        url: &str,
        client_id: &str,
        secret: &str,
    ) -> Result<Self, OAuthError> {
        let provider = Provider::new(kind, url, client_id, secret)?;
        Self::of(resource, Source::Provider(Box::new(provider)))
    }

    fn of(resource: &str, source: Source) -> Result<Self, OAuthError> {
        let settings = SignInSettings {
            resource: Resource::new(Url::identifier("resource", resource)?),
            source,
            check_user: None,
            scopes: Default::default(),
            clients: Default::default(),
            takes_any_client: true,
            access_token_lifetime: Duration::from_secs(15 * 60),
            consent_page: None,
            http: GuardedClient::new(None).map_err(SettingError::Tls)?,
        };
        Ok(Self {
            settings: Arc::new(settings),
            shared: Arc::default(),
        })
    }

    pub(super) fn set(mut self, change: impl FnOnce(&mut SignInSettings)) -> Self {
        change(Arc::make_mut(&mut self.settings));
        self
    }
}

/// # The provider
///
/// These fail if the sign-in has none.
impl SignIn {
    /// Admits users by their verified address (`ada@example.com`), by its domain (`@example.com`), by their organization
    /// on GitHub (`org:example`), or all of them (`anyone`). This is checked again at each refresh.
    ///
    /// GitHub keeps an address verified after its owner has left the company, so admit staff there by organization.
    pub fn allow(self, rules: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, OAuthError> {
        self.set_provider(|provider| rules.into_iter().try_for_each(|rule| provider.allow(rule.as_ref())))
    }

    /// Asks the provider for these scopes too, for tools that [act as the user](Self::provider_token).
    pub fn provider_scopes(self, scopes: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, OAuthError> {
        self.set_provider(|provider| {
            provider.extra_scopes.extend(split_scopes(scopes));
            Ok(())
        })
    }

    /// Reaches the provider at another URL, such as that of a GitHub Enterprise Server.
    pub fn provider_url(self, url: &str) -> Result<Self, OAuthError> {
        self.set_provider(|provider| provider.move_to(url))
    }

    /// The URL to register with the provider, which sends the browser back there.
    pub fn callback_url(&self) -> String {
        format!("{}/oauth/callback", self.issuer())
    }

    fn set_provider(
        mut self,
        change: impl FnOnce(&mut Provider) -> Result<(), SettingError>,
    ) -> Result<Self, OAuthError> {
        match &mut Arc::make_mut(&mut self.settings).source {
            Source::Provider(provider) => change(provider)?,
            Source::Login(_) => return Err(SettingError::NoProvider.into()),
        }
        Ok(self)
    }
}

/// # Scopes, clients and tokens
impl SignIn {
    /// Declares a scope, with what the consent page says that it lets a client do.
    pub fn scope(self, name: impl AsRef<str>, meaning: impl Into<String>) -> Self {
        self.set(|settings| _ = settings.scopes.insert(name.as_ref().trim().to_owned(), meaning.into()))
    }

    /// Tells clients to ask for only these scopes at first, and for more when a tool needs them. Without this, a client
    /// that names none is offered all that its user may grant.
    pub fn initial_scopes(self, scopes: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.set(|settings| settings.resource.initial_scopes.extend(split_scopes(scopes)))
    }

    /// Registers a client by hand. This fails if one of its redirect URIs could never be used.
    pub fn client(self, id: impl Into<String>, client: OAuthClient) -> Result<Self, OAuthError> {
        if let Some(uri) = client.redirect_uris.iter().find(|uri| Redirect::parse(uri).is_none()) {
            return Err(SettingError::RedirectUri(uri.clone()).into());
        }
        Ok(self.set(|settings| _ = settings.clients.insert(id.into(), client)))
    }

    /// Refuses every client but those given to [`client`](Self::client). By default any may come with a metadata
    /// document or register itself, and each user decides whether to trust it.
    pub fn only_listed_clients(self) -> Self {
        self.set(|settings| settings.takes_any_client = false)
    }

    /// How long an access token lasts, from a second to a day. The default is 15 minutes.
    pub fn access_token_lifetime(self, lifetime: Duration) -> Self {
        let lifetime = lifetime.clamp(Duration::from_secs(1), Duration::from_secs(24 * 3600));
        self.set(|settings| settings.access_token_lifetime = lifetime)
    }

    /// Replaces the consent page. `render` returns the whole HTML, with [`Consent::form`] in it.
    pub fn consent_page(self, render: impl Fn(&Consent) -> String + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.consent_page = Some(Arc::new(render)))
    }

    /// Trusts these PEM certificates for the provider's TLS, instead of Mozilla's roots.
    pub fn root_certificates(self, pem: impl AsRef<[u8]>) -> Result<Self, OAuthError> {
        self.set_provider(|provider| provider.trust(pem.as_ref()))
    }

    /// Has it keep its connections with this server. [`McpService::authenticator`](crate::McpService::authenticator)
    /// does that, so this is for a process with no service, such as one that only runs tasks.
    pub fn attach(&self, server: &Server) {
        self.shared.records.get_or_init(|| server.records().clone());
        #[cfg(feature = "events")]
        if let Some(webhooks) = mcp_core::internal::Webhooks::of(server) {
            let sign_in = self.clone();
            webhooks.check_grants_with(move |grant| Box::pin(sign_in.clone().check_connection(grant.0)));
        }
    }

    /// Whether the connection through which a webhook was subscribed to is still there.
    #[cfg(feature = "events")]
    async fn check_connection(self, locator: serde_json::Value) -> Result<bool, mcp_core::Error> {
        Ok(self.store()?.get(&serde_json::from_value(locator)?).await?.is_some())
    }
}
