//! Where the server is, and how to open a connection to it.
//!
//! The socket is opened here because the `redis` crate's own TLS uses the process's default rustls provider, and
//! panics unless exactly one is installed or compiled in.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcp_core::BoxError;
use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionAddr, FromRedisValue, IntoConnectionInfo, ProtocolVersion,
    RedisConnectionInfo, RedisError,
};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use crate::outbound::tls;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

/// A server's address, and what it takes to log in there.
#[derive(Clone)]
pub(super) struct Target {
    host: String,
    port: u16,
    login: RedisConnectionInfo,
    tls: Option<TlsConnector>,
    pub(super) timeout: Duration,
}

/// An open connection. Dropping it closes the socket.
pub(super) struct Connection {
    pub(super) client: MultiplexedConnection,
    /// One task, which ends when the server hangs up.
    pub(super) driver: JoinSet<()>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum ServerError {
    #[error("Redis at {address} failed: {cause}")]
    Failed {
        address: String,
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    #[error("Redis at {address} did not answer within {timeout:?}")]
    TimedOut { address: String, timeout: Duration },
    #[error("Redis at {address} closed the connection")]
    Closed { address: String },
}

impl ServerError {
    /// A full Redis refuses only what adds data, so it is not down. Before version 7, a script's error has no code.
    pub(super) fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Failed { cause, .. } if cause.to_string().contains("when used memory > 'maxmemory'"))
    }
}

impl Target {
    pub(super) fn parse(url: &str) -> Result<Self, BoxError> {
        let malformed = "the Redis URL must be redis://[[user]:password@]host[:port][/database], or rediss:// for \
                         TLS, with no options and with any of / ? # in the password percent-encoded";
        let mut url = redis::parse_redis_url(url).ok_or(malformed)?;
        // After a stray `?` or `#`, the start of a password would be taken for the port, and logged.
        let has_options = url.query_pairs().any(|(name, _)| name != "protocol");
        if has_options || url.fragment().is_some() {
            return Err(malformed.into());
        }
        let is_tls = match url.scheme() {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err(malformed.into()),
        };
        url.set_scheme("redis").map_err(|()| malformed)?;
        let info = url.into_connection_info().map_err(|_| malformed)?;
        let ConnectionAddr::Tcp(host, port) = info.addr().clone() else {
            return Err(malformed.into());
        };
        Ok(Self {
            host,
            port,
            // With RESP3 the client hands over each published message as it is read. With RESP2 it queues them.
            login: info.redis_settings().clone().set_protocol(ProtocolVersion::RESP3),
            tls: if is_tls { Some(connector(None)?) } else { None },
            timeout: DEFAULT_TIMEOUT,
        })
    }

    pub(super) fn trusting(self, pem: &[u8]) -> Result<Self, BoxError> {
        if self.tls.is_none() {
            return Err("root certificates were given, but the Redis URL does not start with rediss://".into());
        }
        Ok(Self {
            tls: Some(connector(Some(pem))?),
            ..self
        })
    }

    pub(super) fn database(&self) -> i64 {
        self.login.db()
    }

    pub(super) async fn with_timeout<T>(
        &self,
        work: impl Future<Output = Result<T, BoxError>>,
    ) -> Result<T, ServerError> {
        match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(cause)) => Err(ServerError::Failed {
                address: self.to_string(),
                cause: cause.into(),
            }),
            Err(_elapsed) => Err(ServerError::TimedOut {
                address: self.to_string(),
                timeout: self.timeout,
            }),
        }
    }

    pub(super) async fn connect(&self, config: AsyncConnectionConfig) -> Result<Connection, BoxError> {
        let socket = TcpStream::connect((&*self.host, self.port)).await?;
        socket.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => {
                let name = ServerName::try_from(self.host.clone())?;
                let stream = tls.connect(name, socket).await?;
                self.log_in(stream, config).await
            }
            None => self.log_in(socket, config).await,
        }
    }

    async fn log_in(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        config: AsyncConnectionConfig,
    ) -> Result<Connection, BoxError> {
        let config = config.set_response_timeout(None);
        let (client, task) = MultiplexedConnection::new_with_config(&self.login, stream, config)
            .await
            .map_err(login_error)?;
        Ok(Connection {
            client,
            driver: JoinSet::from_iter([task]),
        })
    }
}

impl Connection {
    pub(super) async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, RedisError> {
        command.query_async(&mut self.client.clone()).await
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ConnectionAddr::Tcp(self.host.clone(), self.port).fmt(f)
    }
}

fn connector(roots: Option<&[u8]>) -> Result<TlsConnector, BoxError> {
    Ok(Arc::new(tls::client_config(roots)?).into())
}

/// Says why a login failed, but never in the server's own words: one that does not know the login command quotes it
/// back, password and all.
fn login_error(error: RedisError) -> BoxError {
    if error.is_io_error() {
        return error.into();
    }
    match error.code() {
        Some("WRONGPASS") => "the user or password is wrong".into(),
        Some("NOAUTH") => "it needs a password".into(),
        Some("DENIED") => "it is in protected mode".into(),
        _ => "it refused the login; it must speak RESP3, have that database, and have room for a client".into(),
    }
}
