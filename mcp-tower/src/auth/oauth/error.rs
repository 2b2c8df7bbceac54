//! What can be wrong with a setting, and with a token.

use mcp_core::BoxError;

/// A setting of [`OAuth`](crate::auth::OAuth) that cannot be used. Its message says which, and why.
//
// It holds the message, so that `unwrap` and a failing `main` print that too.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OAuthError(String);

impl From<SettingError> for OAuthError {
    fn from(error: SettingError) -> Self {
        Self(error.to_string())
    }
}

/// What is wrong with a setting. A URL comes after the name of the setting that has it.
#[derive(Debug, thiserror::Error)]
#[cfg_attr(not(feature = "sign-in"), allow(dead_code))]
pub(super) enum SettingError {
    #[error("the OAuth {0} {1:?} is not a URL like `https://example.com/path`")]
    MalformedUrl(&'static str, String),
    #[error("the OAuth {0} {1:?} must be ASCII; percent-encode the rest")]
    UrlNotAscii(&'static str, String),
    #[error("the OAuth {0} {1:?} must not have a fragment")]
    UrlHasFragment(&'static str, String),
    #[error("the OAuth {0} {1:?} must be `https`, unless its host is loopback")]
    InsecureUrl(&'static str, String),
    /// The URL is left out, since it may have a password in it.
    #[error("the OAuth {0} must not have a user name or password")]
    UrlHasUser(&'static str),
    #[error("the OAuth {0} must not have a query")]
    UrlHasQuery(&'static str),
    #[error("OAuth's TLS cannot be set up: {0}")]
    Tls(BoxError),
    #[error("the issuer of OAuth tenants must have `{{tenantid}}` where a tenant's id goes")]
    NoTenantPlaceholder,
    #[error("the OAuth tenant {0:?} must be one tenant's id, of letters, digits, `-`, `_` and `.`")]
    TenantId(String),
    #[error("the redirect URI {0:?} must be `https`, or `http` on loopback, with no fragment")]
    RedirectUri(String),
    #[error("this sign-in uses the application's login, and has no provider")]
    NoProvider,
    #[error("the provider's client id and secret must not be empty")]
    EmptyCredentials,
    #[error(
        "the rule {0:?} for who may sign in must be like `ada@example.com`, `@example.com`, `anyone`, or for GitHub \
         `org:example`"
    )]
    AllowRule(String),
}

/// Why a token admits nobody. No variant holds data, so nothing from a token reaches the log.
#[derive(Debug, thiserror::Error)]
pub(super) enum TokenError {
    #[error("only its issuer could tell, and it has not")]
    IssuerUnavailable,
    #[error("it is not a signed JWT")]
    NotJwt,
    #[error("it does not have the form of a token")]
    NotToken,
    #[error("its algorithm is symmetric")]
    SymmetricAlgorithm,
    #[error("it has a critical extension")]
    CriticalExtension,
    #[error("it is from another issuer")]
    WrongIssuer,
    #[error("the issuer has no key with its id and algorithm")]
    UnknownKey,
    #[error("its signature is wrong")]
    WrongSignature,
    #[error("its issuer says that it is not active")]
    Inactive,
    #[error("it is malformed")]
    Malformed,
    #[error("its times are malformed")]
    MalformedTimes,
    #[error("it has no expiry")]
    NoExpiry,
    #[error("it has expired")]
    Expired,
    #[error("it is not valid yet")]
    NotYetValid,
    #[error("it has no audience, and does not say that it is an access token")]
    NoAudience,
    #[error("its audience is not this server")]
    WrongAudience,
    #[error("its `client_id` is not one of those allowed")]
    WrongClient,
    #[error("its `tid` is not the tenant of its issuer")]
    WrongTenant,
    #[error("it is an ID token")]
    IdToken,
    #[error("it is not an access token")]
    NotAccessToken,
    #[error("it is bound to a key of the client's, which is not checked here")]
    BoundToKey,
    #[error("it has no `sub` or `client_id`")]
    NoSubject,
}
