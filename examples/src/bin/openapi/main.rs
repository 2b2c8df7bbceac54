//! Serves a whole OpenAPI document as tools, in front of the API that it describes.
//!
//! `command_line` reads what to do, `upstream` reaches the API, `routes` mounts the service, and `report` words
//! what is printed.

mod command_line;
mod report;
mod routes;
mod upstream;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::process::ExitCode;

use axum::serve::ListenerExt;
use mcp_tower::endpoint::Operations;
use mcp_tower::{BoxError, Builder, Config, McpService, Server};
use tokio::net::TcpListener;
use tracing_subscriber::EnvFilter;

use crate::command_line::{Command, Options, Transport, USAGE};
use crate::upstream::Credentials;

/// The build's warnings are printed, and so are not logged as well.
const DEFAULT_LOG: &str = "info,mcp_tower::build=error";

#[tokio::main]
async fn main() -> ExitCode {
    let command = match Command::from_args() {
        Ok(Some(command)) => command,
        Ok(None) => {
            println!("{USAGE}");
            return ExitCode::SUCCESS;
        }
        Err(error) => {
            eprintln!("openapi: {error}\n\n{USAGE}");
            return ExitCode::from(2);
        }
    };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_LOG.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr);
    log.with_ansi(io::stderr().is_terminal()).init();

    if let Err(error) = run(command).await {
        eprintln!("openapi: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(command: Command) -> Result<(), BoxError> {
    let config = Config::from_env()?;
    let server = server(&command, &config)?;
    match command.transport {
        Transport::Stdio => {
            let stdio = config.stdio(server).map_err(|error| report::mistakes(&error))?;
            // Standard output belongs to the protocol.
            let _ = io::stderr().write_all(report::warnings(stdio.server().warnings()).as_bytes());
            Ok(stdio.serve().await?)
        }
        Transport::Http(address) => {
            let service = config.service(server).map_err(|error| report::mistakes(&error))?;
            serve(&address, service, config.authenticates()).await
        }
    }
}

fn server(command: &Command, config: &Config) -> Result<Builder, BoxError> {
    let mut api = upstream::api(&command.base_url, Credentials::from_env()?)?;
    if command.options.as_user {
        api = api.as_user(&config.sign_in().ok_or("--as-user needs `MCP_SIGN_IN_PROVIDER`")?);
    }
    let path = command.document.display();
    let text = std::fs::read(&command.document).map_err(|error| format!("cannot read the file {path}: {error}"))?;
    let operations = Operations::parse(text).map_err(|error| format!("{path}: {error}"))?;

    let mut server = Server::builder("openapi", env!("CARGO_PKG_VERSION"));
    if let Some(title) = operations.document()["info"]["title"].as_str() {
        server = server.title(title);
    }
    let tools = api.import(choose(operations, &command.options));
    Ok(if command.options.search {
        server.tool_search().merge(tools.unlisted())
    } else {
        server.merge(tools)
    })
}

fn choose(operations: Operations, options: &Options) -> Operations {
    let mut operations = operations.skip_unusable().show_server_errors();
    if options.tags.is_empty() {
        operations = operations.all();
    }
    for tag in &options.tags {
        operations = operations.tag(tag);
    }
    if options.read_only {
        operations = operations.except_matching(|operation| !operation.is_read_only());
    }
    for header in &options.header_arguments {
        operations = operations.header_argument(header.clone());
    }
    operations
}

async fn serve(address: &str, service: McpService, authenticates: bool) -> Result<(), BoxError> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}"))?;
    let instructions = report::instructions(listener.local_addr()?, authenticates);
    // Whoever started the program may have stopped reading, which is no reason to end it.
    let _ = io::stdout().write_all((instructions + &report::warnings(service.server().warnings())).as_bytes());

    let app = routes::router(service);
    // A small event would otherwise wait for the acknowledgement of the one before it.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
