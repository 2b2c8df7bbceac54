//! A server's tasks: how one is made, found and changed.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use quick_cache::sync::Cache;
use serde_json::value::RawValue;
use tokio::sync::watch;

use super::import::Importer;
use super::options::{DEFAULT_WORKERS, Location, Tasks, WakeUp};
use super::part::{Call, Note, Part, raw};
use super::seal::Sealer;
use super::store::{Edit, Store};
use super::view::has_extension;
use super::workers::Workers;
use crate::backend::queue::{JobQueue, WriteId};
use crate::backend::{Job, Memory, SharedBackend, Status};
use crate::handler::caller::{Caller, StoredCaller};
use crate::handler::error::Error;
use crate::handler::item::TaskUse;
use crate::handler::origin::Origin;
use crate::handler::questions::{KeyRing, random};
use crate::items::compile::SourceLocation;
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::support::limits::Turns;
use crate::support::time::{millis, now_millis};

/// 144 bits, which base64 writes with no padding.
const ID_BYTES: usize = 18;

/// Ten years. Longer lifetimes would overflow the clocks of backends.
const MAX_LIFETIME: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// How many tasks a process remembers having woken for their clients.
const MAX_WOKEN: usize = 10_000;

/// How many of one tenant's tasks are being stored at once, so that no other's queues behind more at the backend.
const CREATIONS_PER_TENANT: usize = 8;

/// What tasks need to know of their server.
pub(crate) struct ServerFacts<'a> {
    pub(crate) name: &'a str,
    pub(crate) backend: Option<&'a SharedBackend>,
    pub(crate) keys: &'a Arc<KeyRing>,
    pub(crate) max_rounds: u32,
    pub(crate) max_result_size: usize,
}

pub(crate) struct Engine {
    pub(super) options: Tasks,
    pub(super) store: Arc<Store>,
    pub(super) importer: Option<Importer>,
    pub(super) workers: Arc<Workers>,
    /// Whether other instances see the tasks.
    pub(super) is_shared: bool,
    pub(super) max_rounds: u32,
    pub(super) max_result_size: usize,
    /// What is wrong with the settings, and where the server was given them.
    pub(super) mistake: Option<(SourceLocation, &'static str)>,
    /// Known once the server is built.
    pub(super) tools: OnceLock<Tools>,
    /// Some of the fixed items hold the engine.
    pub(super) fixed: OnceLock<Weak<Inventory>>,
    /// Each pool of workers in this process holds a receiver while it takes tasks.
    pub(super) pools: watch::Sender<()>,
    pub(super) is_shut_down: watch::Sender<bool>,
    /// Whether a shutdown has run out of time.
    pub(super) is_cut_short: watch::Sender<bool>,
    /// When this process last woke each task because its client asked about it.
    woken: OnceLock<Cache<String, u64>>,
    creations: Turns,
}

#[derive(Default)]
pub(super) struct Tools {
    pub(super) fixed: HashSet<String>,
    pub(super) has_catalogs: bool,
}

/// Nothing else is looked up, so a client cannot name another of the backend's keys.
pub(super) fn is_id(text: &str) -> bool {
    text.len() == ID_BYTES / 3 * 4 && URL_SAFE_NO_PAD.decode_slice(text, &mut [0; ID_BYTES]).is_ok()
}

/// Is ready once the flag is true, or its sender is gone.
pub(super) async fn raised(mut flag: watch::Receiver<bool>) {
    let _ = flag.wait_for(|is_raised| *is_raised).await;
}

impl Engine {
    pub(crate) fn new(mut options: Tasks, location: SourceLocation, server: ServerFacts<'_>) -> Self {
        let shared = match &options.location {
            Location::Server => server.backend,
            Location::Backend(backend) => Some(backend),
            Location::Memory => None,
        };
        let mistake = match (&options.location, shared) {
            (Location::Memory, _) if server.backend.is_some() => {
                Some("the server has a backend, but its tasks would be lost in memory; use `Tasks::default()`")
            }
            (Location::Backend(_), _) if server.keys.is_per_process() => {
                Some("tasks in a shared backend are sealed with the state keys; set `Builder::state_keys`")
            }
            (_, None) if options.waker.is_some() || options.earlier.is_some() => {
                Some("tasks that are woken from outside or imported need a backend; set `Builder::backend`")
            }
            _ => None,
        };
        let is_shared = shared.is_some();
        let backend = shared.cloned().unwrap_or_else(|| SharedBackend::new(Memory::new()));
        let records = options.earlier.take().or_else(|| backend.earlier_tasks());
        Self {
            importer: records.map(|records| Importer {
                records,
                keys: server.keys.clone(),
                max_attempts: options.max_attempts,
            }),
            max_rounds: server.max_rounds,
            max_result_size: server
                .max_result_size
                .min(options.max_size)
                .min(backend.max_part_size()),
            store: Arc::new(Store {
                queue: JobQueue::new(backend, server.name),
                sealer: Sealer(is_shared.then(|| server.keys.clone())),
                max_size: options.max_size,
                max_stored_bytes: options.max_stored_bytes,
                watchers: Default::default(),
            }),
            // A process that runs no tasks still has the requests of clients that cannot follow one.
            workers: Workers::new(if options.workers == 0 {
                DEFAULT_WORKERS
            } else {
                options.workers
            }),
            options,
            is_shared,
            mistake: mistake.map(|mistake| (location, mistake)),
            tools: OnceLock::new(),
            fixed: OnceLock::new(),
            is_cut_short: watch::Sender::default(),
            pools: watch::Sender::default(),
            is_shut_down: watch::Sender::default(),
            woken: OnceLock::new(),
            creations: Turns::default(),
        }
    }

