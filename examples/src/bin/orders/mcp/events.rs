//! An event that is read from the shop's own table, so it is committed with the change that it tells of.

use mcp_tower::events::{Event, Page, Query};
use mcp_tower::{Context, Error, Group};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::shop::{STATUS_CHANGED, Shop, StatusChange};

#[derive(Deserialize, JsonSchema)]
struct Filter {
    /// Only the changes of the order with this number.
    order_id: Option<u32>,
}

pub(super) fn all(shop: Shop) -> Group<Shop> {
    let event = Event::new(STATUS_CHANGED, "An order was cancelled or returned.");
    Group::new().state(shop).event_source(event, changes)
}

async fn changes(filter: Filter, query: Query<u32>, cx: Context<Shop>) -> Result<Page<StatusChange, u32>, Error> {
    let last = cx.state().last_change().await?;
    let after = match query.after {
        None => return Ok(Page::at(last)),
        // The shop is in memory, so this is from before a restart.
        Some(after) if after > last => return Ok(Page::after_gap(0)),
        Some(after) => after,
    };
    let mut page = Page::at(after);
    for (id, time, change) in cx
        .state()
        .changes(filter.order_id, after, query.limit.try_into()?)
        .await?
    {
        page.push(id, time, change);
    }
    Ok(page)
}
