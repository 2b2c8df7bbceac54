//! Authentication and the rate limit, and the headers with which their refusals are answered.

use std::sync::Arc;
use std::time::Duration;

use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{HeaderValue, StatusCode};
use mcp_core::Caller;
use mcp_core::transport::{AdmissionError, Message, Request};

use super::media::Accepts;
use super::response::{self, Response};
use super::settings::Settings;
use crate::auth::{Decision, Judgement, Proof};

/// For authenticators that have no challenge of their own.
const DEFAULT_CHALLENGE: &str = r#"Bearer realm="mcp""#;

/// What a request's headers decide.
#[derive(Default)]
pub(super) struct Admission {
    /// `None` if the service has no authenticator.
    pub(super) caller: Option<Caller>,
    pub(super) refusal: Option<AdmissionError>,
    proof: Proof,
    retry_after: Duration,
}

impl Admission {
    /// Authenticates a request and, unless that refuses it, counts it against the rate limit.
    pub(super) async fn of(settings: &Settings, request: &mut Parts) -> Self {
        let mut this = if settings.authenticators.is_empty() {
            Self::default()
        } else {
            #[cfg(feature = "oauth")]
            if settings.authenticators.has_issuer() {
                let sender = crate::auth::Sender::at(settings.peer(request));
                request.extensions.insert(sender);
            }
            Self::from_judgement(settings, settings.authenticators.judge(request).await)
        };
        if this.refusal.is_none()
            && let Some(limit) = &settings.rate_limit
            && let Err((refusal, wait)) = limit.admit(this.caller.as_ref(), settings.peer(request)).await
        {
            // Others may have used up the address's allowance, and an OAuth client signs in only after a 401.
            let can_sign_in = settings.authenticators.has_issuer() && matches!(this.proof, Proof::Nothing);
            this.refusal = Some(if can_sign_in {
                AdmissionError::Unauthenticated
            } else {
                refusal
            });
            this.retry_after = wait;
        }
        this
    }

    fn from_judgement(settings: &Settings, Judgement { decision, proof }: Judgement) -> Self {
        let (caller, mut refusal) = match decision {
            Decision::Admit(caller) => (caller, None),
            Decision::Absent => (Caller::anonymous(), None),
            Decision::Invalid => (Caller::anonymous(), Some(AdmissionError::Unauthenticated)),
            Decision::Unavailable => (Caller::anonymous(), Some(AdmissionError::Unavailable)),
        };
        if refusal.is_none() && caller.subject().is_none() && !serves_anonymous(settings) {
            refusal = Some(AdmissionError::Unauthenticated);
        }
        Self {
            caller: Some(caller),
            refusal,
            proof,
            retry_after: Duration::ZERO,
        }
    }

    /// Tells the core who is calling, and whether the request is refused.
    pub(super) fn apply(&self, settings: &Arc<Settings>, mut request: Request) -> Request {
        if let Some(caller) = &self.caller {
            request = request.caller(caller.clone());
        }
        if let Some(refusal) = self.refusal {
            request = request.refuse(refusal);
        }
        if settings.challenge_in_results {
            let settings = settings.clone();
            let proof = self.proof.clone();
            let caller = self.caller.clone();
            request = request.challenge_in_result(move |required| {
                let challenges = settings
                    .authenticators
                    .challenges(&proof, caller.as_ref(), required.to_vec());
                challenges.into_iter().filter_map(described).collect()
            });
        }
        request
    }

    /// The response that consists of this reply alone.
    pub(super) fn reply(&self, settings: &Settings, mut reply: Message, accepts: Accepts) -> Response {
        let mut header = None;
        match reply.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                if let Some(challenge) = self.challenge(settings, &reply) {
                    if let Ok(value) = HeaderValue::try_from(&challenge) {
                        header = Some((WWW_AUTHENTICATE, value));
                    }
                    // Repeated in the body, because some gateways rename the header.
                    reply = reply.with_challenge(challenge);
                }
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                let seconds = self.retry_after.as_secs_f64().ceil().max(1.0) as u64;
                header = Some((RETRY_AFTER, seconds.into()));
            }
            _ => {}
        }
        let mut response = if accepts.json {
            response::message(reply)
        } else {
            response::event(reply)
        };
        if let Some((name, value)) = header {
            response.headers_mut().insert(name, value);
        }
        response
    }

    /// Every authenticator's challenge in one header, since a function URL keeps only the first of several.
    fn challenge(&self, settings: &Settings, reply: &Message) -> Option<String> {
        let authenticators = &settings.authenticators;
        let challenges = authenticators.challenges(&self.proof, self.caller.as_ref(), reply.required_scopes());
        if !challenges.is_empty() {
            return Some(challenges.join(", "));
        }
        // RFC 9110, section 15.5.2: a 401 must have a challenge.
        (reply.status() == StatusCode::UNAUTHORIZED).then(|| DEFAULT_CHALLENGE.to_owned())
    }
}

fn serves_anonymous(settings: &Settings) -> bool {
    settings.server.has_public_items() && !settings.requires_sign_in()
}

/// A bearer challenge with the `error_description` that ChatGPT requires. It can act on no other scheme.
fn described(mut challenge: String) -> Option<String> {
    if !challenge.starts_with("Bearer ") {
        return None;
    }
    if !challenge.contains("error_description=") {
        challenge.push_str(r#", error_description="This tool needs more access than was granted""#);
    }
    Some(challenge)
}
