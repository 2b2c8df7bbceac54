//! Decides what a user may have, when they sign in and at each refresh.

use mcp_core::{Caller, Error};

use super::connections::UserId;
use super::definition::SignIn;
use super::error::FlowError;
use crate::auth::endpoints::Resolver;
use crate::auth::issued::Issued;
use crate::auth::oauth::claims::Claims;
use crate::support::callback::run_callback;

/// A user whom the application admits.
pub(super) struct Admitted {
    /// As they came, if that differs from `user`.
    pub(super) login: Option<UserId>,
    /// As their tokens name them.
    pub(super) user: UserId,
    /// As the service's hooks then name them.
    pub(super) owner: UserId,
    /// The most that they may grant.
    pub(super) scopes: Vec<String>,
}

impl Admitted {
    pub(super) fn allowed_of(&self, scopes: &[String]) -> Vec<String> {
        scopes
            .iter()
            .filter(|scope| self.scopes.contains(scope))
            .cloned()
            .collect()
    }
}

impl SignIn {
    /// The caller that a token stands for.
    pub(super) fn caller_of(&self, user: &UserId, scopes: Vec<String>) -> Caller {
        let caller = user.to_caller().with_scopes(&scopes);
        let issued = Issued {
            issuer: self.issuer().to_owned(),
            subject: caller.subject().unwrap_or_default().to_owned(),
            scopes,
        };
        caller.with_extra(issued)
    }

    /// The caller of a user whom the provider has vouched for, and the operator's rules admit.
    pub(super) fn caller_at_provider(&self, subject: &str, claims: Claims) -> Caller {
        Caller::new(subject)
            .with_scopes(self.settings.scopes.keys())
            .with_extra(claims)
    }

    pub(super) async fn admit(&self, resolve: Resolver<'_>, mut caller: Caller) -> Result<Admitted, FlowError> {
        let login = UserId::of(&caller);
        if let Some(check) = &self.settings.check_user {
            let checked = run_callback(async { check(caller).await }).await;
            caller = checked.map_err(|error| Error::from(format!("`check_user` failed: {error}")))??;
        }
        let (user, scopes) = (
            UserId::of(&caller).ok_or_else(FlowError::denied)?,
            caller.scopes().to_vec(),
        );
        let resolved = resolve(self.caller_of(&user, scopes.clone())).await?;
        let owner = UserId::of(&resolved).ok_or_else(FlowError::denied)?;
        Ok(Admitted {
            login: login.filter(|login| *login != user),
            user,
            owner,
            scopes,
        })
    }
}
