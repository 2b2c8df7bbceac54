//! Sends one page of a subscription's events, and moves its watermark past those that are no longer owed.
//!
//! An endpoint that is down loses nothing for as long as its subscription lives. An event is given up only if the
//! endpoint has taken a later one, still fails this one a quarter of an hour after that, and shows that it is up.

use serde_json::json;
use tokio::time::Instant;

use super::page::{Batch, Row};
use super::store::LOG_TARGET;
use super::subscription::{Progress, Subscription};
use super::webhook::{Endpoint, Receipt, Sender};
use crate::backend::owner::short_digest;
use crate::handler::error::Error;
use crate::support::time::now_millis;

const GIVE_UP_AFTER: u64 = 15 * 60_000;

/// After this many failures in a row the endpoint is taken to be down, and the round ends.
const MAX_FAILURES: usize = 3;

pub(super) struct Round<'a> {
    name: &'a str,
    subscription: &'a Subscription,
    endpoint: Endpoint<'a>,
    pub(super) progress: Progress,
    /// Each row, with the digest that names its message.
    rows: Vec<(String, Row)>,
    /// How many of the rows are behind the watermark.
    passed: usize,
}

/// What is left after a round.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Remaining {
    Nothing,
    More,
    /// Something failed. `has_advanced` says whether the watermark moved all the same.
    Retries {
        has_advanced: bool,
    },
}

impl<'a> Round<'a> {
    pub(super) fn new(name: &'a str, subscription: &'a Subscription, sender: &'a Sender) -> Self {
        Self {
            name,
            subscription,
            endpoint: subscription.endpoint(sender),
            progress: subscription.progress.clone(),
            rows: Vec::new(),
            passed: 0,
        }
    }

    /// After its first message, it begins none once it is `until`.
    pub(super) async fn run(&mut self, batch: Batch, until: Instant) -> Result<Remaining, Error> {
        let salt = &self.subscription.salt;
        let name = |row: Row| (short_digest(json!([salt, row.key])), row);
        self.rows = batch.rows.into_iter().map(name).collect();
        // What the source no longer gives is not owed.
        let is_in_page = |message: &String| self.rows.iter().any(|(other, _)| other == message);
        self.progress.settled.retain(is_in_page);
        self.progress.failed.retain(|message, _| is_in_page(message));
        self.advance();

        let mut owed: Vec<_> = (self.passed..self.rows.len())
            .filter(|index| !self.is_settled(*index))
            .collect();
        // The oldest comes first, and then those that are untried, which show whether the endpoint takes anything.
        owed.sort_by_key(|index| *index > self.passed && self.progress.failed.contains_key(&self.rows[*index].0));
        let (mut failures, mut has_failed) = (0, false);
        for index in owed {
            failures = if self.send(index).await? { 0 } else { failures + 1 };
            has_failed |= failures > 0;
            self.advance();
            if failures == MAX_FAILURES || Instant::now() >= until {
                break;
            }
        }
        Ok(if self.passed == self.rows.len() {
            self.progress.cursor = batch.end;
            if batch.has_more {
                Remaining::More
            } else {
                Remaining::Nothing
            }
        } else if has_failed {
            Remaining::Retries {
                has_advanced: self.passed > 0,
            }
        } else {
            Remaining::More
        })
    }

    fn is_settled(&self, index: usize) -> bool {
        self.progress.settled.contains(&self.rows[index].0)
    }

    fn advance(&mut self) {
        while let Some((message, row)) = self.rows.get(self.passed)
            && self.progress.settled.remove(message)
        {
            self.progress.cursor.clone_from(&row.cursor);
            self.passed += 1;
        }
    }

    /// Returns whether the row is now settled.
    async fn send(&mut self, index: usize) -> Result<bool, Error> {
        let (message, now) = (self.rows[index].0.clone(), now_millis());
        let mut receipt = self.post(index).await?;
        let overtaken = self.progress.failed.get(&message).cloned().flatten();
        if let (Receipt::Failed(_), Some((later, since))) = (receipt, overtaken)
            && now >= since + GIVE_UP_AFTER
        {
            receipt = self.give_up(index, &later).await?.unwrap_or(receipt);
        }
        let progress = &mut self.progress;
        if let Receipt::Failed(error) = receipt {
            progress.last_error = Some((error, progress.last_error.map_or(now, |(_, since)| since)));
            progress.failed.entry(message).or_default();
            return Ok(false);
        }
        progress.failed.remove(&message);
        progress.settled.insert(message.clone());
        let is_gap = |index: usize| self.rows.get(index).is_some_and(|(_, row)| row.event.is_none());
        progress.has_untold_gap |= matches!(receipt, Receipt::Declined) && is_gap(index) && !is_gap(index + 1);
        if matches!(receipt, Receipt::Accepted) {
            progress.last_delivery = Some(now);
            for (earlier, _) in &self.rows[self.passed..index] {
                if let Some(overtaken) = progress.failed.get_mut(earlier) {
                    overtaken.get_or_insert_with(|| (message.clone(), now));
                }
            }
        }
        progress.last_error.take_if(|_| progress.failed.is_empty());
        Ok(true)
    }

    /// Sends a gap in a row's place. If that is not taken, a message that was taken before shows whether the endpoint is up.
    /// `None` if it is not.
    async fn give_up(&mut self, index: usize, later: &str) -> Result<Option<Receipt>, Error> {
        let event = self.rows[index].1.event.take();
        let mut receipt = self.post(index).await?;
        if !matches!(receipt, Receipt::Accepted) {
            let later = self.rows.iter().position(|(message, _)| message == later);
            let is_up = match later {
                Some(later) => matches!(self.post(later).await?, Receipt::Accepted),
                None => false,
            };
            if !is_up {
                self.rows[index].1.event = event;
                return Ok(None);
            }
            receipt = Receipt::Declined;
        }
        let (event, subscription) = (self.name, &self.subscription.id);
        tracing::warn!(target: LOG_TARGET, event, subscription, "an event is given up, as its endpoint takes all but it");
        Ok(Some(receipt))
    }

    async fn post(&mut self, index: usize) -> Result<Receipt, Error> {
        let dialect = self.subscription.terms.dialect;
        let is_followed_by_gap = self.rows.get(index + 1).is_some_and(|(_, next)| next.event.is_none());
        let (message, row) = &mut self.rows[index];
        // Whoever gets this has it, so it is behind the watermark unless an earlier one is still owed.
        let cursor = if index == self.passed {
            &row.cursor
        } else {
            &self.progress.cursor
        };
        let receipt = match &mut row.event {
            Some(event) => {
                let id = dialect.webhook_id(&mut event.id, format!("msg_{message}"));
                self.endpoint.post(&id, &event.view(self.name, Some(cursor))).await?
            }
            None if is_followed_by_gap || !dialect.takes_notices() => return Ok(Receipt::Declined),
            None => {
                let body = json!({ "type": "gap", "cursor": cursor });
                self.endpoint.post(&format!("msg_gap_{message}"), &body).await?
            }
        };
        #[cfg(feature = "metrics")]
        count(receipt);
        Ok(receipt)
    }
}

#[cfg(feature = "metrics")]
fn count(receipt: Receipt) {
    let outcome = match receipt {
        Receipt::Accepted => "accepted",
        Receipt::Declined => "declined",
        Receipt::Failed(_) => "failed",
    };
    crate::support::unwind::Panic::catch_and_log("the metrics recorder", || {
        metrics::counter!("mcp_webhook_deliveries", "outcome" => outcome).increment(1);
    });
}
