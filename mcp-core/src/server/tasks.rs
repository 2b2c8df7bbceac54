//! What an application, or a host that delivers tasks by itself, does with a server's tasks.

use std::any::Any;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::to_raw_value;
use tokio::time::{Instant, sleep_until};

use super::Server;
use crate::extensions::tasks::{Delivered, Engine, Handled, Stop};
use crate::handler::error::{BoxError, Error};
use crate::handler::origin::Progress;
use crate::support::json::Finite;

/// A step starts only if there is time for this many of the longest so far.
const STEP_ROOM: u32 = 2;

/// # Tasks that another system carries out
///
/// These are for a task whose handler called [`Context::delegate`](crate::Context::delegate), and work on any instance.
/// Each returns whether the task was still waiting: `false` if it is unknown, cancelled, or has had its report.
///
/// They check no caller, so authenticate whoever brings you the id. They fail if the store does; try again then.
impl Server {
    /// Has the task go on with this value.
    pub async fn complete_task(&self, id: &str, value: impl Serialize) -> Result<bool, BoxError> {
        let json = to_raw_value(&Finite(&value))?;
        drop(value);
        self.engine()?.deliver(id, Delivered::Value(json)).await.map_err(plain)
    }

    /// Has the task go on with an [`Error::tool`] of this message, which the model may read.
    pub async fn fail_task(&self, id: &str, message: impl Into<String>) -> Result<bool, BoxError> {
        self.engine()?
            .deliver(id, Delivered::Failure(message.into()))
            .await
            .map_err(plain)
    }

    /// Sets the task's status message.
    pub async fn report_task_progress(&self, id: &str, progress: Progress) -> Result<bool, BoxError> {
        self.engine()?.report(id, &progress).await.map_err(plain)
    }

    pub(crate) fn engine(&self) -> Result<&Engine, BoxError> {
        let engine = self
            .0
            .extensions
            .iter()
            .find_map(|extension| (&**extension as &dyn Any).downcast_ref());
        Ok(engine.ok_or("the server has no tasks; call `Builder::tasks`")?)
    }
}

/// # For a host that delivers tasks by itself
impl Server {
    /// Whether the server was given [`Tasks`](crate::Tasks).
    pub fn has_tasks(&self) -> bool {
        self.engine().is_ok()
    }

    /// Runs the task once, if it is ready to run, and hands it over between steps before the deadline. Returns whether
    /// the message that asked for it can be removed.
    pub async fn run_task(&self, id: &str, deadline: std::time::Instant) -> bool {
        let deadline = Instant::from_std(deadline);
        let hand_over = move |longest_step: Duration| Instant::now() + longest_step * STEP_ROOM >= deadline;
        let stop = Stop::new(hand_over, sleep_until(deadline));
        match self.engine() {
            Ok(engine) => engine.run(&self.0.catalogs, id, stop).await == Handled::Done,
            Err(_) => false,
        }
    }
}

fn plain(error: Error) -> BoxError {
    error.to_string().into()
}
