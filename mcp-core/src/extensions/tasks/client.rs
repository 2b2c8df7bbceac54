//! What a task's client can do with it. Reading a task writes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::timeout;

use super::engine::{self, Engine};
use super::part::{Dialog, Note, Part};
use super::view::{Content, Snapshot};
use crate::backend::owner::caller_digest;
use crate::backend::queue::{is_outage, outage, unavailable};
use crate::backend::watch::Watch;
use crate::backend::{Job, JobError, Status};
use crate::handler::caller::Caller;
use crate::handler::error::{CallError, Error};
use crate::handler::guard;
use crate::handler::item::ItemKind;
use crate::handler::origin::Origin;
use crate::handler::output::ToolResult;
use crate::items::inventory::Inventory;
use crate::protocol::RpcError;
use crate::run::Target;

/// How often a task's head is read by someone who waits for it to change on another instance.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// How often a request starts again because the task changed meanwhile.
const MAX_CONFLICTS: usize = 64;

/// One request's access to its caller's tasks.
#[derive(Clone, Copy)]
pub(super) struct Client<'a> {
    engine: &'a Engine,
    pub(super) origin: &'a Arc<Origin>,
    inventory: &'a Arc<Inventory>,
}

/// A task that is the caller's.
pub(super) struct Opened {
    pub(super) job: Job,
    pub(super) message: Option<String>,
    /// `false` if this instance lacks the tool, and so cannot tell whether its policy still admits the caller.
    is_permitted: bool,
}

/// Someone else's task, an expired one and an unknown one all get this.
fn no_such_task() -> Error {
    RpcError::invalid_params("there is no such task, or it has expired").into()
}

impl Opened {
    /// Another instance may have the tool, so the client is told to try again.
    fn permitted(self) -> Result<Job, Error> {
        if self.is_permitted {
            Ok(self.job)
        } else {
            Err(outage("this instance lacks the task's tool"))
        }
    }
}

impl<'a> Client<'a> {
    pub(super) fn new(engine: &'a Engine, origin: &'a Arc<Origin>, inventory: &'a Arc<Inventory>) -> Self {
        Self {
            engine,
            origin,
            inventory,
        }
    }

    pub(super) async fn open(self, id: &str) -> Result<Opened, Error> {
        if engine::is_id(id) {
            self.origin.note_task(id);
        }
        let opened = self.permit(self.engine.find(id).await?).await?;
        self.engine.wake_for_client(&opened.job).await;
        Ok(opened)
    }

    /// Checks that the task is this caller's, and that the caller may still use its tool.
    async fn permit(self, job: Option<Job>) -> Result<Opened, Error> {
        let caller = self.origin.caller();
        let job = job.filter(|job| job.caller == caller_digest(caller));
        let job = job.ok_or_else(no_such_task)?;
        let note = match self.engine.store.sealer.open_note(&job) {
            Err(_) if job.error == Some(JobError::Unreadable) => Note::default(),
            note => note?,
        };
        let target = Target::named(self.inventory, ItemKind::Tool, &job.tool);
        let guards = match target.in_time(target.permit(self.origin)).await {
            _ if target.entry.is_none() => None,
            Ok(entry) => Some(&entry.policy.output_guards),
            Err(error) if matches!(error.inner(), CallError::Internal | CallError::MissingScopes(_)) => {
                return Err(error);
            }
            Err(_) => return Err(no_such_task()),
        };
        let has_scope = |scope: &String| Caller::or_anonymous(caller).has_scope(scope);
        if guards.is_none() && !note.scopes.iter().all(has_scope) {
            return Err(CallError::MissingScopes(note.scopes).into());
        }
        let is_permitted = guards.is_some() || note.needs_only_scopes;
        let message = note.message.filter(|_| is_permitted && !job.status.has_ended());
        Ok(Opened {
            job,
            // What another system reports is stored by an instance that need not know the tool, or its guards.
            message: if note.is_reported {
                message.and_then(|message| guard::reviewed(guards?, message))
            } else {
                message
            },
            is_permitted,
        })
    }

