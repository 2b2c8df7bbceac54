//! Opaque tokens, which only their issuer can judge (RFC 7662).

mod answers;
mod endpoint;
mod lookups;

use std::sync::Arc;
use std::time::Duration;

use self::answers::Answer;
use self::endpoint::{Credentials, Endpoint};
use self::lookups::Lookups;
use super::claims::Claims;
use super::error::TokenError;
use super::rules::{VerifiedToken, check_times};
use super::signers::Signers;
use super::throttle::Sender;
use super::token::is_jwt;
use super::url::Url;

const DEFAULT_MAX_AGE: Duration = Duration::from_secs(30);
const MAX_TOKEN_SIZE: usize = 8 * 1024;

/// Clones share what the issuer has said, until one of them is told to ask differently.
#[derive(Clone)]
pub(super) struct Introspection {
    /// What the issuer's tokens begin with. Empty if that is not known.
    pub(super) prefix: String,
    pub(super) max_age: Duration,
    url: Option<Url>,
    /// `None` while opaque tokens are not accepted.
    lookups: Option<Arc<Lookups>>,
}

impl Introspection {
    pub(super) fn new() -> Self {
        Self {
            prefix: String::new(),
            max_age: DEFAULT_MAX_AGE,
            url: None,
            lookups: None,
        }
    }

    pub(super) fn set_client(&mut self, id: &str, secret: &str) {
        self.ask_as(Credentials::new(id, secret));
    }

    pub(super) fn set_url(&mut self, url: Url) {
        self.url = Some(url);
        if let Some(lookups) = self.lookups.take() {
            self.ask_as(lookups.endpoint.credentials.clone());
        }
    }

    fn ask_as(&mut self, credentials: Credentials) {
        let endpoint = Endpoint::new(credentials, self.url.clone());
        self.lookups = Some(Arc::new(Lookups::new(endpoint)));
    }

    /// Whether the issuer would be asked about this token.
    pub(super) fn takes(&self, token: &str) -> bool {
        self.lookups.is_some() && token.starts_with(&self.prefix) && !is_jwt(token)
    }

    /// Whether the token shows that it is this issuer's.
    pub(super) fn recognizes(&self, token: &str) -> bool {
        !self.prefix.is_empty() && self.takes(token)
    }

    pub(super) async fn verify<'a>(
        &self,
        token: &str,
        sender: Sender,
        signers: &'a Signers,
        leeway: Duration,
    ) -> Result<VerifiedToken<'a>, TokenError> {
        let lookups = self.lookups.as_ref().ok_or(TokenError::NotJwt)?;
        if !(1..=MAX_TOKEN_SIZE).contains(&token.len()) || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(TokenError::NotToken);
        }
        let claims = match lookups.answer(token, sender, &signers.advertised, self.max_age).await {
            Answer::Active(json) => Claims(serde_json::from_str(&json).or(Err(TokenError::IssuerUnavailable))?),
            Answer::Inactive => return Err(TokenError::Inactive),
            Answer::Unknown => return Err(TokenError::IssuerUnavailable),
        };
        // The issuer has checked the times itself, but its answer may have been kept since.
        let time = |name: &str| match claims.get(name) {
            Some(time) if !time.is_null() => time.as_f64().map(Some).ok_or(TokenError::MalformedTimes),
            _ => Ok(None),
        };
        check_times(time, leeway)?;
        let issuer = match claims.get("iss") {
            Some(named) => named.as_str(),
            None => Some(signers.advertised.name()),
        };
        let signer = issuer.and_then(|name| signers.get(name));
        Ok(VerifiedToken {
            tenant: signer.ok_or(TokenError::WrongIssuer)?.tenant.as_deref(),
            claims,
            media_type: None,
            // Without `username`, all the users of one client would be one caller.
            subject_claims: &["sub", "username", "client_id"],
        })
    }
}
