//! The bytes that jobs take: an item for each account, with an attribute for each time at which some stop counting.
//!
//! Every job changes the account of all, so transactions that included it would keep cancelling one another. It is
//! changed after the write. A change that is lost is wrong only until its time.

use aws_sdk_dynamodb::types::AttributeValue;
use futures_util::future::try_join_all;
use mcp_tower::BoxError;
use mcp_tower::backend::Job;

use super::table::{Table, expiry, format};

const PREFIX: &str = "until";

fn key(job: &Job, account: &str) -> String {
    format!("bytes#{}#{account}", job.queue)
}

pub(super) async fn add(table: &Table, job: &Job, growth: i64, now: u64) -> Result<(), BoxError> {
    let updates = job.accounts().map(|account| {
        table
            .update(key(job, &account))
            .update_expression("SET #format = :format, #expires = :expires ADD #until :growth")
            .expression_attribute_names("#format", "format")
            .expression_attribute_names("#expires", "expires")
            .expression_attribute_names("#until", format!("{PREFIX}{}", job.charged_until()))
            .expression_attribute_values(":format", format())
            .expression_attribute_values(":expires", expiry(job.charged_until().max(now + job.lifetime())))
            .expression_attribute_values(":growth", AttributeValue::N(growth.to_string()))
            .send()
    });
    try_join_all(updates).await?;
    Ok(())
}

pub(super) async fn read(table: &Table, job: &Job, now: u64) -> Result<[u64; 3], BoxError> {
    let sums = try_join_all(job.accounts().map(|account| sum(table, key(job, &account), now))).await?;
    Ok([sums[0], sums[1], sums[2]])
}

async fn sum(table: &Table, key: String, now: u64) -> Result<u64, BoxError> {
    let (mut sum, mut ended) = (0_i64, Vec::new());
    for (name, value) in table.get(key.clone()).await?.unwrap_or_default() {
        let until = name.strip_prefix(PREFIX).and_then(|until| until.parse::<u64>().ok());
        match until.zip(value.as_n().ok().and_then(|bytes| bytes.parse::<i64>().ok())) {
            Some((until, bytes)) if until > now => sum = sum.saturating_add(bytes),
            Some(_) => ended.push(name),
            None => {}
        }
    }
    if !ended.is_empty() {
        let removal = table.update(key).condition_expression("attribute_exists(pk)");
        removal
            .update_expression(format!("REMOVE {}", ended.join(", ")))
            .send()
            .await?;
    }
    Ok(sum.try_into().unwrap_or(0))
}
