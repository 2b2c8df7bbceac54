//! The table of settings. A field's name is its key, and its type says how it is read.

use serde::Serialize;
use serde_json::Value;

use super::backend::BackendUrl;
use super::error::ValueError;
use super::secrets::{ApiKey, Secret, StateKeys};
use super::values::{AllowList, DescribedScopes, Host, Origin, Period, Rate, Scopes, Setting, Size, Timeout, Workers};
use crate::guards::Named;

macro_rules! settings {
    ($($key:ident: $type:ty,)*) => {
        #[derive(Clone, Default, Serialize)]
        pub(super) struct ConfigValues {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub(super) $key: Option<$type>,)*
        }

        pub(super) const KEYS: &[&str] = &[$(stringify!($key)),*];

        impl ConfigValues {
            /// `None` if there is no such key.
            pub(super) fn set(&mut self, key: &str, value: &Value) -> Option<Result<(), ValueError>> {
                match key {
                    $(stringify!($key) => Some(Setting::read(value).map(|value| self.$key = Some(value))),)*
                    _ => None,
                }
            }
        }
    };
}

// A stdio server inherits its client's variables, so no key may be, or be spelt like, one of theirs. Hence
// `call_timeout`: `MCP_TIMEOUT` and `MCP_TOOL_TIMEOUT` are Claude Code's.
settings! {
    api_keys: Vec<ApiKey>,
    api_key_scopes: Scopes,
    api_key_prefix: String,
    api_key_realm: String,
    oauth_issuer: String,
    oauth_resource: String,
    oauth_scopes: Scopes,
    oauth_audience: Vec<String>,
    oauth_client_ids: Vec<String>,
    oauth_metadata_url: String,
    oauth_leeway: Period,
    oauth_scope_prefix: String,
    oauth_allow_id_tokens: bool,
    oauth_jwks_url: String,
    oauth_root_certificates: String,
    oauth_tenants: Vec<String>,
    oauth_tenant_issuers: Vec<String>,
    oauth_introspection_client_id: String,
    oauth_introspection_client_secret: Secret,
    oauth_introspection_url: String,
    oauth_introspection_prefix: String,
    oauth_introspection_cache_for: Period,
    oauth_other_issuers: Vec<OtherIssuer>,
    oauth_keep_subjects_of: String,
    sign_in_provider: String,
    sign_in_client_id: String,
    sign_in_client_secret: Secret,
    sign_in_allow: Vec<String>,
    sign_in_scopes: DescribedScopes,
    sign_in_provider_scopes: Scopes,
    sign_in_provider_url: String,
    sign_in_token_lifetime: Timeout,
    outbound_allow: Vec<Origin>,
    allow_unauthenticated: bool,
    require_sign_in: bool,
    challenge_in_results: bool,
    auth_recheck_interval: Timeout,
    allowed_origins: Vec<Origin>,
    allowed_hosts: AllowList<Host>,
    loopback_only: bool,
    rate_limit: Rate,
    rate_limit_fail_open: bool,

    tool_allow: AllowList<String>,
    tool_deny: Vec<String>,
    guards: Vec<Named>,
    output_guards: Vec<Named>,
    state_key: StateKeys,
    backend_url: BackendUrl,

    title: String,
    instructions: String,
    public_instructions: String,
    client_logs: bool,
    cache_lists_for: Period,
    keep_derived_schemas: bool,
    catalog_resource: bool,
    config_resource: bool,

    call_timeout: Timeout,
    answer_timeout: Timeout,
    max_rounds: u32,
    page_size: usize,
    max_result_size: Size,
    max_calls_in_flight: usize,
    max_calls_per_caller: usize,
    max_listeners: usize,
    max_bytes_in_flight: Size,
    max_cached_items: usize,

    task_workers: Workers,
    max_tasks_per_caller: usize,
    max_task_attempts: u32,
    max_task_size: Size,
    max_stored_task_bytes: Size,
    task_lifetime: Timeout,
    task_shutdown_timeout: Period,
    task_fallback_tools: bool,

    max_body_size: Size,
    upload_timeout: Timeout,
    keep_alive: Timeout,
    sessions: bool,
    max_sessions: usize,
    session_idle_timeout: Timeout,

    max_line_size: Size,
    drain_timeout: Period,
}

/// One more OAuth issuer: its URL, or an object of the `oauth_*` settings that are its own.
#[derive(Clone, Serialize)]
pub(super) struct OtherIssuer(pub(super) ConfigValues);

impl Setting for OtherIssuer {
    fn read(value: &Value) -> Result<Self, ValueError> {
        /// These describe the server, so all issuers have them in common.
        const SHARED: [&str; 4] = [
            "oauth_resource",
            "oauth_metadata_url",
            "oauth_other_issuers",
            "oauth_keep_subjects_of",
        ];

        let mut settings = ConfigValues::default();
        let Some(fields) = value.as_object() else {
            settings.oauth_issuer = Some(String::read(value)?);
            return Ok(Self(settings));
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
        Ok(Self(settings))
    }
}
