//! One of an issuer's public keys, and whether it made a signature.
//!
//! jsonwebtoken reads the key, and ring checks the signature. jsonwebtoken would check it with the process's one
//! provider, which is the application's to choose.

use jsonwebtoken::jwk::{Jwk, KeyAlgorithm, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, Header};
use ring::signature::{self, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

const MIN_RSA_BYTES: usize = 2048 / 8;

/// A public key for signatures.
pub(super) struct Key {
    id: Option<String>,
    algorithm: Option<KeyAlgorithm>,
    material: DecodingKey,
}

impl Key {
    /// `None` for a key that is not understood, not for signatures, or not safe. The rest of its set is still used.
    pub(super) fn parse(jwk: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let material = DecodingKey::from_jwk(&jwk).ok()?;
        let about = jwk.common;
        let is_sound = match (material.family(), material.kind()) {
            (AlgorithmFamily::Rsa, DecodingKeyKind::RsaModulusExponent { n, .. }) => n.len() >= MIN_RSA_BYTES,
            (AlgorithmFamily::Ec | AlgorithmFamily::Ed, _) => true,
            // With a published HMAC secret, anyone could sign.
            _ => false,
        };
        let is_for_signatures = about
            .public_key_use
            .is_none_or(|usage| usage == PublicKeyUse::Signature);
        let may_verify = about
            .key_operations
            .is_none_or(|operations| operations.contains(&KeyOperations::Verify));
        if !is_sound || !is_for_signatures || !may_verify {
            return None;
        }
        Some(Self {
            id: about.key_id,
            algorithm: about.key_algorithm,
            material,
        })
    }

    /// Whether a token with this header could be this key's.
    pub(super) fn fits(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.material.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
    }

    /// Whether this key made the signature, with an algorithm that it [`fits`](Self::fits).
    pub(super) fn verifies(&self, algorithm: Algorithm, message: &[u8], signature: &[u8]) -> bool {
        match self.material.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => rsa(algorithm).is_some_and(|parameters| {
                let [n, e] = [n, e].map(|number| without_leading_zeros(number));
                let key = RsaPublicKeyComponents { n, e };
                key.verify(parameters, message, signature).is_ok()
            }),
            DecodingKeyKind::SecretOrDer(point) => on_curve(algorithm)
                .is_some_and(|curve| UnparsedPublicKey::new(curve, point).verify(message, signature).is_ok()),
        }
    }
}

fn rsa(algorithm: Algorithm) -> Option<&'static RsaParameters> {
    Some(match algorithm {
        Algorithm::RS256 => &signature::RSA_PKCS1_2048_8192_SHA256,
        Algorithm::RS384 => &signature::RSA_PKCS1_2048_8192_SHA384,
        Algorithm::RS512 => &signature::RSA_PKCS1_2048_8192_SHA512,
        Algorithm::PS256 => &signature::RSA_PSS_2048_8192_SHA256,
        Algorithm::PS384 => &signature::RSA_PSS_2048_8192_SHA384,
        Algorithm::PS512 => &signature::RSA_PSS_2048_8192_SHA512,
        _ => return None,
    })
}

fn on_curve(algorithm: Algorithm) -> Option<&'static dyn VerificationAlgorithm> {
    Some(match algorithm {
        Algorithm::ES256 => &signature::ECDSA_P256_SHA256_FIXED,
        Algorithm::ES384 => &signature::ECDSA_P384_SHA384_FIXED,
        Algorithm::EdDSA => &signature::ED25519,
        _ => return None,
    })
}

/// Some issuers write a sign byte before a modulus (RFC 7518, section 6.3.1.1), which ring refuses.
fn without_leading_zeros(mut number: &[u8]) -> &[u8] {
    while let [0, rest @ ..] = number {
        number = rest;
    }
    number
}
