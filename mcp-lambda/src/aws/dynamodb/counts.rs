//! The rate limit's windows: one item each.

use std::time::Duration;

use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::types::ReturnValue;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use mcp_tower::{Allowance, BoxError, Usage};
use sha2::{Digest, Sha256};

use super::table::{Table, check_format, is_stored, item, millis, now_millis, number, read_number};

pub(super) async fn count(table: &Table, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
    let window = millis(allowance.window());
    // A caller's name may be longer than a key can be.
    let caller = URL_SAFE_NO_PAD.encode(Sha256::digest(allowance.key()));
    let (key, now) = (format!("rate#{window}#{caller}"), now_millis()?);

    if let Some(usage) = count_in_open_window(table, &key, now).await? {
        return Ok(usage);
    }
    if open_window(table, &key, now, now.saturating_add(window)).await? {
        return Ok(Usage::new(1, allowance.window()));
    }
    let usage = count_in_open_window(table, &key, now).await?;
    Ok(usage.ok_or("a rate limit's window was deleted while it was open")?)
}

/// `None` if no window is open at `now`.
async fn count_in_open_window(table: &Table, key: &str, now: u64) -> Result<Option<Usage>, BoxError> {
    let update = table
        .update(key.to_owned())
        .update_expression("ADD #requests :one")
        .condition_expression("#closes > :now")
        .expression_attribute_names("#requests", "requests")
        .expression_attribute_names("#closes", "closes")
        .expression_attribute_values(":one", number(1))
        .expression_attribute_values(":now", number(now))
        .return_values(ReturnValue::AllNew);
    let item = match update.send().await {
        Ok(output) => output.attributes.unwrap_or_default(),
        Err(error) if error.code() == Some("ConditionalCheckFailedException") => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    check_format(&item)?;
    let remaining = Duration::from_millis(read_number(&item, "closes")?.saturating_sub(now));
    Ok(Some(Usage::new(read_number(&item, "requests")?, remaining)))
}

/// Returns whether it did, which it does not if another request got in first.
async fn open_window(table: &Table, key: &str, now: u64, closes: u64) -> Result<bool, BoxError> {
    let attributes = [("requests", number(1)), ("closes", number(closes))];
    let put = table
        .put(item(key.to_owned(), closes, attributes))
        .condition_expression("attribute_not_exists(pk) OR #closes <= :now")
        .expression_attribute_names("#closes", "closes")
        .expression_attribute_values(":now", number(now));
    is_stored(put).await
}
