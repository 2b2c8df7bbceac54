//! Whether a server should be sent requests.

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use crate::backend::SharedBackend;
use crate::support::unwind::{Panic, describe};

/// How long a backend has to answer.
const TIMEOUT: Duration = Duration::from_secs(2);

/// How long an answer stands, so that probes cost the backend little however many there are.
const FRESH: Duration = Duration::from_secs(1);

/// Why the backend cannot be relied on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(super) enum BackendError {
    #[error("the backend failed: {0}")]
    Failed(String),
    #[error("the backend did not answer within {TIMEOUT:?}")]
    TimedOut,
}

type Answer = Result<(), BackendError>;

/// The last answer, and when it came.
#[derive(Default)]
pub(super) struct Readiness(Mutex<Option<(Instant, Answer)>>);

impl Readiness {
    pub(super) async fn check(&self, backends: Vec<&SharedBackend>) -> Answer {
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(at, _)| at.elapsed() < FRESH) {
            return answer.clone();
        }
        let reads = backends.into_iter().map(|backend| backend.head("readiness", "probe"));
        let answer = match timeout(TIMEOUT, Panic::catch_future(try_join_all(reads))).await {
            Ok(Ok(Ok(_))) => Ok(()),
            Ok(Ok(Err(error))) => Err(BackendError::Failed(describe(&*error))),
            Ok(Err(panic)) => Err(BackendError::Failed(panic.to_string())),
            Err(_elapsed) => Err(BackendError::TimedOut),
        };
        if let Err(error) = &answer
            && last.as_ref().is_none_or(|(_, before)| *before != answer)
        {
            tracing::warn!(target: "mcp_tower::backend", cause = error.to_string(), "the server is not ready");
        }
        *last = Some((Instant::now(), answer.clone()));
        answer
    }

    /// Whether anything follows the answers.
    pub(super) fn is_watched(&self) -> bool {
        self.0.try_lock().map_or(true, |last| last.is_some())
    }
}
