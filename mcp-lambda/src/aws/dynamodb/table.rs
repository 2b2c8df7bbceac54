//! One table, and the attributes that all of its items have.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::put_item::builders::PutItemFluentBuilder;
use aws_sdk_dynamodb::operation::update_item::builders::UpdateItemFluentBuilder;
use aws_sdk_dynamodb::types::AttributeValue;
use bytes::Bytes;
use mcp_tower::BoxError;

const FORMAT: u64 = 1;
const MILLIS_PER_SECOND: u64 = 1000;

pub(super) type Item = HashMap<String, AttributeValue>;

#[derive(Clone)]
pub(super) struct Table {
    pub(super) client: Client,
    pub(super) name: String,
}

impl Table {
    pub(super) async fn get(&self, key: String) -> Result<Option<Item>, BoxError> {
        let get = self.client.get_item().table_name(&self.name).key("pk", text(key));
        let item = get.consistent_read(true).send().await?.item;
        item.as_ref().map(check_format).transpose()?;
        Ok(item)
    }

    pub(super) fn put(&self, item: Item) -> PutItemFluentBuilder {
        self.client.put_item().table_name(&self.name).set_item(Some(item))
    }

    pub(super) fn update(&self, key: String) -> UpdateItemFluentBuilder {
        self.client.update_item().table_name(&self.name).key("pk", text(key))
    }
}

/// An item that may be deleted after this millisecond.
pub(super) fn item<const N: usize>(key: String, expires: u64, attributes: [(&str, AttributeValue); N]) -> Item {
    let common = [("pk", text(key)), ("format", format()), ("expires", expiry(expires))];
    let attributes = common.into_iter().chain(attributes);
    attributes.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// Sends a conditional write, and returns whether its condition held.
pub(super) async fn is_stored(put: PutItemFluentBuilder) -> Result<bool, BoxError> {
    match put.send().await {
        Ok(_) => Ok(true),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => Ok(false),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

pub(super) fn now_millis() -> Result<u64, BoxError> {
    Ok(millis(SystemTime::UNIX_EPOCH.elapsed()?))
}

pub(super) fn format() -> AttributeValue {
    number(FORMAT)
}

/// The time to live is in seconds.
pub(super) fn expiry(millis: u64) -> AttributeValue {
    number(millis.div_ceil(MILLIS_PER_SECOND))
}

pub(super) fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

pub(super) fn number(value: u64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub(super) fn binary(value: impl Into<Vec<u8>>) -> AttributeValue {
    AttributeValue::B(value.into().into())
}

pub(super) fn read_text<'a>(item: &'a Item, name: &str) -> Result<&'a str, BoxError> {
    let text = item.get(name).and_then(|value| value.as_s().ok());
    Ok(text.ok_or_else(|| format!("an item of the table has no string `{name}`"))?)
}

pub(super) fn read_number(item: &Item, name: &str) -> Result<u64, BoxError> {
    let number = item.get(name).and_then(|value| value.as_n().ok()?.parse().ok());
    Ok(number.ok_or_else(|| format!("an item of the table has no whole number `{name}`"))?)
}

pub(super) fn take_binary(item: &mut Item, name: &str) -> Result<Bytes, BoxError> {
    match item.remove(name) {
        Some(AttributeValue::B(bytes)) => Ok(bytes.into_inner().into()),
        _ => Err(format!("an item of the table has no binary `{name}`").into()),
    }
}

pub(super) fn check_format(item: &Item) -> Result<(), BoxError> {
    match read_number(item, "format")? {
        FORMAT => Ok(()),
        other => Err(format!("an item of the table has format {other}, which this version does not know").into()),
    }
}
