//! Who may do what: the same keys on every route, and with none, only this machine.

use std::net::{IpAddr, SocketAddr};

use axum::Router;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{FORWARDED, WWW_AUTHENTICATE};
use axum::http::{Extensions, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use mcp_tower::auth::{ApiKeys, Authenticator, Decision};
use mcp_tower::{BoxError, Builder, Caller, Config, Interceptor, Item, McpService};

/// Any credential may read. This scope is needed to write.
const WRITE: &str = "orders:write";
const KEY_VARIABLES: [&str; 2] = ["ORDERS_READ_KEY", "ORDERS_WRITE_KEY"];

/// Adds the shop's own two keys. Those in `MCP_API_KEYS` may write, unless they are given other scopes.
pub(crate) fn with_keys_from_env(config: Config) -> Result<Config, BoxError> {
    let mut names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    if let Some(name) = names.find(|name| is_meant_as_key(name) && !KEY_VARIABLES.contains(&name.as_str())) {
        return Err(format!(
            "`{name}` is not a setting; the keys are {}",
            KEY_VARIABLES.join(" and ")
        )
        .into());
    }
    let [read, write] = KEY_VARIABLES.map(key);
    let (read, write) = (read?, write?);
    if read.is_some() && read == write {
        return Err(format!("{} must differ", KEY_VARIABLES.join(" and ")).into());
    }
    let mut config = config.with_default_key_scopes([WRITE]);
    if let Some(key) = read {
        config = config.with_api_key(key, Caller::new("reader"));
    }
    if let Some(key) = write {
        config = config.with_api_key(key, Caller::new("writer").with_scopes([WRITE]));
    }
    Ok(config)
}

/// Not every `ORDERS_` name is ours: Kubernetes sets `ORDERS_PORT` for a service of that name.
fn is_meant_as_key(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.starts_with("ORDER") && (name.contains("KEY") || name.contains("_READ_") || name.contains("_WRITE_"))
}

fn key(name: &str) -> Result<Option<String>, String> {
    let Some(value) = std::env::var_os(name) else {
        return Ok(None);
    };
    let key = value.to_string_lossy().trim().to_owned();
    if key.is_empty()
        || !key
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"\"'".contains(&byte))
    {
        return Err(format!(
            "`{name}` must be ASCII without spaces or quotes, and not empty"
        ));
    }
    Ok(Some(key))
}

/// Guards each way into the shop.
#[derive(Clone)]
pub(crate) struct Access {
    /// `None` if nobody has to sign in.
    keys: Option<ApiKeys>,
}

impl Access {
    /// An OAuth token is issued for `/mcp` alone, so with OAuth and no keys the other routes admit nobody.
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            keys: config.authenticates().then(|| config.api_keys().unwrap_or_default()),
        }
    }

    pub(crate) fn server(&self, server: Builder) -> Builder {
        if self.keys.is_some() {
            server.interceptor(HideWrites)
        } else {
            server
        }
    }

    pub(crate) fn api(&self, api: Router) -> Router {
        api.route_layer(from_fn_with_state(self.clone(), check))
    }

    /// A collector on this machine needs no key.
    pub(crate) fn metrics(&self, metrics: Router) -> Router {
        metrics.route_layer(from_fn_with_state(
            self.clone(),
            async |access, request: Request, next: Next| {
                if is_local(&request) {
                    next.run(request).await
                } else {
                    check(access, request, next).await
                }
            },
        ))
    }
}

/// `Config` has given the service its keys. With none, it needs addresses to tell which requests are this machine's.
pub(crate) fn with_addresses(service: McpService) -> McpService {
    service.peer_address(|request| peer(&request.extensions))
}

/// A tool that a caller cannot see is one that it cannot call.
struct HideWrites;

impl Interceptor for HideWrites {
    fn visible(&self, caller: &Caller, item: &Item) -> bool {
        item.is_read_only() || caller.has_scope(WRITE)
    }
}

/// A tool's request passes through here like any other. It brings the caller that MCP admitted, which no client can
/// forge, and which on stdio is all there is to go by.
async fn check(State(access): State<Access>, request: Request, next: Next) -> Response {
    let tool_caller = request.extensions().get::<Caller>().cloned();
    let Some(keys) = access.keys else {
        if tool_caller.is_some() || is_local(&request) {
            return next.run(request).await;
        }
        return (
            StatusCode::FORBIDDEN,
            "without keys, the shop answers only its own machine",
        )
            .into_response();
    };
    let (head, body) = request.into_parts();
    let decision = match tool_caller.filter(|caller| caller.subject().is_some()) {
        Some(caller) => Decision::Admit(caller),
        None => keys.authenticate(&head).await,
    };
    match decision {
        Decision::Admit(caller) if head.method.is_safe() || caller.has_scope(WRITE) => {
            next.run(Request::from_parts(head, body)).await
        }
        Decision::Admit(_) => (StatusCode::FORBIDDEN, "this key may only read").into_response(),
        _ => {
            let challenge = [(WWW_AUTHENTICATE, r#"ApiKey realm="orders""#)];
            (
                StatusCode::UNAUTHORIZED,
                challenge,
                "send a valid key as `Authorization: Bearer KEY`",
            )
                .into_response()
        }
    }
}

fn peer(extensions: &Extensions) -> Option<IpAddr> {
    extensions
        .get::<ConnectInfo<SocketAddr>>()
        .map(|peer| peer.ip().to_canonical())
}

/// A proxy on this machine is a local peer too, so every client that it names must be local as well.
fn is_local(request: &Request) -> bool {
    let headers = request.headers();
    let lists = headers.get_all("x-forwarded-for").iter();
    let clients = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
    let mut addresses = clients
        .map(|client| client.trim().parse().ok())
        .chain([peer(request.extensions())]);
    !headers.contains_key(FORWARDED)
        && addresses.all(|address| address.is_some_and(|ip| ip.to_canonical().is_loopback()))
}
