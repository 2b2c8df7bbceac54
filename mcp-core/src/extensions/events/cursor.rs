//! The positions that clients keep.
//!
//! Format 1 is `1.` and then the position's JSON in unpadded base64url. A cursor is not sealed, so it outlives a state
//! key. One that is made up leads only to events that its caller may read.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::handler::error::Error;
use crate::protocol::RpcError;

const PREFIX: &str = "1.";
const MAX_BYTES: usize = 2048;

pub(super) fn encode(position: &impl Serialize) -> Result<String, Error> {
    let cursor = [PREFIX, &URL_SAFE_NO_PAD.encode(serde_json::to_vec(position)?)].concat();
    if cursor.len() > MAX_BYTES {
        return Err(format!("an event's position makes a cursor of over {MAX_BYTES} bytes").into());
    }
    Ok(cursor)
}

pub(super) fn decode<C: DeserializeOwned>(cursor: &str) -> Result<C, Error> {
    let encoded = cursor.strip_prefix(PREFIX).filter(|_| cursor.len() <= MAX_BYTES);
    let json = encoded.and_then(|encoded| URL_SAFE_NO_PAD.decode(encoded).ok());
    let position = json.and_then(|json| serde_json::from_slice(&json).ok());
    position
        .ok_or_else(|| RpcError::invalid_params("the cursor is not one of this event's; start again without it").into())
}
