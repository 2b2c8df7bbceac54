//! Checks the credential of an open stream again, since it may expire or be revoked long before the stream ends.

use std::sync::Arc;

use http::request::Parts;
use mcp_core::Caller;
use mcp_core::transport::Request;
use tokio::time::sleep;

use super::admission::Admission;
use super::settings::ServiceSettings;
use crate::auth::Decision;

/// The request that opened a stream of notifications, and whom it was opened for.
pub(super) struct Recheck {
    settings: Arc<ServiceSettings>,
    request: Box<Parts>,
    caller: Caller,
}

impl Recheck {
    /// `None` if nobody signed in. Also for a call, which has a timeout, and whose work would be lost if it were cut
    /// short by a token's routine expiry.
    #[inline]
    pub(super) fn of(
        settings: &Arc<ServiceSettings>,
        parts: &Parts,
        admission: &Admission,
        request: &Request,
    ) -> Option<Self> {
        let caller = admission
            .caller
            .as_ref()
            .filter(|caller| caller.subject().is_some() && request.is_stream())?;
        Some(Self {
            settings: settings.clone(),
            request: Box::new(parts.clone()),
            caller: caller.clone(),
        })
    }

    /// Waits until the same request would no longer be admitted as the same caller.
    pub(super) async fn lapse(self) {
        loop {
            sleep(self.settings.auth_recheck_interval).await;
            match self.settings.authenticators.judge(&self.request).await.decision {
                Decision::Admit(caller) if self.is_still(&caller) => {}
                _ => break,
            }
        }
        tracing::debug!("a stream is ended, as its credential is no longer known to be good");
    }

    fn is_still(&self, now: &Caller) -> bool {
        now.key() == self.caller.key() && self.caller.scopes().iter().all(|scope| now.has_scope(scope))
    }
}
