//! What a client asks of the server directly: to register, to get tokens, and to revoke them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use mcp_core::transport::RecordStore;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::clients::ClientMetadata;
use super::connections::{Locator, StoredConnection};
use super::definition::SignIn;
use super::error::{Code, FlowError, LOG_TARGET};
use super::params::Params;
use super::request::scopes_in;
use super::secrets::{digest, has_digest, random};
use super::tokens::{AccessToken, AuthorizationCode, RefreshToken};
use super::users::Admitted;
use crate::auth::endpoints::Resolver;
use crate::auth::headers::single_value;

/// For how many milliseconds a refresh token that has been replaced still works. Parallel processes of one client share
/// their tokens, and an answer can be lost.
const GRACE: u64 = 60_000;

/// How many rotations within the grace are remembered.
const MAX_ROTATIONS: usize = 16;

/// A refresh this many milliseconds after a refusal for lack of a scope is taken for an attempt to get that scope.
const STEP_UP_WINDOW: u64 = 10_000;

/// A registered client's id holds its metadata, and has to fit in a URL.
const MAX_CLIENT_ID_BYTES: usize = 3000;

/// RFC 7636, section 4.1.
const VERIFIER_BYTES: std::ops::RangeInclusive<usize> = 43..=128;

fn ended() -> FlowError {
    Code::InvalidGrant.because("The code or the token is not valid, has expired, or was revoked. Sign in again.")
}

impl SignIn {
    /// Dynamic registration (RFC 7591). It stores nothing.
    pub(super) fn register(&self, body: &[u8]) -> Result<Value, FlowError> {
        if !self.settings.takes_any_client {
            return Err(Code::AccessDenied.because("This server takes only the clients that its operator has listed."));
        }
        let malformed = Code::InvalidClientMetadata.because("The body must be JSON with a list of `redirect_uris`.");
        let metadata: ClientMetadata = serde_json::from_slice(body).or(Err(malformed))?;
        let mut client = metadata.to_client();
        if client.redirect_uris.is_empty() {
            let rule = "A redirect URI must be `https`, or `http` on loopback, with no fragment and at most 512 bytes.";
            return Err(Code::InvalidRedirectUri.because(rule));
        }
        let method = match metadata.token_endpoint_auth_method.as_deref() {
            Some(method @ ("client_secret_basic" | "client_secret_post")) => method,
            // The default is a secret, but programs that name no method seldom keep one.
            _ if metadata.can_be_public() => "none",
            _ => {
                return Err(
                    Code::InvalidClientMetadata.because("The authentication method must be `none` or a secret.")
                );
            }
        };
        let mut registered = json!({
            "client_id_issued_at": RecordStore::now() / 1000,
            "client_name": client.name,
            "redirect_uris": client.redirect_uris,
            "token_endpoint_auth_method": method,
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
        });
        if method != "none" {
            let secret = random()?;
            client = client.secret(&secret);
            (registered["client_secret"], registered["client_secret_expires_at"]) = (secret.into(), 0.into());
        }
        let id = self.seal(&client)?;
        if id.len() > MAX_CLIENT_ID_BYTES {
            return Err(
                Code::InvalidClientMetadata.because("The name and the redirect URIs may have about 2 KB together.")
            );
        }
        registered["client_id"] = id.into();
        Ok(registered)
    }

    /// The digest of the client's id, once it has shown any secret that it has.
    fn authenticate_client(&self, headers: &HeaderMap, params: &Params) -> Result<String, FlowError> {
        let unknown = || Code::InvalidClient.because("The client is unknown, or its secret is missing or wrong.");
        let basic = basic_credentials(headers);
        let (id, secret) = match (&basic, params.optional("client_id")?) {
            (Some((id, secret)), named) if named.is_none_or(|named| named == id) => (&**id, Some(&**secret)),
            (None, Some(id)) => (id, params.optional("client_secret")?),
            _ => return Err(unknown()),
        };
        let is_proven = match self.known_client(id) {
            Some(client) => client
                .secret_digest
                .is_none_or(|expected| secret.is_some_and(|secret| has_digest(secret, &expected))),
            None => self.document_host(id).is_some(),
        };
        is_proven.then(|| digest(id)).ok_or_else(unknown)
    }

