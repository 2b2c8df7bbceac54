//! The backend and its settings.

use std::fmt;
use std::sync::Arc;

use mcp_core::BoxError;
use tokio_postgres::config::SslMode;

use super::database::{Database, Options};
use super::target::Target;

/// Postgres cuts a longer name short.
const MAX_NAME_BYTES: usize = 63;

/// A Postgres database (13 or later), as a server's [backend](crate::Builder::backend). Clones share their connections.
///
/// It connects when it is first needed, and again after any failure. It makes and upgrades its own tables, in the
/// schema `mcp`, and deletes what has expired.
///
/// ```
/// use mcp_tower::{BoxError, Postgres, Server};
///
/// fn server(url: &str, state_key: &str) -> Result<Server, BoxError> {
///     Ok(Server::builder("shop", "1.0").state_keys([state_key]).backend(Postgres::new(url)?).build()?)
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Postgres(pub(super) Arc<Database>);

impl Postgres {
    /// The database at `postgres://[user[:password]@]host[:port]/database[?options]`.
    ///
    /// A host on another machine is reached over TLS, unless the URL has `sslmode=disable` or `prefer`. Its certificate is
    /// always checked, against Mozilla's list of authorities or the file that `sslrootcert` names.
    ///
    /// # Errors
    ///
    /// If the URL is not of that form. The error does not repeat it.
    pub fn new(url: &str) -> Result<Self, PostgresError> {
        Self::with(Options {
            target: Target::parse(url).map_err(PostgresError)?,
            schema: "mcp".into(),
            max_connections: 8,
        })
    }

    fn with(options: Options) -> Result<Self, PostgresError> {
        Database::new(options).map(Self).map_err(PostgresError)
    }

    fn change(self, change: impl FnOnce(&mut Options)) -> Result<Self, PostgresError> {
        let mut options = self.0.options.clone();
        change(&mut options);
        Self::with(options)
    }

    /// Keeps the tables in this schema, and not in `mcp`.
    ///
    /// # Errors
    ///
    /// Unless the name is 1 to 63 letters, digits and underscores.
    pub fn schema(self, name: &str) -> Result<Self, PostgresError> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            let mistake = "a schema's name must be 1 to 63 letters, digits and underscores";
            return Err(PostgresError(mistake.into()));
        }
        self.change(|options| options.schema = name.to_owned())
    }

    /// How many connections this process may have open, of which half write tasks. The default is 8.
    ///
    /// # Errors
    ///
    /// If that is under 2.
    pub fn max_connections(self, connections: usize) -> Result<Self, PostgresError> {
        if connections < 2 {
            return Err(PostgresError("Postgres needs at least two connections".into()));
        }
        self.change(|options| options.max_connections = connections)
    }

    /// Uses TLS, and trusts the authorities in this PEM text in place of Mozilla's list of public ones.
    ///
    /// # Errors
    ///
    /// If it holds no certificate, or a malformed one.
    pub fn root_certificates(self, pem: impl AsRef<[u8]>) -> Result<Self, PostgresError> {
        self.change(|options| {
            options.target.config.ssl_mode(SslMode::Require);
            options.target.root_certificates = Some(pem.as_ref().to_vec());
        })
    }

    /// The SQL that makes or upgrades the tables, for those who migrate by hand. Once it has run, the database's user
    /// needs only to use the schema, and to read and write its tables.
    pub fn sql(&self) -> String {
        self.0.options.sql()
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres")
            .field("address", &self.0.options.target.to_string())
            .field("schema", &self.0.options.schema)
            .finish_non_exhaustive()
    }
}

/// A setting of [`Postgres`] that cannot be used. Its message says which, and why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PostgresError(BoxError);
