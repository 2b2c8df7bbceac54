//! Turns a request into a [`Caller`](crate::Caller).
//!
//! Once a service has an [`Authenticator`], every item is private unless it is marked public.

mod api_keys;
mod authenticator;
mod chain;
mod combined;
mod endpoints;
mod extensions;
mod headers;
mod issued;
#[cfg(feature = "oauth")]
mod oauth;

pub use api_keys::{ApiKeys, KeyDigest, KeyStore};
pub use authenticator::{Authenticator, Decision, Denial};
pub(crate) use chain::{Chain, Judgement, Proof};
pub use endpoints::Endpoints;
pub use extensions::FromExtensions;
pub use headers::bearer_token;
#[cfg(feature = "oauth")]
pub(crate) use oauth::Sender;
#[cfg(feature = "sign-in")]
pub use oauth::sign_in::{Browser, Connection, Consent, Login, OAuthClient, SignIn};
#[cfg(feature = "oauth")]
pub use oauth::{Claims, OAuth, OAuthError};
