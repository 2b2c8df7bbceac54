//! Authentication and the rate limit.

use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use mcp_core::Caller;
use mcp_core::transport::{AdmissionError, Request};

use super::settings::ServiceSettings;
use crate::auth::{Decision, Judgement, Proof};
use crate::support::util::out_of_line;

/// What a request's headers decide.
#[derive(Default)]
pub(super) struct Admission {
    /// `None` if the service has no authenticator.
    pub(super) caller: Option<Caller>,
    pub(super) error: Option<AdmissionError>,
    proof: Proof,
    pub(super) retry_after: Duration,
}

impl Admission {
    /// Authenticates a request and, unless that refuses it, counts it against the rate limit.
    pub(super) async fn of(settings: &ServiceSettings, request: &mut Parts) -> Self {
        if settings.authenticators.is_empty() && settings.rate_limits.iter().all(Option::is_none) {
            return Self::default();
        }
        out_of_line(Self::decide(settings, request)).await
    }

    async fn decide(settings: &ServiceSettings, request: &mut Parts) -> Self {
        let mut this = if settings.authenticators.is_empty() {
            Self::default()
        } else {
            #[cfg(feature = "oauth")]
            if settings.authenticators.has_issuer() {
                let sender = crate::auth::Sender::new(settings.peer(request), &request.headers);
                request.extensions.insert(sender);
            }
            Self::from_judgement(settings, settings.authenticators.judge(request).await)
        };
        for limit in settings.rate_limits.iter().flatten() {
            if this.error.is_none()
                && let Err((error, wait)) = limit.admit(this.caller.as_ref(), settings.peer(request)).await
            {
                // Others may have used up the address's allowance, and an OAuth client signs in only after a 401.
                let can_sign_in = settings.authenticators.has_issuer() && matches!(this.proof, Proof::Nothing);
                this.error = Some(if can_sign_in {
                    AdmissionError::Unauthenticated
                } else {
                    error
                });
                this.retry_after = wait;
            }
        }
        this
    }

    fn from_judgement(settings: &ServiceSettings, Judgement { decision, proof }: Judgement) -> Self {
        let (caller, mut error) = match decision {
            Decision::Admit(caller) => (caller, None),
            Decision::Absent => (Caller::anonymous(), None),
            Decision::Invalid => (Caller::anonymous(), Some(AdmissionError::Unauthenticated)),
            Decision::Unavailable => (Caller::anonymous(), Some(AdmissionError::Unavailable)),
        };
        if error.is_none() && caller.subject().is_none() && !serves_anonymous(settings) {
            error = Some(AdmissionError::Unauthenticated);
        }
        Self {
            caller: Some(caller),
            error,
            proof,
            retry_after: Duration::ZERO,
        }
    }

    /// Tells the core who is calling, and whether the request is refused.
    #[inline(never)]
    pub(super) fn apply(&self, settings: &Arc<ServiceSettings>, mut request: Request) -> Request {
        if let Some(error) = self.error {
            request = request.refuse(error);
        }
        let Some(caller) = self.caller.clone() else {
            return request;
        };
        let (settings, proof) = (settings.clone(), self.proof.clone());
        request
            .caller(caller.clone())
            .challenger(settings.challenge_in_results, move |required| {
                settings
                    .authenticators
                    .challenges(&proof, Some(&caller), required.to_vec())
            })
    }
}

fn serves_anonymous(settings: &ServiceSettings) -> bool {
    settings.server.has_public_items() && !settings.requires_sign_in()
}
