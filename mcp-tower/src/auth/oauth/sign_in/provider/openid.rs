//! OpenID Connect, and what Google adds to it.

use jsonwebtoken::dangerous::insecure_decode;
use mcp_core::Error;
use mcp_core::transport::RecordStore;
use serde_json::Value;

use super::rules::Address;
use crate::auth::oauth::claims::Claims;
use crate::auth::oauth::fetch::with_timeout;
use crate::auth::oauth::issuer::{Issuer, Metadata};

/// How many seconds the provider's clock may be behind.
const LEEWAY: f64 = 60.0;

/// Where a provider is asked, and how.
pub(super) struct ProviderEndpoints {
    pub(super) authorization: String,
    pub(super) token: String,
    /// Empty for GitHub.
    pub(super) user_info: String,
    pub(super) has_offline_access: bool,
    pub(super) takes_basic_auth: bool,
    pub(super) sends_iss: bool,
}

pub(super) async fn discover(issuer: &Issuer) -> Result<ProviderEndpoints, Error> {
    let read = |metadata: &Metadata| {
        let url = |field| issuer.endpoint(metadata, field).map(|url| url.as_str().to_owned());
        let lists = |field, value: &str| Some(metadata.get(field)?.as_array()?.iter().any(|item| item == value));
        Ok(ProviderEndpoints {
            authorization: url("authorization_endpoint")?,
            token: url("token_endpoint")?,
            user_info: url("userinfo_endpoint")?,
            has_offline_access: lists("scopes_supported", "offline_access") == Some(true),
            takes_basic_auth: lists("token_endpoint_auth_methods_supported", "client_secret_basic") != Some(false),
            sends_iss: metadata.get("authorization_response_iss_parameter_supported") == Some(&Value::Bool(true)),
        })
    };
    let discovered = with_timeout(issuer.read_metadata(read)).await;
    Ok(discovered.map_err(|error| format!("the provider's metadata could not be read: {error}"))?)
}

/// The subject of an ID token that is for this client and this sign-in.
///
/// It came straight from the provider's token endpoint, so TLS vouches for it in place of its signature (OpenID Connect
/// Core, section 3.1.3.7).
pub(super) fn subject_of(id_token: &str, issuer: &str, client_id: &str, nonce: &str) -> Result<String, Error> {
    let claims = Claims(
        insecure_decode(id_token)
            .map_err(|_| "the provider's ID token is malformed")?
            .claims,
    );
    let expires = claims.get("exp").and_then(Value::as_f64).unwrap_or(0.0);
    // Google may leave out the scheme.
    let is_issuer = |name| name == issuer || (issuer == "https://accounts.google.com" && name == "accounts.google.com");
    let checks = [
        ("iss", claims.text("iss").is_some_and(is_issuer)),
        ("aud", claims.texts("aud").any(|audience| audience == client_id)),
        ("azp", claims.text("azp").is_none_or(|party| party == client_id)),
        ("nonce", claims.text("nonce") == Some(nonce)),
        ("exp", expires + LEEWAY > (RecordStore::now() / 1000) as f64),
    ];
    if let Some((claim, _)) = checks.iter().find(|(_, holds)| !holds) {
        return Err(format!("the provider's ID token has the wrong `{claim}`").into());
    }
    Ok(claims
        .text("sub")
        .ok_or("the provider's ID token has no `sub`")?
        .to_owned())
}

pub(super) fn verified_address(claims: &Claims, is_google: bool) -> Option<Address<'_>> {
    // Cognito writes it as a string.
    let is_verified = claims
        .get("email_verified")
        .is_some_and(|flag| flag == true || flag == "true");
    let text = claims.text("email").filter(|_| is_verified)?;
    // Anyone can make a personal Google account with their address at work, and keep it after they leave.
    let shows_domain = !is_google || claims.text("hd").is_some() || text.ends_with("@gmail.com");
    Some(Address { text, shows_domain })
}
