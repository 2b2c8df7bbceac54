//! What can be wrong with a setting, and with a token.

/// A setting of [`OAuth`](crate::auth::OAuth) that cannot be used. Its message says which, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct OAuthError(pub(super) String);

impl OAuthError {
    pub(super) fn of_tls(error: mcp_core::BoxError) -> Self {
        Self(format!("OAuth's TLS cannot be set up: {error}"))
    }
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
