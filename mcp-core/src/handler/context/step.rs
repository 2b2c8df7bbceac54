//! Work that is done once, however often its handler runs.

use std::time::Instant;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::{CallInfo, Context};
use crate::handler::error::{Effects, Error};
use crate::handler::origin::{Durable, Origin, Pause};
use crate::handler::questions::INCOMPLETE;
use crate::support::json::{self, Finite};
use crate::support::util::lock;

/// # Steps
///
/// A handler runs again from the top after a question, on becoming a task, and each time that its task goes on. Each
/// [`step`](Self::step) and each [`call_tool`](Self::call_tool) that has finished then gives its result without running.
impl<S> Context<S> {
    /// Runs `work` and records its result, so that a later run of this handler gets the result and skips the work.
    ///
    /// `key` names the step within its call, so each needs its own. A step that fails is not recorded, so the handler
    /// may try it again under its key. One that a crash cuts short runs again.
    ///
    /// Like a handler, `work` fails with this crate's [`Error`], which `?` makes of any other:
    ///
    /// ```
    /// # use mcp_core as mcp_tower;
    /// # use mcp_tower::{Context, Error, NoArgs};
    /// # async fn upload(name: &str) -> std::io::Result<String> { Ok(name.into()) }
    /// async fn export(_: NoArgs, cx: Context) -> Result<String, Error> {
    ///     cx.step("upload", async || Ok(upload("orders.csv").await?)).await
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If `work` fails, or its result does not survive being written as JSON and read back. An internal error if another
    /// step has this key.
    pub async fn step<T, F, Fut>(&self, key: impl Into<String>, work: F) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        F: FnOnce() -> Fut,
        Fut: Future<Output = Result<T, Error>>,
    {
        let key = key.into();
        let claim = KeyClaim::new(&self.call, &key)?;
        let value = if self.is_in_handler() {
            // A hook may run the handler with other arguments, which must not get the steps of these.
            let key = self.full_key(&format!("{}/{key}", self.fingerprint()?));
            self.once(&key, work).await?
        } else {
            work().await?
        };
        claim.keep();
        Ok(value)
    }
}

impl CallInfo {
    pub(crate) async fn once<T, Fut>(&self, key: &str, work: impl FnOnce() -> Fut) -> Result<T, Error>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T, Error>>,
    {
        let origin = &*self.origin;
        let can_run_again = || origin.conversation.with_journal(|journal| journal.is_complete());
        let task = origin.task.as_deref();
        let json = match origin.conversation.with_journal(|journal| journal.get(key))? {
            Some(json) => json,
            None if task.is_none_or(|task| task.begin_step(can_run_again())) => {
                let _running = task.map(RunningStep::new);
                let working = async {
                    let json = to_json(work().await?)?;
                    if self.subject.values.uses() > 0 && self.item().is_none_or(|item| !item.read_only) {
                        record_provisional(origin, key).await?;
                    } else if task.is_some() {
                        // A step asks to survive a crash, so a task that has no room for it fails.
                        record(origin, key, json.clone()).await?;
                    } else {
                        record_if_room(origin, key, json.clone()).await?;
                    }
                    Ok::<_, Error>(json.get().to_owned())
                };
                origin.control.uninterrupted(working).await?
            }
            None => origin.control.pause(Pause::HandOver).await,
        };
        // Even the first run gets what was recorded, so that every run goes on from the same value.
        let name = key.split_once('/').map_or(key, |(_, name)| name);
        Ok(json::read(&json)
            .map_err(|error| format!("the result of the step {name:?} does not fit its type: {error}"))?)
    }
}

fn to_json(result: impl Serialize) -> Result<Box<RawValue>, Error> {
    to_raw_value(&Finite(&result)).map_err(|error| Error::from(error).with_effects(Effects::Unknown))
}

/// A handler that never runs again needs no records, so the lack of room is an error only if it has to.
pub(crate) async fn record_if_room(origin: &Origin, key: &str, json: Box<RawValue>) -> Result<(), Error> {
    let conversation = &origin.conversation;
    if conversation.with_journal(|journal| journal.has_room(key, &json)) && origin.memory.add(json.get().as_bytes()) {
        return record(origin, key, json).await;
    }
    conversation.with_journal(|journal| journal.insert_unkept(key));
    mark_incomplete(origin).await
}

/// Notes work that has used an interceptor's value, such as a transaction. Whether it stands is then the interceptor's
/// to decide, so another run could neither skip it nor repeat it.
pub(crate) async fn record_provisional(origin: &Origin, key: &str) -> Result<(), Error> {
    origin
        .conversation
        .with_journal(|journal| journal.insert_provisional(key));
    mark_incomplete(origin).await
}

async fn mark_incomplete(origin: &Origin) -> Result<(), Error> {
    match origin.task.as_deref() {
        Some(task) => task.store_step(INCOMPLETE, RawValue::NULL.to_owned()).await,
        None => Ok(()),
    }
}

async fn record(origin: &Origin, key: &str, json: Box<RawValue>) -> Result<(), Error> {
    let stored = origin.task.as_deref().map(|task| task.store_step(key, json.clone()));
    origin.conversation.with_journal(|journal| journal.insert(key, json));
    match stored {
        Some(stored) => stored.await,
        None => Ok(()),
    }
}

/// Keeps a second step from taking a key, and with it the first one's result. The key is freed if its step fails.
struct KeyClaim<'a> {
    call: &'a CallInfo,
    /// `None` once the step has succeeded.
    key: Option<&'a str>,
}

impl<'a> KeyClaim<'a> {
    fn new(call: &'a CallInfo, key: &'a str) -> Result<Self, Error> {
        if !lock(&call.memo().step_keys).insert(key.to_owned()) {
            return Err(format!("two steps have the key {key:?}; give each its own").into());
        }
        Ok(Self { call, key: Some(key) })
    }

    fn keep(mut self) {
        self.key = None;
    }
}

impl Drop for KeyClaim<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            lock(&self.call.memo().step_keys).remove(key);
        }
    }
}

struct RunningStep<'a> {
    task: &'a dyn Durable,
    since: Instant,
}

impl<'a> RunningStep<'a> {
    fn new(task: &'a dyn Durable) -> Self {
        Self {
            task,
            since: Instant::now(),
        }
    }
}

impl Drop for RunningStep<'_> {
    fn drop(&mut self) {
        self.task.end_step(self.since.elapsed());
    }
}
