//! The settings that are never shown.

use std::collections::HashMap;

use mcp_core::Caller;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::error::ValueError;
use super::fluent::Fluent;
use super::values::{Reader, list, scopes, text};
use crate::auth::{ApiKeys, KeyDigest};

const REDACTED: &str = "[redacted]";

const MIN_STATE_KEY_BYTES: usize = 32;

/// The fields of an API key that is written as an object.
const KEY_FIELDS: [&str; 4] = ["key", "subject", "tenant", "scopes"];

/// How many digits of its digest are in the subject of a key that has no name.
const DIGEST_DIGITS: usize = 12;

#[derive(Clone)]
pub(super) struct Secret(pub(super) String);

pub(super) fn secret(value: &Value) -> Result<Secret, ValueError> {
    // A format may have read `0012` as 12, or `no` as false.
    if value.is_number() || value.is_boolean() {
        return Err(ValueError::Expected("text; put it in quotes"));
    }
    let secret = text(value)?;
    if secret == REDACTED || secret.starts_with("${") || secret.starts_with("$(") {
        return Err(ValueError::Placeholder);
    }
    Ok(Secret(secret))
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(REDACTED)
    }
}

impl AsRef<[u8]> for Secret {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

pub(super) fn state_keys(value: &Value) -> Result<Vec<Secret>, ValueError> {
    let keys = list(secret)(value)?;
    if keys.is_empty() || keys.iter().any(|key| key.0.len() < MIN_STATE_KEY_BYTES) {
        return Err(ValueError::ShortStateKey {
            min_bytes: MIN_STATE_KEY_BYTES,
        });
    }
    Ok(keys)
}

/// A key alone, or an object with `key`, `subject`, `tenant` and `scopes`. Who holds keys is not shown either.
#[derive(Clone, Serialize)]
#[serde(transparent)]
pub(super) struct ApiKey {
    key: Secret,
    #[serde(skip)]
    subject: Option<String>,
    #[serde(skip)]
    tenant: Option<String>,
    #[serde(skip)]
    scopes: Option<Vec<String>>,
}

pub(super) fn api_key(value: &Value) -> Result<ApiKey, ValueError> {
    let key = match value.as_object() {
        None => secret(value)?,
        // The stray field is not named: in `{"the-key": "its holder"}` it is the secret.
        Some(fields) if fields.keys().any(|name| !KEY_FIELDS.contains(&name.as_str())) => {
            return Err(ValueError::UnknownKeyField);
        }
        Some(_) => field(value, "key", secret)?.ok_or(ValueError::MissingField("key"))?,
    };
    let api_key = ApiKey {
        key,
        subject: field(value, "subject", text)?,
        tenant: field(value, "tenant", text)?,
        scopes: field(value, "scopes", scopes)?,
    };
    let is_allowed = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\'');
    if !api_key.key.0.bytes().all(is_allowed) {
        return Err(ValueError::BadKeyCharacter);
    }
    Ok(api_key)
}

fn field<T>(object: &Value, name: &str, read: Reader<T>) -> Result<Option<T>, ValueError> {
    let field = object.get(name).map(read).transpose();
    field.map_err(|error| ValueError::InField(name.into(), error.into()))
}

pub(super) fn has_key_of_two_callers(keys: &[ApiKey]) -> bool {
    let mut holders = HashMap::new();
    keys.iter().any(|key| {
        let holder = (&key.subject, &key.tenant, &key.scopes);
        holders.insert(&key.key.0, holder).is_some_and(|other| other != holder)
    })
}

impl ApiKey {
    pub(super) fn starts_with(&self, prefix: &str) -> bool {
        self.key.0.starts_with(prefix)
    }

    /// An unnamed key's subject comes from its digest, so it does not pass to another key when the list changes.
    pub(super) fn add_to(&self, keys: ApiKeys, default_scopes: &[String]) -> ApiKeys {
        let key = &self.key.0;
        let subject = match &self.subject {
            Some(subject) => subject.clone(),
            None => format!("key:{:.DIGEST_DIGITS$}", KeyDigest::of(key).to_string()),
        };
        let caller = Caller::new(subject).with_scopes(self.scopes.as_deref().unwrap_or(default_scopes));
        keys.key(key, caller.with(&self.tenant, Caller::with_tenant))
    }
}
