//! Finds jobs through the index `jobs`, whose partitions are a queue's statuses and its labels.

use std::collections::BTreeMap;

use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::{AttributeValue, Select};
use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use mcp_tower::BoxError;
use mcp_tower::backend::{Due, Job, Listing};
use mcp_tower::tasks::Status;

use super::table::{Item, Table, number, read_number, read_text, take_binary, text};

const INDEX: &str = "jobs";

/// The statuses in which a job can be due.
const WAITING: [Status; 4] = [Status::Queued, Status::Running, Status::Sleeping, Status::Delegated];

/// How many of a label's heads are read at once.
const CONCURRENT_HEADS: usize = 32;

fn partition(queue: &str, status: Status) -> AttributeValue {
    text(format!("{queue}#{}", status.as_str()))
}

fn label_partition(queue: &str, label: &str) -> AttributeValue {
    text(format!("{queue}#label#{label}"))
}

/// What leads from a label to a head. A job's status changes often, so only its head has that.
pub(super) fn pointer(job: &Job, label: &str, head_key: String) -> [(String, AttributeValue); 3] {
    [
        ("list".into(), label_partition(&job.queue, label)),
        ("place".into(), text(job.position())),
        ("job".into(), text(head_key)),
    ]
}

/// What a head is found by.
pub(super) fn attributes(job: &Job) -> impl Iterator<Item = (String, AttributeValue)> {
    let always = [
        ("list", partition(&job.queue, job.status)),
        ("place", text(job.position())),
        ("tenant", text(&job.tenant)),
        ("caller", text(&job.caller)),
        ("tool", text(&job.tool)),
        ("lane", text(job.lane())),
    ];
    let attributes = always.into_iter().chain(job.due.map(|due| ("due", number(due))));
    attributes.map(|(name, value)| (name.to_owned(), value))
}

/// Asks for the jobs of one partition that have not expired, up to and including a position.
fn query(table: &Table, partition: AttributeValue, now: u64, last: &str) -> QueryFluentBuilder {
    let query = table.client.query().table_name(&table.name).index_name(INDEX);
    query
        .key_condition_expression("#list = :list AND #place BETWEEN :first AND :last")
        .expression_attribute_names("#list", "list")
        .expression_attribute_names("#place", "place")
        .expression_attribute_values(":list", partition)
        .expression_attribute_values(":first", text(Job::first_position(now)))
        .expression_attribute_values(":last", text(last))
}

/// It reads the head of every job that waits, which suits a sweep each minute better than workers that poll.
pub(super) async fn due(table: &Table, due: Due<'_>) -> Result<Vec<Bytes>, BoxError> {
    let queries = WAITING.map(|status| {
        let query = query(table, partition(due.queue, status), due.now, "~")
            .filter_expression("#due <= :now AND #lane > :after")
            .expression_attribute_names("#due", "due")
            .expression_attribute_names("#lane", "lane")
            .expression_attribute_values(":now", number(due.now))
            .expression_attribute_values(":after", text(due.after));
        query.into_paginator().items().send().try_collect()
    });
    let mut lanes: BTreeMap<String, Vec<(u64, Bytes)>> = BTreeMap::new();
    for mut item in try_join_all(queries).await?.into_iter().flatten() {
        let job = (read_number(&item, "due")?, take_binary(&mut item, "head")?);
        lanes.entry(read_text(&item, "lane")?.to_owned()).or_default().push(job);
    }
    let first_of = |mut jobs: Vec<(u64, Bytes)>| {
        jobs.sort_by_key(|(due, _)| *due);
        jobs.into_iter().take(due.per_lane).map(|(_, head)| head)
    };
    Ok(lanes.into_values().take(due.lanes).flat_map(first_of).collect())
}

pub(super) async fn list(table: &Table, listing: Listing<'_>) -> Result<Vec<Bytes>, BoxError> {
    let mut heads = Vec::new();
    // DynamoDB refuses a range whose ends are the wrong way round.
    if *listing.before < *Job::first_position(listing.now) {
        return Ok(heads);
    }
    let wanted = partition(listing.queue, listing.status);
    let searched = match listing.label {
        Some(label) => label_partition(listing.queue, label),
        None => wanted.clone(),
    };
    let query = query(table, searched, listing.now, listing.before).scan_index_forward(false);
    let mut pages = query.into_paginator();
    if listing.tenant.or(listing.caller).or(listing.tool).is_none() {
        pages = pages.page_size(listing.limit.saturating_add(1).try_into().unwrap_or(i32::MAX));
    }
    let mut found = pages.items().send();
    let mut items = stream::poll_fn(|cx| found.poll_next(cx))
        .map(|item| async { follow(table, item?).await })
        .buffered(CONCURRENT_HEADS)
        .boxed();
    while heads.len() < listing.limit
        && let Some(item) = items.try_next().await?
    {
        let Some(mut item) = item.filter(|item| item.get("list") == Some(&wanted)) else {
            continue;
        };
        let [place, tenant, caller, tool] = ["place", "tenant", "caller", "tool"].map(|name| read_text(&item, name));
        if place? != listing.before && listing.matches(tenant?, caller?, tool?) {
            heads.push(take_binary(&mut item, "head")?);
        }
    }
    Ok(heads)
}

/// The head that an item of the index is, or points to.
async fn follow(table: &Table, item: Item) -> Result<Option<Item>, BoxError> {
    if item.contains_key("head") {
        return Ok(Some(item));
    }
    table.get(read_text(&item, "job")?.to_owned()).await
}

pub(super) async fn total(table: &Table, queue: &str, status: Status, now: u64) -> Result<u64, BoxError> {
    let query = query(table, partition(queue, status), now, "~").select(Select::Count);
    let pages = query.into_paginator().send().try_collect().await?;
    Ok(pages.iter().map(|page| u64::from(page.count.unsigned_abs())).sum())
}
