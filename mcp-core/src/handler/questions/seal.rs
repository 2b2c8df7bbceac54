//! Seals a call's earlier answers and its journal, so that the client can carry them without reading or changing them.
//!
//! Format 1 is `v1.` and then, in unpadded base64url, a 24-byte nonce and the XChaCha20-Poly1305 ciphertext. The key
//! is the SHA-256 of [`KEY_LABEL`] and the secret. The associated data is the [`digest`] of the format, the caller's
//! subject (or a list of its tenant and subject), the method, the name and the arguments.
//!
//! Format 2 is the same after `v2.`, and has a journal. A release that knows no journals must refuse it, and not repeat
//! what is in it.

use std::sync::OnceLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::handler::error::Error;
use crate::support::json;

const KEY_LABEL: &str = "mcp-tower request state v1";
pub(crate) const MIN_SECRET_BYTES: usize = 32;
const NONCE_BYTES: usize = 24;

/// 132 bits of a digest in base64.
const FINGERPRINT_CHARS: usize = 22;

#[derive(Clone, Copy)]
pub(crate) enum StateFormat {
    Answers,
    WithJournal,
}

impl StateFormat {
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Answers => "v1.",
            Self::WithJournal => "v2.",
        }
    }

    pub(crate) fn of(state: &str) -> Option<Self> {
        [Self::Answers, Self::WithJournal]
            .into_iter()
            .find(|format| state.starts_with(format.prefix()))
    }
}

#[derive(Default)]
pub(crate) struct KeyRing {
    /// The first seals. Any opens.
    configured: Vec<XChaCha20Poly1305>,
    per_process: OnceLock<XChaCha20Poly1305>,
    warning: OnceLock<()>,
}

fn cipher(secret: &[u8]) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(&Sha256::new().chain_update(KEY_LABEL).chain_update(secret).finalize())
}

fn payload<'a>(msg: &'a [u8], binding: &'a str) -> Payload<'a, 'a> {
    let aad = binding.as_bytes();
    Payload { msg, aad }
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| format!("no randomness: {error}"))?;
    Ok(bytes)
}

/// The SHA-256 of a value's compact JSON with its keys sorted, so that a client may reorder them on a retry.
pub(crate) fn digest(mut value: Value) -> String {
    json::round_numbers(&mut value);
    value.sort_all_objects();
    URL_SAFE_NO_PAD.encode(Sha256::digest(value.to_string()))
}

/// Text for the key of a question or a step, which binds it to these arguments.
pub(crate) fn fingerprint(arguments: &str) -> Result<String, Error> {
    let mut digest = digest(json::parse(arguments)?);
    digest.truncate(FINGERPRINT_CHARS);
    Ok(digest)
}

impl KeyRing {
    /// `None` if a secret is too short.
    pub(crate) fn new(secrets: impl IntoIterator<Item: AsRef<[u8]>>) -> Option<Self> {
        let key = |secret: &[u8]| (secret.len() >= MIN_SECRET_BYTES).then(|| cipher(secret));
        let configured = secrets
            .into_iter()
            .map(|secret| key(secret.as_ref()))
            .collect::<Option<_>>()?;
        Some(Self {
            configured,
            ..Self::default()
        })
    }

    pub(crate) fn is_per_process(&self) -> bool {
        self.configured.is_empty()
    }

    /// Encrypts `plain` so that it opens only with the same `binding`. The nonce comes first.
    pub(crate) fn seal(&self, plain: &[u8], binding: &str) -> Result<Vec<u8>, Error> {
        let nonce = random::<NONCE_BYTES>()?;
        let sealed = self.sealing_key()?.encrypt(&nonce.into(), payload(plain, binding));
        Ok([&nonce, sealed.map_err(|_| "the state is too large to seal")?.as_slice()].concat())
    }

    pub(crate) fn open(&self, sealed: &[u8], binding: &str) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let mut keys = self.configured.iter().chain(self.per_process.get());
        keys.find_map(|key| key.decrypt(nonce.into(), payload(sealed, binding)).ok())
    }

    /// Seals a value's JSON, as text in base64url.
    pub(crate) fn seal_value(&self, value: &impl Serialize, binding: &str) -> Result<String, Error> {
        Ok(URL_SAFE_NO_PAD.encode(self.seal(&serde_json::to_vec(value)?, binding)?))
    }

    pub(crate) fn open_value<T: DeserializeOwned>(&self, sealed: &str, binding: &str) -> Option<T> {
        serde_json::from_slice(&self.open(&URL_SAFE_NO_PAD.decode(sealed).ok()?, binding)?).ok()
    }

    /// Seals `plain` as a `requestState`.
    pub(crate) fn seal_state(&self, format: StateFormat, plain: &[u8], binding: &str) -> Result<String, Error> {
        if self.is_per_process() {
            self.warning.get_or_init(|| {
                tracing::warn!(target: "mcp_tower::request",
                    "no state key is set, so this process made its own; behind a load balancer, or across a restart, \
                     calls that ask the user something will fail until `Builder::state_keys` is set"
                );
            });
        }
        Ok([format.prefix(), &URL_SAFE_NO_PAD.encode(self.seal(plain, binding)?)].concat())
    }

    pub(crate) fn open_state(&self, format: StateFormat, state: &str, binding: &str) -> Option<Vec<u8>> {
        self.open(
            &URL_SAFE_NO_PAD.decode(state.strip_prefix(format.prefix())?).ok()?,
            binding,
        )
    }

    fn sealing_key(&self) -> Result<&XChaCha20Poly1305, Error> {
        if let Some(key) = self.configured.first().or(self.per_process.get()) {
            return Ok(key);
        }
        let secret = random::<MIN_SECRET_BYTES>()?;
        Ok(self.per_process.get_or_init(|| cipher(&secret)))
    }
}
