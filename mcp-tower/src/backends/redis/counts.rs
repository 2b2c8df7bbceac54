//! The rate limit's windows: one counter each, which expires when its window closes.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use mcp_core::{Allowance, BoxError, Usage};
use sha2::{Digest, Sha256};

use super::store::{MAX_EXPIRY_MS, Store, script};

/// A script is atomic, so no counter is ever left without an expiry, and only the server's clock matters.
const COUNT: &str = "\
local requests = redis.call('INCR', KEYS[1])
if redis.call('PTTL', KEYS[1]) < 0 then redis.call('PEXPIRE', KEYS[1], ARGV[1]) end
return {requests, redis.call('PTTL', KEYS[1])}";

/// Counts one request, first opening a window if none is open.
pub(super) async fn count(store: &Store, allowance: Allowance<'_>) -> Result<Usage, BoxError> {
    let window_ms = allowance.window().as_millis().clamp(1, MAX_EXPIRY_MS.into()) as u64;
    let digest = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(allowance.key()));
    let key = store.name(format_args!("rate:{window_ms}:{digest}"));

    let mut command = script(COUNT, &key);
    command.arg(window_ms);
    let (requests, remaining_ms): (u64, i64) = store.run(&command).await?;
    let remaining = Duration::from_millis(remaining_ms.try_into().unwrap_or(0));
    Ok(Usage::new(requests, remaining))
}
