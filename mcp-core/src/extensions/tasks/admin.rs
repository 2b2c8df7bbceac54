//! What the application can do with any of its tasks.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize, Serializer};

use super::delegation;
use super::engine::{self, Engine};
use super::part::{History, Part, Report};
use super::store::Edit;
use crate::backend::owner::{caller_digest, tenant_digest};
use crate::backend::{Job, Listing, Status};
use crate::handler::caller::Caller;
use crate::handler::error::Error;
use crate::handler::origin::Progress;
use crate::handler::questions::INCOMPLETE;
use crate::support::time::{system_time, timestamp, unix_millis};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;

/// Which tasks to [list](crate::Server::list_tasks). Each setting narrows the list.
///
/// It can be read from a query, such as `status=failed&tool=export&tenant=acme&page_size=20&after=…`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "FilterQuery")]
#[must_use]
pub struct TaskFilter {
    status: Option<Status>,
    tool: Option<String>,
    tenant: Option<String>,
    caller: Option<String>,
    before: Option<String>,
    page_size: Option<usize>,
}

impl TaskFilter {
    /// All tasks, 100 to a page.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only those with this status.
    pub fn status(mut self, status: Status) -> Self {
        self.status = Some(status);
        self
    }

    /// Only those of this tool.
    pub fn tool(mut self, name: impl Into<String>) -> Self {
        self.tool = Some(name.into());
        self
    }

    /// Only this tenant's.
    pub fn tenant(mut self, tenant: impl AsRef<str>) -> Self {
        self.tenant = Some(tenant_digest(Some(tenant.as_ref())));
        self
    }

    /// Only those of callers with this one's tenant and subject.
    pub fn caller(mut self, caller: &Caller) -> Self {
        self.caller = Some(caller_digest(Some(caller)));
        self
    }

    /// Goes on from an earlier page's [`next_cursor`](TaskPage::next_cursor).
    pub fn after(mut self, cursor: impl Into<String>) -> Self {
        self.before = Some(cursor.into());
        self
    }

    /// How many tasks a page has, from 1 to 1,000.
    pub fn page_size(mut self, tasks: usize) -> Self {
        self.page_size = Some(tasks);
        self
    }
}

/// A misspelt `tenant` must not list everyone's tasks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FilterQuery {
    status: Option<Status>,
    tool: Option<String>,
    tenant: Option<String>,
    after: Option<String>,
    page_size: Option<usize>,
}

impl TryFrom<FilterQuery> for TaskFilter {
    type Error = BadCursor;

