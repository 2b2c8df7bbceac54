//! What Lambda and the front door know of a request.

use std::net::{IpAddr, SocketAddr};

use lambda_http::request::RequestContext;
use lambda_http::{Context, Request, RequestExt};

/// What Lambda and the front door know of a request. Every request has one in its extensions.
///
/// ```
/// use mcp_lambda::RequestInfo;
///
/// fn source(cx: &mcp_tower::Context) -> Option<std::net::IpAddr> {
///     cx.extensions().get::<RequestInfo>()?.source_address()
/// }
/// ```
#[derive(Clone, Debug)]
pub struct RequestInfo {
    request_id: String,
    source_address: Option<IpAddr>,
}

impl RequestInfo {
    pub(crate) fn new(request: &Request, context: &Context) -> Self {
        Self {
            request_id: context.request_id.clone(),
            source_address: source_address(request),
        }
    }

    /// Lambda's id for this invocation, as in its logs.
    pub fn request_id(&self) -> &str {
        &self.request_id
    }

    /// The address that connected to the front door. The rate limit counts anonymous requests against it.
    ///
    /// For an ALB this is the last hop in `X-Forwarded-For`, which the ALB appends unless it is set not to.
    pub fn source_address(&self) -> Option<IpAddr> {
        self.source_address
    }
}

fn source_address(request: &Request) -> Option<IpAddr> {
    match request.request_context_ref()? {
        RequestContext::ApiGatewayV1(context) => context.identity.source_ip.as_ref()?.parse().ok(),
        RequestContext::ApiGatewayV2(context) => context.http.source_ip.as_ref()?.parse().ok(),
        RequestContext::Alb(_) => last_hop(request),
        _ => None,
    }
}

/// The last address in `X-Forwarded-For`. Every hop before it is the client's own claim, and need not even be text.
fn last_hop(request: &Request) -> Option<IpAddr> {
    let header = request.headers().get_all("x-forwarded-for").iter().next_back()?;
    let hop = header.as_bytes().rsplit(|byte| *byte == b',').next()?;
    let hop = str::from_utf8(hop).ok()?.trim();
    match hop.parse::<SocketAddr>() {
        Ok(with_port) => Some(with_port.ip()),
        Err(_) => hop.parse().ok(),
    }
}
