//! Moves tasks that are stored as one record into jobs, under their ids.
//!
//! Record format 1 is the byte 1, a 24-byte nonce, and the XChaCha20-Poly1305 ciphertext of the JSON of [`Task`], whose
//! associated data is `task v1 ` and the id. Before an unfinished task is moved, its record gets the byte 2, the queue's
//! name and a space in front. That is format 2, which a worker that knows only records cannot open, and so cannot run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use super::delegation::DELEGATING;
use super::part::{Asked, Call, Dialog, Note, Part, Raw, Report};
use super::store::{Edit, Store};
use crate::backend::queue::unavailable;
use crate::backend::{DynTaskStore, Job, Record, Status};
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::Error;
use crate::handler::questions::{INCOMPLETE, KeyRing, Records};
use crate::support::time::now_millis;

const RECORD: u8 = 1;
const MOVED: u8 = 2;

/// How many milliseconds beyond its lease a task is left to a worker that may only have been cut off.
const GRACE: u64 = 5000;

/// How often an import starts again because the record changed meanwhile.
const MAX_CONFLICTS: usize = 8;

pub(super) struct Importer {
    pub(super) records: Box<dyn DynTaskStore>,
    pub(super) keys: Arc<KeyRing>,
    pub(super) max_attempts: u32,
}

#[derive(Deserialize)]
struct Task {
    call: RecordCall,
    created: u64,
    updated: u64,
    expires: u64,
    state: RecordStatus,
    message: Option<String>,
    steps: Records,
    delivered: Option<Report>,
    transcript: Raw,
    issued_keys: BTreeSet<String>,
    lost_runs: u32,
}

#[derive(Deserialize)]
struct RecordCall {
    tool: String,
    arguments: Raw,
    caller: Option<StoredCaller>,
    revision: String,
    capabilities: Raw,
    takes_questions: bool,
    traceparent: Option<String>,
    path: Option<String>,
    is_repeatable: bool,
    runs_to_completion: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum RecordStatus {
    Queued { since: u64 },
    Running { until: u64 },
    Asking(BTreeMap<String, Asked>),
    Delegated,
    Completed(Raw),
    Failed(Raw),
    Cancelled,
}

impl Importer {
    /// The task as a job, unless `adopt`, which completes its head, refuses it. While a live worker has the record,
    /// the job is not stored, and its version is 0.
    pub(super) async fn import(
        &self,
        store: &Store,
        id: &str,
        adopt: impl Fn(&mut Job) -> bool,
    ) -> Result<Option<Job>, Error> {
        let queue = &store.queue;
        let mark = [&[MOVED], queue.name.as_bytes(), b" "].concat();
        for _ in 0..MAX_CONFLICTS {
            let Some(record) = queue.call("import", Some(id), self.records.read(id)).await? else {
                return Ok(None);
            };
            let marked = record.bytes().strip_prefix(&*mark);
            let task = match marked.unwrap_or(record.bytes()) {
                [RECORD, sealed @ ..] => self.open(id, sealed)?,
                // Another server has it.
                [MOVED, ..] => return Ok(None),
                _ => return Err("a task's record has a format that this version does not know".into()),
            };
            let now = now_millis();
            let is_held = matches!(task.state, RecordStatus::Running { until } if now < until.saturating_add(GRACE));
            let mut edit = convert(store, id, task)?;
            if now >= edit.job.expires || !adopt(&mut edit.job) {
                return Ok(None);
            }
            if is_held && marked.is_none() {
                return Ok(Some(edit.job));
            }
            if marked.is_none() && !edit.job.status.has_ended() {
                let moved = [&mark, &record.bytes()[..]].concat();
                let moved = Record::new(record.version() + 1, moved, record.expires_at());
                if !queue.call("import", Some(id), self.records.write(id, moved)).await? {
                    continue;
                }
            }
            if edit.job.status == Status::Running {
                edit.job.lose_run(now, self.max_attempts);
            }
            return match store.write(edit, None, None).await? {
                Some(job) => Ok(Some(job)),
                None => queue.head(id).await,
            };
        }
        Err(unavailable())
    }

    fn open(&self, id: &str, sealed: &[u8]) -> Result<Task, Error> {
        let json = self.keys.open(sealed, &format!("task v1 {id}"));
        let json = json.ok_or("no state key opens the task")?;
        Ok(serde_json::from_slice(&json).map_err(|_| "a task's record is malformed")?)
    }
}

fn convert<'a>(store: &'a Store, id: &str, task: Task) -> Result<Edit<'a>, Error> {
    let call = task.call;
    let caller = call.caller.as_ref().map(StoredCaller::restore);
    let (tenant, subject) = caller.as_ref().map_or((None, None), Caller::who);
    let is_delegated = task.steps.contains_key(DELEGATING);

    let mut job = store
        .queue
        .new_job(id.to_owned(), &call.tool, caller.as_ref(), task.created, task.expires);
    job.is_sole = Caller::owner(caller.as_ref()).is_sole();
    job.is_repeatable = call.is_repeatable && !task.steps.contains_key(INCOMPLETE);
    job.runs_to_completion = call.runs_to_completion;
    job.has_started = !task.steps.is_empty();
    job.failures = task.lost_runs;
    job.awaited_report = (is_delegated && task.delivered.is_none()).then_some(1);
    let (status, due) = match &task.state {
        RecordStatus::Queued { since } => (Status::Queued, Some(*since)),
        RecordStatus::Running { until } => (Status::Running, Some(*until)),
        RecordStatus::Asking(_) => (Status::Asking, None),
        RecordStatus::Delegated => (Status::Delegated, None),
        RecordStatus::Completed(_) => (Status::Completed, None),
        RecordStatus::Failed(_) => (Status::Failed, None),
        RecordStatus::Cancelled => (Status::Cancelled, None),
    };
    job.enter(status, due, task.updated);
    let mut edit = store.edit(job);

    let mut note = Note {
        tenant: tenant.map(str::to_owned),
        subject: subject.map(str::to_owned),
        ..Note::default()
    };
    if let Some(message) = &task.message {
        note.set_message(message, is_delegated);
    }
    if status.has_ended() {
        // Its record kept no input, which would be part 0.
        edit.job.parts = 1..1;
    } else {
        let call = Box::new(Call {
            arguments: call.arguments,
            caller: call.caller,
            revision: call.revision,
            capabilities: call.capabilities,
            takes_questions: call.takes_questions,
            traceparent: call.traceparent,
            path: call.path,
        });
        // The transcript is in the dialog.
        let (transcript, steps) = (Raw::default(), task.steps);
        edit.push(&Part::Input {
            call,
            transcript,
            steps,
        })?;
        if let Some(report) = task.delivered {
            edit.push(&Part::Report(1, report))?;
        }
    }
    let dialog = |open| {
        Part::Dialog(Dialog {
            transcript: task.transcript,
            issued_keys: task.issued_keys,
            open,
        })
    };
    edit.job.shown_part = edit.job.parts.end;
    match task.state {
        RecordStatus::Completed(result) => edit.push(&Part::Result(result))?,
        RecordStatus::Failed(error) => {
            note.set_cause(error.get());
            edit.push(&Part::Error(error))?;
        }
        RecordStatus::Cancelled => {}
        RecordStatus::Asking(open) => edit.push(&dialog(open))?,
        _ => edit.push(&dialog(BTreeMap::new()))?,
    }
    edit.set_note(&note)?;
    Ok(edit)
}
