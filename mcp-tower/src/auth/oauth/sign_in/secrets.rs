//! Random text, and digests that are compared in constant time.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_core::Error;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// 256 bits in base64url, which is also a verifier for PKCE.
pub(super) fn random() -> Result<String, Error> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| format!("no randomness: {error}"))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

/// The SHA-256 in base64url, which is also PKCE's challenge.
pub(super) fn digest(text: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(text))
}

pub(super) fn has_digest(text: &str, expected: &str) -> bool {
    digest(text).as_bytes().ct_eq(expected.as_bytes()).into()
}
