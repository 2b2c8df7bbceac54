//! The authenticator that the `sign_in_*` settings describe.

use super::error::ConfigError;
use super::fluent::Fluent;
use super::oauth::{caused_by, given_keys};
use super::settings::ConfigValues;
use super::spelling::Spelling;
use crate::auth::SignIn;

pub(super) fn authenticator(settings: &ConfigValues, spell: Spelling) -> Result<Option<SignIn>, ConfigError> {
    if given_keys(settings, "sign_in_").is_empty() {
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
    let initial = settings.oauth_scopes.as_deref().unwrap_or_default();
    let described = settings.sign_in_scopes.iter().flatten();
    let sign_in = sign_in
        .map_err(caused_by(&["oauth_resource", "sign_in_provider"], spell))?
        .allow(rules)
        .map_err(caused_by(&["sign_in_allow"], spell))?
        .provider_scopes(settings.sign_in_provider_scopes.iter().flatten())
        .map_err(caused_by(&["sign_in_provider_scopes"], spell))?
        .try_with(settings.sign_in_provider_url.as_deref(), SignIn::provider_url)
        .map_err(caused_by(&["sign_in_provider_url"], spell))?
        .try_with(settings.oauth_root_certificates.as_deref(), SignIn::root_certificates)
        .map_err(caused_by(&["oauth_root_certificates"], spell))?
        .initial_scopes(initial)
        .with(initial, |sign_in, scope| sign_in.scope(scope, ""))
        .with(described, |sign_in, (scope, meaning)| sign_in.scope(scope, meaning))
        .with_period(settings.sign_in_token_lifetime, SignIn::access_token_lifetime);
    Ok(Some(sign_in))
}
