//! A service's authenticators and hooks, taken together: one decision, one challenge and one document of metadata.

use std::sync::{Arc, OnceLock};

use http::request::Parts;
use mcp_core::{Caller, Error, OutcomeKind};
use serde_json::Value;

use super::authenticator::{Authenticator, Decision, Denial, DynAuthenticator};
use super::combined::Combined;
use super::headers::has_credential;
use super::issued::{Issued, Issuers};
use crate::support::callback::run_callback;
use crate::support::util::BoxFuture;

/// The well-known name of RFC 9728's document.
pub(super) const METADATA: &str = "oauth-protected-resource";

/// That document's list of issuers.
pub(super) const ISSUERS: &str = "authorization_servers";

type Hook = dyn Fn(Caller) -> BoxFuture<'static, Result<Caller, Error>> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Chain {
    links: Vec<Arc<dyn DynAuthenticator>>,
    issuers: Issuers,
    hooks: Vec<Arc<Hook>>,
    has_warned: OnceLock<()>,
}

/// What a chain makes of a request.
pub(crate) struct Judgement {
    pub(crate) decision: Decision,
    pub(crate) proof: Proof,
}

/// What a request showed, which decides how it is challenged.
#[derive(Clone, Default)]
pub(crate) enum Proof {
    #[default]
    Nothing,
    /// A credential that did not get it in.
    Refused,
    Accepted {
        /// The index of the link that admitted it.
        link: usize,
        /// The caller as that link gave it, if hooks have had it since.
        unresolved: Option<Caller>,
    },
}

impl Chain {
    pub(crate) fn add(&mut self, authenticator: impl Authenticator) {
        let metadata = Authenticator::well_known(&authenticator, METADATA);
        let issuer = metadata.and_then(|metadata| Some(metadata[ISSUERS][0].as_str()?.to_owned()));
        self.issuers.advertised.extend(issuer);
        self.links.push(Arc::new(authenticator));
    }

    pub(crate) fn keep_subjects_of(&mut self, issuer: &str) {
        self.issuers.unqualified = Some(issuer.trim().to_owned());
    }

    pub(crate) fn add_hook(&mut self, hook: Arc<Hook>) {
        self.hooks.push(hook);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.links.is_empty()
    }

    /// Whether clients are sent to an OAuth issuer.
    pub(crate) fn has_issuer(&self) -> bool {
        !self.issuers.advertised.is_empty()
    }

    pub(crate) async fn judge(&self, request: &Parts) -> Judgement {
        let (link, caller) = match self.admit(request).await {
            Combined::Admitted(link, caller) => (link, caller),
            Combined::Anonymous(caller) => return Judgement::without_caller(Decision::Admit(caller)),
            Combined::Absent => return Judgement::without_caller(Decision::Absent),
            Combined::Invalid | Combined::Ambiguous => return Judgement::without_caller(Decision::Invalid),
            Combined::Unavailable => return Judgement::without_caller(Decision::Unavailable),
        };
        match self.resolve(caller).await {
            Ok((caller, unresolved)) => Judgement {
                decision: Decision::Admit(caller),
                proof: Proof::Accepted { link, unresolved },
            },
            Err(decision) => Judgement::without_caller(decision),
        }
    }

    /// Whom handlers would know an admitted caller as.
    pub(crate) async fn known_as(&self, caller: Caller) -> Result<Caller, Error> {
        match self.resolve(caller).await {
            Ok((caller, _)) => Ok(caller),
            Err(Decision::Unavailable) => Err("`resolve_caller` failed".into()),
            Err(_) => Err(Error::denied("the service refuses the caller")),
        }
    }

    /// Also returns the caller as it was before the hooks, if there are any.
    async fn resolve(&self, caller: Caller) -> Result<(Caller, Option<Caller>), Decision> {
        let mut caller = self.issuers.keep_apart(caller);
        let unresolved = (!self.hooks.is_empty()).then(|| caller.clone());
        for hook in &self.hooks {
            caller = run_hook(&**hook, caller).await?;
        }
        // A hook may have made a new caller, whose webhooks must still end with its connection.
        #[cfg(feature = "events")]
        if let Some(grant) = unresolved.as_ref().and_then(Caller::extra::<mcp_core::internal::Grant>) {
            caller = caller.with_extra(grant.clone());
        }
        // Such as from a header or a column that was left empty. All who had it would be one caller.
        if unresolved.as_ref().is_some_and(has_blank_name) || has_blank_name(&caller) {
            tracing::warn!("a caller is refused, as its subject or its tenant is blank");
            return Err(Decision::Invalid);
        }
        Ok((caller, unresolved))
    }

