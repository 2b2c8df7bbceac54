//! A configuration that has been read, and the parts of it that an application can take for its other routes.

use std::fmt;

use mcp_core::Caller;
use serde::{Serialize, Serializer};

use super::fluent::Fluent;
use super::settings::ConfigValues;
use crate::auth::ApiKeys;
use crate::backends::rate_limit::RateLimit;

/// Every plain setting of the builder and the transports, read from the environment or from any serde format.
///
/// The key `tool_deny` is the variable `MCP_TOOL_DENY`, and so on; `docs/configuration.md` lists them. A setting that
/// is absent leaves what the code chose. Neither `Debug` nor `Serialize` shows a secret.
///
/// [`service`](Self::service) and [`stdio`](Self::stdio) each go from a builder to a transport. A service whose keys
/// were forgotten answers only its own machine.
///
/// ```
/// use mcp_tower::{BoxError, Config, NoArgs, Server, Tool};
///
/// fn app() -> Result<axum::Router, BoxError> {
///     let server = Server::builder("clock", "1.0")
///         .tool(Tool::new("zone", "The server's time zone."), |_: NoArgs, _cx| async { Ok("UTC") });
///     Ok(axum::Router::new().nest_service("/mcp", Config::from_env()?.service(server)?))
/// }
/// ```
#[derive(Clone, Default)]
#[must_use = "a configuration does nothing until `service` or `stdio` applies it"]
pub struct Config {
    pub(super) settings: ConfigValues,
    own_keys: Option<ApiKeys>,
    default_key_scopes: Vec<String>,
    /// One for each issuer. They are made once, so that their copies share what the issuer has said.
    #[cfg(feature = "oauth")]
    pub(super) oauth: Vec<crate::auth::OAuth>,
    #[cfg(feature = "sign-in")]
    pub(super) sign_in: Option<crate::auth::SignIn>,
}

impl Config {
    /// Admits one more key, from wherever the application keeps it.
    pub fn with_api_key(mut self, key: impl AsRef<str>, caller: Caller) -> Self {
        self.own_keys = Some(self.own_keys.unwrap_or_default().key(key, caller));
        self
    }

    /// Sets the scopes of the keys in `api_keys` that name none, unless `api_key_scopes` does. The default is none.
    pub fn with_default_key_scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.default_key_scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// Whether [`service`](Self::service) asks for credentials. An empty list of keys does, and admits nobody.
    pub fn authenticates(&self) -> bool {
        let settings = &self.settings;
        let has_issuer = settings.oauth_issuer.is_some() || settings.sign_in_provider.is_some();
        self.own_keys.is_some() || settings.api_keys.is_some() || has_issuer
    }

    /// Whether the setting `state_key` was given, which tasks in a shared backend need.
    pub fn has_state_key(&self) -> bool {
        self.settings.state_key.is_some()
    }

    /// The keys that [`service`](Self::service) accepts, to check on other routes as well.
    pub fn api_keys(&self) -> Option<ApiKeys> {
        let settings = &self.settings;
        if self.own_keys.is_none() && settings.api_keys.is_none() {
            return None;
        }
        let scopes = settings.api_key_scopes.as_ref().unwrap_or(&self.default_key_scopes);
        let own_keys = self.own_keys.clone().unwrap_or_default();
        let keys = own_keys
            .with(settings.api_keys.iter().flatten(), |keys, key| key.add_to(keys, scopes))
            .with(&settings.api_key_prefix, ApiKeys::prefix)
            .with(&settings.api_key_realm, ApiKeys::realm);
        Some(keys)
    }

    /// The authenticator that [`service`](Self::service) uses for `oauth_issuer`, to check tokens on other routes as well.
    #[cfg(feature = "oauth")]
    pub fn oauth(&self) -> Option<crate::auth::OAuth> {
        self.oauth.first().cloned()
    }

    /// The sign-in that [`service`](Self::service) uses for `sign_in_provider`, for its connections and its users' tokens.
    #[cfg(feature = "sign-in")]
    pub fn sign_in(&self) -> Option<crate::auth::SignIn> {
        self.sign_in.clone()
    }

    /// A new limit at the configured rate. To count it elsewhere than in the server's backend, give it a
    /// [`store`](RateLimit::store) and pass it to [`McpService::rate_limit`](crate::McpService::rate_limit).
    pub fn rate_limit(&self) -> Option<RateLimit> {
        let (requests, window) = self.settings.rate_limit.as_ref()?.0?;
        let limit = RateLimit::new(requests, window);
        Some(limit.when(self.settings.rate_limit_fail_open, RateLimit::allow_when_store_fails))
    }
}

/// The settings that were given, each secret as `[redacted]`. That text is refused as a secret when it is read back.
impl Serialize for Config {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.settings.serialize(serializer)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Config {}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
