//! The authenticator that takes the front door's word.

use http::request::Parts;
use lambda_http::RequestExt;
use mcp_tower::Caller;
use mcp_tower::auth::{Authenticator, Decision};

use crate::auth::identity::{Identity, IdentityError};

/// Admits the [`Identity`] that the front door established. The [`Caller`] has its subject and scopes,
/// and the identity itself as an extra. A request without one is anonymous.
///
/// Whoever may invoke the function directly writes their own event, and so can claim any identity.
///
/// ```
/// # fn set(server: mcp_tower::Server) -> mcp_tower::McpService {
/// mcp_tower::McpService::new(server).authenticator(mcp_lambda::FromFrontDoor::new())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct FromFrontDoor {
    subject_key: Option<String>,
}

impl FromFrontDoor {
    /// Takes the subject from where each kind of authorizer usually has it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the subject from this key of a Lambda authorizer's context, or from this claim of a token.
    ///
    /// An HTTP API's Lambda authorizer needs this in payload format 2.0, which has no `principalId`.
    pub fn subject_key(mut self, key: impl Into<String>) -> Self {
        self.subject_key = Some(key.into());
        self
    }

    fn identity(&self, request: &Parts) -> Result<Identity, IdentityError> {
        let context = request.request_context_ref().ok_or(IdentityError::Unchecked)?;
        Identity::of(context, self.subject_key.as_deref())
    }
}

impl Authenticator for FromFrontDoor {
    async fn authenticate(&self, request: &Parts) -> Decision {
        match self.identity(request) {
            Ok(identity) => {
                let caller = Caller::new(identity.subject()).with_scopes(identity.scopes());
                Decision::Admit(caller.with_extra(identity))
            }
            Err(IdentityError::Unchecked) => Decision::Absent,
            Err(IdentityError::NoSubject { key, keys }) => {
                tracing::warn!(target: "mcp_tower::lambda",
                    key,
                    ?keys,
                    "the authorizer gave no subject under this key; name another with `FromFrontDoor::subject_key`"
                );
                Decision::Absent
            }
        }
    }

    fn recognizes(&self, request: &Parts) -> bool {
        self.identity(request).is_ok()
    }
}
