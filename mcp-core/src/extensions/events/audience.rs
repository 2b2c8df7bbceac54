//! Whom an event is for.

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::backend::Job;
use crate::backend::owner::{caller_digest, short_digest, tenant_digest};
use crate::handler::caller::Caller;

/// Whom an event is for. Of those, only callers who may use its type hear of it.
#[derive(Clone, Debug)]
pub struct Audience(pub(super) Digests);

/// As a job's head has them. Both are empty for everyone, and the caller's for a whole tenant.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Digests {
    pub(super) tenant: String,
    pub(super) caller: String,
}

impl Audience {
    /// Every subscriber, in every tenant.
    pub fn everyone() -> Self {
        Self(Digests::default())
    }

    /// The callers of one tenant.
    pub fn tenant(tenant: impl AsRef<str>) -> Self {
        Self(Digests {
            tenant: tenant_digest(Some(tenant.as_ref())),
            caller: String::new(),
        })
    }

    /// Callers with this one's tenant and subject. If it is anonymous, that is nobody.
    pub fn caller(caller: &Caller) -> Self {
        Self(Digests {
            tenant: tenant_digest(caller.tenant()),
            caller: caller_digest(Some(caller)),
        })
    }

    /// Those that a caller is among, from the widest.
    pub(super) fn all_of(caller: &Caller) -> impl Iterator<Item = Self> {
        let own = caller.subject().map(|_| Self::caller(caller));
        [Some(Self::everyone()), caller.tenant().map(Self::tenant), own]
            .into_iter()
            .flatten()
    }

    pub(super) fn is_everyone(&self) -> bool {
        self.0.tenant.is_empty() && self.0.caller.is_empty()
    }

    /// A label that all of its subscriptions to one type have.
    pub(super) fn label(&self, name: &str) -> String {
        match &*self.0.caller {
            "" => Job::tool_label(&self.0.tenant, name),
            caller => Job::caller_label(caller),
        }
    }

    /// Names the events of one type for this audience.
    pub(super) fn topic(&self, name: &str) -> String {
        short_digest(json!([name, self.0.tenant, self.0.caller]))
    }
}
