//! The programs that ask for tokens.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::redirect::Redirect;
use super::secrets::digest;

const MAX_NAME_CHARS: usize = 80;

/// A client that the operator has registered by hand: see [`SignIn::client`](super::SignIn::client).
//
// Its JSON is format 1 of what a registered client's id holds.
#[derive(Clone, Deserialize, Serialize)]
#[must_use]
pub struct OAuthClient {
    pub(super) name: String,
    pub(super) redirect_uris: Vec<String>,
    pub(super) secret_digest: Option<String>,
}

impl OAuthClient {
    /// `name` is what the consent page calls it. Each redirect URI is `https`, or `http` on loopback with any port.
    pub fn new(name: impl AsRef<str>, redirect_uris: impl IntoIterator<Item: Into<String>>) -> Self {
        /// Characters that show as nothing, break a line, or reorder their neighbours, and the spaces around them.
        static UNSEEN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"[\s\p{Cc}\p{Default_Ignorable_Code_Point}]+").expect("the pattern is valid"));

        let name = UNSEEN.replace_all(name.as_ref(), " ");
        let name: String = name.trim().chars().take(MAX_NAME_CHARS).collect();
        Self {
            name: if name.is_empty() {
                "An unnamed application".into()
            } else {
                name
            },
            redirect_uris: redirect_uris.into_iter().map(Into::into).collect(),
            secret_digest: None,
        }
    }

    /// Requires this secret of the client whenever it gets or revokes a token.
    pub fn secret(mut self, secret: impl AsRef<str>) -> Self {
        self.secret_digest = Some(digest(secret.as_ref().trim()));
        self
    }

    pub(super) fn redirects_to(&self, redirect: &Redirect) -> bool {
        self.redirect_uris.iter().any(|registered| redirect.is(registered))
    }
}

impl fmt::Debug for OAuthClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuthClient")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// What a client says of itself, in its metadata document or when it registers (RFC 7591). The rest is ignored.
#[derive(Deserialize)]
pub(super) struct ClientMetadata {
    pub(super) client_id: Option<String>,
    pub(super) client_name: Option<String>,
    pub(super) redirect_uris: Vec<String>,
    pub(super) token_endpoint_auth_method: Option<String>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

impl ClientMetadata {
    /// Whether it can go without a secret, as one that names no method can.
    pub(super) fn can_be_public(&self) -> bool {
        let others = self.token_endpoint_auth_methods_supported.iter().flatten();
        let mut methods = self.token_endpoint_auth_method.iter().chain(others).peekable();
        methods.peek().is_none() || methods.any(|method| method == "none")
    }

    /// A redirect URI that could never be used is left out, so that it does not spoil the others.
    pub(super) fn to_client(&self) -> OAuthClient {
        let usable = self.redirect_uris.iter().filter(|uri| Redirect::parse(uri).is_some());
        OAuthClient::new(self.client_name.as_deref().unwrap_or_default(), usable)
    }
}
