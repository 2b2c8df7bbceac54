//! Admits the requests that bear one of its access tokens.

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use mcp_core::transport::RecordStore;
use mcp_core::{Caller, Error};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::connections::{Locator, StoredConnection};
use super::definition::{Sealed, SignIn};
use super::error::LOG_TARGET;
use super::tokens::AccessToken;
use crate::auth::authenticator::{Authenticator, Decision, Denial};
use crate::auth::endpoints::Endpoints;
use crate::auth::headers::bearer_token;

impl SignIn {
    async fn verify(&self, text: &str) -> Result<Option<Caller>, Error> {
        let key = Sha256::digest(text).into();
        if let Some(caller) = self.shared.callers.get(&key) {
            return Ok(Some(caller));
        }
        let (asked, now) = (self.shared.callers.begin_read(), RecordStore::now());
        let Some(token) = self.open::<AccessToken>(text).filter(|token| now < token.expires) else {
            return Ok(None);
        };
        let Some(connection) = self.store()?.get(&token.connection).await? else {
            return Ok(None);
        };
        let AccessToken {
            connection: at,
            mut scopes,
            expires,
        } = token;
        scopes.retain(|scope| connection.scopes.contains(scope));
        let caller = self.caller_of(&connection.user, scopes).with_extra(at.clone());
        #[cfg(feature = "events")]
        let caller = caller.with_extra(mcp_core::internal::Grant(json!(at)));
        let lasts = Duration::from_millis(expires - now);
        self.shared.callers.insert(key, caller.clone(), at.owner, asked, lasts);
        Ok(Some(caller))
    }

    /// Notes that a legacy client has been told to ask for more scopes, if this is one of its callers.
    pub(super) async fn note_step_up(&self, caller: &Caller) {
        let note = |connection: &mut StoredConnection| {
            let now = RecordStore::now();
            // A client that keeps asking costs a write each second at most.
            std::mem::replace(&mut connection.lacked_scope, now) + 1000 < now
        };
        if let (Some(at), Ok(store)) = (caller.extra::<Locator>(), self.store())
            && let Err(error) = store.change(at, note).await
        {
            tracing::warn!(target: LOG_TARGET, cause = error.to_string(), "a step-up could not be noted");
        }
    }

    /// RFC 8414.
    fn metadata(&self) -> Value {
        let (settings, url) = (&self.settings, |name| format!("{}/oauth/{name}", self.issuer()));
        let methods = ["none", "client_secret_basic", "client_secret_post"];
        let scopes: Vec<_> = settings
            .scopes
            .keys()
            .map(String::as_str)
            .chain(["offline_access"])
            .collect();
        let mut metadata = json!({
            "issuer": self.issuer(),
            "authorization_endpoint": url("authorize"),
            "token_endpoint": url("token"),
            "revocation_endpoint": url("revoke"),
            "scopes_supported": scopes,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": methods,
            "revocation_endpoint_auth_methods_supported": methods,
            "authorization_response_iss_parameter_supported": true,
            "client_id_metadata_document_supported": settings.takes_any_client,
        });
        if settings.takes_any_client {
            metadata["registration_endpoint"] = url("register").into();
        }
        metadata
    }
}

fn own_token(request: &Parts) -> Option<&str> {
    bearer_token(&request.headers).filter(|token| token.starts_with(AccessToken::PREFIX))
}

impl Authenticator for SignIn {
    async fn authenticate(&self, request: &Parts) -> Decision {
        let Some(token) = own_token(request) else {
            return Decision::Absent;
        };
        match self.verify(token).await {
            Ok(caller) => caller.map_or(Decision::Invalid, Decision::Admit),
            Err(error) => {
                tracing::warn!(target: LOG_TARGET, cause = error.to_string(), "a token could not be checked");
                Decision::Unavailable
            }
        }
    }

    fn recognizes(&self, request: &Parts) -> bool {
        own_token(request).is_some()
    }

    fn challenge(&self, denial: &Denial) -> Option<String> {
        Some(self.settings.resource.challenge(denial))
    }

    fn endpoints(&self) -> Option<Endpoints> {
        Some(Endpoints(Arc::new(self.clone())))
    }

    fn well_known(&self, name: &str) -> Option<Value> {
        let resource = &self.settings.resource;
        if resource.is_named("oauth-authorization-server", name) {
            return Some(self.metadata());
        }
        resource.metadata(name, self.issuer())
    }
}
