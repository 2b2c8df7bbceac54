//! Decides when the issuer is asked: not while its last answer is fresh, once for all who wait, and not for a flood.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use super::answers::{Answer, Answers, Cached, Digest};
use super::endpoint::Endpoint;
use crate::auth::api_keys::KeyDigest;
use crate::auth::oauth::fetch::with_timeout;
use crate::auth::oauth::issuer::Issuer;
use crate::auth::oauth::throttle::{Sender, Throttle};
use crate::support::util::lock;

/// How many requests the issuer has at once about new tokens, and as many about those that were active.
const MAX_REQUESTS: usize = 16;

/// How many tokens may be waiting for an answer before a new one is turned away.
const MAX_PENDING: usize = 1024;

pub(super) struct Lookups {
    pub(super) endpoint: Endpoint,
    state: Mutex<LookupState>,
    /// Two queues, so that those who have signed in do not wait behind a flood.
    new_tokens: Semaphore,
    known_tokens: Semaphore,
}

#[derive(Default)]
struct LookupState {
    answers: Answers,
    pending: HashMap<Digest, watch::Receiver<Option<Answer>>>,
    throttle: Throttle,
}

/// One question to the issuer. It is pending for as long as this lives.
struct Lookup {
    lookups: Arc<Lookups>,
    digest: Digest,
    /// Whom a miss counts against. `None` for a token that was active, which is never held back.
    sender: Option<Sender>,
}

impl Lookups {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            state: Mutex::default(),
            new_tokens: Semaphore::new(MAX_REQUESTS),
            known_tokens: Semaphore::new(MAX_REQUESTS),
        }
    }

    pub(super) async fn answer(
        self: &Arc<Self>,
        token: &str,
        sender: Sender,
        issuer: &Issuer,
        max_age: Duration,
    ) -> Answer {
        let digest = *KeyDigest::of(token).as_bytes();
        let (mut awaited, started) = {
            let mut state = lock(&self.state);
            let sender = match state.answers.get(&digest, max_age) {
                Cached::Fresh(answer) => return answer,
                Cached::Stale => None,
                Cached::Missing => Some(sender),
            };
            if let Some(awaited) = state.pending.get(&digest) {
                (awaited.clone(), None)
            } else if sender.is_some_and(|sender| !state.throttle.allows(sender) || state.pending.len() >= MAX_PENDING)
            {
                return Answer::Unknown;
            } else {
                let (announce, awaited) = watch::channel(None);
                state.pending.insert(digest, awaited.clone());
                let lookup = Lookup {
                    lookups: self.clone(),
                    digest,
                    sender,
                };
                (awaited, Some((lookup, announce)))
            }
        };
        if let Some((lookup, announce)) = started {
            let (issuer, token) = (issuer.clone(), token.to_owned());
            // In a task, so that a client cannot dodge the count of misses, or fail the others who wait, by leaving.
            tokio::spawn(async move {
                let answer = lookup.run(&issuer, &token).await;
                announce.send_replace(Some(answer));
            });
        }
        let answer = awaited.wait_for(Option::is_some).await;
        answer.ok().and_then(|answer| answer.clone()).unwrap_or(Answer::Unknown)
    }
}

impl Lookup {
    async fn run(self, issuer: &Issuer, token: &str) -> Answer {
        let lookups = &*self.lookups;
        let queue = match self.sender {
            Some(_) => &lookups.new_tokens,
            None => &lookups.known_tokens,
        };
        let asked = Instant::now();
        // Kept until a miss has been counted, so that the next in the queue sees it.
        let mut _turn = None;
        let asking = with_timeout(async {
            _turn = queue.acquire().await.ok();
            match self.sender {
                Some(sender) if !lock(&lookups.state).throttle.allows(sender) => Ok(None),
                _ => lookups.endpoint.ask(issuer, token).await.map(Some),
            }
        });
        let answer = match asking.await {
            Ok(Some(answer)) => answer,
            Ok(None) => return Answer::Unknown,
            Err(error) => {
                tracing::warn!(
                    issuer = issuer.name(),
                    cause = error.to_string(),
                    "the OAuth issuer could not be asked about a token"
                );
                Answer::Unknown
            }
        };
        let mut state = lock(&lookups.state);
        if let Some(sender) = self.sender
            && !matches!(answer, Answer::Active(_))
        {
            state.throttle.count_miss(sender);
        }
        state.answers.record(self.digest, answer.clone(), asked);
        answer
    }
}

impl Drop for Lookup {
    fn drop(&mut self) {
        lock(&self.lookups.state).pending.remove(&self.digest);
    }
}