    /// The connection, if it is live and this client's.
    async fn connection_of(&self, at: &Locator, client_digest: &str) -> Result<Option<StoredConnection>, FlowError> {
        let connection = self.store()?.get(at).await?;
        Ok(connection.filter(|connection| connection.client_digest == client_digest))
    }

    pub(super) async fn token(
        &self,
        resolve: Resolver<'_>,
        headers: &HeaderMap,
        form: &[u8],
    ) -> Result<Value, FlowError> {
        let params = Params::parse(form);
        let grant_type = params.required("grant_type")?;
        if !matches!(grant_type, "authorization_code" | "refresh_token") {
            return Err(
                Code::UnsupportedGrantType.because("Only `authorization_code` and `refresh_token` are supported.")
            );
        }
        let client = self.authenticate_client(headers, &params)?;
        self.check_resource(&params)?;
        match grant_type {
            "authorization_code" => self.redeem(&client, &params).await,
            _ => self.refresh(resolve, &client, &params).await,
        }
    }

    async fn redeem(&self, client: &str, params: &Params) -> Result<Value, FlowError> {
        let code: AuthorizationCode = self.open(params.required("code")?).ok_or_else(ended)?;
        let verifier = params.optional("code_verifier")?.unwrap_or_default();
        if !VERIFIER_BYTES.contains(&verifier.len()) || !has_digest(verifier, &code.challenge) {
            return Err(Code::InvalidGrant.because("The `code_verifier` is missing, or is not that of the challenge."));
        }
        if params
            .optional("redirect_uri")?
            .is_some_and(|uri| !has_digest(uri, &code.redirect_digest))
        {
            return Err(Code::InvalidGrant.because("The `redirect_uri` is not that of the authorization request."));
        }
        let at = code.connection;
        self.connection_of(&at, client).await?.ok_or_else(ended)?;
        let redeem = |connection: &mut StoredConnection| {
            connection.refreshed = RecordStore::now();
            std::mem::replace(&mut connection.generation, 1) == 0
        };
        match self.store()?.change(&at, redeem).await? {
            Some(connection) => self.issue(at, connection.generation, connection.scopes),
            None => Err(self.end_for_reuse(&at, "code").await),
        }
    }

    async fn refresh(&self, resolve: Resolver<'_>, client: &str, params: &Params) -> Result<Value, FlowError> {
        let token: RefreshToken = self.open(params.required("refresh_token")?).ok_or_else(ended)?;
        let at = token.connection;
        let connection = self.connection_of(&at, client).await?.ok_or_else(ended)?;
        if !accepts_refresh(&connection, token.generation, RecordStore::now()) {
            return Err(self.end_for_reuse(&at, "refresh token").await);
        }
        let asked = scopes_in(params)?;
        // npm's `sdk` 1 answers a 403 by refreshing, and sends its user back for the scope only if that fails.
        let wants_no_more = !asked.is_empty() && asked.iter().all(|scope| connection.scopes.contains(scope));
        if !wants_no_more && RecordStore::now() < connection.lacked_scope + STEP_UP_WINDOW {
            return Err(Code::InvalidGrant.because("A refresh cannot add a scope. Ask the user for it."));
        }
        if !asked.is_empty()
            && !asked.iter().any(|scope| connection.scopes.contains(scope))
            && !connection.scopes.is_empty()
        {
            return Err(Code::InvalidScope.because("A refresh cannot add a scope. Ask the user for it."));
        }
        let admitted = match self.check_again(resolve, &at, &connection).await {
            Err(error) if error.code == Code::AccessDenied => {
                self.end(&at.owner, Some(&at.id)).await?;
                return Err(ended());
            }
            admitted => admitted?,
        };
        let rotate = |connection: &mut StoredConnection| {
            let now = RecordStore::now();
            let is_accepted = accepts_refresh(connection, token.generation, now);
            // A token in its grace gets the current one, so the family never forks and no sibling loses its own.
            if connection.generation == token.generation {
                connection.generation += 1;
                connection.rotations.insert(0, now);
                connection.rotations.truncate(MAX_ROTATIONS);
            }
            (connection.refreshed, connection.scopes) = (now, admitted.allowed_of(&connection.scopes));
            is_accepted
        };
        let StoredConnection {
            generation, mut scopes, ..
        } = self.store()?.change(&at, rotate).await?.ok_or_else(ended)?;
        scopes.retain(|scope| asked.is_empty() || asked.contains(scope));
        self.issue(at, generation, scopes)
    }

