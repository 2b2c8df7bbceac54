//! What a server's events share, and how one is emitted.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::sync::Notify;

use super::audience::Audience;
use super::limits::Limits;
use super::log::{Log, Logged};
use super::news::News;
use super::read::check_event;
use super::store::Store;
use super::subscription::Grant;
use super::webhook::{Sender, random_text};
use crate::backend::queue::JobQueue;
use crate::backend::{Job, Memory, RecordStore, SharedBackend};
use crate::extensions::tasks::{Restore, Tasks, WakeUp, Waker};
use crate::handler::error::{BoxError, Error};
use crate::handler::item::ItemKind;
use crate::handler::questions::KeyRing;
use crate::items::inventory::Inventory;
use crate::items::registry::Entry;
use crate::support::limits::Budget;
use crate::support::time::now_millis;
use crate::support::util::{BoxFuture, cut, lock};

const PAGE_BYTES: usize = 64 << 20;

type GrantCheck = Arc<dyn Fn(Grant) -> BoxFuture<'static, Result<bool, Error>> + Send + Sync>;

/// What events need to know of their server.
pub(crate) struct ServerFacts<'a> {
    pub(crate) name: &'a str,
    pub(crate) backend: Option<&'a SharedBackend>,
    pub(crate) keys: &'a Arc<KeyRing>,
    pub(crate) has_notifier: bool,
    /// Deliveries are woken as tasks are, and their callers are restored as theirs are.
    pub(crate) tasks: &'a Tasks,
}

pub(crate) struct Engine {
    pub(super) limits: Limits,
    pub(super) store: Arc<Store>,
    pub(super) log: Arc<Log>,
    pub(super) news: News,
    /// Which endpoints have been verified.
    pub(super) records: RecordStore,
    /// For the pages that webhooks are being sent.
    pub(super) pages: Budget,
    /// Whether other instances see the events.
    pub(super) is_shared: bool,
    pub(super) has_notifier: bool,
    pub(super) waker: Option<Waker>,
    pub(super) restore: Option<Restore>,
    /// For this process's workers: a job has become due.
    pub(super) changed: Notify,
    sender: Mutex<Option<Arc<Sender>>>,
    grant_checks: Mutex<Vec<GrantCheck>>,
}

impl Engine {
    pub(super) fn new(limits: Limits, server: ServerFacts<'_>) -> Self {
        let is_shared = server.backend.is_some();
        let backend = server
            .backend
            .cloned()
            .unwrap_or_else(|| SharedBackend::new(Memory::new()));
        let store = Arc::new(Store {
            queue: JobQueue::new(backend.clone(), server.name),
            keys: server.keys.clone(),
        });
        let epoch = if is_shared {
            0
        } else {
            getrandom::u32().map_or_else(|_| now_millis(), u64::from) + 1
        };
        Self {
            log: Arc::new(Log::new(store.clone(), &limits, epoch)),
            store,
            limits,
            news: News::new(server.backend, server.name),
            records: RecordStore::new(backend, server.name, server.keys.clone()),
            pages: Budget::new(PAGE_BYTES),
            is_shared,
            has_notifier: server.has_notifier,
            waker: server.tasks.waker.clone(),
            restore: server.tasks.restore.clone(),
            changed: Notify::new(),
            sender: Mutex::default(),
            grant_checks: Mutex::default(),
        }
    }

    pub(crate) fn of(inventory: &Inventory) -> Result<&Arc<Self>, BoxError> {
        let engine = inventory.rules.extras.get();
        Ok(engine.ok_or("the server has no events; add one with `Builder::event`, or call `Builder::events`")?)
    }

    pub(crate) fn sender(&self) -> Option<Arc<Sender>> {
        lock(&self.sender).clone()
    }

    pub(crate) fn set_sender(&self, sender: Arc<Sender>) {
        *lock(&self.sender) = Some(sender);
    }

    pub(crate) fn add_grant_check(&self, check: GrantCheck) {
        lock(&self.grant_checks).push(check);
    }

    pub(super) async fn check_grant(&self, grant: &Grant) -> Result<(), Error> {
        let checks = lock(&self.grant_checks).clone();
        if checks.is_empty() {
            return Err(
                "this process cannot tell whether a subscriber is still signed in; call `SignIn::attach`".into(),
            );
        }
        for check in checks {
            if check(grant.clone()).await? {
                return Ok(());
            }
        }
        Err(Error::denied("the subscriber's connection has ended"))
    }

    pub(super) async fn emit(
        &self,
        inventory: &Inventory,
        name: &str,
        to: &Audience,
        id: Option<&str>,
        data: Box<RawValue>,
    ) -> Result<(), Error> {
        self.append(name, to, Some(&checked(inventory, name, id, data)?)).await
    }

    pub(super) async fn announce(&self, inventory: &Inventory, name: &str, to: Audience) -> Result<(), Error> {
        find(inventory, name, false)?;
        self.append(name, &to, None).await
    }

    pub(super) async fn append(&self, name: &str, to: &Audience, event: Option<&Logged>) -> Result<(), Error> {
        let due = self.log.append(name, to, event).await?;
        self.news.tell_here(&to.topic(name));
        if let Some(segment) = due {
            self.wake(&segment).await;
        }
        Ok(())
    }

    /// Has a worker look at the job when it is due. If the wake-up is lost, the next sweep sends another.
    pub(super) async fn wake(&self, job: &Job) -> bool {
        let Some(waker) = &self.waker else {
            self.changed.notify_one();
            return true;
        };
        let wake_up = WakeUp {
            task_id: job.id.clone(),
            delay: Duration::from_millis(job.due.unwrap_or(0).saturating_sub(now_millis())),
        };
        let sending = async { waker(wake_up).await };
        self.store.queue.call("wake", Some(&job.id), sending).await.is_ok()
    }
}

/// Why an event with this name cannot be emitted or announced.
#[derive(Debug, thiserror::Error)]
enum NameError {
    #[error("the event `{0}` is not one of this server's")]
    Unknown(String),
    #[error("the event `{0}` has a source of its own; write it there, and call `Events::announce`")]
    HasSource(String),
    #[error("the event `{0}` is kept by the library; call `emit`")]
    IsEmitted(String),
}

/// The type with this name. `None` if it may be in a catalog that is not at hand.
fn find<'a>(inventory: &'a Inventory, name: &str, is_emitted: bool) -> Result<Option<&'a Entry>, NameError> {
    let entry = inventory.registry.find(ItemKind::Event, name);
    let could_be_name = (1..=128).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_graphic());
    let shown = || cut(name, 128).into_owned();
    match entry.and_then(|entry| entry.event()) {
        Some(event) if event.is_emitted == is_emitted => Ok(entry.map(Arc::as_ref)),
        None if inventory.registry.has_source && could_be_name => Ok(None),
        None => Err(NameError::Unknown(shown())),
        Some(_) if is_emitted => Err(NameError::HasSource(shown())),
        Some(_) => Err(NameError::IsEmitted(shown())),
    }
}

/// The event as a log is to have it, if it fits its type.
pub(super) fn checked(
    inventory: &Inventory,
    name: &str,
    id: Option<&str>,
    data: Box<RawValue>,
) -> Result<Logged, Error> {
    let id = match id {
        Some(id) => id.to_owned(),
        None => format!("evt_{}", random_text()?),
    };
    check_event(find(inventory, name, true)?, &id, data.get())?;
    Ok(Logged { id, data })
}
