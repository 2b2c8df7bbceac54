//! Keeps the user's own token at the provider fresh.

use std::time::Duration;

use mcp_core::transport::RecordStore;
use mcp_core::{Caller, Error, OutcomeKind};
use tokio::time::sleep;

use super::connections::{Locator, StoredConnection, Upstream, UserId};
use super::definition::SignIn;

/// A token is refreshed this many milliseconds before it expires.
const MARGIN: u64 = 60_000;

/// For how many milliseconds one instance may be refreshing. It is longer than the provider has to answer.
const LOCK: u64 = 12_000;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Upstream {
    /// How long it need not be refreshed. One that cannot be is used until it expires.
    fn fresh_for(&self) -> Duration {
        let margin = if self.refresh_token.is_some() { MARGIN } else { 0 };
        let left = |expires: u64| expires.saturating_sub(RecordStore::now() + margin);
        Duration::from_millis(self.expires.map_or(u64::MAX, left))
    }
}

fn sign_in_ended() -> Error {
    Error::denied("the user's sign-in at the provider has ended")
}

impl SignIn {
    /// The user's own access token at the provider, refreshed if need be. It works in a tool and in a task, for as long
    /// as the user has a connection. No client ever sees it, unless a tool returns it.
    ///
    /// # Errors
    ///
    /// One that tells the model to have the user sign in again, if there is no such token.
    pub async fn provider_token(&self, user: &Caller) -> Result<String, Error> {
        let missing =
            || Error::tool("the user has no live sign-in with the provider; ask them to connect this server again");
        let owner = UserId::of(user).ok_or_else(missing)?;
        // A user may have connected with two accounts at the provider. Only a task cannot tell which it came through.
        let key = (owner.clone(), user.extra().map(|at: &Locator| at.id.clone()));
        if let Some(token) = self.shared.provider_tokens.get(&key) {
            return Ok(token);
        }
        let asked = self.shared.provider_tokens.begin_read();
        let mut connections = self.store()?.list(&owner).await?;
        connections.retain(|(at, _)| key.1.as_ref().is_none_or(|id| *id == at.id));
        for (at, connection) in connections {
            match self.fresh_upstream(&at, connection.upstream).await {
                Ok(upstream) => {
                    let (token, lasts) = (upstream.access_token.clone(), upstream.fresh_for());
                    self.shared.provider_tokens.insert(key, token, owner, asked, lasts);
                    return Ok(upstream.access_token);
                }
                Err(error) if error.kind() == OutcomeKind::Denied && self.provider().is_some() => {
                    self.end(&owner, Some(&at.id)).await?;
                }
                Err(error) => return Err(error),
            }
        }
        Err(missing())
    }

    /// A denial means that the provider no longer honours the tokens.
    ///
    /// Providers rotate refresh tokens too, so one instance refreshes while the others wait.
    pub(super) async fn fresh_upstream(&self, at: &Locator, upstream: Option<Upstream>) -> Result<Upstream, Error> {
        let seen = upstream.ok_or_else(sign_in_ended)?;
        if !seen.fresh_for().is_zero() {
            return Ok(seen);
        }
        let is_seen =
            |upstream: &Upstream| (&upstream.access_token, upstream.expires) == (&seen.access_token, seen.expires);
        loop {
            let lock = |connection: &mut StoredConnection| {
                let now = RecordStore::now();
                let upstream = connection.upstream.as_mut().filter(|upstream| is_seen(upstream));
                upstream.is_some_and(|upstream| std::mem::replace(&mut upstream.locked_until, now + LOCK) <= now)
            };
            if self.store()?.change(at, lock).await?.is_some() {
                // In a task, since the old refresh token is spent even if this call is now cancelled.
                return tokio::spawn(self.clone().refresh_upstream(at.clone(), seen.clone())).await?;
            }
            match self.store()?.get(at).await?.and_then(|connection| connection.upstream) {
                Some(upstream) if is_seen(&upstream) => sleep(POLL_INTERVAL).await,
                upstream => return upstream.ok_or_else(sign_in_ended),
            }
        }
    }

    async fn refresh_upstream(self, at: Locator, old: Upstream) -> Result<Upstream, Error> {
        let (provider, refresh_token) = self
            .provider()
            .zip(old.refresh_token.as_ref())
            .ok_or_else(sign_in_ended)?;
        let refreshed = provider.refresh(refresh_token).await;
        let kept = Upstream {
            locked_until: 0,
            ..refreshed.as_ref().unwrap_or(&old).clone()
        };
        let store = |connection: &mut StoredConnection| connection.upstream.replace(kept.clone()).is_some();
        self.store()?.change(&at, store).await?;
        refreshed
    }
}
