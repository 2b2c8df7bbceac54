//! The changes of orders' statuses, in the order in which they happened.

use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::Serialize;

use super::types::Status;
use super::{Shop, ShopError};

/// The name under which clients subscribe to them.
pub(crate) const STATUS_CHANGED: &str = "order.status_changed";

#[derive(Serialize, JsonSchema)]
pub(crate) struct StatusChange {
    /// The order's number.
    order_id: u32,
    /// Its new status.
    status: Status,
}

impl Shop {
    /// The number of the latest change, or 0.
    pub(crate) async fn last_change(&self) -> Result<u32, ShopError> {
        let sql = "SELECT coalesce(max(id), 0) FROM status_changes";
        self.transaction(|db| Ok(db.query_one(sql, [], |row| row.get(0))?))
            .await
    }

    /// The first changes after the number `after`, each with its number and its time.
    pub(crate) async fn changes(
        &self,
        order: Option<u32>,
        after: u32,
        limit: u32,
    ) -> Result<Vec<(u32, SystemTime, StatusChange)>, ShopError> {
        self.transaction(move |db| {
            let mut select = db.prepare(
                "SELECT id, time, order_id, status FROM status_changes
                 WHERE id > ?2 AND (?1 IS NULL OR order_id = ?1) ORDER BY id LIMIT ?3",
            )?;
            let rows = select.query_map((order, after, limit), |row| {
                let (id, time, order_id, status): (_, u32, _, _) = row.try_into()?;
                let time = SystemTime::UNIX_EPOCH + Duration::from_secs(time.into());
                Ok((id, time, StatusChange { order_id, status }))
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
        .await
    }
}