    /// Asks the provider and the application whether the user is still admitted, as the same user.
    async fn check_again(
        &self,
        resolve: Resolver<'_>,
        at: &Locator,
        connection: &StoredConnection,
    ) -> Result<Admitted, FlowError> {
        let caller = match self.provider() {
            Some(provider) => {
                let upstream = self.fresh_upstream(at, connection.upstream.clone()).await?;
                let (subject, claims) = provider.identify(&upstream.access_token).await?;
                self.caller_at_provider(&subject, claims)
            }
            None => {
                let login = connection.login.as_ref().unwrap_or(&connection.user);
                login.to_caller().with_scopes(&connection.scopes)
            }
        };
        let admitted = self.admit(resolve, caller).await?;
        let is_same = admitted.user == connection.user && admitted.owner == at.owner;
        is_same.then_some(admitted).ok_or_else(FlowError::denied)
    }

    /// Either its client or a thief has used it before, and nobody can tell which (RFC 9700, section 4.14.2).
    async fn end_for_reuse(&self, at: &Locator, what: &str) -> FlowError {
        let caller = at.owner.to_caller();
        let (tenant, subject) = (caller.tenant(), caller.subject());
        tracing::warn!(target: LOG_TARGET, tenant, subject, "a {what} was used again, so its connection is ended");
        self.end(&at.owner, Some(&at.id))
            .await
            .map_or_else(FlowError::from, |_| ended())
    }

    fn issue(&self, connection: Locator, generation: u64, scopes: Vec<String>) -> Result<Value, FlowError> {
        let (seconds, scope) = (self.settings.access_token_lifetime.as_secs(), scopes.join(" "));
        let access = AccessToken {
            connection: connection.clone(),
            scopes,
            expires: RecordStore::now() + seconds * 1000,
        };
        Ok(json!({
            "access_token": self.seal(&access)?,
            "token_type": "Bearer",
            "expires_in": seconds,
            "refresh_token": self.seal(&RefreshToken { connection, generation })?,
            "scope": scope,
        }))
    }

    /// Either kind of token ends its whole connection. One that is not valid is no error (RFC 7009, section 2.2).
    pub(super) async fn revoke(&self, headers: &HeaderMap, form: &[u8]) -> Result<Value, FlowError> {
        let params = Params::parse(form);
        let (client, token) = (self.authenticate_client(headers, &params)?, params.required("token")?);
        let access = self.open(token).map(|token: AccessToken| token.connection);
        if let Some(at) = access.or_else(|| self.open(token).map(|token: RefreshToken| token.connection))
            && self.connection_of(&at, &client).await?.is_some()
        {
            self.end(&at.owner, Some(&at.id)).await?;
        }
        Ok(json!({}))
    }
}

/// Whether a refresh token is the current one, or within its grace.
fn accepts_refresh(connection: &StoredConnection, generation: u64, now: u64) -> bool {
    match connection.generation.checked_sub(generation) {
        Some(0) => true,
        Some(behind) => connection
            .rotations
            .get(behind as usize - 1)
            .is_some_and(|replaced| now < replaced + GRACE),
        None => false,
    }
}

/// The id and the secret in an `Authorization: Basic` header (RFC 6749, section 2.3.1).
fn basic_credentials(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = single_value(headers, &AUTHORIZATION)?.split_once(' ')?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (id, secret) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(id), decode(secret)))
}
