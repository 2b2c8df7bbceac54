//! An authorization request: who asks, for what, and where the answer goes.

use serde::{Deserialize, Serialize};

use super::clients::OAuthClient;
use super::definition::SignIn;
use super::documents;
use super::error::{Code, FlowError};
use super::params::{Params, with_query};
use super::redirect::Redirect;
use super::secrets::digest;
use crate::auth::oauth::throttle::Sender;

/// These are carried in a cookie, which holds 4 KB.
const MAX_STATE_BYTES: usize = 1024;
const MAX_SCOPE_BYTES: usize = 1024;

/// A SHA-256 in base64url.
const CHALLENGE_BYTES: usize = 43;

/// A client, and a redirect URI that is its own.
pub(super) struct Requester {
    pub(super) client: OAuthClient,
    pub(super) redirect: Redirect,
    /// Whose metadata document describes it, if one does.
    pub(super) document_host: Option<String>,
    /// Whether the operator has registered it.
    pub(super) is_listed: bool,
    pub(super) return_address: ReturnAddress,
    client_digest: String,
}

#[derive(Clone, Deserialize, Serialize)]
pub(super) struct ReturnAddress {
    pub(super) redirect_uri: String,
    state: Option<String>,
}

/// A request that has been checked.
#[derive(Deserialize, Serialize)]
pub(super) struct Authorization {
    pub(super) client_digest: String,
    pub(super) client_name: String,
    pub(super) return_address: ReturnAddress,
    pub(super) challenge: String,
    /// What the user is asked to agree to.
    pub(super) scopes: Vec<String>,
}

impl ReturnAddress {
    /// Each answer names its issuer (RFC 9207).
    pub(super) fn url(&self, issuer: &str, answer: &[(&str, &str)]) -> String {
        let state = self.state.as_deref().map(|state| ("state", state));
        with_query(
            &self.redirect_uri,
            answer.iter().copied().chain(state).chain([("iss", issuer)]),
        )
    }
}

impl SignIn {
    /// The client that is listed under this id, or has registered and got it.
    pub(super) fn known_client(&self, id: &str) -> Option<OAuthClient> {
        let listed = self.settings.clients.get(id).cloned();
        listed.or_else(|| self.open(id).filter(|_| self.settings.takes_any_client))
    }

    pub(super) fn document_host(&self, client_id: &str) -> Option<String> {
        documents::host_of(client_id).filter(|_| self.settings.takes_any_client)
    }

    /// Until this has succeeded, the browser must not be sent anywhere.
    pub(super) async fn requester(&self, params: &Params, sender: Sender) -> Result<Requester, FlowError> {
        let (id, settings) = (params.required("client_id")?, &self.settings);
        let (client, document_host) = match (self.known_client(id), self.document_host(id)) {
            (Some(client), _) => (client, None),
            (None, Some(host)) => (self.shared.documents.get(&settings.http, id, sender).await?, Some(host)),
            (None, None) => return Err(Code::InvalidClient.because("This server does not know the application.")),
        };
        let redirect_uri = match (params.optional("redirect_uri")?, &client.redirect_uris[..]) {
            (None, [only]) => only,
            _ => params.required("redirect_uri")?,
        };
        let unregistered = "The application asked to be answered at an address that it has not registered.";
        let redirect = Redirect::parse(redirect_uri).filter(|redirect| client.redirects_to(redirect));
        let redirect = redirect.ok_or(Code::InvalidRequest.because(unregistered))?;
        let return_address = ReturnAddress {
            redirect_uri: redirect_uri.to_owned(),
            state: bounded(params, "state", MAX_STATE_BYTES)?.map(str::to_owned),
        };
        Ok(Requester {
            client,
            redirect,
            document_host,
            is_listed: settings.clients.contains_key(id),
            return_address,
            client_digest: digest(id),
        })
    }

    /// Its scopes are those that were asked for, and none if that is left to the server.
    pub(super) fn authorization(&self, requester: &Requester, params: &Params) -> Result<Authorization, FlowError> {
        if params.required("response_type")? != "code" {
            return Err(Code::UnsupportedResponseType.because("Only the response type `code` is supported."));
        }
        let challenge = params.required("code_challenge")?;
        let is_base64url = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if params.optional("code_challenge_method")? != Some("S256")
            || challenge.len() != CHALLENGE_BYTES
            || !challenge.bytes().all(is_base64url)
        {
            return Err(Code::InvalidRequest.because("The request needs a PKCE challenge of the method `S256`."));
        }
        self.check_resource(params)?;
        let mut scopes = scopes_in(params)?;
        if scopes.is_empty() {
            scopes.clone_from(&self.settings.resource.initial_scopes);
        }
        Ok(Authorization {
            client_digest: requester.client_digest.clone(),
            client_name: requester.client.name.clone(),
            return_address: requester.return_address.clone(),
            challenge: challenge.to_owned(),
            scopes,
        })
    }

    /// A token is only ever for this resource, so a client that wants one for another is refused (RFC 8707).
    pub(super) fn check_resource(&self, params: &Params) -> Result<(), FlowError> {
        // ChatGPT may add a query.
        let is_ours = |url: &String| {
            self.settings
                .resource
                .url
                .is(url.split_once('?').map_or(url, |(url, _)| url))
        };
        if params.all("resource").iter().all(is_ours) {
            return Ok(());
        }
        Err(Code::InvalidTarget.because(format!("This server issues tokens only for {}.", self.issuer())))
    }
}

/// Without `offline_access`, since every client gets a refresh token.
pub(super) fn scopes_in(params: &Params) -> Result<Vec<String>, FlowError> {
    let mut scopes = Vec::new();
    for scope in bounded(params, "scope", MAX_SCOPE_BYTES)?
        .unwrap_or_default()
        .split_whitespace()
    {
        if scope != "offline_access" && !scopes.iter().any(|earlier| earlier == scope) {
            scopes.push(scope.to_owned());
        }
    }
    Ok(scopes)
}

fn bounded<'a>(params: &'a Params, name: &str, limit: usize) -> Result<Option<&'a str>, FlowError> {
    match params.optional(name)? {
        Some(value) if value.len() > limit => {
            Err(Code::InvalidRequest.because(format!("The request's `{name}` has over {limit} bytes.")))
        }
        value => Ok(value),
    }
}
