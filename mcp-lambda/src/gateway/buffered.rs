//! A whole response, as the JSON that its front door expects.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Response;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, json};

use crate::gateway::error::GatewayError;
use crate::gateway::front_door::{Delivery, FrontDoor};
use crate::gateway::headers;
use crate::gateway::reader::Reader;

/// The payload for the application's response, or for the error that keeps it from the client.
pub(crate) async fn response(
    response: Result<Response<Reader>, GatewayError>,
    door: FrontDoor,
) -> serde_json::Result<Box<RawValue>> {
    let limit = door.max_response_size(Delivery::Buffered);
    let error = match collect(response).await {
        Ok(response) => {
            let payload = payload(response, door)?;
            if payload.get().len() <= limit {
                return Ok(payload);
            }
            GatewayError::TooLarge { limit }
        }
        Err(error) => error,
    };
    payload(error.response().map(Vec::from), door)
}

async fn collect(response: Result<Response<Reader>, GatewayError>) -> Result<Response<Vec<u8>>, GatewayError> {
    let mut response = response?;
    let mut body = Vec::new();
    while let Some(bytes) = response.body_mut().next().await? {
        body.extend_from_slice(&bytes);
    }
    Ok(response.map(|_| body))
}

fn payload(response: Response<Vec<u8>>, door: FrontDoor) -> serde_json::Result<Box<RawValue>> {
    let (head, body) = response.into_parts();
    let (is_base64, body) = match String::from_utf8(body) {
        Ok(text) if !text.contains('\0') => (false, text),
        Ok(text) => (true, STANDARD.encode(text)),
        Err(binary) => (true, STANDARD.encode(binary.as_bytes())),
    };
    let cookies = headers::cookies(&head.headers);
    let mut headers: Map<_, _> = headers::joined(&head.headers)
        .map(|(name, value)| (name.to_string(), value.into()))
        .collect();

    let mut payload = json!({ "statusCode": head.status.as_u16(), "isBase64Encoded": is_base64 });
    match door {
        // An ALB reads either `headers` or `multiValueHeaders`, as its target group is set.
        FrontDoor::Alb => {
            payload["statusDescription"] = head.status.to_string().into();
            payload["multiValueHeaders"] = headers.iter().map(|(name, value)| (name, json!([value]))).collect();
            if let Some(last) = cookies.last() {
                headers.insert("set-cookie".into(), last.as_str().into());
                payload["multiValueHeaders"]["set-cookie"] = cookies.into();
            }
        }
        FrontDoor::RestApi | FrontDoor::HttpApiV1 if cookies.is_empty() => {}
        // These merge `headers` and `multiValueHeaders`.
        FrontDoor::RestApi | FrontDoor::HttpApiV1 => payload["multiValueHeaders"] = json!({ "set-cookie": cookies }),
        FrontDoor::FunctionUrl | FrontDoor::HttpApi => payload["cookies"] = cookies.into(),
    }
    payload["headers"] = headers.into();
    payload["body"] = body.into();
    to_raw_value(&payload)
}
