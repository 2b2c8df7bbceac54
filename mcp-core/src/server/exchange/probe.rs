//! Shows a test client what its request did inside the server, however it got there.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::shared::Exchange;
use crate::handler::error::{Outcome, OutcomeKind};
use crate::items::inventory::Inventory;
use crate::support::util::lock;

/// Travels in a request's extensions. Only the test client can make one.
#[derive(Clone, Default)]
pub(crate) struct Probe(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    inventory: Option<Arc<Inventory>>,
    cause: Option<String>,
    /// The handler's key for each question, by the id under which a legacy client is asked it.
    questions: HashMap<u64, String>,
}

impl Probe {
    pub(super) fn of(exchange: &Exchange) -> Option<&Self> {
        exchange.origin.extensions.get()
    }

    pub(super) fn note_question(&self, id: u64, key: &str) {
        lock(&self.0).questions.insert(id, key.to_owned());
    }

    #[cold]
    pub(super) fn note_end(&self, exchange: &Exchange, outcome: &Outcome) {
        let is_hidden = matches!(
            outcome.kind(),
            OutcomeKind::InternalError | OutcomeKind::Panicked | OutcomeKind::Denied
        );
        let cause = outcome.error().and_then(|error| match outcome.kind() {
            OutcomeKind::Unavailable => error.cause().map(ToString::to_string),
            _ => is_hidden.then(|| error.to_string()),
        });
        let mut seen = lock(&self.0);
        seen.inventory = Some(exchange.inventory().clone());
        seen.cause = cause;
    }

    /// The items that the request was served from, once it has ended.
    pub(crate) fn inventory(&self) -> Option<Arc<Inventory>> {
        lock(&self.0).inventory.clone()
    }

    /// Why the request failed, if its client is not told.
    pub(crate) fn cause(&self) -> Option<String> {
        lock(&self.0).cause.clone()
    }

    pub(crate) fn question_key(&self, id: u64) -> Option<String> {
        lock(&self.0).questions.get(&id).cloned()
    }
}
