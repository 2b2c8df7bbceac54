//! What the program is asked to do.

use std::path::PathBuf;

use axum::http::HeaderName;
use lexopt::Arg::{Long, Short, Value};
use lexopt::ValueExt;

pub(crate) const USAGE: &str = "\
usage: openapi ADDRESS DOCUMENT BASE_URL [OPTION]...

Serves the operations of an HTTP API as MCP tools.

  ADDRESS    serve HTTP at HOST:PORT (port 0 picks a free one), or --stdio for standard input and output
  DOCUMENT   a JSON or YAML file in OpenAPI 3.0, 3.1 or 3.2, or in Swagger 2.0
  BASE_URL   where requests go, such as https://api.example.com/v1

options:
  --search                 list only `search_tools` and `call_tool`, through which a model finds the rest
  --tag TAG                keep to the operations with this tag; may be repeated
  --read-only              keep to the operations whose method changes nothing
  --header-argument NAME   let the model set this header where the document has it; may be repeated
  --as-user                send the API each user's own token at MCP_SIGN_IN_PROVIDER, so it must be that provider's API

environment:
  UPSTREAM_TOKEN        sent to the API as `Authorization: Bearer TOKEN`
  UPSTREAM_BASIC_AUTH   USER:PASSWORD, sent as `Authorization: Basic ...`
  UPSTREAM_HEADERS      headers for every request, one `Name: value` a line
  UPSTREAM_QUERY        added to every query, already encoded, such as `api_key=KEY`
  SSL_CERT_FILE         certificates to trust in place of the system's
  MCP_API_KEYS          the keys that clients must send; with no key, only this machine is served
  MCP_*                 the other settings in docs/configuration.md
  RUST_LOG              what to log to standard error (default info)";

pub(crate) enum Transport {
    Http(String),
    Stdio,
}

pub(crate) struct Command {
    pub(crate) transport: Transport,
    pub(crate) document: PathBuf,
    pub(crate) base_url: String,
    pub(crate) options: Options,
}

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) search: bool,
    pub(crate) tags: Vec<String>,
    pub(crate) read_only: bool,
    pub(crate) as_user: bool,
    pub(crate) header_arguments: Vec<HeaderName>,
}

impl Command {
    /// `None` if the usage is asked for.
    pub(crate) fn from_args() -> Result<Option<Self>, lexopt::Error> {
        let mut parser = lexopt::Parser::from_env();
        let mut options = Options::default();
        let mut is_stdio = false;
        let mut values = Vec::new();
        while let Some(arg) = parser.next()? {
            match arg {
                Short('h') | Long("help") => return Ok(None),
                Long("stdio") => is_stdio = true,
                Long("search") => options.search = true,
                Long("read-only") => options.read_only = true,
                Long("as-user") => options.as_user = true,
                Long("tag") => options.tags.push(parser.value()?.string()?),
                Long("header-argument") => options.header_arguments.push(parser.value()?.parse()?),
                Value(value) => values.push(value),
                _ => return Err(arg.unexpected()),
            }
        }
        if is_stdio && options.as_user {
            return Err("--as-user needs ADDRESS, since nobody signs in over --stdio".into());
        }
        let (transport, document, base_url) = match (is_stdio, &values[..]) {
            (true, [document, base_url]) => (Transport::Stdio, document, base_url),
            (false, [address, document, base_url]) => (http(address.clone().string()?)?, document, base_url),
            _ => return Err("expected ADDRESS or --stdio, then DOCUMENT and BASE_URL".into()),
        };
        Ok(Some(Self {
            transport,
            document: document.into(),
            base_url: base_url.clone().string()?,
            options,
        }))
    }
}

/// The error does not repeat the text, which could be a misplaced URL with a password in it.
fn http(address: String) -> Result<Transport, lexopt::Error> {
    if !address.contains(':') || address.contains('/') {
        return Err("ADDRESS must be HOST:PORT, such as 127.0.0.1:8080".into());
    }
    Ok(Transport::Http(address))
}
