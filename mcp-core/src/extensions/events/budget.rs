//! Counts a page against a memory budget for as long as a slow client or endpoint makes it wait.

use super::page::{Batch, Row};
use crate::handler::origin::Memory;
use crate::support::limits::{FREE, Hold};

/// How many bytes the first event needs.
pub(super) struct OverBudget(pub(super) usize);

/// Makes `hold` cover the page, or else a beginning of it. Small events so go on however full the budget is.
pub(super) fn fit(mut batch: Batch, memory: &Memory, hold: &mut Hold) -> Result<Batch, OverBudget> {
    if memory.resize(hold, batch.rows.iter().map(Row::size).sum()) {
        return Ok(batch);
    }
    let mut bytes = 0;
    let is_free = |row: &&Row| {
        bytes += row.size();
        bytes <= FREE
    };
    let rows = batch.rows.iter().take_while(is_free).count();
    batch.truncate(rows.max(1));
    let bytes = batch.rows.iter().map(Row::size).sum();
    memory.resize(hold, bytes).then_some(batch).ok_or(OverBudget(bytes))
}
