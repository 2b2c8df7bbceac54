//! Runs an application's code so that nothing it does can cost a client its answer.

use std::any::Any;
use std::error::Error;
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::FutureExt;

/// An error can be its own source, so a chain of causes is followed only this far.
const MAX_CAUSES: usize = 32;

/// A panic that was caught, with its message.
#[derive(Clone, Debug, thiserror::Error)]
#[error("panicked: {0}")]
pub struct Panic(String);

impl Panic {
    /// Runs `run`, and gives its panic if it has one.
    #[inline]
    pub fn catch<T>(run: impl FnOnce() -> T) -> Result<T, Self> {
        catch_unwind(AssertUnwindSafe(run)).map_err(Self::of)
    }

    /// Like [`catch`](Self::catch), for a future.
    pub fn catch_future<F: Future>(future: F) -> impl Future<Output = Result<F::Output, Self>> {
        AssertUnwindSafe(future)
            .catch_unwind()
            .map(|result| result.map_err(Self::of))
    }

    /// Runs code whose panic no client can be told of, and logs that panic.
    #[inline]
    pub fn catch_and_log<T>(what: &str, run: impl FnOnce() -> T) -> Option<T> {
        Self::catch(run).map_err(|panic| panic.log(what)).ok()
    }

    #[cold]
    fn log(self, what: &str) {
        // The subscriber is the application's code too.
        _ = Self::catch(|| tracing::error!(target: "mcp_tower::request", cause = self.0, "{what} panicked"));
    }

    #[cold]
    fn of(payload: Box<dyn Any + Send>) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let text = literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
        let text = text.unwrap_or("no message").to_owned();
        // A payload's destructor can panic in turn, with another such payload.
        if let Err(second) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            std::mem::forget(second);
        }
        Self(text)
    }
}

/// An error's text, followed by that of its causes.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    let written = Panic::catch(|| {
        write!(text, "{error}")?;
        causes(error).skip(1).try_for_each(|cause| write!(text, ": {cause}"))
    });
    if !matches!(written, Ok(Ok(()))) {
        text.push_str("(the error could not be displayed)");
    }
    text
}

/// An error and its sources.
pub(crate) fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source()).take(MAX_CAUSES)
}
