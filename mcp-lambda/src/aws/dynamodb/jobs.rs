//! Writes and reads jobs by their keys, which needs no index.

use std::ops::Range;
use std::time::Duration;

use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, Put, TransactWriteItem, Update};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_tower::BoxError;
use mcp_tower::backend::{Job, Write, Written};
use tokio::time::sleep;

use super::index;
use super::table::{Item, Table, binary, expiry, format, item, number, take_binary, text};

/// How often a write is tried while other transactions have its items, and the pause after the first try.
const MAX_TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// Dropped parts that take fewer bytes than this are left to expire, which costs less than emptying them.
const MAX_LEFT_BEHIND: i64 = 64 << 10;

/// How many parts are read or emptied at once.
const CONCURRENT_PARTS: usize = 32;

/// How one try at a write ended.
enum Attempt {
    Final(Written),
    Busy,
    QuotaFull,
}

fn head_key(queue: &str, id: &str) -> String {
    format!("job#{queue}#{id}")
}

fn part_key(job: &Job, number: u32) -> String {
    format!("part#{}#{}#{number}", job.queue, job.id)
}

/// The item whose set `jobs` has the position of each of a caller's jobs that has not ended.
fn quota_key(job: &Job) -> String {
    format!("open#{}#{}", job.queue, job.caller)
}

pub(super) async fn write(table: &Table, write: Write<'_>) -> Result<Written, BoxError> {
    for tries in 0..MAX_TRIES {
        let attempt = if write.parts.is_empty() && write.quota_change().is_none() {
            put_head(table, write).await?
        } else {
            transact(table, write).await?
        };
        match attempt {
            Attempt::Final(written) => return Ok(written),
            Attempt::QuotaFull if !forget_expired(table, write).await? => return Ok(Written::OverQuota),
            // A job's id is random, so it spreads out the writers that met.
            Attempt::Busy | Attempt::QuotaFull => {
                let spread = write.job.id.bytes().map(u32::from).sum::<u32>() % 16;
                sleep(FIRST_PAUSE * (16 + spread) * (1 << tries) / 16).await;
            }
        }
    }
    Err("other writes kept getting to the job's items first".into())
}

fn head(table: &Table, write: Write<'_>) -> Result<Put, BoxError> {
    let job = write.job;
    let attributes = [("version", number(job.version)), ("head", binary(job.to_bytes()))];
    let mut head = item(head_key(&job.queue, &job.id), job.expires, attributes);
    head.extend(index::attributes(job));
    let put = Put::builder().table_name(&table.name).set_item(Some(head));
    let put = match write.previous {
        None => put.condition_expression("attribute_not_exists(pk)"),
        Some(previous) => put
            .condition_expression("#version = :previous")
            .expression_attribute_names("#version", "version")
            .expression_attribute_values(":previous", number(previous.version)),
    };
    Ok(put.build()?)
}

/// A transaction costs twice as much, so a head alone is written without one.
async fn put_head(table: &Table, write: Write<'_>) -> Result<Attempt, BoxError> {
    let head = head(table, write)?;
    let put = table
        .put(head.item)
        .set_condition_expression(head.condition_expression)
        .set_expression_attribute_names(head.expression_attribute_names)
        .set_expression_attribute_values(head.expression_attribute_values);
    let Err(error) = put.send().await else {
        return Ok(Attempt::Final(Written::Stored));
    };
    Ok(match error.code() {
        Some("ConditionalCheckFailedException") => Attempt::Final(Written::Conflict),
        Some("TransactionConflictException") => Attempt::Busy,
        Some("ValidationException") => Attempt::Final(Written::Rejected(error.into())),
        _ => return Err(error.into()),
    })
}

/// The head comes first, and any change to the quota last.
async fn transact(table: &Table, write: Write<'_>) -> Result<Attempt, BoxError> {
    let job = write.job;
    let action = TransactWriteItem::builder;
    let put = |item| Put::builder().table_name(&table.name).set_item(Some(item)).build();
    let mut items = vec![action().put(head(table, write)?).build()];
    for (number, part) in (write.first_part()..).zip(write.parts) {
        let part = item(part_key(job, number), job.expires, [("bytes", binary(&part[..]))]);
        items.push(action().put(put(part)?).build());
    }
    if let Some(is_open) = write.quota_change() {
        for label in job.labels() {
            let mut pointer = item(format!("label#{}#{label}#{}", job.queue, job.id), job.expires, []);
            if is_open {
                pointer.extend(index::pointer(job, &label, head_key(&job.queue, &job.id)));
            }
            items.push(action().put(put(pointer)?).build());
        }
        items.push(action().update(quota_update(table, write, is_open)?).build());
    }
    let transaction = table.client.transact_write_items().set_transact_items(Some(items));
    let Err(error) = transaction.send().await else {
        return Ok(Attempt::Final(Written::Stored));
    };
    let codes: Vec<_> = match error.as_service_error() {
        Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => cancelled
            .cancellation_reasons()
            .iter()
            .map(|reason| reason.code())
            .collect(),
        _ => vec![error.code()],
    };
    let has = |code| codes.contains(&Some(code));
    Ok(if codes.first() == Some(&Some("ConditionalCheckFailed")) {
        Attempt::Final(Written::Conflict)
    } else if has("TransactionConflict") || has("TransactionInProgressException") {
        Attempt::Busy
    } else if has("ConditionalCheckFailed") {
        Attempt::QuotaFull
    } else if has("ValidationError") || has("ValidationException") {
        Attempt::Final(Written::Rejected(error.into()))
    } else {
        return Err(error.into());
    })
}

