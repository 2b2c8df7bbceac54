//! A help desk where each tenant defines tools of its own while the server runs.
//!
//! `login` signs users in, `tenants` says whose a request is, `macros` holds the data and the rules, and `mcp` serves
//! them.

mod login;
mod macros;
mod mcp;
mod tenants;

use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::process::ExitCode;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::ListenerExt;
use mcp_tower::{BoxError, Config, Notifier};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::login::Users;
use crate::macros::Macros;

#[tokio::main]
async fn main() -> ExitCode {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_env_filter(filter.from_env_lossy())
        .init();

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into());
    match serve(&address).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("helpdesk: {error}");
            ExitCode::FAILURE
        }
    }
}

fn config() -> Result<Config, BoxError> {
    // A legacy client hears of changes only through a session.
    let mut config = Config::from_vars([("MCP_SESSIONS", "true")])?.with_vars(std::env::vars_os())?;
    if config.sign_in().is_some() && std::env::var_os("MCP_SIGN_IN_SCOPES").is_none() {
        config = config.with_vars([("MCP_SIGN_IN_SCOPES", mcp::WRITE)])?;
    }
    Ok(config.with_default_key_scopes([mcp::WRITE]))
}

async fn serve(address: &str) -> Result<(), BoxError> {
    let config = config()?;
    let notifier = Notifier::new();
    let server = mcp::server(Macros::in_memory(notifier.clone())?).notifier(notifier);
    let mut service = config.service(server)?.peer_address(|request| {
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>()?;
        Some(peer.ip().to_canonical())
    });

    let mut app = Router::new();
    let users = Users::from_env(service.server())?;
    let has_own_callers = users.is_some() || config.api_keys().is_some();
    service = match (has_own_callers, config.sign_in().is_some()) {
        (true, false) => service.resolve_caller(tenants::with_tenant),
        (false, true) => service.resolve_caller(tenants::in_one_team),
        (true, true) => {
            return Err("`MCP_SIGN_IN_PROVIDER` serves one team, so unset `MCP_API_KEYS` and `HELPDESK_USERS`".into());
        }
        (false, false) => {
            let keys = r#"[{"key": "…", "subject": "acme/ada"}]"#;
            return Err(
                format!("set `MCP_API_KEYS`, such as {keys}, or `HELPDESK_USERS`, or `MCP_SIGN_IN_PROVIDER`").into(),
            );
        }
    };
    if let Some(users) = users {
        let (sign_in, pages) = login::sign_in(users)?;
        service = service.authenticator(sign_in);
        app = app.merge(pages);
    }

    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}"))?;
    println!("listening on http://{}/mcp", listener.local_addr()?);
    // A small event would otherwise wait for the acknowledgement of the one before it.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let app = app
        .nest_service("/mcp", service.clone())
        .route_service("/.well-known/{*name}", service);
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
