//! Reads and changes a server's tasks in their backend.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::metrics;
use super::part::{Note, Part};
use super::seal::Sealer;
use crate::backend::queue::{JobKind, JobQueue, WriteId, count_error, is_outage, unavailable};
use crate::backend::watch::Watchers;
use crate::backend::{Job, Status, Written, storage};
use crate::handler::error::{CallError, Effects, Error};
use crate::support::time::now_millis;
use crate::support::unwind::describe;
use crate::support::util::lock;

/// How long a backend's failure goes unlogged after another with the same cause.
const QUIET: Duration = Duration::from_secs(10);

/// How many times a change is tried again after another's got in first.
const MAX_CONFLICTS: usize = 64;

/// For how many milliseconds the id of a task that could not be stored stays taken.
const PLACEHOLDER_LIFETIME: u64 = 60_000;

pub(super) struct Store {
    pub(super) queue: JobQueue<TaskJobs>,
    pub(super) sealer: Sealer,
    pub(super) max_size: usize,
    pub(super) max_stored_bytes: Option<u64>,
    /// Told of each version that this process writes.
    pub(super) watchers: Watchers<u64>,
}

#[derive(Default)]
pub(super) struct TaskJobs {
    last_failure: Mutex<Option<(String, Instant)>>,
}

impl JobKind for TaskJobs {
    const PREFIX: &str = "tasks";
    const MALFORMED_HEAD: &str = "a task's head is malformed, or has a format that this version does not know";

    fn report(&self, operation: &'static str, task_id: Option<&str>, cause: String) -> String {
        count_error(operation);
        let mut last = lock(&self.last_failure);
        if last
            .as_ref()
            .is_none_or(|(last, at)| *last != cause || at.elapsed() >= QUIET)
        {
            *last = Some((cause.clone(), Instant::now()));
            drop(last);
            tracing::warn!(target: "mcp_tower::tasks", task_id, operation, cause, "the tasks' backend failed");
        }
        cause
    }
}

/// A job's next head, and the parts that come with it.
pub(super) struct Edit<'a> {
    store: &'a Store,
    pub(super) job: Job,
    parts: Vec<Bytes>,
}

impl Edit<'_> {
    /// Adds a part, whatever the task's size is then.
    pub(super) fn push(&mut self, part: &Part) -> Result<(), Error> {
        let bytes = self.store.sealer.seal_part(&self.job, self.job.parts.end, part)?;
        self.job.parts.end += 1;
        self.job.size += bytes.len() as u64;
        self.parts.push(bytes.into());
        Ok(())
    }

    /// Adds a part, if the task has room for it.
    pub(super) fn add(&mut self, part: &Part) -> Result<(), Error> {
        self.push(part)?;
        let (size, limit) = (self.job.size, self.store.max_size);
        if size > limit as u64 {
            return Err(Error::tool(format_args!(
                "the task's arguments, answers and steps take {size} bytes, but the limit is {limit}"
            )));
        }
        let size = self.parts.last().map_or(0, Bytes::len);
        let limit = self.store.queue.backend.max_part_size();
        if size > limit {
            return Err(Error::tool(format_args!(
                "the task's arguments, or one of its answers or steps, take {size} bytes, but the limit is {limit}"
            )));
        }
        Ok(())
    }

    /// Adds the part that clients are shown from now on.
    pub(super) fn show(&mut self, part: &Part) -> Result<(), Error> {
        self.job.shown_part = self.job.parts.end;
        match part {
            // An end has a limit of its own.
            Part::Result(_) | Part::Error(_) => self.push(part),
            _ => self.add(part),
        }
    }

    pub(super) fn set_note(&mut self, note: &Note) -> Result<(), Error> {
        self.job.note = self.store.sealer.seal_note(&self.job, note)?;
        Ok(())
    }

    /// Returns whether the note is now different.
    pub(super) fn change_note(&mut self, change: impl FnOnce(&mut Note)) -> Result<bool, Error> {
        let before = self.store.sealer.open_note(&self.job)?;
        let mut note = before.clone();
        change(&mut note);
        if note != before {
            self.set_note(&note)?;
        }
        Ok(note != before)
    }
}

impl Store {
    pub(super) async fn parts(&self, job: &Job, numbers: Range<u32>) -> Result<Vec<Part>, Error> {
        let sealed = self.queue.parts(job, numbers.clone()).await?;
        if sealed.len() != numbers.len() {
            return Err("a part of the task is missing".into());
        }
        let open = |(number, bytes): (u32, Bytes)| self.sealer.open_part(job, number, &bytes);
        numbers.zip(sealed).map(open).collect()
    }