    pub(super) fn has_local_workers(&self) -> bool {
        !self.pools.is_closed()
    }

    /// Is ready once the server is told to shut down.
    pub(super) async fn shutdown(&self) {
        raised(self.is_shut_down.subscribe()).await;
    }

    fn is_from_catalog(&self, tool: &str) -> bool {
        self.tools
            .get()
            .is_some_and(|tools| tools.has_catalogs && !tools.fixed.contains(tool))
    }

    /// Whether this instance has the job's tool, as far as it can tell without its caller's catalog.
    pub(super) fn can_run(&self, job: &Job) -> bool {
        self.tools
            .get()
            .is_some_and(|tools| tools.fixed.contains(&job.tool) || (job.is_from_catalog && tools.has_catalogs))
    }

    /// Stores a task, due at once. Once this returns, any instance finds it.
    pub(super) async fn create(&self, origin: &Origin, entry: &Entry, arguments: &str) -> Result<Job, Error> {
        let _turn = self
            .creations
            .of(origin.owner(), CREATIONS_PER_TENANT)
            .acquire_owned()
            .await?;
        let transcript = origin.conversation.transcript();
        transcript.check_answers()?;
        let steps = origin.conversation.with_journal(|journal| journal.records().clone());
        let (caller, tool) = (origin.caller(), entry.item.name());
        let (tenant, subject) = caller.map_or((None, None), Caller::who);

        let id = URL_SAFE_NO_PAD.encode(random::<ID_BYTES>()?);
        origin.note_task(&id);
        let now = now_millis();
        let expires = now + millis(self.options.lifetime.min(MAX_LIFETIME));
        let mut edit = self
            .store
            .edit(self.store.queue.new_job(id, tool, caller, now, expires));
        let job = &mut edit.job;
        job.is_sole = origin.owner().is_sole();
        job.is_from_catalog = self.is_from_catalog(tool);
        job.is_repeatable = entry.is_repeatable();
        job.runs_to_completion = entry.policy.run_to_completion;
        job.has_started = entry.item.task == TaskUse::OnDemand || !steps.is_empty();
        edit.set_note(&Note {
            tenant: tenant.map(str::to_owned),
            subject: subject.map(str::to_owned),
            scopes: entry.item.scopes.clone(),
            needs_only_scopes: entry.authorizers.is_empty() && entry.policy.interceptors.is_empty(),
            ..Note::default()
        })?;
        let call = Box::new(Call {
            arguments: RawValue::from_string(arguments.to_owned())?,
            caller: caller.map(StoredCaller::of),
            revision: origin.revision.as_str().to_owned(),
            capabilities: raw(&origin.client_capabilities())?,
            takes_questions: has_extension(origin),
            traceparent: origin.traceparent().map(str::to_owned),
            path: origin.uri.as_ref().map(|uri| uri.path().to_owned()),
        });
        let transcript = raw(&transcript)?;
        edit.add(&Part::Input {
            call,
            transcript,
            steps,
        })?;

        let quota = caller.map(|_| self.options.max_per_caller as u64);
        // Set first, since the write may land although the request is dropped.
        origin.has_made_task.store(true, Relaxed);
        let job = self.store.create(edit, quota).await;
        let job = job.inspect_err(|error| origin.has_made_task.store(error.effects().is_some(), Relaxed))?;
        self.wake(&job).await;
        Ok(job)
    }

