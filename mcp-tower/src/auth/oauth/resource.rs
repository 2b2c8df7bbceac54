//! What clients are told of this server: its metadata (RFC 9728), its challenges (RFC 6750), and its scopes' names.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::url::Url;
use crate::auth::authenticator::Denial;
use crate::auth::chain::{ISSUERS, METADATA};
use crate::auth::headers::quoted;

/// OpenID Connect's scopes, which belong to no resource.
const STANDARD_SCOPES: [&str; 6] = ["openid", "profile", "email", "address", "phone", OFFLINE_ACCESS];

/// Asks for a refresh token. That is the client's own choice, so the specification has a server never name it.
const OFFLINE_ACCESS: &str = "offline_access";

#[derive(Clone)]
pub(super) struct Resource {
    pub(super) url: Url,
    pub(super) metadata_url: String,
    pub(super) initial_scopes: Vec<String>,
    pub(super) scope_prefix: String,
}

impl Resource {
    pub(super) fn new(url: Url) -> Self {
        Self {
            metadata_url: url.well_known(METADATA),
            url,
            initial_scopes: Vec::new(),
            scope_prefix: String::new(),
        }
    }

    /// A token's scope as items name it.
    pub(super) fn short_scope<'a>(&self, scope: &'a str) -> &'a str {
        scope.strip_prefix(&self.scope_prefix).unwrap_or(scope)
    }

    /// A scope as a client must ask for it.
    fn full_scope(&self, scope: &str) -> String {
        let is_full = scope.starts_with(&self.scope_prefix) || scope.contains("://");
        if is_full || STANDARD_SCOPES.contains(&scope) {
            scope.to_owned()
        } else {
            format!("{}{scope}", self.scope_prefix)
        }
    }

    /// What a client must ask for to gain the `wanted` scopes and keep those that its token holds, each once.
    fn scopes_to_ask_for(&self, wanted: &[String], held: &[String]) -> Vec<String> {
        let mut scopes: Vec<_> = wanted.iter().map(|scope| self.full_scope(scope)).collect();
        // Where tokens have the prefix, as Cognito's do, a scope without it is not this server's.
        if held.iter().any(|scope| scope.starts_with(&self.scope_prefix)) {
            scopes.extend_from_slice(held);
        } else {
            scopes.extend(held.iter().map(|scope| self.full_scope(scope)));
        }
        let mut seen = HashSet::new();
        scopes.retain(|scope| scope != OFFLINE_ACCESS && seen.insert(scope.clone()));
        scopes
    }

    pub(super) fn challenge(&self, denial: &Denial) -> String {
        let (error, wanted) = match denial.required_scopes() {
            // RFC 6750, section 3.1: a request with no credential gets no error code.
            [] => (
                denial.had_credential().then_some("invalid_token"),
                &*self.initial_scopes,
            ),
            required => (Some("insufficient_scope"), required),
        };
        let mut parameters = Vec::new();
        if let Some(error) = error {
            parameters.push(format!("error={}", quoted(error)));
        }
        parameters.push(format!("resource_metadata={}", quoted(&self.metadata_url)));
        let scopes = self.scopes_to_ask_for(wanted, denial.held_scopes());
        if !scopes.is_empty() {
            parameters.push(format!("scope={}", quoted(&scopes.join(" "))));
        }
        format!("Bearer {}", parameters.join(", "))
    }

    /// A document's name may be followed by the resource's whole path, by none of it, or by its part below a gateway's
    /// stage.
    pub(super) fn is_named(&self, document: &str, name: &str) -> bool {
        let path = name.strip_prefix(document).map(|path| path.trim_end_matches('/'));
        path.is_some_and(|path| path.is_empty() || (path.starts_with('/') && self.url.path().ends_with(path)))
    }

    /// The metadata, if this is one of its well-known names.
    pub(super) fn metadata(&self, name: &str, issuer: &str) -> Option<Value> {
        if !self.is_named(METADATA, name) {
            return None;
        }
        let mut metadata = json!({
            "resource": self.url.as_str(),
            ISSUERS: [issuer],
            "bearer_methods_supported": ["header"],
        });
        let scopes = self.scopes_to_ask_for(&self.initial_scopes, &[]);
        if !scopes.is_empty() {
            metadata["scopes_supported"] = json!(scopes);
        }
        Some(metadata)
    }
}

/// The scopes in these texts, each of which may name several.
pub(super) fn split_scopes(lists: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
    let mut scopes = Vec::new();
    for list in lists {
        scopes.extend(list.as_ref().split_whitespace().map(String::from));
    }
    scopes
}
