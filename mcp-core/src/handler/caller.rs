//! The identity behind a request.

use std::fmt;
use std::sync::{Arc, LazyLock};

use http::Extensions;
use serde::{Deserialize, Serialize};

use crate::handler::error::Error;
use crate::support::limits::Owner;

/// Who is calling. Cloning is cheap.
///
/// ```
/// # use mcp_core as mcp_tower;
/// #[derive(Clone)]
/// struct Plan(u32);
///
/// let caller = mcp_tower::Caller::new("ada").with_scopes(["orders:read"]).with_extra(Plan(7));
/// assert!(caller.has_scope("orders:read"));
/// assert_eq!(caller.extra::<Plan>().map(|plan| plan.0), Some(7));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Caller(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    identity: Identity,
    tenant: Option<String>,
    /// The identity and the tenant as one string. `None` if anonymous.
    key: Option<Arc<str>>,
    owner: Owner,
    scopes: Vec<String>,
    extras: Extensions,
}

/// What a task remembers of its caller. Extras may hold credentials, so they are left out.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct StoredCaller {
    identity: Identity,
    tenant: Option<String>,
    scopes: Vec<String>,
}

impl StoredCaller {
    pub(crate) fn of(Caller(inner): &Caller) -> Self {
        Self {
            identity: inner.identity.clone(),
            tenant: inner.tenant.clone(),
            scopes: inner.scopes.clone(),
        }
    }

    pub(crate) fn restore(&self) -> Caller {
        Caller::of(self.identity.clone(), self.tenant.clone()).with_scopes(&self.scopes)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Identity {
    Anonymous,
    Local,
    Subject(String),
}

impl Identity {
    fn subject(&self) -> Option<&str> {
        match self {
            Self::Anonymous => None,
            Self::Local => Some("local"),
            Self::Subject(subject) => Some(subject),
        }
    }

    /// Rate stores are keyed by this, so its form must not change.
    fn key(&self, tenant: Option<&str>) -> Option<Arc<str>> {
        let subject = self.subject()?;
        Some(match tenant {
            None => format!("caller:{subject}").into(),
            // The length says where the tenant ends, whatever it holds.
            Some(tenant) => format!("tenant:{}:{tenant}:{subject}", tenant.len()).into(),
        })
    }
}

impl Inner {
    /// Brings up to date what follows from the identity and the tenant.
    fn derive_keys(&mut self) {
        self.key = self.identity.key(self.tenant.as_deref());
        self.owner = match self.identity {
            Identity::Local => Owner::SOLE,
            _ => Owner::new(self.tenant.as_deref(), self.key.clone()),
        };
    }
}

static SOLE: Owner = Owner::SOLE;

static ANONYMOUS: LazyLock<Caller> = LazyLock::new(|| Caller::of(Identity::Anonymous, None));

impl Caller {
    fn of(identity: Identity, tenant: Option<String>) -> Self {
        let mut inner = Inner {
            identity,
            tenant,
            key: None,
            owner: Owner::SOLE,
            scopes: Vec::new(),
            extras: Extensions::new(),
        };
        inner.derive_keys();
        Self(Arc::new(inner))
    }

    /// An authenticated caller. Sessions, request state and rate limits belong to the subject, so two callers that
    /// must be kept apart need different ones.
    pub fn new(subject: impl Into<String>) -> Self {
        Self::of(Identity::Subject(subject.into()), None)
    }

    /// Someone who showed no credential.
    pub fn anonymous() -> Self {
        ANONYMOUS.clone()
    }

    /// The user who started this process, as on stdio. Its subject is `local`, and it has every scope.
    pub fn local() -> Self {
        Self::of(Identity::Local, None)
    }

    /// Renames the caller, keeping its scopes and extras: for example, to keep the users of two issuers apart.
    pub fn with_subject(mut self, subject: impl Into<String>) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        inner.identity = Identity::Subject(subject.into());
        inner.derive_keys();
        self
    }

    /// Puts the caller in a tenant, which is then part of who it is: the same subject in another tenant shares no session,
    /// request state, task or allowance with it.
    pub fn with_tenant(mut self, tenant: impl Into<String>) -> Self {
        let inner = Arc::make_mut(&mut self.0);
        inner.tenant = Some(tenant.into());
        inner.derive_keys();
        self
    }

    /// Grants scopes.
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item: Into<String>>) -> Self {
        Arc::make_mut(&mut self.0)
            .scopes
            .extend(scopes.into_iter().map(Into::into));
        self
    }

