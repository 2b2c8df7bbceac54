//! Tasks in record format 1: one item each.

use std::time::{Duration, SystemTime};

use mcp_tower::BoxError;
use mcp_tower::tasks::{Record, TaskStore};

use super::table::{Table, binary, is_stored, item, millis, now_millis, number, read_number, read_text};
use super::table::{expiry, take_binary, text};

const PREFIX: &str = "task#";

/// The item that says when the table may next be scanned.
const NEXT_SCAN: &str = "task-scan";

/// A scan reads the whole table, so there is one in this many milliseconds, or in the longer time after one that found
/// no record. A task that is asked for, or woken, does not wait for one.
const SCAN_INTERVAL: u64 = 3_600_000;
const IDLE_SCAN_INTERVAL: u64 = 30 * 24 * SCAN_INTERVAL;

pub(super) struct EarlierTasks(pub(super) Table);

impl TaskStore for EarlierTasks {
    async fn read(&self, key: &str) -> Result<Option<Record>, BoxError> {
        let Some(mut item) = self.0.get([PREFIX, key].concat()).await? else {
            return Ok(None);
        };
        let expires_at = SystemTime::UNIX_EPOCH
            .checked_add(Duration::from_secs(read_number(&item, "expires")?))
            .ok_or("an item of the table has an `expires` that is no date")?;
        let version = read_number(&item, "version")?;
        Ok(Some(Record::new(version, take_binary(&mut item, "bytes")?, expires_at)))
    }

    async fn write(&self, key: &str, record: Record) -> Result<bool, BoxError> {
        let expires = millis(record.expires_at().duration_since(SystemTime::UNIX_EPOCH)?);
        let attributes = [
            ("version", number(record.version())),
            ("bytes", binary(&record.bytes()[..])),
        ];
        let put = self
            .0
            .put(item([PREFIX, key].concat(), expires, attributes))
            .condition_expression("#version = :previous")
            .expression_attribute_names("#version", "version")
            .expression_attribute_values(":previous", number(record.version().saturating_sub(1)));
        is_stored(put).await
    }

    async fn keys(&self) -> Result<Vec<String>, BoxError> {
        let now = now_millis()?;
        let table = &self.0;
        let postpone_scan = |interval: u64| table.put(item(NEXT_SCAN.to_owned(), now + interval, []));
        let postpone_if_due = postpone_scan(SCAN_INTERVAL)
            .condition_expression("attribute_not_exists(pk) OR #expires <= :now")
            .expression_attribute_names("#expires", "expires")
            .expression_attribute_values(":now", expiry(now));
        if !is_stored(postpone_if_due).await? {
            return Ok(Vec::new());
        }
        let scan = table.client.scan().table_name(&table.name).projection_expression("pk");
        let scan = scan
            .filter_expression("begins_with(pk, :prefix) AND #expires > :now")
            .expression_attribute_names("#expires", "expires")
            .expression_attribute_values(":prefix", text(PREFIX))
            .expression_attribute_values(":now", expiry(now));
        let items = scan.into_paginator().items().send().try_collect().await?;
        if items.is_empty() {
            postpone_scan(IDLE_SCAN_INTERVAL).send().await?;
        }
        let key = |item| Ok(read_text(item, "pk")?[PREFIX.len()..].to_owned());
        items.iter().map(key).collect()
    }
}