fn quota_update(table: &Table, write: Write<'_>, is_open: bool) -> Result<Update, BoxError> {
    let job = write.job;
    // The item outlives the newest job. One that ends only gives it a time if it has expired meanwhile.
    let expression = if is_open {
        "SET #format = :format, #expires = :expires ADD #jobs :job"
    } else {
        "SET #format = :format, #expires = if_not_exists(#expires, :expires) DELETE #jobs :job"
    };
    let update = Update::builder()
        .table_name(&table.name)
        .key("pk", text(quota_key(job)))
        .update_expression(expression)
        .expression_attribute_names("#format", "format")
        .expression_attribute_names("#expires", "expires")
        .expression_attribute_names("#jobs", "jobs")
        .expression_attribute_values(":format", format())
        .expression_attribute_values(":expires", expiry(job.expires.max(write.now + job.lifetime())))
        .expression_attribute_values(":job", AttributeValue::Ss(vec![job.position()]));
    let update = match write.quota {
        None => update,
        Some(quota) => update
            .condition_expression(match quota {
                0 => "size(#jobs) < :quota",
                _ => "attribute_not_exists(#jobs) OR size(#jobs) < :quota",
            })
            .expression_attribute_values(":quota", number(quota)),
    };
    Ok(update.build()?)
}

/// Takes the jobs that have expired out of their caller's quota. Returns whether that leaves room.
async fn forget_expired(table: &Table, write: Write<'_>) -> Result<bool, BoxError> {
    let open = table
        .get(quota_key(write.job))
        .await?
        .and_then(|mut item| item.remove("jobs"));
    let open = open.as_ref().and_then(|open| open.as_ss().ok());
    let first = Job::first_position(write.now);
    let (expired, live): (Vec<_>, Vec<_>) = open.into_iter().flatten().cloned().partition(|job| *job < first);
    if !expired.is_empty() {
        let update = table
            .update(quota_key(write.job))
            .update_expression("DELETE #jobs :expired")
            .expression_attribute_names("#jobs", "jobs")
            .expression_attribute_values(":expired", AttributeValue::Ss(expired));
        update.send().await?;
    }
    Ok(write.quota.is_none_or(|quota| (live.len() as u64) < quota))
}

/// Frees the parts that a stored write has dropped.
pub(super) async fn empty_dropped_parts(table: &Table, write: Write<'_>) -> Result<(), BoxError> {
    let Some(previous) = write.previous else {
        return Ok(());
    };
    let added: usize = write.parts.iter().map(Bytes::len).sum();
    if i64::try_from(added)? - write.growth() > MAX_LEFT_BEHIND {
        let empty = |number| table.put(item(part_key(previous, number), write.now, [])).send();
        let emptied = stream::iter(previous.parts.start..write.job.parts.start).map(empty);
        emptied
            .buffer_unordered(CONCURRENT_PARTS)
            .try_for_each(async |_| Ok(()))
            .await?;
    }
    Ok(())
}

pub(super) async fn read_head(table: &Table, queue: &str, id: &str) -> Result<Option<Bytes>, BoxError> {
    let item = table.get(head_key(queue, id)).await?;
    item.map(|mut item| take_binary(&mut item, "head")).transpose()
}

pub(super) async fn read_parts(table: &Table, job: &Job, numbers: Range<u32>) -> Result<Vec<Bytes>, BoxError> {
    let reads = stream::iter(numbers).map(|number| table.get(part_key(job, number)));
    let items: Vec<Option<Item>> = reads.buffered(CONCURRENT_PARTS).try_collect().await?;
    items
        .into_iter()
        .flatten()
        // One that has been dropped is empty until it expires.
        .filter(|item| item.contains_key("bytes"))
        .map(|mut item| take_binary(&mut item, "bytes"))
        .collect()
}
