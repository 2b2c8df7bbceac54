//! How long an issuer has to answer, and why it did not.

use std::error::Error;
use std::fmt;
use std::time::Duration;

use mcp_core::BoxError;

/// How long one request may take, with the discovery that it needs.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// Runs a request within [`TIMEOUT`].
pub(super) async fn with_timeout<T>(request: impl Future<Output = Result<T, FetchError>>) -> Result<T, FetchError> {
    let result = tokio::time::timeout(TIMEOUT, request).await;
    result.unwrap_or(Err(FetchError::TimedOut))
}

/// Why an issuer gave no usable answer.
pub(super) enum FetchError {
    /// Each URL that was tried, with its error.
    Failed(Vec<(String, BoxError)>),
    TimedOut,
}

impl FetchError {
    pub(super) fn at(url: &str, error: BoxError) -> Self {
        Self::Failed(vec![(url.to_owned(), error)])
    }
}

impl fmt::Display for FetchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Failed(attempts) = self else {
            return write!(f, "it took over {TIMEOUT:?}");
        };
        let mut separator = "";
        for (url, error) in attempts {
            write!(f, "{separator}{url}")?;
            // The client's own message is only "client error"; what an operator needs is among its sources.
            for cause in std::iter::successors(Some(&**error as &dyn Error), |&error| error.source()) {
                write!(f, ": {cause}")?;
            }
            separator = "; ";
        }
        Ok(())
    }
}
