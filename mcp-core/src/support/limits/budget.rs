//! The budget for memory that requests hold: uploads, parsed arguments and replies that are yet to be read.

use std::sync::Arc;

use super::{Charge, Owner, Pool};
use crate::support::json::container_limit;

/// This much is never counted, so small requests take no lock and are served however full the budget is.
pub(crate) const FREE: usize = 64 * 1024;

/// JSON of up to this length counts only as text. Parsed, even the worst of it takes about twice [`FREE`].
const ALWAYS_FREE_TEXT: usize = 1024;

/// What each mark of punctuation stands for once JSON is parsed: a map's first node, a list's first allocation, a
/// further value, a member's key, and half of a string's allocation.
const COSTS: [(u8, usize); 5] = [(b'{', 600), (b'[', 128), (b',', 32), (b':', 64), (b'"', 16)];

/// About how much memory a message takes as text and, beside that, parsed.
///
/// Punctuation inside strings counts too, which is quicker, and right for a string that repair will parse.
#[inline]
pub(crate) fn weight(json: &[u8]) -> usize {
    if json.len() <= ALWAYS_FREE_TEXT {
        return json.len();
    }
    let mut weight = 2 * json.len();
    for (mark, cost) in COSTS {
        let mut count = bytecount::count(json, mark);
        if matches!(mark, b'{' | b'[') {
            // A message with more than this is never parsed.
            count = count.min(container_limit::MAX);
        }
        weight += count * cost;
    }
    weight
}

#[derive(Clone)]
pub(crate) struct Budget(Arc<Pool>);

/// A part of the budget, which is given back when this is dropped.
#[derive(Default)]
pub(crate) struct Hold(Option<Box<Charge>>);

impl Budget {
    pub(crate) fn new(max: usize) -> Self {
        Self(Pool::new(max))
    }

    /// Makes `hold` cover this many bytes, and returns whether there was room.
    ///
    /// A request that is alone is held only to the limits on its size, which may be set above the budget.
    #[inline]
    pub(crate) fn resize(&self, hold: &mut Hold, bytes: usize, owner: &Owner) -> bool {
        if bytes <= FREE {
            hold.0 = None;
            return true;
        }
        let charge = hold.0.get_or_insert_with(|| Box::new(self.0.charge(owner, 0)));
        charge.try_set(bytes)
    }
}

impl Hold {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}
