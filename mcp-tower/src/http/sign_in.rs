//! Serves the endpoints of a `SignIn`, beside the MCP endpoint.

use http::StatusCode;
use http::request::Parts;

use super::body::ResponseBody;
use super::error::HttpError;
use super::response::Response;
use super::serverless;
use super::settings::ServiceSettings;
use super::upload::Upload;
use crate::auth::{Endpoint, SignIn};

/// These come before any caller is known, and have their own rules for web pages.
pub(super) async fn respond(
    settings: &ServiceSettings,
    (sign_in, endpoint): (&SignIn, Endpoint),
    request: &Parts,
    body: impl http_body::Body,
) -> Result<Response, HttpError> {
    serverless::check(settings, request)?;
    let stranger = mcp_core::Caller::anonymous();
    let body = Upload::new(settings, Some(&stranger))
        .at_most(Endpoint::MAX_BODY_SIZE)
        .read(body)
        .await?;
    let response = sign_in
        .respond(endpoint, &settings.authenticators, request, &body)
        .await;
    let response = response.map_err(|error| {
        tracing::error!(cause = error.to_string(), "the login's redirect is not a valid header");
        HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal error")
    })?;
    Ok(response.map(|text| ResponseBody::whole((!text.is_empty()).then(|| text.into()))))
}
