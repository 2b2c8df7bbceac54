//! A session's id. With a backend it holds the outcome of the handshake, so that nothing need be stored.
//!
//! Format 1 is `s1.` and then, in unpadded base64url, the JSON of [`Token`], sealed with the state keys to the server's
//! name.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderValue;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::backend::owner::caller_digest;
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::questions::random;
use crate::protocol::{AdmissionError, Capability};
use crate::support::json;

pub(super) const PREFIX: &str = "s1.";

const NAME_BYTES: usize = 24;

/// An id travels in a header of every request, and proxies allow those only a few kilobytes.
const MAX_CAPABILITIES_BYTES: usize = 1024;

#[derive(Deserialize, Serialize)]
pub(super) struct Token {
    pub(super) name: String,
    /// The digest of the caller that opened the session.
    pub(super) caller: String,
    pub(super) revision: String,
    pub(super) capabilities: Value,
    /// Set if the session may have a record, which expires then too.
    pub(super) expires: Option<u64>,
}

pub(super) fn random_name() -> Result<String, Error> {
    Ok(URL_SAFE_NO_PAD.encode(random::<NAME_BYTES>()?))
}

pub(super) fn header(id: String) -> Option<HeaderValue> {
    let mut id = HeaderValue::try_from(id).ok()?;
    id.set_sensitive(true);
    Some(id)
}

/// Someone else's session is like one that never was, except that its id is no substitute for a credential.
pub(super) fn check_caller(opener: &str, caller: Option<&Caller>) -> Result<(), AdmissionError> {
    match caller.and_then(Caller::key) {
        _ if opener == caller_digest(caller) => Ok(()),
        Some(_) => Err(AdmissionError::UnknownSession),
        None => Err(AdmissionError::Unauthenticated),
    }
}

/// The capabilities as they were declared or, if those are too long, the ones that the server acts on.
pub(super) fn fit_capabilities(capabilities: &str) -> Value {
    let fits = |value: &Value| value.to_string().len() <= MAX_CAPABILITIES_BYTES;
    let declared = json::parse(capabilities).unwrap_or_default();
    if fits(&declared) {
        return declared;
    }
    let mut kept = json!({});
    for capability in Capability::ALL.into_iter().filter(|each| each.is_in(&declared)) {
        for (name, modes) in capability.required().as_object().into_iter().flatten() {
            kept[name] = kept.get(name).cloned().unwrap_or_else(|| json!({}));
            for (mode, settings) in modes.as_object().into_iter().flatten() {
                kept[name][mode] = settings.clone();
            }
        }
    }
    let mut with_extensions = kept.clone();
    with_extensions["extensions"] = declared["extensions"].clone();
    if fits(&with_extensions) { with_extensions } else { kept }
}
