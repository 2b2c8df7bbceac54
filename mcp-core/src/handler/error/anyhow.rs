//! Handlers whose bodies fail with `anyhow::Error`.

use super::Error;

/// Runs a handler's body that fails with [`anyhow::Error`], so that [`map_error`](crate::Builder::map_error) finds
/// your own error inside it.
///
/// A plain `?` on an `anyhow::Result` also works, but anyhow then hides the type of its outermost error. In here `?`
/// works on this crate's [`Error`] too, which keeps its meaning.
///
/// ```
/// # use mcp_core as mcp_tower;
/// use std::io;
///
/// use mcp_tower::{Error, NoArgs, Server, Tool, with_anyhow};
///
/// fn motd() -> anyhow::Result<String> {
///     Ok(std::fs::read_to_string("/etc/motd")?)
/// }
///
/// let builder = Server::builder("files", "1.0")
///     .map_error(|error: &io::Error| (error.kind() == io::ErrorKind::NotFound).then(Error::not_found))
///     .tool(Tool::new("motd", "The message of the day."), |_: NoArgs, _cx| with_anyhow(async { motd() }));
/// ```
pub async fn with_anyhow<T>(body: impl Future<Output = anyhow::Result<T>>) -> Result<T, Error> {
    body.await.map_err(|error| match error.downcast() {
        Ok(Carried(ours)) => ours,
        Err(theirs) => theirs.reallocate_into_boxed_dyn_error_without_backtrace().into(),
    })
}

impl From<Error> for anyhow::Error {
    fn from(error: Error) -> Self {
        Self::new(Carried(error))
    }
}

/// An [`Error`] as a standard error, which it cannot be itself because `?` makes one of every standard error.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Carried(Error);