    /// Asks the links that recognize the request, or all of them if none does.
    async fn admit(&self, request: &Parts) -> Combined {
        let all = 0..self.links.len();
        let recognizes = |link: &usize| self.links[*link].recognizes(request);
        let mut candidates: Vec<_> = all.clone().filter(recognizes).collect();
        let is_recognized = !candidates.is_empty();
        if !is_recognized {
            candidates.extend(all);
        }

        let mut combined = Combined::Absent;
        let mut forwarders = Vec::new();
        for link in candidates {
            if self.links[link].forwards(request) {
                forwarders.push(link);
            } else {
                combined = combined.and(self.ask(link, request).await);
            }
        }
        match (&forwarders[..], &combined) {
            ([], _) | (_, Combined::Admitted(..) | Combined::Ambiguous | Combined::Unavailable) => {}
            (&[link], Combined::Absent | Combined::Anonymous(_)) => {
                combined = combined.and(self.ask(link, request).await)
            }
            _ => {
                self.has_warned.get_or_init(|| {
                    tracing::warn!(
                        "a token was refused unchecked, as it may belong to another authenticator; tell them apart \
                         with `OAuth::introspection_prefix` or `ApiKeys::prefix`"
                    );
                });
                combined = Combined::Invalid;
            }
        }
        // A credential that no authenticator even looks at is still a wrong one.
        if is_recognized || has_credential(&request.headers) {
            combined = combined.and(Combined::Invalid);
        }
        combined
    }

    async fn ask(&self, link: usize, request: &Parts) -> Combined {
        match run_callback(async { self.links[link].authenticate(request).await }).await {
            Ok(decision) => Combined::of(link, decision),
            Err(error) => {
                tracing::warn!(cause = error.to_string(), "an authenticator failed");
                Combined::Unavailable
            }
        }
    }

    /// The links' challenges, each once. Clients read only the first, so that is a bearer challenge if there is one, and
    /// the admitting link's among those.
    pub(crate) fn challenges(
        &self,
        proof: &Proof,
        caller: Option<&Caller>,
        required_scopes: Vec<String>,
    ) -> Vec<String> {
        let (admitting, admitted) = match proof {
            Proof::Accepted { link, unresolved } => (self.links.get(*link), unresolved.as_ref().or(caller)),
            Proof::Nothing | Proof::Refused => (None, None),
        };
        // A client that asked the issuer for a scope which a hook takes away would only be sent back for it again.
        if let (Some(admitted), Some(resolved)) = (admitted, caller)
            && required_scopes
                .iter()
                .any(|scope| admitted.has_scope(scope) && !resolved.has_scope(scope))
        {
            return Vec::new();
        }
        let held_scopes = match admitted {
            Some(caller) if !required_scopes.is_empty() => match caller.extra::<Issued>() {
                Some(issued) => issued.scopes.clone(),
                None => caller.scopes().to_vec(),
            },
            _ => Vec::new(),
        };
        let denial = Denial {
            had_credential: !matches!(proof, Proof::Nothing),
            required_scopes,
            held_scopes,
        };
        let mut challenges = Vec::new();
        for link in admitting.into_iter().chain(&self.links) {
            if let Some(challenge) = link.challenge(&denial)
                && !challenges.contains(&challenge)
            {
                challenges.push(challenge);
            }
        }
        challenges.sort_by_key(|challenge| !challenge.starts_with("Bearer"));
        challenges
    }

    /// The first link's document of this name. A resource's metadata also names the issuers that later links give it.
    pub(crate) fn well_known(&self, name: &str) -> Option<Value> {
        let mut documents = self.links.iter().filter_map(|link| link.well_known(name));
        let mut first = documents.next()?;
        if !name.starts_with(METADATA) {
            return Some(first);
        }
        for other in documents {
            if other["resource"] == first["resource"]
                && let Some(Value::Array(issuers)) = first.get_mut(ISSUERS)
            {
                for issuer in other[ISSUERS].as_array().into_iter().flatten() {
                    if !issuers.contains(issuer) {
                        issuers.push(issuer.clone());
                    }
                }
            }
        }
        Some(first)
    }
}

impl Judgement {
    fn without_caller(decision: Decision) -> Self {
        let proof = match decision {
            Decision::Invalid | Decision::Unavailable => Proof::Refused,
            Decision::Admit(_) | Decision::Absent => Proof::Nothing,
        };
        Self { decision, proof }
    }
}

fn has_blank_name(caller: &Caller) -> bool {
    let mut names = caller.subject().into_iter().chain(caller.tenant());
    names.any(|name| name.trim().is_empty())
}

async fn run_hook(hook: &Hook, caller: Caller) -> Result<Caller, Decision> {
    let resolving = run_callback(async {
        hook(caller).await.map_err(|error| match error.kind() {
            OutcomeKind::Denied => {
                tracing::info!(cause = error.to_string(), "`resolve_caller` refused a caller");
                Decision::Invalid
            }
            _ => {
                tracing::warn!(cause = error.to_string(), "`resolve_caller` failed");
                Decision::Unavailable
            }
        })
    });
    resolving.await.unwrap_or_else(|error| {
        tracing::warn!(cause = error.to_string(), "`resolve_caller` failed");
        Err(Decision::Unavailable)
    })
}