    /// `None` if there is no such task, or it has expired.
    pub(super) async fn find(&self, id: &str) -> Result<Option<Job>, Error> {
        if !is_id(id) {
            return Ok(None);
        }
        self.find_or_import(id, |_| true).await
    }

    /// If the task has no job, makes one of its record, provided that there is one and it is wanted.
    pub(super) async fn find_or_import(
        &self,
        id: &str,
        is_wanted: impl Fn(&Job) -> bool,
    ) -> Result<Option<Job>, Error> {
        if let Some(job) = self.store.queue.head(id).await? {
            return Ok(Some(job));
        }
        let Some(importer) = &self.importer else {
            return Ok(None);
        };
        let adopt = |job: &mut Job| {
            job.is_from_catalog = self.is_from_catalog(&job.tool);
            is_wanted(job)
        };
        let job = importer.import(&self.store, id, adopt).await?;
        if let Some(job) = job.as_ref().filter(|job| job.status == Status::Queued) {
            self.wake(job).await;
        }
        Ok(job)
    }

    /// Like [`Store::update`], and wakes a worker if the change has queued the task.
    pub(super) async fn change(
        &self,
        latest: Job,
        change: impl FnMut(&mut Edit<'_>, u64) -> Result<bool, Error>,
    ) -> Result<Option<(bool, Job)>, Error> {
        let updated = self.store.update(latest, Some(WriteId::new()?), change).await?;
        match &updated {
            Some((true, job)) if job.status == Status::Queued => _ = self.wake(job).await,
            Some((true, job)) if job.status == Status::Cancelled => self.tell_end(job),
            _ => {}
        }
        Ok(updated)
    }

    /// Has a worker look at the job when it is due. Returns whether the application's waker took that on.
    pub(super) async fn wake(&self, job: &Job) -> bool {
        let delay = job.due.unwrap_or(0).saturating_sub(now_millis());
        self.wake_after(job, Duration::from_millis(delay)).await
    }

    /// Sends a wake-up that seems lost, without waiting for a sweep and without a write.
    pub(super) async fn wake_for_client(&self, job: &Job) {
        let now = now_millis();
        if self.options.waker.is_some() && job.is_due(now) {
            let woken = self.woken.get_or_init(|| Cache::new(MAX_WOKEN));
            if job.seems_forgotten(woken.get(&job.id).unwrap_or(0).max(job.woken), now) {
                woken.insert(job.id.clone(), now);
                self.wake(job).await;
            }
        }
    }

    pub(super) async fn wake_after(&self, job: &Job, delay: Duration) -> bool {
        let Some(waker) = &self.options.waker else {
            self.workers.changed.notify_one();
            return false;
        };
        let wake_up = WakeUp {
            task_id: job.id.clone(),
            delay,
        };
        let sending = async { waker(wake_up).await };
        self.store.queue.call("wake", Some(&job.id), sending).await.is_ok()
    }
}

/// Ends a task at its owner's or the application's wish, and returns whether it could.
pub(super) fn cancel(edit: &mut Edit<'_>, now: u64) -> Result<bool, Error> {
    let can_be_cancelled = edit.job.can_be_cancelled();
    if can_be_cancelled {
        edit.job.drop_parts();
        edit.job.enter(Status::Cancelled, None, now);
    }
    Ok(can_be_cancelled)
}