    /// Adds the task's open questions or its end, which are all that is read beyond its head.
    pub(super) async fn snapshot(self, mut opened: Opened) -> Result<Snapshot, Error> {
        loop {
            let message = opened.message.take();
            let has_content = match opened.job.status {
                Status::Asking | Status::Completed => true,
                Status::Failed => opened.job.error.is_none(),
                _ => false,
            };
            if !has_content {
                return Ok(Snapshot::new(opened.job, message, Content::None));
            }
            let job = opened.permitted()?;
            match self.content(&job).await {
                Ok(content) => return Ok(Snapshot::new(job, message, content)),
                Err(error) if is_outage(&error) => return Err(error),
                // The parts are gone if the task has moved on meanwhile.
                Err(error) => {
                    opened = self.open(&job.id).await?;
                    if opened.job.version == job.version {
                        return Err(error);
                    }
                }
            }
        }
    }

    async fn content(self, job: &Job) -> Result<Content, Error> {
        let mut parts = self.engine.store.parts(job, job.shown_part..job.parts.end).await?;
        if job.status == Status::Asking {
            return Ok(Content::Questions(Dialog::last_of(parts)?));
        }
        match parts.pop() {
            Some(Part::Result(result)) => Ok(Content::Result(result)),
            Some(Part::Error(error)) => Ok(Content::Error(error)),
            _ => Err("a task's end is missing".into()),
        }
    }

    /// Takes the answers to questions that are open, and ignores the rest unread. The last queues the next run.
    pub(super) async fn answer(self, id: &str, answers: &BTreeMap<String, &RawValue>) -> Result<(), Error> {
        for _ in 0..MAX_CONFLICTS {
            let opened = self.open(id).await?;
            if opened.job.status != Status::Asking {
                return Ok(());
            }
            let Snapshot {
                job,
                content: Content::Questions(mut dialog),
                ..
            } = self.snapshot(opened).await?
            else {
                return Ok(());
            };
            let wanted = answers.iter().filter(|(key, _)| dialog.open.contains_key(*key));
            let answers: BTreeMap<_, _> = wanted
                .map(|(key, answer)| (key.clone(), (*answer).to_owned()))
                .collect();
            if answers.is_empty() {
                return Ok(());
            }
            dialog.answer(&answers)?;
            let (answers, seen) = (Part::Answers(answers), job.parts.clone());
            let answered = self.engine.change(job, |edit, now| {
                if edit.job.parts != seen {
                    return Ok(false);
                }
                edit.add(&answers)?;
                edit.job.updated = now;
                if dialog.open.is_empty() {
                    edit.job.release(now);
                }
                Ok(true)
            });
            if answered.await?.ok_or_else(no_such_task)?.0 {
                return Ok(());
            }
        }
        Err(unavailable())
    }

    /// Returns the status that the task then has.
    pub(super) async fn cancel(self, id: &str) -> Result<Status, Error> {
        let job = self.open(id).await?.permitted()?;
        let cancelled = self.engine.change(job, engine::cancel).await?;
        Ok(cancelled.ok_or_else(no_such_task)?.1.status)
    }

    pub(super) fn follow(self, id: &'a str) -> Follower<'a> {
        Follower {
            client: self,
            id,
            watch: self.engine.store.watchers.watch(id),
            seen: None,
            message: None,
        }
    }
}

/// Waits for a task to change, reading only its head.
pub(super) struct Follower<'a> {
    client: Client<'a>,
    id: &'a str,
    watch: Watch<'a, u64>,
    /// The version and the time of the last change that was returned.
    seen: Option<(u64, u64)>,
    pub(super) message: Option<String>,
}

impl Follower<'_> {
    /// The task now, and from then on whenever it has changed. An outage that begins meanwhile is waited out.
    pub(super) async fn next(&mut self) -> Result<Opened, Error> {
        let opened = loop {
            let Some(seen) = self.seen else {
                break self.client.open(self.id).await?;
            };
            let _ = timeout(POLL_INTERVAL, self.watch.changed()).await;
            match self.client.engine.find(self.id).await {
                Ok(Some(job)) if (job.version, job.updated) == seen => {}
                Err(error) if is_outage(&error) => {}
                job => break self.client.permit(job?).await?,
            }
        };
        self.seen = Some((opened.job.version, opened.job.updated));
        self.message.clone_from(&opened.message);
        Ok(opened)
    }

    /// Has [`next`](Self::next) return the task as it is then, changed or not.
    pub(super) fn forget(&mut self) {
        self.seen = None;
    }

    /// How the task ends, as the result of an ordinary call.
    pub(super) async fn result(&mut self) -> Result<ToolResult, Error> {
        loop {
            let opened = self.next().await?;
            if opened.job.status.has_ended()
                && let Some(result) = self.client.snapshot(opened).await?.tool_result()?
            {
                return Ok(result);
            }
        }
    }
}
