//! Runs an application's authenticator, caller hook or rate store, which may hang or panic.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::poll_immediate;
use mcp_core::internal::Panic;
use tokio::time::timeout;

/// How long each may take. The call's own deadline has not begun by then.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallbackError {
    #[error("it took too long")]
    TimedOut,
    #[error("it panicked")]
    Panicked,
}

/// Give this an `async` block that makes the call, so that a panic before the first `await` is caught too.
pub(crate) async fn run_callback<T>(callback: impl Future<Output = T>) -> Result<T, CallbackError> {
    let mut callback = pin!(Panic::catch_future(callback));
    // An answer that is ready costs no timer.
    let result = match poll_immediate(&mut callback).await {
        Some(result) => result,
        None => timeout(TIMEOUT, callback).await.or(Err(CallbackError::TimedOut))?,
    };
    result.or(Err(CallbackError::Panicked))
}