    /// Takes away every scope that is not among these. Use it where a token may hold more than its user should have.
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// let caller = mcp_tower::Caller::new("ada").with_scopes(["read", "write"]).limit_scopes(["read", "export"]);
    /// assert_eq!(caller.scopes(), ["read"]);
    /// ```
    pub fn limit_scopes(mut self, allowed: impl IntoIterator<Item: Into<String>>) -> Self {
        let allowed: Vec<String> = allowed.into_iter().map(Into::into).collect();
        let inner = Arc::make_mut(&mut self.0);
        if inner.identity == Identity::Local {
            // The local user has every scope without listing any.
            inner.identity = Identity::Subject("local".into());
            inner.scopes = allowed;
            inner.derive_keys();
        } else {
            inner.scopes.retain(|scope| allowed.contains(scope));
        }
        self
    }

    /// Attaches a value, such as a plan or a token's claims. There is one of each type.
    pub fn with_extra<T: Clone + Send + Sync + 'static>(mut self, extra: T) -> Self {
        Arc::make_mut(&mut self.0).extras.insert(extra);
        self
    }

    /// Who this is, or `None` if anonymous.
    pub fn subject(&self) -> Option<&str> {
        self.0.identity.subject()
    }

    /// The tenant given with [`with_tenant`](Self::with_tenant).
    pub fn tenant(&self) -> Option<&str> {
        self.0.tenant.as_deref()
    }

    /// Like [`tenant`](Self::tenant), for code that must not run without one. The error is a [denial](Error::denied).
    pub fn require_tenant(&self) -> Result<&str, Error> {
        self.tenant().ok_or_else(|| Error::denied("the caller has no tenant"))
    }

    /// The scopes granted with [`with_scopes`](Self::with_scopes).
    pub fn scopes(&self) -> &[String] {
        &self.0.scopes
    }

    /// Whether the caller has a scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        self.0.identity == Identity::Local || self.0.scopes.iter().any(|granted| granted == scope)
    }

    /// The attached value of type `T`.
    pub fn extra<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.0.extras.get()
    }

    /// A string that tells this caller from every other, as a key for a cache or a quota. It is `None` if anonymous.
    pub fn key(&self) -> Option<&Arc<str>> {
        self.0.key.as_ref()
    }

    /// Whose use of shared limits a request is. `caller` is `None` where nobody is authenticated.
    pub(crate) fn owner(caller: Option<&Self>) -> &Owner {
        caller.map_or(&SOLE, |caller| &caller.0.owner)
    }

    /// The tenant and the subject.
    pub(crate) fn who(&self) -> (Option<&str>, Option<&str>) {
        (self.tenant(), self.subject())
    }

    pub(crate) fn or_anonymous(caller: Option<&Self>) -> &Self {
        caller.unwrap_or_else(|| &ANONYMOUS)
    }

    /// Whether the caller is anonymous on a server that authenticates.
    pub(crate) fn is_restricted(caller: Option<&Self>) -> bool {
        caller.is_some_and(|caller| caller.key().is_none())
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Caller");
        if let Some(tenant) = self.tenant() {
            fields.field("tenant", &tenant);
        }
        fields
            .field("subject", &self.subject())
            .field("scopes", &self.scopes())
            .finish_non_exhaustive()
    }
}
