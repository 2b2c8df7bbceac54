//! Reads a database's URL.

use std::fmt;
use std::net::IpAddr;

use mcp_core::BoxError;
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

const MALFORMED: &str = "the Postgres URL must be postgres://[user[:password]@]host[:port]/database[?options], with \
                         any of @ / ? # % in the password percent-encoded";

/// The options that the driver reads.
const OPTIONS: [&str; 18] = [
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "password",
    "port",
    "sslnegotiation",
    "target_session_attrs",
    "tcp_user_timeout",
    "user",
];

/// Options of other clients, which hosts put in the URLs that they hand out.
const IGNORED_OPTIONS: [&str; 5] = ["connection_limit", "pgbouncer", "pool_timeout", "schema", "supa"];

#[derive(Clone)]
pub(super) struct Target {
    pub(super) config: Config,
    /// PEM text.
    pub(super) root_certificates: Option<Vec<u8>>,
}

impl Target {
    pub(super) fn parse(url: &str) -> Result<Self, BoxError> {
        let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        // A stray `?`, `/` or `@` would have a part of the password taken for the host, and logged.
        let rest = base.strip_prefix("postgres://").or(base.strip_prefix("postgresql://"));
        let rest = rest.ok_or(MALFORMED)?;
        if rest.matches('@').count() > 1 || rest.split_once('/').is_some_and(|(_, path)| path.contains('@')) {
            return Err(MALFORMED.into());
        }
        let (mut kept, mut mode, mut root_certificates) = (Vec::new(), None, None);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').ok_or(MALFORMED)? {
                ("sslmode", "disable") => mode = Some(SslMode::Disable),
                ("sslmode", "allow" | "prefer") => mode = Some(SslMode::Prefer),
                ("sslmode", "require" | "verify-ca" | "verify-full") => mode = Some(SslMode::Require),
                ("sslmode", _) => {
                    return Err("the Postgres URL's `sslmode` must be `require`, `prefer` or `disable`".into());
                }
                ("sslrootcert", "system") => mode = mode.or(Some(SslMode::Require)),
                ("sslrootcert", path) => {
                    let unreadable = |error| format!("the file that `sslrootcert` names cannot be read: {error}");
                    let path = percent_decode_str(path).decode_utf8_lossy();
                    root_certificates = Some(std::fs::read(&*path).map_err(unreadable)?);
                    mode = mode.or(Some(SslMode::Require));
                }
                (name, _) if OPTIONS.contains(&name) => kept.push(option),
                (name, _) if IGNORED_OPTIONS.contains(&name) => {}
                (name, _) if name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') => {
                    return Err(format!("the Postgres URL has the option `{name}`, which is not supported").into());
                }
                _ => return Err(MALFORMED.into()),
            }
        }
        let mut config: Config = format!("{base}?{}", kept.join("&")).parse().map_err(|_| MALFORMED)?;
        if config.get_hosts().is_empty() {
            return Err(MALFORMED.into());
        }
        let is_local =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(mode.unwrap_or(if is_local { SslMode::Disable } else { SslMode::Require }));
        if config.get_application_name().is_none() {
            config.application_name("mcp-tower");
        }
        Ok(Self {
            config,
            root_certificates,
        })
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

/// The first host and its port, and no credential.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.config.get_ports().first().unwrap_or(&5432);
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => write!(f, "{name}:{port}"),
            #[cfg(unix)]
            Some(Host::Unix(folder)) => write!(f, "{}:{port}", folder.display()),
            None => Ok(()),
        }
    }
}
