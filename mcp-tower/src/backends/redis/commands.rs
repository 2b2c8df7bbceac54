//! The connection that carries commands.
//!
//! Callers open it, rather than a background task, because on Lambda nothing runs between invocations.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcp_core::BoxError;
use redis::{AsyncConnectionConfig, Cmd, FromRedisValue};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::target::{Connection, ServerError, Target};
use crate::support::util::lock;

/// How long Redis is left alone after a failure.
const PAUSE: Duration = Duration::from_millis(250);

/// Gateways forget a quiet connection without telling either end, and using it then costs a whole timeout.
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// One connection, opened by the first of those who share it.
type Slot = Arc<OnceCell<Connection>>;

#[derive(Default)]
pub(super) struct Commands(Mutex<ConnectionState>);

#[derive(Default)]
struct ConnectionState {
    slot: Slot,
    last_answer: Option<Instant>,
    outage: Option<Outage>,
}

/// Commands fail at once until `wait` has passed. Then one of them finds out whether Redis is back.
struct Outage {
    cause: ServerError,
    since: Instant,
    wait: Duration,
}

impl Commands {
    /// Runs a command. It may run twice, if the connection closes before its answer.
    pub(super) async fn run<T: FromRedisValue>(&self, target: &Target, command: &Cmd) -> Result<T, BoxError> {
        let mut slot = self.begin(target)?;
        let attempts = async {
            if let Some(connection) = slot.get() {
                match connection.query(command).await {
                    // Redis may have closed an idle connection long ago and be healthy, so a new one is tried.
                    Err(error) if error.is_connection_dropped() => slot = self.renew(&slot),
                    answer => return Ok(answer?),
                }
            }
            let connection = slot
                .get_or_try_init(|| target.connect(AsyncConnectionConfig::new()))
                .await?;
            Ok(connection.query(command).await?)
        };
        let result = target.with_timeout(attempts).await;
        self.finish(&slot, result.as_ref().err().filter(|error| !error.is_out_of_memory()));
        Ok(result?)
    }

    /// The connection to use, or the cause of an outage that is not yet worth testing.
    fn begin(&self, target: &Target) -> Result<Slot, ServerError> {
        let mut state = lock(&self.0);
        if let Some(outage) = &mut state.outage {
            if outage.since.elapsed() < outage.wait {
                return Err(outage.cause.clone());
            }
            // This command is the test. Others go on failing at once until it has had its time.
            outage.since = Instant::now();
            outage.wait = target.timeout;
        }
        if state.last_answer.is_none_or(|at| at.elapsed() > MAX_SILENCE) {
            state.slot = Slot::default();
            state.last_answer = Some(Instant::now());
        }
        Ok(state.slot.clone())
    }

    /// Replaces a closed connection, unless another command has done so already.
    fn renew(&self, closed: &Slot) -> Slot {
        let mut state = lock(&self.0);
        if Arc::ptr_eq(&state.slot, closed) {
            state.slot = Slot::default();
        }
        state.slot.clone()
    }

    /// Records how a command ended. A failure gives up the connection: after a failover it still answers, but only with
    /// `READONLY`.
    fn finish(&self, slot: &Slot, error: Option<&ServerError>) {
        let mut state = lock(&self.0);
        let now = Instant::now();
        // How an earlier connection fared says nothing about the present one.
        if !Arc::ptr_eq(&state.slot, slot) {
            return;
        }
        state.outage = error.map(|cause| Outage {
            cause: cause.clone(),
            since: now,
            wait: PAUSE,
        });
        match error {
            Some(_) => state.slot = Slot::default(),
            None => state.last_answer = Some(now),
        }
    }
}
