//! The table of settings. A field's name is its key, and the function after its type reads it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::backend::{BackendUrl, backend_url};
use super::error::ValueError;
use super::secrets::{ApiKey, Secret, api_key, secret, state_keys};
use super::values::{
    Period, Rate, allow_list, count, count_or_zero, described_scopes, flag, guard, host, list, origin, period, rate,
    scopes, size, text, timeout,
};
use crate::guards::Named;

macro_rules! settings {
    ($($key:ident: $type:ty = $read:expr,)*) => {
        #[derive(Clone, Default, Serialize)]
        pub(super) struct ConfigValues {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub(super) $key: Option<$type>,)*
        }

        pub(super) const KEYS: &[&str] = &[$(stringify!($key)),*];

        impl ConfigValues {
            /// `None` if there is no such key.
            pub(super) fn set(&mut self, key: &str, value: &Value) -> Option<Result<(), ValueError>> {
                match key {
                    $(stringify!($key) => Some($read(value).map(|value| self.$key = Some(value))),)*
                    _ => None,
                }
            }
        }
    };
}

// A stdio server inherits its client's variables, so no key may be, or be spelt like, one of theirs. Hence
// `call_timeout`: `MCP_TIMEOUT` and `MCP_TOOL_TIMEOUT` are Claude Code's.
settings! {
    api_keys: Vec<ApiKey> = list(api_key),
    api_key_scopes: Vec<String> = scopes,
    api_key_prefix: String = text,
    api_key_realm: String = text,
    oauth_issuer: String = text,
    oauth_resource: String = text,
    oauth_scopes: Vec<String> = scopes,
    oauth_audience: Vec<String> = list(text),
    oauth_client_ids: Vec<String> = list(text),
    oauth_metadata_url: String = text,
    oauth_leeway: Period = period,
    oauth_scope_prefix: String = text,
    oauth_allow_id_tokens: bool = flag,
    oauth_jwks_url: String = text,
    oauth_root_certificates: String = text,
    oauth_tenants: Vec<String> = list(text),
    oauth_tenant_issuers: Vec<String> = list(text),
    oauth_introspection_client_id: String = text,
    oauth_introspection_client_secret: Secret = secret,
    oauth_introspection_url: String = text,
    oauth_introspection_prefix: String = text,
    oauth_introspection_cache_for: Period = period,
    oauth_other_issuers: Vec<ConfigValues> = list(other_issuer),
    oauth_keep_subjects_of: String = text,
    sign_in_provider: String = text,
    sign_in_client_id: String = text,
    sign_in_client_secret: Secret = secret,
    sign_in_allow: Vec<String> = list(text),
    sign_in_scopes: BTreeMap<String, String> = described_scopes,
    sign_in_provider_scopes: Vec<String> = scopes,
    sign_in_provider_url: String = text,
    sign_in_token_lifetime: Period = timeout,
    outbound_allow: Vec<String> = list(origin),
    allow_unauthenticated: bool = flag,
    require_sign_in: bool = flag,
    challenge_in_results: bool = flag,
    auth_recheck_interval: Period = timeout,
    allowed_origins: Vec<String> = list(origin),
    allowed_hosts: Vec<String> = allow_list(host),
    loopback_only: bool = flag,
    rate_limit: Rate = rate,
    rate_limit_fail_open: bool = flag,

    tool_allow: Vec<String> = allow_list(text),
    tool_deny: Vec<String> = list(text),
    guards: Vec<Named> = list(guard),
    output_guards: Vec<Named> = list(guard),
    state_key: Vec<Secret> = state_keys,
    backend_url: BackendUrl = backend_url,

    title: String = text,
    instructions: String = text,
    public_instructions: String = text,
    client_logs: bool = flag,
    cache_lists_for: Period = period,
    keep_derived_schemas: bool = flag,
    catalog_resource: bool = flag,
    config_resource: bool = flag,

    call_timeout: Period = timeout,
    answer_timeout: Period = timeout,
    max_rounds: u32 = count,
    page_size: usize = count,
    max_result_size: usize = size,
    max_calls_in_flight: usize = count,
    max_calls_per_caller: usize = count,
    max_listeners: usize = count,
    max_bytes_in_flight: usize = size,
    max_cached_items: usize = count,

    task_workers: usize = count_or_zero,
    max_tasks_per_caller: usize = count,
    max_task_attempts: u32 = count,
    max_task_size: usize = size,
    max_stored_task_bytes: usize = size,
    task_lifetime: Period = timeout,
    task_shutdown_timeout: Period = period,
    task_fallback_tools: bool = flag,

    max_body_size: usize = size,
    upload_timeout: Period = timeout,
    keep_alive: Period = timeout,
    sessions: bool = flag,
    max_sessions: usize = count,
    session_idle_timeout: Period = timeout,

    max_line_size: usize = size,
    drain_timeout: Period = period,
}

/// One more OAuth issuer: its URL, or an object of the `oauth_*` settings that are its own.
fn other_issuer(value: &Value) -> Result<ConfigValues, ValueError> {
    /// These describe the server, so all issuers have them in common.
    const SHARED: [&str; 4] = [
        "oauth_resource",
        "oauth_metadata_url",
        "oauth_other_issuers",
        "oauth_keep_subjects_of",
    ];

    let mut settings = ConfigValues::default();
    let Some(fields) = value.as_object() else {
        settings.oauth_issuer = Some(text(value)?);
        return Ok(settings);
    };
    for (key, value) in fields {
        let is_own = key.starts_with("oauth_") && !SHARED.contains(&key.as_str());
        match settings.set(key, value) {
            Some(read) if is_own => read.map_err(|error| ValueError::InField(key.clone(), error.into()))?,
            _ => return Err(ValueError::UnknownIssuerField(key.escape_debug().to_string())),
        }
    }
    if settings.oauth_issuer.is_none() {
        return Err(ValueError::MissingField("oauth_issuer"));
    }
    Ok(settings)
}
