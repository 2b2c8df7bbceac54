//! The server that the official conformance suite expects, which makes it a tour of the whole protocol.
//!
//! `conformance ADDRESS [--sessions]` or `conformance --stdio`. Processes with the same `MCP_STATE_KEY` can finish each
//! other's questions. With `MCP_BACKEND_URL` they share their tasks, changes and sessions too, or with `REDIS_URL` only
//! tasks.

mod content;
mod forms;
mod inputs;
mod questions;
mod skills;
mod streaming;
mod tasks;

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::ConnectInfo;
use mcp_tower::{BoxError, Config, Notifier, Redis, Server, Sessions, Tasks};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_max_level(tracing::Level::WARN)
        .init();
    let (flags, addresses): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|arg| arg.starts_with('-'));
    let is_stdio = addresses.is_empty() && flags == ["--stdio"];
    let is_http = addresses.len() <= 1 && flags.iter().all(|flag| flag == "--sessions");
    if !is_stdio && !is_http {
        return Err("usage: conformance ADDRESS [--sessions] | --stdio".into());
    }

    let notifier = Notifier::new();
    let builder = Server::builder("conformance", "1.0")
        .client_logs()
        .notifier(notifier.clone())
        .tasks(task_store()?)
        .skills(skills::all())
        .merge(content::tools())
        .merge(content::resources())
        .merge(content::prompts())
        .merge(inputs::tools())
        .merge(streaming::tools(notifier))
        .merge(questions::definitions())
        .merge(forms::tools())
        .merge(tasks::tools());
    let config = Config::from_env()?;
    if is_stdio {
        return Ok(config.stdio(builder)?.serve().await?);
    }
    let mut service = config.service(builder)?.peer_address(|request| {
        request
            .extensions
            .get::<ConnectInfo<SocketAddr>>()
            .map(|peer| peer.ip())
    });
    if !flags.is_empty() {
        service = service.sessions(Sessions::new());
    }

    let listener = tokio::net::TcpListener::bind(addresses.first().map_or("127.0.0.1:8080", String::as_str)).await?;
    let signal = signal()?;
    println!("listening on http://{}/mcp", listener.local_addr()?);

    let app = axum::Router::new()
        .nest_service("/mcp", service.clone())
        .route_service("/.well-known/{*name}", service.clone());
    axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(async move {
            signal.await;
            service.shutdown_within(Duration::from_secs(30)).await;
        })
        .await?;
    Ok(())
}

fn task_store() -> Result<Tasks, BoxError> {
    let Some(url) = std::env::var_os("REDIS_URL") else {
        return Ok(Tasks::default());
    };
    let redis = Redis::new(&url.to_string_lossy(), "conformance").map_err(|error| format!("`REDIS_URL`: {error}"))?;
    Ok(redis.tasks())
}

/// The handlers are in place when this returns, so a signal that comes before the first poll is not missed.
#[cfg(unix)]
fn signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
