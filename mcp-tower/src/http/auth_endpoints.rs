//! Serves an authenticator's endpoints, beside the MCP endpoint.

use http::StatusCode;
use http::request::Parts;
use mcp_core::Caller;

use super::body::ResponseBody;
use super::error::HttpError;
use super::response::Response;
use super::serverless;
use super::settings::ServiceSettings;
use super::upload::Upload;
use crate::auth::Endpoints;
use crate::support::util::BoxFuture;

const MAX_BODY_SIZE: usize = 32 * 1024;

/// These come before any caller is known, and have their own rules for web pages.
pub(super) async fn respond(
    settings: &ServiceSettings,
    Endpoints(endpoints): &Endpoints,
    request: &mut Parts,
    body: impl http_body::Body + Send,
) -> Result<Response, HttpError> {
    serverless::check(settings, request)?;
    #[cfg(feature = "oauth")]
    {
        let sender = crate::auth::Sender::new(settings.peer(request), &request.headers);
        request.extensions.insert(sender);
    }
    let stranger = Caller::anonymous();
    let body = Upload::new(settings, Some(&stranger))
        .at_most(MAX_BODY_SIZE)
        .read(body)
        .await?;
    let resolve = |caller| Box::pin(settings.authenticators.known_as(caller)) as BoxFuture<'_, _>;
    let response = endpoints.respond(&resolve, request, &body).await.map_err(|error| {
        tracing::error!(cause = error.to_string(), "the login's redirect is not a valid header");
        HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, "internal error")
    })?;
    Ok(response.map(|text| ResponseBody::whole((!text.is_empty()).then(|| text.into()))))
}
