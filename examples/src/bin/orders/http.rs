//! Serves MCP and the REST API on one port, until a signal says to stop.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::serve::ListenerExt;
use mcp_tower::{BoxError, McpService};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// How long the requests in flight have to finish after a signal.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) async fn serve(address: &str, mcp: McpService, routes: Router, has_keys: bool) -> Result<(), BoxError> {
    // With OAuth, the service has metadata under `/.well-known/`. A sign-in adds endpoints below `/mcp`.
    let paths = ["/mcp", "/mcp/", "/mcp/oauth/{*name}", "/.well-known/{*name}"];
    let app = paths
        .into_iter()
        .fold(routes, |app, path| app.route_service(path, mcp.clone()))
        .route_service("/ready", mcp.readiness());

    let listener = TcpListener::bind(address).await.map_err(|error| {
        format!("cannot listen on {address}: {error}\nGive another address; `orders 127.0.0.1:0` picks a free port.")
    })?;
    let signal = signal()?;
    // Whoever started the shop may have stopped reading, which is no reason to close it.
    let _ = io::stdout().write_all(instructions(listener.local_addr()?, has_keys).as_bytes());

    // A small event would otherwise wait for the acknowledgement of the one before it.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let (stop, stopped) = oneshot::channel::<()>();
    let serving = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(async { stopped.await.unwrap_or_default() });
    let serving = tokio::spawn(serving.into_future());

    signal.await;
    tracing::info!("shutting down");
    let drain = async {
        // The port stays open meanwhile, so that a load balancer can see `/ready` fail.
        mcp.shutdown_within(GRACE).await;
        drop(stop);
        Ok(serving.await??)
    };
    // The REST API's requests have no deadline of their own.
    tokio::time::timeout(GRACE, drain)
        .await
        .map_err(|_| format!("requests were still open after {GRACE:?}"))?
}

/// The handlers are in place when this returns, so a signal that comes before the first poll is not missed.
#[cfg(unix)]
fn signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}

fn instructions(listening: SocketAddr, has_keys: bool) -> String {
    let mut local = listening;
    if local.ip().is_unspecified() {
        local.set_ip(if local.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    let url = format!("http://{local}/mcp");
    let request = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"status"}}"#;
    let (access, header) = if has_keys {
        (
            "Only the `status` tool is public. Put your key in place of KEY.",
            " --header 'Authorization: Bearer KEY'",
        )
    } else {
        (
            "No key is set, so only this machine is served. `orders --help` has the settings.",
            "",
        )
    };
    format!(
        "listening on http://{listening}/mcp
{access}

Connect a client (docs/clients.md has others):
  claude mcp add --transport http orders {url}{header}
  npx @modelcontextprotocol/inspector --cli {url} --method tools/list{header}

Or call a tool:
  curl -sS {url} -H 'Content-Type: application/json' -d '{request}'
"
    )
}
