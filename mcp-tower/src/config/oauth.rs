//! The authenticators that the `oauth_*` settings describe.

use super::error::ConfigError;
use super::fluent::Fluent;
use super::settings::ConfigValues;
use super::spelling::Spelling;
use crate::auth::{OAuth, OAuthError};

/// These describe the server, so a sign-in reads them too.
const SHARED_WITH_SIGN_IN: [&str; 3] = ["oauth_resource", "oauth_scopes", "oauth_root_certificates"];

/// One for each issuer.
pub(super) fn authenticators(settings: &ConfigValues, spell: Spelling) -> Result<Vec<OAuth>, ConfigError> {
    let has_sign_in = !given_keys(settings, "sign_in_").is_empty();
    let is_for_sign_in = |key: &String| has_sign_in && SHARED_WITH_SIGN_IN.contains(&key.as_str());
    if given_keys(settings, "oauth_").iter().all(is_for_sign_in) {
        return Ok(Vec::new());
    }
    let mut all = vec![authenticator(settings, spell)?];
    let others = spell("oauth_other_issuers");
    for (number, own) in (1..).zip(settings.oauth_other_issuers.iter().flatten()) {
        let whole = ConfigValues {
            oauth_resource: settings.oauth_resource.clone(),
            oauth_metadata_url: settings.oauth_metadata_url.clone(),
            ..own.clone()
        };
        let in_item = |mistake| format!("`{others}` has an item (number {number}) in which {mistake}");
        match authenticator(&whole, str::to_owned) {
            Ok(oauth) => all.push(oauth),
            Err(ConfigError(mistakes)) => return Err(ConfigError(mistakes.into_iter().map(in_item).collect())),
        }
    }
    if share_opaque_tokens(issuers(settings)) {
        return Err(ConfigError::new(format!(
            "`{others}` leaves it unclear whose an opaque token is; give all but one issuer an \
             `oauth_introspection_prefix`, none of which begins with another"
        )));
    }
    if issuers(settings).any(|issuer| shares_tokens_with_keys(issuer, settings)) {
        let [keys, key_prefix, token_prefix] = ["api_keys", "api_key_prefix", "oauth_introspection_prefix"].map(spell);
        return Err(ConfigError::new(format!(
            "a mistyped key of `{keys}` could not be told from an opaque token, and would be sent to the issuer; set \
             `{key_prefix}`, or a `{token_prefix}` that no key begins with"
        )));
    }
    // With one issuer it may name a former one, so that the users of the issuer that is left do not take over its names.
    if let Some(kept) = &settings.oauth_keep_subjects_of
        && all.len() > 1
        && !issuers(settings).any(|own| own.oauth_issuer.as_ref() == Some(kept))
    {
        let kept = spell("oauth_keep_subjects_of");
        return Err(ConfigError::new(format!(
            "`{kept}` must be one of the issuers, letter for letter"
        )));
    }
    Ok(all)
}

/// The settings of each issuer.
fn issuers(settings: &ConfigValues) -> impl Iterator<Item = &ConfigValues> {
    settings.oauth_other_issuers.iter().flatten().chain([settings])
}

/// Whether one credential could be meant as an API key or as an opaque token of this issuer.
fn shares_tokens_with_keys(issuer: &ConfigValues, settings: &ConfigValues) -> bool {
    let (Some(keys), Some(_)) = (&settings.api_keys, &issuer.oauth_introspection_client_id) else {
        return false;
    };
    match &issuer.oauth_introspection_prefix {
        Some(prefix) => keys.iter().any(|key| key.starts_with(prefix)),
        None => settings.api_key_prefix.is_none(),
    }
}

/// Whether one opaque token could be meant for two of these issuers.
fn share_opaque_tokens<'a>(issuers: impl Iterator<Item = &'a ConfigValues>) -> bool {
    let introspecting = issuers.filter(|own| own.oauth_introspection_client_id.is_some());
    let mut prefixes: Vec<_> = introspecting
        .map(|own| own.oauth_introspection_prefix.as_deref())
        .collect();
    // Sorted, a prefix comes just before one that begins with it.
    prefixes.sort_unstable();
    prefixes.windows(2).any(|pair| match pair {
        [Some(short), Some(long)] => long.starts_with(short),
        _ => pair == [None, None],
    })
}

