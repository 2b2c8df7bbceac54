//! Authentication by shared secret.

use std::fmt;
use std::sync::Arc;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use http::request::Parts;

use mcp_core::{BoxError, Caller};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::authenticator::{Authenticator, Decision, Denial};
use super::headers::{API_KEY, bearer_token, has_credential, quoted, single_value};
use crate::support::util::BoxFuture;

/// Admits requests with a known key in `Authorization: Bearer`, or in `X-Api-Key` when there is no `Authorization`
/// header. With no keys it admits nobody.
///
/// Its challenge has the scheme `ApiKey`, so that clients do not begin an OAuth flow that does not exist.
///
/// ```
/// use mcp_tower::Caller;
/// use mcp_tower::auth::ApiKeys;
///
/// # let secret = "";
/// let keys = ApiKeys::new().key(secret, Caller::new("reporting").with_scopes(["orders:read"]));
/// ```
#[derive(Clone)]
#[must_use]
pub struct ApiKeys {
    keys: Vec<(KeyDigest, Caller)>,
    store: Option<Arc<dyn DynKeyStore>>,
    prefix: Option<String>,
    realm: String,
}

/// Looks keys up where they can be issued and revoked one by one. It never sees a key, only its digest.
pub trait KeyStore: Send + Sync + 'static {
    /// The caller that holds this key, if it is still good. It is asked on every request, and an error is a 503.
    fn find(&self, digest: KeyDigest) -> impl Future<Output = Result<Option<Caller>, BoxError>> + Send;
}

trait DynKeyStore: Send + Sync {
    fn find(&self, digest: KeyDigest) -> BoxFuture<'_, Result<Option<Caller>, BoxError>>;
}

impl<T: KeyStore> DynKeyStore for T {
    fn find(&self, digest: KeyDigest) -> BoxFuture<'_, Result<Option<Caller>, BoxError>> {
        Box::pin(KeyStore::find(self, digest))
    }
}

/// The SHA-256 of a key. It displays as lowercase hex, and compares in constant time.
#[derive(Clone, Copy, Eq)]
pub struct KeyDigest([u8; 32]);

impl KeyDigest {
    /// The digest to store for a key. A fast hash is safe only because keys are long and random.
    pub fn of(key: &str) -> Self {
        Self(Sha256::digest(key.trim()).into())
    }

    /// The digest's bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl PartialEq for KeyDigest {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl fmt::Display for KeyDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl fmt::Debug for KeyDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyDigest").finish_non_exhaustive()
    }
}

impl ApiKeys {
    /// No keys yet.
    pub fn new() -> Self {
        Self {
            keys: Vec::new(),
            store: None,
            prefix: None,
            realm: "mcp".into(),
        }
    }

    /// Admits whoever shows `key` as `caller`. Space around a key is ignored, and an empty key matches nothing.
    /// A key that is given to two different callers admits neither.
    pub fn key(mut self, key: impl AsRef<str>, caller: Caller) -> Self {
        self.keys.push((KeyDigest::of(key.as_ref()), caller));
        self
    }

    /// Looks up the keys that were not given to [`key`](Self::key).
    pub fn store(mut self, store: impl KeyStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Says what every key begins with, such as `sk_`. That tells a wrong key from the opaque token of an OAuth issuer
    /// whose tokens have no prefix.
    pub fn prefix(mut self, prefix: impl AsRef<str>) -> Self {
        self.prefix = Some(prefix.as_ref().trim().to_owned()).filter(|prefix| !prefix.is_empty());
        self
    }

    /// Sets the challenge's realm. The default is `mcp`.
    pub fn realm(mut self, realm: impl Into<String>) -> Self {
        self.realm = realm.into();
        self
    }

    /// Every key is compared, so the time taken does not say which one matched.
    fn holders(&self, digest: KeyDigest) -> Vec<&Caller> {
        let matching = self.keys.iter().filter(|(key, _)| *key == digest);
        matching.map(|(_, caller)| caller).collect()
    }
}

fn shown_key(headers: &HeaderMap) -> Option<&str> {
    let key = if headers.contains_key(AUTHORIZATION) {
        bearer_token(headers)
    } else {
        single_value(headers, &API_KEY)
    };
    key.filter(|key| !key.is_empty())
}

impl Default for ApiKeys {
    fn default() -> Self {
        Self::new()
    }
}

impl Authenticator for ApiKeys {
    async fn authenticate(&self, request: &Parts) -> Decision {
        if !has_credential(&request.headers) {
            return Decision::Absent;
        }
        let Some(key) = shown_key(&request.headers) else {
            return Decision::Invalid;
        };
        let digest = KeyDigest::of(key);
        if let [first, ref others @ ..] = self.holders(digest)[..] {
            let is_same = |other: &&Caller| other.key() == first.key() && other.scopes() == first.scopes();
            if others.iter().all(is_same) {
                return Decision::Admit(first.clone());
            }
            tracing::warn!("an API key was given to two different callers, so it admits neither");
            return Decision::Invalid;
        }
        // The store is asked even about a key without the prefix, which would otherwise go on to an issuer.
        let stored = match &self.store {
            Some(store) => store.find(digest).await,
            None => Ok(None),
        };
        match stored {
            Ok(Some(caller)) => Decision::Admit(caller),
            Ok(None) if self.prefix.as_ref().is_some_and(|prefix| !key.starts_with(prefix)) => Decision::Absent,
            Ok(None) => Decision::Invalid,
            Err(error) => {
                tracing::warn!(cause = mcp_core::Error::from(error).to_string(), "the key store failed");
                Decision::Unavailable
            }
        }
    }

    fn recognizes(&self, request: &Parts) -> bool {
        shown_key(&request.headers).is_some_and(|key| {
            self.prefix.as_ref().is_some_and(|prefix| key.starts_with(prefix))
                || !self.holders(KeyDigest::of(key)).is_empty()
        })
    }

    fn challenge(&self, denial: &Denial) -> Option<String> {
        denial
            .required_scopes()
            .is_empty()
            .then(|| format!("ApiKey realm={}", quoted(&self.realm)))
    }
}

impl fmt::Debug for ApiKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiKeys")
            .field("keys", &self.keys.len())
            .field("realm", &self.realm)
            .finish_non_exhaustive()
    }
}