    pub(super) fn edit(&self, job: Job) -> Edit<'_> {
        Edit {
            store: self,
            job,
            parts: Vec::new(),
        }
    }

    /// Stores a task that has just been accepted.
    pub(super) async fn create(&self, edit: Edit<'_>, quota: Option<u64>) -> Result<Job, Error> {
        self.check_storage(&edit.job, None).await?;
        let (id, tool) = (edit.job.id.clone(), edit.job.tool.clone());
        let created = match self.write(edit, None, quota).await {
            Ok(Some(job)) => return Ok(job),
            // No other task has this id, so the backend made this write twice.
            Ok(None) => self.queue.head(&id).await,
            Err(error) if is_outage(&error) => match self.rule_out(&id, &tool).await {
                Ok(None) => return Err(error),
                created => created,
            },
            Err(error) => return Err(error),
        };
        let created = created.map_err(|error| error.with_effects(Effects::Unknown))?;
        created.ok_or_else(unavailable)
    }

    /// A write that failed may have arrived, or may yet. This takes its id first, or else returns the task that it made.
    async fn rule_out(&self, id: &str, tool: &str) -> Result<Option<Job>, Error> {
        let now = now_millis();
        let expires = now + PLACEHOLDER_LIFETIME;
        let mut placeholder = self.edit(self.queue.new_job(id.to_owned(), tool, None, now, expires));
        placeholder.job.enter(Status::Cancelled, None, now);
        placeholder.set_note(&Note::default())?;
        let ours = placeholder.job.note.clone();
        match self.write(placeholder, None, None).await? {
            Some(_) => Ok(None),
            None => Ok(self.queue.head(id).await?.filter(|job| job.note != ours)),
        }
    }

    /// Applies `change` to the job and stores the result, reading the job again if `latest` is not the latest.
    ///
    /// `change` returns whether it applies, which this returns with the job. `None` if the job is gone. A change that
    /// does no harm twice needs no `id`.
    pub(super) async fn update(
        &self,
        mut latest: Job,
        id: Option<WriteId>,
        mut change: impl FnMut(&mut Edit<'_>, u64) -> Result<bool, Error>,
    ) -> Result<Option<(bool, Job)>, Error> {
        for _ in 0..MAX_CONFLICTS {
            let now = now_millis();
            if now >= latest.expires {
                return Ok(None);
            }
            if id.is_some_and(|id| id.has_landed(&latest)) {
                return Ok(Some((true, latest)));
            }
            let mut edit = self.edit(latest.clone());
            let applies = change(&mut edit, now)?;
            if !applies || edit.job == latest {
                return Ok(Some((applies, latest)));
            }
            // It is still with a worker of the release that stored it, and is imported when that lets go.
            if latest.version == 0 {
                break;
            }
            if let Some(id) = id {
                id.mark(&mut edit.job);
            }
            self.check_storage(&edit.job, Some(&latest)).await?;
            if let Some(job) = self.write(edit, Some(&latest), None).await? {
                if job.status.has_ended() && !latest.status.has_ended() {
                    metrics::time_task(&job);
                }
                return Ok(Some((true, job)));
            }
            match self.queue.head(&latest.id).await? {
                Some(job) => latest = job,
                None => return Ok(None),
            }
        }
        Err(unavailable())
    }

    /// `None` if `previous` is not what is stored.
    pub(super) async fn write(
        &self,
        Edit { mut job, parts, .. }: Edit<'_>,
        previous: Option<&Job>,
        quota: Option<u64>,
    ) -> Result<Option<Job>, Error> {
        job.version += 1;
        match self.queue.write(&job, previous, &parts, quota).await? {
            Written::Stored => {
                self.watchers.notify(&job.id, job.version);
                Ok(Some(job))
            }
            Written::Conflict => Ok(None),
            Written::OverQuota => {
                let limit = quota.and_then(|quota| quota.try_into().ok()).unwrap_or(usize::MAX);
                Err(CallError::TooManyTasks { limit }.into())
            }
            Written::Rejected(cause) => {
                count_error("write");
                Err(format!("the backend rejected a write of the task: {}", describe(&*cause)).into())
            }
        }
    }

    async fn check_storage(&self, job: &Job, previous: Option<&Job>) -> Result<(), Error> {
        let capacity = self.max_stored_bytes.unwrap_or_else(|| self.queue.backend.capacity());
        if storage::needs_check(job, previous) && !self.queue.has_room(job, previous, capacity).await? {
            return Err(CallError::NoStorage.into());
        }
        Ok(())
    }
}