/// The keys that begin like this, of the settings that were given.
pub(super) fn given_keys(settings: &ConfigValues, start: &str) -> Vec<String> {
    let given = serde_json::to_value(settings).unwrap_or_default();
    let keys = given.as_object().into_iter().flat_map(|given| given.keys());
    keys.filter(|key| key.starts_with(start)).cloned().collect()
}

fn authenticator(settings: &ConfigValues, spell: Spelling) -> Result<OAuth, ConfigError> {
    let (Some(issuer), Some(resource)) = (&settings.oauth_issuer, &settings.oauth_resource) else {
        let [issuer, resource] = ["oauth_issuer", "oauth_resource"].map(spell);
        return Err(ConfigError::new(format!(
            "OAuth needs both `{issuer}` and `{resource}`, this server's public URL"
        )));
    };
    let oauth = OAuth::new(issuer, resource)
        .map_err(caused_by(&["oauth_issuer", "oauth_resource"], spell))?
        .with(&settings.oauth_scopes, OAuth::initial_scopes)
        .with(&settings.oauth_scope_prefix, OAuth::scope_prefix)
        .with(settings.oauth_audience.iter().flatten(), OAuth::audience)
        .with(&settings.oauth_client_ids, OAuth::client_ids)
        .when(settings.oauth_allow_id_tokens, OAuth::allow_id_tokens)
        .with_period(settings.oauth_leeway, OAuth::leeway)
        .try_with(settings.oauth_metadata_url.as_deref(), OAuth::metadata_url)
        .map_err(caused_by(&["oauth_metadata_url"], spell))?
        .try_with(settings.oauth_jwks_url.as_deref(), OAuth::jwks_url)
        .map_err(caused_by(&["oauth_jwks_url"], spell))?
        .try_with(settings.oauth_root_certificates.as_deref(), OAuth::root_certificates)
        .map_err(caused_by(&["oauth_root_certificates"], spell))?;
    with_introspection(with_tenants(oauth, settings, spell)?, settings, spell)
}

fn with_tenants(oauth: OAuth, settings: &ConfigValues, spell: Spelling) -> Result<OAuth, ConfigError> {
    const KEYS: [&str; 2] = ["oauth_tenant_issuers", "oauth_tenants"];

    match (&settings.oauth_tenant_issuers, &settings.oauth_tenants) {
        (Some(issuers), Some(ids)) => oauth.tenants(issuers, ids).map_err(caused_by(&KEYS, spell)),
        (None, None) => Ok(oauth),
        _ => {
            let [issuers, ids] = KEYS.map(spell);
            Err(ConfigError::new(format!(
                "OAuth's tenants need both `{issuers}` and `{ids}`"
            )))
        }
    }
}

fn with_introspection(oauth: OAuth, settings: &ConfigValues, spell: Spelling) -> Result<OAuth, ConfigError> {
    if given_keys(settings, "oauth_introspection_").is_empty() {
        return Ok(oauth);
    }
    let (Some(id), Some(secret)) = (
        &settings.oauth_introspection_client_id,
        &settings.oauth_introspection_client_secret,
    ) else {
        let [id, secret] = ["oauth_introspection_client_id", "oauth_introspection_client_secret"].map(spell);
        return Err(ConfigError::new(format!(
            "introspection needs both `{id}` and `{secret}`"
        )));
    };
    Ok(oauth
        .try_with(settings.oauth_introspection_url.as_deref(), OAuth::introspection_url)
        .map_err(caused_by(&["oauth_introspection_url"], spell))?
        .introspect(id, &secret.0)
        .with(&settings.oauth_introspection_prefix, OAuth::introspection_prefix)
        .with_period(settings.oauth_introspection_cache_for, OAuth::introspection_cache_for))
}

/// Words an error that one of these settings caused.
pub(super) fn caused_by(keys: &[&str], spell: Spelling) -> impl FnOnce(OAuthError) -> ConfigError {
    let names: Vec<_> = keys.iter().map(|key| format!("`{}`", spell(key))).collect();
    move |error| ConfigError::new(format!("{} is wrong: {error}", names.join(" or ")))
}
