//! A JWT's issuer, signature and times.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::dangerous::insecure_decode;
use jsonwebtoken::{AlgorithmFamily, Header, TokenData, get_current_timestamp};

use super::claims::Claims;
use super::error::Fault;
use super::jwk::Key;
use super::rules::Genuine;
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
    pub(super) fn parse(text: &'a str, signers: &'a Signers) -> Result<Self, &'static str> {
        const MALFORMED: &str = "it is not a signed JWT";

        let TokenData { header, claims } = insecure_decode(text).or(Err(MALFORMED))?;
        let (message, signature) = text.rsplit_once('.').ok_or(MALFORMED)?;
        let signature = URL_SAFE_NO_PAD.decode(signature).or(Err(MALFORMED))?;
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err("its algorithm is symmetric");
        }
        // RFC 7515, section 4.1.11: none is understood here.
        if header.crit.is_some() {
            return Err("it has a critical extension");
        }
        let claims = Claims(claims);
        let signer = claims.text("iss").and_then(|name| signers.get(name));
        Ok(Self {
            header,
            claims,
            message,
            signature,
            signer: signer.ok_or("it is from another issuer")?,
        })
    }

    pub(super) async fn verify(self, leeway: Duration) -> Result<Genuine<'a>, Fault> {
        let Signer { issuer, keys, tenant } = self.signer;
        let fits = |key: &Key| key.fits(&self.header);
        let keys = keys.get(issuer, fits).await.ok_or(Fault::Unavailable)?;
        self.check_signature(&keys)?;
        self.check_times(leeway)?;
        Ok(Genuine {
            claims: self.claims,
            media_type: self.header.typ,
            subject_claims: &["sub", "client_id"],
            tenant: tenant.as_deref(),
        })
    }

    fn check_signature(&self, keys: &[Key]) -> Result<(), &'static str> {
        let mut fault = "the issuer has no key with its id and algorithm";
        for key in keys.iter().filter(|key| key.fits(&self.header)) {
            if key.verifies(self.header.alg, self.message.as_bytes(), &self.signature) {
                return Ok(());
            }
            fault = "its signature is wrong";
        }
        Err(fault)
    }

    fn check_times(&self, leeway: Duration) -> Result<(), &'static str> {
        let time = |name| {
            let seconds = self.claims.get(name).map(|time| time.as_f64().ok_or("it is malformed"));
            seconds.transpose()
        };
        let (now, leeway) = (get_current_timestamp() as f64, leeway.as_secs_f64());
        if time("exp")?.ok_or("it has no expiry")? < now - leeway {
            return Err("it has expired");
        }
        if time("nbf")?.is_some_and(|start| start > now + leeway) {
            return Err("it is not valid yet");
        }
        Ok(())
    }
}
