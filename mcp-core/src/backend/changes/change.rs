//! What can change.

use serde::{Deserialize, Serialize};

use crate::handler::caller::Caller;

/// Something that clients may want to fetch again.
///
/// For a [`Broadcast`](crate::Broadcast) it serializes as `{"kind": "tools"}`, `{"kind": "resource", "uri": "…"}` or
/// `{"kind": "addressed", "to": …, "change": …}`. Ignore one that does not deserialize: it is a kind that a later
/// version added.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", content = "uri", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The list of resources or of their templates.
    Resources,
    /// The list of event types.
    Events,
    /// The contents of the resource at this URI.
    Resource(String),
    /// A change that only some may hear of, from [`for_tenant`](Self::for_tenant) or [`for_caller`](Self::for_caller).
    #[serde(untagged)]
    Addressed(Box<Addressed>),
}

/// A [`Change`] with its audience.
//
// It is a kind of its own rather than a field, so that a version without audiences drops it and does not tell everyone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Addressed {
    kind: Kind,
    to: Audience,
    change: Change,
}

/// The tag of an [`Addressed`]. It is a field because serde does not check a struct's own tag when it reads one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Addressed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Audience {
    Tenant(String),
    Caller {
        tenant: Option<String>,
        subject: Option<String>,
    },
}

impl Audience {
    fn has(&self, caller: &Caller) -> bool {
        match self {
            Self::Tenant(tenant) => caller.tenant() == Some(tenant),
            Self::Caller { tenant, subject } => {
                subject.is_some() && caller.who() == (tenant.as_deref(), subject.as_deref())
            }
        }
    }
}

impl Change {
    /// Only this tenant's callers hear of it.
    #[must_use]
    pub fn for_tenant(self, tenant: impl Into<String>) -> Self {
        self.addressed(Audience::Tenant(tenant.into()))
    }

    /// Only callers with this one's tenant and subject hear of it. If it is anonymous, nobody does.
    #[must_use]
    pub fn for_caller(self, caller: &Caller) -> Self {
        self.addressed(Audience::Caller {
            tenant: caller.tenant().map(str::to_owned),
            subject: caller.subject().map(str::to_owned),
        })
    }

    fn addressed(self, to: Audience) -> Self {
        Self::Addressed(Box::new(Addressed {
            kind: Kind::Addressed,
            to,
            change: self,
        }))
    }

    /// The change without its audience, if `caller` is among that.
    pub(crate) fn as_heard_by(&self, caller: &Caller) -> Option<&Self> {
        match self {
            Self::Addressed(addressed) if addressed.to.has(caller) => addressed.change.as_heard_by(caller),
            Self::Addressed(_) => None,
            plain => Some(plain),
        }
    }

    pub(crate) fn method(&self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources => "notifications/resources/list_changed",
            Self::Events => "notifications/events/list_changed",
            Self::Resource(_) => "notifications/resources/updated",
            Self::Addressed(addressed) => addressed.change.method(),
        }
    }

    pub(crate) fn uri(&self) -> Option<&str> {
        if let Self::Resource(uri) = self {
            Some(uri)
        } else {
            None
        }
    }
}
