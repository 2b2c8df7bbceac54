//! A JWT's issuer, signature and times.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::dangerous::insecure_decode;
use jsonwebtoken::{AlgorithmFamily, Header, TokenData};

use super::claims::Claims;
use super::error::TokenError;
use super::jwk::Key;
use super::rules::{VerifiedToken, check_times};
use super::signers::{Signer, Signers};

/// Whether a token has the form of a signed JWT, whoever signed it and however.
pub(super) fn is_jwt(text: &str) -> bool {
    /// `{"` and the start of a letter, in base64.
    const HEADER_START: &str = "eyJ";

    text.starts_with(HEADER_START) && text.split('.').count() == 3
}

/// A token that is yet to be believed.
pub(super) struct Token<'a> {
    header: Header,
    claims: Claims,
    /// The header and the claims, as they were signed.
    message: &'a str,
    signature: Vec<u8>,
    signer: &'a Signer,
}

impl<'a> Token<'a> {
    /// Turns away what no key could make valid, so that it costs no fetch and is a 401 during an outage too.
    pub(super) fn parse(text: &'a str, signers: &'a Signers) -> Result<Self, TokenError> {
        let TokenData { header, claims } = insecure_decode(text).or(Err(TokenError::NotJwt))?;
        let (message, signature) = text.rsplit_once('.').ok_or(TokenError::NotJwt)?;
        let signature = URL_SAFE_NO_PAD.decode(signature).or(Err(TokenError::NotJwt))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(TokenError::SymmetricAlgorithm);
        }
        // RFC 7515, section 4.1.11: none is understood here.
        if header.crit.is_some() {
            return Err(TokenError::CriticalExtension);
        }
        let claims = Claims(claims);
        let signer = claims.text("iss").and_then(|name| signers.get(name));
        Ok(Self {
            header,
            claims,
            message,
            signature,
            signer: signer.ok_or(TokenError::WrongIssuer)?,
        })
    }

    pub(super) async fn verify(self, leeway: Duration) -> Result<VerifiedToken<'a>, TokenError> {
        let Signer { issuer, keys, tenant } = self.signer;
        let fits = |key: &Key| key.fits(&self.header);
        let keys = keys.get(issuer, fits).await.ok_or(TokenError::IssuerUnavailable)?;
        self.check_signature(&keys)?;
        let time = |name: &str| match self.claims.get(name) {
            Some(time) => time.as_f64().map(Some).ok_or(TokenError::Malformed),
            None => Ok(None),
        };
        time("exp")?.ok_or(TokenError::NoExpiry)?;
        check_times(time, leeway)?;
        Ok(VerifiedToken {
            claims: self.claims,
            media_type: self.header.typ,
            subject_claims: &["sub", "client_id"],
            tenant: tenant.as_deref(),
        })
    }

    fn check_signature(&self, keys: &[Key]) -> Result<(), TokenError> {
        let mut error = TokenError::UnknownKey;
        for key in keys.iter().filter(|key| key.fits(&self.header)) {
            if key.verifies(self.header.alg, self.message.as_bytes(), &self.signature) {
                return Ok(());
            }
            error = TokenError::WrongSignature;
        }
        Err(error)
    }
}
