//! The metrics of tasks, which are nothing without the feature `metrics`.
#![cfg_attr(not(feature = "metrics"), expect(unused_variables))]

use crate::backend::Job;
use crate::handler::error::OutcomeKind;

/// Only names that the server defined are labels, so no tenant can invent any.
#[cfg(feature = "metrics")]
fn tool_label(job: &Job) -> String {
    if job.is_from_catalog { "(catalog)" } else { &job.tool }.to_owned()
}

#[cfg(feature = "metrics")]
fn record(metric: impl FnOnce()) {
    crate::support::unwind::Panic::catch_and_log("the metrics recorder", metric);
}

pub(super) fn count_attempt(job: &Job, outcome: OutcomeKind) {
    #[cfg(feature = "metrics")]
    record(|| {
        metrics::counter!("mcp_task_attempts", "tool" => tool_label(job), "outcome" => outcome.as_str()).increment(1);
    });
}

/// Times a task that has just ended, from when it was accepted.
pub(super) fn time_task(job: &Job) {
    #[cfg(feature = "metrics")]
    record(|| {
        metrics::histogram!("mcp_task_duration", "tool" => tool_label(job), "status" => job.status.as_str()).record(
            std::time::Duration::from_millis(job.updated.saturating_sub(job.created)),
        );
    });
}

#[cfg(feature = "metrics")]
pub(super) fn set_total(status: crate::backend::Status, tasks: u64) {
    record(|| metrics::gauge!("mcp_tasks", "status" => status.as_str()).set(tasks as f64));
}

#[cfg(feature = "metrics")]
pub(super) fn set_oldest_wait(millis: u64) {
    record(|| metrics::gauge!("mcp_task_oldest_wait").set(std::time::Duration::from_millis(millis)));
}
