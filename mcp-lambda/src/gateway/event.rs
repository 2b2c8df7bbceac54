//! Reads the request in an event, and tells a client's bad request from an event that is no request.

use std::collections::BTreeMap;

use lambda_http::Request;
use mcp_tower::internal::Panic;
use serde_json::value::RawValue;

use crate::gateway::front_door::{self, FrontDoor};

/// The fields that tell the front doors apart. A client cannot make them unreadable.
const DOOR_FIELDS: [&str; 4] = ["version", "httpMethod", "isBase64Encoded", "requestContext"];

/// The event's front door, and its request unless that is malformed. Fails if no front door sent it.
pub(crate) fn read(event: &str) -> serde_json::Result<(FrontDoor, Option<Request>)> {
    if let Ok(Some(request)) = parse(event) {
        return Ok((FrontDoor::of(&request, event), front_door::without_stage(request)));
    }
    // `lambda_http` takes an event with a bad header for another service's, so it is asked again with no headers.
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(event).unwrap_or_default();
    fields.retain(|name, _| DOOR_FIELDS.contains(&name.as_str()));
    let bare = serde_json::to_string(&fields)?;
    let door = parse(&bare)?.map_or(FrontDoor::FunctionUrl, |request| FrontDoor::of(&request, &bare));
    Ok((door, None))
}

/// `None` if `lambda_http` panics, as it does on a URI or a base64 body that it cannot parse.
fn parse(event: &str) -> serde_json::Result<Option<Request>> {
    Panic::catch(|| lambda_http::request::from_str(event)).ok().transpose()
}