    fn try_from(query: FilterQuery) -> Result<Self, BadCursor> {
        check_cursor(query.after.as_deref())?;
        Ok(Self {
            status: query.status,
            tool: query.tool,
            tenant: query.tenant.map(|tenant| tenant_digest(Some(&tenant))),
            caller: None,
            before: query.after,
            page_size: query.page_size,
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the cursor is not one that a page of tasks gave")]
struct BadCursor;

fn check_cursor(cursor: Option<&str>) -> Result<(), BadCursor> {
    match cursor.map(|cursor| cursor.split_once('.')) {
        None => Ok(()),
        Some(Some((time, id))) if time.parse::<u64>().is_ok() && engine::is_id(id) => Ok(()),
        Some(_) => Err(BadCursor),
    }
}

/// One page of tasks. The one that expires last, which is the newest, comes first.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks.
    pub tasks: Vec<TaskInfo>,
    /// What to give [`TaskFilter::after`], if there are more.
    pub next_cursor: Option<String>,
}

/// A task as its application sees it. It has no arguments and no result. Its times are serialized as RFC 3339.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The id that its client has.
    pub id: String,
    /// The name of its tool.
    pub tool: String,
    /// Where it stands.
    pub status: Status,
    /// The tenant of whoever started it.
    pub tenant: Option<String>,
    /// The subject of whoever started it.
    pub subject: Option<String>,
    /// Its last progress report.
    pub message: Option<String>,
    /// Why it failed, or why its last attempt did. It includes causes that a client is not shown.
    pub error: Option<String>,
    /// How often a worker has taken it.
    pub attempts: u32,
    /// When it was accepted.
    #[serde(serialize_with = "rfc3339")]
    pub created_at: SystemTime,
    /// When its status or its message last changed.
    #[serde(serialize_with = "rfc3339")]
    pub updated_at: SystemTime,
    /// When it may next run, if it waits for a worker or a time.
    #[serde(serialize_with = "rfc3339")]
    pub due_at: Option<SystemTime>,
    /// When it ceases to exist.
    #[serde(serialize_with = "rfc3339")]
    pub expires_at: SystemTime,
}

fn rfc3339<S: Serializer>(time: &(impl Copy + Into<Option<SystemTime>>), serializer: S) -> Result<S::Ok, S::Error> {
    (*time).into().map(unix_millis).map(timestamp).serialize(serializer)
}

impl Engine {
    fn info(&self, job: Job) -> TaskInfo {
        // One task that no key opens must not hide the rest.
        let (note, unreadable) = match self.store.sealer.open_note(&job) {
            Ok(note) => (note, None),
            Err(error) => (Default::default(), Some(error.to_string())),
        };
        TaskInfo {
            error: unreadable.or(job.error.map(|error| error.to_string())).or(note.cause),
            id: job.id,
            tool: job.tool,
            status: job.status,
            tenant: note.tenant,
            subject: note.subject,
            message: note.message,
            attempts: job.attempts,
            created_at: system_time(job.created),
            updated_at: system_time(job.updated),
            due_at: job.due.filter(|_| job.status != Status::Running).map(system_time),
            expires_at: system_time(job.expires),
        }
    }

    pub(crate) async fn get(&self, id: &str) -> Result<Option<TaskInfo>, Error> {
        Ok(self.find(id).await?.map(|job| self.info(job)))
    }

    pub(crate) async fn list(&self, filter: &TaskFilter) -> Result<TaskPage, Error> {
        check_cursor(filter.before.as_deref())?;
        let limit = filter.page_size.unwrap_or(DEFAULT_PAGE_SIZE).clamp(1, MAX_PAGE_SIZE);
        let mut jobs = BTreeMap::new();
        // No backend can hold any other name, and some would fail on it.
        let can_match = filter
            .tool
            .iter()
            .flat_map(|tool| tool.bytes())
            .all(|byte| byte.is_ascii_graphic());
        // In their order, so that a task which moves on meanwhile is met again.
        for &status in Status::ALL {
            if can_match && filter.status.is_none_or(|wanted| wanted == status) {
                let all = self.store.queue.listing(status, limit + 1);
                let listing = Listing {
                    tenant: filter.tenant.as_deref(),
                    caller: filter.caller.as_deref(),
                    tool: filter.tool.as_deref(),
                    before: filter.before.as_deref().unwrap_or(all.before),
                    ..all
                };
                let listed = self.store.queue.list(listing).await?;
                jobs.extend(listed.into_iter().map(|job| (job.position(), job)));
            }
        }
        let has_more = jobs.len() > limit;
        let page: Vec<_> = jobs.into_values().rev().take(limit).collect();
        Ok(TaskPage {
            next_cursor: page.last().filter(|_| has_more).map(Job::position),
            tasks: page.into_iter().map(|job| self.info(job)).collect(),
        })
    }

    pub(crate) async fn cancel(&self, id: &str) -> Result<bool, Error> {
        self.change_by_id(id, engine::cancel).await
    }

    pub(crate) async fn retry(&self, id: &str) -> Result<bool, Error> {
        let Some(job) = self.find(id).await?.filter(|job| job.status == Status::Failed) else {
            return Ok(false);
        };
        if job.parts.start > 0 {
            return Err("the task's input was not kept".into());
        }
        let history = History::of(self.store.parts(&job, job.parts.clone()).await?)?;
        if history.steps.contains_key(INCOMPLETE) {
            return Err("the task cannot run again, since its steps used an interceptor's value, such as a transaction, or it made \
                 more nested calls than it could store".into());
        }
        let retried = self.change(job, |edit, now| {
            let has_failed = edit.job.status == Status::Failed;
            if has_failed {
                edit.push(&Part::Retry)?;
                edit.job.retry(now);
            }
            Ok(has_failed)
        });
        Ok(matches!(retried.await?, Some((true, _))))
    }

    /// Returns whether the task was waiting for this report.
    pub(crate) async fn deliver(&self, id: &str, report: Report) -> Result<bool, Error> {
        let (id, number) = delegation::named_by(id);
        let report = Part::Report(number, report);
        self.change_by_id(id, |edit, now| {
            if !awaits(&edit.job, number) {
                return Ok(false);
            }
            edit.add(&report)?;
            edit.job.awaited_report = None;
            // A run that is still going finds it when it ends.
            if edit.job.status == Status::Delegated {
                edit.job.release(now);
            }
            Ok(true)
        })
        .await
    }

    pub(crate) async fn report_progress(&self, id: &str, progress: &Progress) -> Result<bool, Error> {
        let (id, number) = delegation::named_by(id);
        self.change_by_id(id, |edit, now| {
            let is_awaited = awaits(&edit.job, number);
            if is_awaited && edit.change_note(|note| note.set_message(&progress.describe(), true))? {
                edit.job.updated = now;
            }
            Ok(is_awaited)
        })
        .await
    }

    async fn change_by_id(
        &self,
        id: &str,
        change: impl FnMut(&mut Edit<'_>, u64) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        match self.find(id).await? {
            Some(job) => Ok(matches!(self.change(job, change).await?, Some((true, _)))),
            None => Ok(false),
        }
    }
}

fn awaits(job: &Job, number: u32) -> bool {
    job.awaited_report == Some(number) && !job.status.has_ended()
}
