//! The authenticator that the `sign_in_*` settings describe.

use super::error::ConfigError;
use super::fluent::Fluent;
use super::oauth::{has_any, wrong};
use super::settings::ConfigValues;
use super::spelling::Spelling;
use super::values::Timeout;
use crate::auth::SignIn;

pub(super) fn authenticator(settings: &ConfigValues, spell: Spelling) -> Result<Option<SignIn>, ConfigError> {
    if !has_any(settings, "sign_in_") {
        return Ok(None);
    }
    let (Some(resource), Some(provider), Some(id), Some(secret)) = (
        &settings.oauth_resource,
        &settings.sign_in_provider,
        &settings.sign_in_client_id,
        &settings.sign_in_client_secret,
    ) else {
        let [resource, provider, id, secret] = [
            "oauth_resource",
            "sign_in_provider",
            "sign_in_client_id",
            "sign_in_client_secret",
        ]
        .map(spell);
        return Err(ConfigError::new(format!(
            "signing in needs `{provider}`, `{id}`, `{secret}` and `{resource}`, this server's public URL"
        )));
    };
    let Some(rules) = settings.sign_in_allow.as_ref().filter(|rules| !rules.is_empty()) else {
        let allow = spell("sign_in_allow");
        return Err(ConfigError::new(format!(
            "signing in needs `{allow}`, which says who may: addresses, `@example.com`, `org:example` or `anyone`"
        )));
    };
    let sign_in = match &*provider.to_ascii_lowercase() {
        "github" => SignIn::github(resource, id, &secret.0),
        "google" => SignIn::google(resource, id, &secret.0),
        _ => SignIn::openid(resource, provider, id, &secret.0),
    };
    let mut sign_in = sign_in
        .map_err(wrong(&["oauth_resource", "sign_in_provider"], spell))?
        .allow(rules)
        .map_err(wrong(&["sign_in_allow"], spell))?
        .provider_scopes(settings.sign_in_provider_scopes.iter().flat_map(|scopes| &scopes.0))
        .map_err(wrong(&["sign_in_provider_scopes"], spell))?;
    if let Some(url) = &settings.sign_in_provider_url {
        sign_in = sign_in
            .provider_url(url)
            .map_err(wrong(&["sign_in_provider_url"], spell))?;
    }
    if let Some(pem) = &settings.oauth_root_certificates {
        sign_in = sign_in
            .root_certificates(pem)
            .map_err(wrong(&["oauth_root_certificates"], spell))?;
    }
    let initial = settings.oauth_scopes.as_ref().map_or(&[][..], |scopes| &scopes.0);
    let described = settings.sign_in_scopes.iter().flat_map(|scopes| &scopes.0);
    Ok(Some(
        sign_in
            .initial_scopes(initial)
            .with(initial, |sign_in, scope| sign_in.scope(scope, ""))
            .with(described, |sign_in, (scope, meaning)| sign_in.scope(scope, meaning))
            .with(
                settings.sign_in_token_lifetime.map(Timeout::get),
                SignIn::access_token_lifetime,
            ),
    ))
}
