//! A shop on embedded SQLite, with a REST API for programs and an MCP server for models.
//!
//! `shop` holds the data and the rules, `rest` and `mcp` are the two ways in, `access` guards both, and `http` serves
//! them on one port.

mod access;
mod http;
mod mcp;
mod metrics;
mod rest;
mod shop;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use mcp_tower::events::Events;
use mcp_tower::{BoxError, Config, Notifier, Redis, Tasks};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::access::Access;
use crate::shop::Shop;

const USAGE: &str = "\
usage: orders [ADDRESS | --stdio]

  ADDRESS   serve HTTP at HOST:PORT (default 127.0.0.1:8080; port 0 picks a free one)
  --stdio   serve MCP on standard input and output

environment:
  ORDERS_READ_KEY    a key that may only read
  ORDERS_WRITE_KEY   a key that may also write; with no key at all, only this machine is served
  MCP_BACKEND_URL    share tasks, the rate limit and notifications through Postgres or Redis; needs MCP_STATE_KEY
  REDIS_URL          put the rate limit and notifications in this Redis, and with MCP_STATE_KEY, tasks
  MCP_*              the settings in docs/configuration.md
  RUST_LOG           what to log to standard error (default info)";

enum Transport<'a> {
    Http(&'a str),
    Stdio,
}

#[tokio::main]
async fn main() -> ExitCode {
    let args: Vec<String> = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into())
        .collect();
    let transport = match args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Transport::Http("127.0.0.1:8080"),
        ["--stdio"] => Transport::Stdio,
        ["--help" | "-h"] => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        [address] if address.contains(':') && !address.contains('/') && !address.starts_with('-') => {
            Transport::Http(address)
        }
        _ => {
            eprintln!(
                "orders: expected HOST:PORT or --stdio, not `{}`\n\n{USAGE}",
                args.join(" ")
            );
            return ExitCode::from(2);
        }
    };

    // Standard output belongs to the protocol, or to the instructions printed at start.
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_env_filter(
            EnvFilter::builder()
                .with_default_directive(LevelFilter::INFO.into())
                .from_env_lossy(),
        )
        .init();

    match run(transport).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("orders: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(transport: Transport<'_>) -> Result<(), BoxError> {
    let config = access::with_keys_from_env(Config::from_env()?)?;
    let access = Access::new(&config);
    let redis = std::env::var_os("REDIS_URL").map(|url| Redis::new(&url.to_string_lossy(), "orders"));
    let redis = redis.transpose().map_err(|error| format!("`REDIS_URL`: {error}"))?;
    let notifier = match &redis {
        Some(redis) => redis.notifier().await,
        None => Notifier::new(),
    };
    // Tasks in Redis are encrypted, so other instances can read them only with a key that all of them have.
    let tasks = match &redis {
        Some(redis) if config.has_state_key() => redis.tasks(),
        _ => Tasks::default(),
    };

    let events = Events::new();
    let shop = Shop::with_demo_data(notifier.clone(), events.clone())?;
    let api = access.api(rest::router(shop.clone()));
    let server = access.server(
        mcp::server(&shop, api.clone())
            .notifier(notifier)
            .events(events)
            .tasks(tasks),
    );
    let Transport::Http(address) = transport else {
        return Ok(config.stdio(server)?.serve().await?);
    };

    let mut mcp = access::with_addresses(config.service(server)?);
    if let Some((limit, redis)) = config.rate_limit().zip(redis) {
        mcp = mcp.rate_limit(limit.store(redis));
    }
    http::serve(
        address,
        mcp,
        api.merge(access.metrics(metrics::router()?)),
        config.authenticates(),
    )
    .await
}
